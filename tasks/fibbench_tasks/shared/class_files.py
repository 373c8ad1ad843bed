"""Class files, and what a list's indices and folders say of a video's class."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from fibbench import InputError
from fibbench.sources import Row, first_few, read_lines, read_table
from fibbench_tasks.shared.list_entries import ListEntry, class_name

_SEPARATORS = "\t,;|"
_INDEX_THEN_NAME = re.compile(r"(\d+)[:.]?\s+(.+)")
_NAME_THEN_INDEX = re.compile(r"(.+?):?\s+(\d+)")
_NAME_WITH_COMMA = re.compile(r'[^\d\t,;|"]+(, [^\d\t,;|"]+)+')
_LINES_SEARCHED_FOR_HEADER = 10
# Some tables call the index `label`, so a column of that name is tried last.
_INDEX_COLUMNS = ("id", "index", "idx", "classid", "classindex", "labelid")
_TOTAL = re.compile(r"(grand\W*)?totals?(\W+(of\W+)?(classes|labels|videos|\d+))*\W*", re.IGNORECASE)
_NAME_COLUMNS = ("name", "classname", "labelname", "class", "category", "action", "label")


@dataclass(frozen=True)
class ClassFile:
    """The content of a class file. Two are equal when they give the same classes in the same order."""

    texts: Sequence[tuple[str, str]] = ()
    """Each class's name, and its wording if the file has one."""
    by_index: Mapping[int, str] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, by_index: Mapping[int, str]) -> ClassFile:
        """Make one from class names by index, with no wording."""
        return cls([(by_index[index], "") for index in sorted(by_index)], by_index)


def is_total(cell: str) -> bool:
    """Whether a cell of a table's last row marks it as a spreadsheet's row of sums."""
    return bool(_TOTAL.fullmatch(cell[:100]))


def _without_total(rows: list[Row], *columns: str) -> list[Row]:
    return rows[:-1] if rows and any(is_total(rows[-1].get(column)) for column in columns) else rows


def read_utd_classes(path: Path) -> ClassFile:
    """Read the UTD authors' `classes.csv`, whose rows are in the order of the classes."""
    rows = _without_total(read_table(path, ["class_name"]), "class_name", "id", "index")
    texts = [(class_name(row["class_name"]), row.get("class_text")) for row in rows]
    column = next((name for name in ("id", "index") if rows and name in rows[0]), None)
    indices = [int(row.number(column)) for row in rows] if column else range(len(rows))
    return ClassFile(texts, {index: name for index, (name, _) in zip(indices, texts, strict=True)})


def read_class_lines(path: Path, *, first_index: int = 0) -> dict[int, str]:
    """Read one class a line, by index: a name alone, or with its index before or after it.

    A header, what stands above it, and a last row named `Total` are skipped.
    Names alone are numbered from `first_index`.
    """
    by_index: dict[int, str] = {}
    for where, index, name in _indexed_names(path, first_index):
        if index in by_index:
            raise InputError(f"{where}: the index {index} occurs twice. Give each class its own.")
        by_index[index] = class_name(name)
    if repeated := [name for name, count in Counter(by_index.values()).items() if count > 1]:
        raise InputError(f"{path} repeats classes: {first_few(repeated)}. List each once.")
    return by_index


def _indexed_names(path: Path, first_index: int) -> Iterator[tuple[str, int, str]]:
    """Each class's place in the file, its index and its name."""
    lines = dict(read_lines(path))
    rows = [(number, _cells(line)) for number, line in lines.items() if _letters(line)]
    has_total = bool(rows) and any(map(is_total, rows[-1][1]))
    for place, (_, cells) in enumerate(rows[:_LINES_SEARCHED_FOR_HEADER], 1):
        keys = set(map(_letters, cells))
        index_column = next((column for column in _INDEX_COLUMNS if column in keys), None)
        name_column = next((column for column in _NAME_COLUMNS if column in keys), None)
        if index_column and name_column:
            table = read_table(path, [index_column, name_column])
            for row in table[:-1] if has_total else table:
                yield row.where, int(row.number(index_column)), row[name_column]
            return
        if len(keys) == 1 and name_column:
            rows = rows[place:]
            break
    if has_total:
        rows = rows[:-1]
    if any(len(cells) == 1 for _, cells in rows):
        # Among names alone, a comma and a space belong to the name: `Lifting something, then dropping it`.
        rows = [(n, [lines[n]] if _NAME_WITH_COMMA.fullmatch(lines[n]) else cells) for n, cells in rows]
    if all(len(cells) == 1 for _, cells in rows):
        rows = [(number, [str(index), *cells]) for index, (number, cells) in enumerate(rows, first_index)]
    for number, cells in rows:
        indices = {int(cell) for cell in cells if cell.isdecimal()}
        names = [cell for cell in cells if not cell.isdecimal()]
        if len(indices) != 1 or len(names) != 1:
            raise InputError(
                f"{path}, line {number}: expected one class and one index, as in 0,abseiling. Either every "
                "line has an index, or none has. Correct the line, or add a header such as id,name."
            )
        yield f"{path}, line {number}", indices.pop(), names[0]


