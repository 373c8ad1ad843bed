"""Lists of `path`, `path index` or `path frames index` lines, as the common code bases keep them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fibbench import DataNotFoundError, InputError
from fibbench.sources import is_total, read_each, read_lines, video_stem
from fibbench_tasks.shared.class_files import contradicted_indices, numbered_like
from fibbench_tasks.shared.list_entries import ListEntry, split_path

_SEPARATORS = ' \t,;|"'
_LAST_NUMBER = re.compile(r'[ \t,;|]"?(\d{1,9})(?:\.0+)?$')
_NUMBER_LENGTH = 30
_MOST_TITLE_LINES = 5
_MOST_WITH_ONE_INDEX = 1000


@dataclass(frozen=True, slots=True)
class PathLine:
    """One line of such a list."""

    where: str
    video: str
    """The path as it is written."""
    folder: str
    stem: str
    index: int | None
    has_frame_count: bool


def split_line(line: str, most: int = 2) -> tuple[str, list[int]]:
    """Split a line into its path and up to `most` numbers at its end."""
    numbers: list[int] = []
    line = line.strip(_SEPARATORS)
    while len(numbers) < most and (match := _LAST_NUMBER.search(line, max(0, len(line) - _NUMBER_LENGTH))):
        numbers.insert(0, int(match[1]))
        line = line[: match.start()].rstrip(_SEPARATORS)
    return line, numbers


def has_extension(video: str) -> bool:
    """Whether a path ends in a video's extension."""
    return len(video_stem(video)) < len(video.rstrip("."))


def read_path_list(path: Path) -> list[PathLine]:
    """Read the lines of a list. A title, a header and a last row named `Total` are skipped.

    If most lines end in two numbers, the first is a count of frames. It goes unused: the files are counted.
    """
    lines = [(number, line) for number, line in read_lines(path) if line.strip(_SEPARATORS)]
    if lines and is_total(split_line(lines[-1][1])[0]):
        lines.pop()
    if not lines:
        return []
    columns = Counter(len(split_line(line)[1]) for _, line in reversed(lines)).most_common(1)[0][0]
    for _ in range(_MOST_TITLE_LINES):
        if len(lines) > 1 and _is_title(lines[0][1], lines[-1][1], columns):
            lines.pop(0)

    def read(numbered: tuple[int, str]) -> PathLine:
        where = f"{path}, line {numbered[0]}"
        video, numbers = split_line(numbered[1], max(columns, 1))
        # A name may end in a number, as `take 2` does, but not after its extension or a count of frames.
        name, more = split_line(video)
        if (more and (columns == 2 or has_extension(name))) or len(numbers) < columns == 2:
            expected = "<path> <frames> <class index>" if columns == 2 else "<path> <class index>"
            raise InputError(f"{where}: expected {expected}. A clip has one class, and all lines one form.")
        return PathLine(where, video, *split_path(video), numbers[-1] if numbers else None, columns == 2)

    return read_each(lines, read)


def _is_title(line: str, row: str, columns: int) -> bool:
    """Whether a line above the rows is a title or a header: it names no file, and lacks their form."""
    text, numbers = split_line(line)
    if has_extension(text) or re.fullmatch(r"\S+[/\\]\S+", text):
        return False
    return len(numbers) < columns or (has_extension(split_line(row)[0]) and (" " in text or not numbers))


def label_lines(
    path: Path, lines: Sequence[PathLine], known: Sequence[str], classes: Mapping[int, str], class_file: str
) -> tuple[list[str], list[str]]:
    """Return each line's class, and a warning if nothing but a class file's order vouches for them.

    `known` has the class of each line whose folder or official row gives one. Those lines also show what
    their indices mean. Only the other indices are looked up in `classes`, which `class_file` names.
    """
    pairs = list(zip(lines, known, strict=True))
    told = [ListEntry(line.stem, label, index=line.index) for line, label in pairs if label]
    untold = [line for line, label in pairs if not label]
    read_each(untold, _check_has_index)
    learned = (
        {} if contradicted_indices(told, {}) else {e.index: e.label for e in told if e.index is not None}
    )
    if all(line.index in learned for line in untold):
        return [label or _class_of(line, learned) for line, label in pairs], []
    indices = {line.index for line in lines if line.index is not None}
    if len(indices) == 1 and len(lines) > _MOST_WITH_ONE_INDEX:
        raise InputError(f"{path} gives every clip the class {indices.pop()}, as lists without labels do.")
    if not classes:
        raise DataNotFoundError(
            f"{untold[0].where}: the class is a number, and no {class_file} is found. Code bases number the "
            "classes differently, so put the dataset's official list beside this one, or name the class file "
            "that it was made with, as -T class_list=FILE."
        )
    by_index, doubt = numbered_like(classes, indices, told)
    if contradicted := [e for e in told if e.index is not None and by_index.get(e.index) != e.label]:
        raise InputError(
            f"{path}: the indices contradict the class folders or the official list, as "
            f"{contradicted[0].index} for {contradicted[0].label} does, so the class of {untold[0].video!r} "
            "is not known. Name the class file that the list was made with, as -T class_list=FILE."
        )
    labels = read_each(pairs, lambda pair: pair[1] or _class_of(pair[0], by_index))
    if told:
        return labels, []
    return labels, [
        f"The classes of {path.name} are numbers, named by the order of {class_file}. Code bases number them "
        f"differently: check that the list was made with that file. {doubt}".strip()
    ]


def _check_has_index(line: PathLine) -> None:
    if line.index is None:
        folder = f", and {line.folder!r} is no known class" if line.folder else ""
        raise InputError(
            f"{line.where}: no class index is given{folder}. A line reads <class>/<file>, or <file> <index>. "
            "The dataset's official list, put beside this one, would give the classes too."
        )


def _class_of(line: PathLine, by_index: Mapping[int, str]) -> str:
    if line.index is None or line.index not in by_index:
        raise InputError(
            f"{line.where}: the class file has no class {line.index}. Check that both are of one edition."
        )
    return by_index[line.index]
