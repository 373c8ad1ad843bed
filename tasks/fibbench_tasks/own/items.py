"""The rows of someone's own dataset, from a table or from class folders."""

from __future__ import annotations

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath

from fibbench import DataNotFoundError, InputError, Part
from fibbench.sources import Folder, Row, index_folder, read_table, video_stem
from fibbench_tasks.own.spec import Columns
from fibbench_tasks.shared.class_files import is_total
from fibbench_tasks.shared.list_entries import as_segment, class_name

_GAP = re.compile(r"_{3,}")
_LIST_AS_TEXT = re.compile(r"""\[\s*['"].*['"]\s*\]""", re.DOTALL)


@dataclass(frozen=True, slots=True)
class DatasetItem:
    """One label, caption or question for one video, before it has an id and a group."""

    where: str
    video: str
    """The video as the user names it, with forward slashes."""
    path: Path | None
    target: str = ""
    """The class or the answer."""
    text: str = ""
    part: Part | None = None
    group: str = ""
    id: str = ""
    segment: tuple[float, float] | None = None
    first_name: str = ""
    """What the first row of the same file calls it."""
    category: str = ""

    @property
    def name(self) -> str:
        """The one name of the video, however its rows name it."""
        return self.first_name or self.video


class VideoFinder:
    """Finds the videos that a table's cells name."""

    def __init__(self, root: Path, prefer: str) -> None:
        self._root = root
        self._prefer = prefer
        self._found: dict[str, Path | None] = {}

    @cached_property
    def _index(self) -> Folder:
        return index_folder(self._root)

    def __call__(self, cell: str) -> tuple[str, Path | None]:
        """The video's name and its file. Its extension may differ, but not the folders in the cell."""
        name = PurePosixPath(cell.replace("\\", "/"))
        if str(name) not in self._found:
            inside = name.is_relative_to(self._root)
            self._found[str(name)] = self._find(name.relative_to(self._root) if inside else name)
        return str(name), self._found[str(name)]

    def _find(self, name: PurePosixPath) -> Path | None:
        exact, folders = self._root / name, name.parent.parts
        if len(name.name.encode()) <= 255 and exact.exists() and not exact.is_dir():
            return exact

        def find(spell: Callable[[str], str]) -> Path | None:
            def in_folders(path: Path) -> bool:
                return list(map(spell, path.parent.parts[-len(folders) :])) == list(map(spell, folders))

            return self._index.find_video(
                name.name, prefer=self._prefer, where=in_folders if folders else None
            )

        return find(str) or find(str.casefold)

    def settle(self, items: Sequence[DatasetItem]) -> list[DatasetItem]:
        """Give each file one name, however its rows name it, once all rows are known.

        A row keeps a file of another letter case only if no other row spells that file differently.
        """
        names_of = defaultdict(list)
        for name, path in self._found.items():
            if path:
                names_of[path].append(name)
        first_names: dict[Path, str] = {}
        for path, names in names_of.items():
            owners = [name for name in names if _spelling(str(path)).endswith(_spelling(name))]
            if not owners and len({_spelling(posixpath.basename(name)) for name in names}) == 1:
                owners = names
            if owners:
                first_names |= dict.fromkeys(owners, owners[0])
        return [
            item
            if not self._found.get(item.video)
            else replace(item, first_name=first_names[item.video])
            if item.video in first_names
            else replace(item, path=None)
            for item in items
        ]


def _spelling(name: str) -> str:
    return unicodedata.normalize("NFC", video_stem(name))


def row_items(
    row: Row, columns: Columns, video: str, path: Path | None, part: Part | None
) -> Iterator[DatasetItem]:
    """Yield one item for a row, or one for each caption where the cell holds a list."""
    if columns.part:
        part = row.part(columns.part)
    segment = None
    if columns.start and columns.end and (row.get(columns.start) or row.get(columns.end)):
        segment = as_segment((row.number(columns.start), row.number(columns.end)), row.where)
    target, texts = _target_and_texts(row, columns)
    group, key = (row[column] if column else "" for column in (columns.group, columns.id))
    category = row.get(columns.category) if columns.category else ""
    for index, text in enumerate(texts):
        suffix = f"#{index}" if key and len(texts) > 1 else ""
        yield DatasetItem(
            row.where, video, path, target, text, part, group, key + suffix, segment, category=category
        )


def _target_and_texts(row: Row, columns: Columns) -> tuple[str, list[str]]:
    if columns.label:
        return class_name(row[columns.label]), [""]
    if columns.caption:
        captions = row.texts(columns.caption)
        if _LIST_AS_TEXT.fullmatch(captions[0]):
            raise InputError(
                f"{row.where}: the caption is a list written as text. Give each caption its own row, "
                "or save the table as JSON Lines or Parquet, which hold lists."
            )
        return "", captions
    assert columns.question and columns.answer
    question, gaps = _GAP.subn("_____", row[columns.question])
    if gaps != 1:
        raise InputError(f"{row.where}: the question has {gaps} gaps. Write exactly one, as _____.")
    return row[columns.answer].lower(), [question]


def table_items(path: Path, columns: Columns, find: VideoFinder, part: Part | None) -> list[DatasetItem]:
    """Read the items of a table."""
    rows = read_table(path, columns.names)
    if rows and is_total(last := rows[-1].get(columns.video)) and not find(last)[1]:
        rows.pop()
    if not rows:
        raise InputError(f"{path} has no rows. Add one for each video.")
    return [item for row in rows for item in row_items(row, columns, *find(row[columns.video]), part)]


def folder_items(root: Path) -> list[DatasetItem]:
    """List videos that lie as `<class>/<video>`, or as `<part>/<class>/<video>`."""
    names = {path: path.relative_to(root) for path in index_folder(root).videos()}
    if not names:
        raise DataNotFoundError(
            f"{root} holds no video. Make one folder for each class, with its videos inside."
        )
    tops = {name.parts[0] for name in names.values() if len(name.parts) > 1}
    parts = {top: Row.part_named(top) for top in tops}
    # One folder called "eval" or "val" among others may be a class.
    parted = any(top.lower() in ("test", "testing") for top in tops) or all(parts.values())
    items = []
    for path, name in names.items():
        folders = name.parent.parts
        if len(folders) < 1 + parted or (parted and not parts[folders[0]]):
            layout = "<train or test>/<class>/<video>" if parted and tops else "<class>/<video>"
            raise InputError(f"{path} is not in a class folder. Move it, so that all videos lie as {layout}.")
        part = parts[folders[0]] if parted else None
        items.append(DatasetItem(str(path), name.as_posix(), path, class_name(folders[parted]), part=part))
    return items