def _cells(line: str) -> list[str]:
    separator = next((character for character in _SEPARATORS if character in line), ",")
    cells = next(csv.reader([line[:1000]], delimiter=separator, skipinitialspace=True))
    cells = [cell.strip() for cell in cells if cell.strip()]
    match = len(cells) == 1 and (_INDEX_THEN_NAME.fullmatch(cells[0]) or _NAME_THEN_INDEX.fullmatch(cells[0]))
    return list(match.groups()) if match else cells


def _letters(name: str) -> str:
    """A class as a folder may spell it: tools drop or replace its spaces, apostrophes and brackets."""
    return re.sub(r"[\W_]+", "", class_name(name)).casefold()


def classes_of_folders(folders: Iterable[str], classes: Iterable[str]) -> dict[str, str]:
    """Map each folder to the class that it is named after. Other folders are left out."""
    spelled = {name: name for name in classes}
    by_letters = {_letters(name): name for name in spelled}
    return {
        folder: name
        for folder in set(folders)
        if (name := spelled.get(folder) or by_letters.get(_letters(folder)))
    }


def with_labels_spelled_as(entries: Sequence[ListEntry], classes: Collection[str]) -> list[ListEntry]:
    """Give each label the letter case that the class file has."""
    spellings = {name.casefold(): name for name in classes}
    return [
        entry
        if entry.label in classes or entry.label.casefold() not in spellings
        else replace(entry, label=spellings[entry.label.casefold()])
        for entry in entries
    ]


def contradicted_indices(entries: Sequence[ListEntry], by_index: Mapping[int, str]) -> list[ListEntry]:
    """Find the entries whose index is not their class's. Without a class file, first mentions decide."""
    indexed = [(entry.index, entry) for entry in entries if entry.index is not None]
    if by_index:
        numberings = _numberings(by_index)
    else:
        first_indices = {entry.label: index for index, entry in reversed(indexed)}
        numberings = [{index: label for label, index in first_indices.items()}]
    return min(([e for index, e in indexed if names.get(index) != e.label] for names in numberings), key=len)


def _numberings(by_index: Mapping[int, str]) -> list[dict[int, str]]:
    """The class file's own numbering and, if that starts from 0 or 1, the one that starts from the other."""
    shifts = {0: (0, 1), 1: (0, -1)}.get(min(by_index), (0,))
    return [{index + shift: name for index, name in by_index.items()} for shift in shifts]


def numbered_like(
    by_index: Mapping[int, str], indices: Collection[int], told: Sequence[ListEntry] = ()
) -> tuple[dict[int, str], str]:
    """Number the classes from 0 or from 1, whichever fits a list's indices and the entries of known class.

    The class file's own numbering is tried first. Also returns a sentence to show if the other one is taken,
    or fits as well. The other one is taken only if the list uses every class, or `told` bears it out.
    """
    own, *others = _numberings(by_index)

    def fits(names: Mapping[int, str]) -> bool:
        agrees = all(entry.index is None or names.get(entry.index) == entry.label for entry in told)
        return agrees and all(index in names for index in indices)

    if not (others and fits(others[0])):
        return own, ""
    if fits(own):
        return own, f"The list may count from 0 or from 1. It is read from {min(own)}, as the class file is."
    if told or len(indices) == len(own):
        return others[0], f"The list counts from {min(others[0])}, and the class file from {min(own)}."
    return own, ""


def misfiled_videos(
    entries: Sequence[ListEntry], paths: Sequence[Path | None], classes: Iterable[str]
) -> list[str]:
    """Find the ids of the videos that lie in the folder of another class than the list gives them."""
    filed = classes_of_folders((path.parent.name for path in paths if path), classes)
    found = [
        (entry, path)
        for entry, path in zip(entries, paths, strict=True)
        if path and path.parent.name in filed
    ]
    rightly = {path for entry, path in found if filed[path.parent.name] == entry.label}
    return [entry.id for entry, path in found if path not in rightly]
