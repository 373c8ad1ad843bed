"""Datasets whose lists, as code bases keep them, give a class only as a number."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from fibbench import Part
from fibbench.sources import Folder, read_each
from fibbench_tasks.shared.class_files import classes_of_folders
from fibbench_tasks.shared.list_entries import ListEntry, is_info_table
from fibbench_tasks.shared.listed_dataset import ListedDataset, Reading
from fibbench_tasks.shared.path_lists import PathLine, label_lines, read_path_list


class NumberedDataset(ListedDataset):
    """Reads `path index` lists too. A subclass implements `has_own_form`, and `read` for that form.

    Code bases number the classes differently, so a line's class is taken from its folder, or from the
    official list, wherever one of them gives it.
    """

    class_files_of_code_bases: tuple[str, ...] = ()

    def has_own_form(self, path: Path) -> bool:
        """Whether a list is in the form that `read` takes."""
        raise NotImplementedError

    def check_line(self, line: PathLine) -> None:
        """Refuse a line that cannot name one of the dataset's videos."""

    def classes_named_by(self, folders: Collection[str]) -> Sequence[str]:
        """Return the classes that a list's folders stand for, where there is no class file."""
        return ()

    def is_official(self, path: Path) -> bool:
        return self.has_own_form(path) or is_info_table(path)

    def read_any_form(self, folder: Folder, path: Path, part: Part) -> Reading:
        if self.is_official(path):
            return super().read_any_form(folder, path, part)
        lines = read_path_list(path)
        read_each(lines, self.check_line)
        official = self._official_entries(folder, part)
        names = self.class_files if official else self.class_files + self.class_files_of_code_bases
        class_file = self.find_classes(folder, names)
        folders = {line.folder for line in lines}
        classes = class_file.by_index.values() or {entry.label for entry in official.values()}
        by_folder = classes_of_folders(folders, classes or self.classes_named_by(folders))
        rows = [official.get(line.stem) or ListEntry(line.stem) for line in lines]
        known = [by_folder.get(line.folder) or row.label for line, row in zip(lines, rows, strict=True)]
        source = (self.class_list or next(iter(folder.find_files(*names)), Path(names[0]))).name
        labels, notes = label_lines(path, lines, known, class_file.by_index, source)
        entries = [
            ListEntry(row.id, label, index=line.index)
            for line, row, label in zip(lines, rows, labels, strict=True)
        ]
        return Reading(entries, class_file, notes)

    def _official_entries(self, folder: Folder, part: Part) -> dict[str, ListEntry]:
        """The rows of the official lists in the folder, by id, and by group where that has one row."""
        lists = self.test if part == "test" else self.train
        paths = filter(self.has_own_form, folder.find_files(*lists.names, *lists.partial, *lists.of_copies))
        by_id = {entry.id: entry for path in paths for entry in self.read(path, part, {})}
        sizes = Counter(map(self.group, by_id.values()))
        return {self.group(entry): entry for entry in by_id.values() if sizes[self.group(entry)] == 1} | by_id
