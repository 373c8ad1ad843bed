"""Kinetics-400, 600 and 700: ten-second YouTube clips of human actions, from DeepMind."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from fibbench import InputError, Part, TaskFacts
from fibbench.sources import Folder, download, download_archive, index_folder, read_lines, read_table
from fibbench_tasks.shared.class_files import classes_of_folders, contradicted_indices
from fibbench_tasks.shared.list_entries import ListEntry, class_name, file_start, read_path_list
from fibbench_tasks.shared.listed_dataset import ListFiles, OpenDataset, WithUtdSplits

CVDF_URL = "https://s3.amazonaws.com/kinetics"

# A YouTube id may itself hold underscores and digits, so a name is taken apart from the right.
_TIMES = re.compile(r"_\d{6}_\d{6}$")
_TABLE_HEADER = re.compile(r"youtube[\W_]*id")
_REPLACEMENTS = "replacement_for_corrupted_k400"
_SAME_VIDEOS = (
    "kinetics",
    "unlabeled-hybrid",
    *(f"{name}{number}" for name in ("k", "kinetics") for number in (400, 600, 700, 710)),
)


def _facts(number: int, size: str) -> TaskFacts:
    return TaskFacts(
        "classification",
        f"k{number}",
        f"Kinetics-{number}, validation: {size} clips of {number} actions.",
        "`fibbench data fetch` downloads the validation list and videos. The training set, for protocols "
        "that train, is at https://github.com/cvdfoundation/kinetics-dataset: add its list and its videos "
        "(<youtube id>_<start>_<end>.mp4) to the same folder.",
        utd_names=(f"kinetics_{number}", "val", "train"),
        same_videos_as=_SAME_VIDEOS,
    )


def _test_lists(number: int, *sizes: int) -> ListFiles:
    names = ("val.csv", "validate.csv", f"kinetics-{number}_val.csv", "val_info.csv")
    return ListFiles(names, sizes, of_copies=("val.txt", f"kinetics{number}_val_list_videos.txt"))


def _train_lists(number: int) -> ListFiles:
    names = ("train.csv", f"kinetics-{number}_train.csv", "train_info.csv")
    return ListFiles(names, of_copies=("train.txt", f"kinetics{number}_train_list_videos.txt"))


def _with_incomplete_csv(lists: ListFiles, word: str) -> ListFiles:
    """CVDF's read-me marks its val.csv and train.csv of Kinetics-600 as incomplete."""
    name = f"{word}.csv"
    warning = f"{name} may be the list that CVDF marks incomplete. CVDF's whole list is {word}.txt."
    return replace(lists, names=tuple(n for n in lists.names if n != name), partial={name: warning})


class _Kinetics(OpenDataset):
    """What the three editions share: the forms of their lists, and the downloads from CVDF."""

    edition: str
    """CVDF's name for it."""

    def read(self, path: Path, part: Part, classes: Mapping[int, str]) -> list[ListEntry]:
        if _TABLE_HEADER.search(file_start(path)) or path.suffix.lower() in (".parquet", ".pq", ".xlsx"):
            return self._read_table(path)
        return self._read_paths(path, classes)

    def _read_paths(self, path: Path, classes: Mapping[int, str]) -> list[ListEntry]:
        """The class is the folder's where that is named after one, and else the index's."""
        lines = list(read_path_list(path))
        folders = {folder for _, folder, _, _ in lines}
        labels = classes_of_folders(folders, classes.values() or self._classes_named_by(folders))
        entries = []
        for where, folder, stem, index in lines:
            if re.search(r"[,;\t]|\.\w+ ", stem):
                raise InputError(
                    f"{where}: expected <file> <class index>, <class>/<file>, or a table whose header is "
                    "label,youtube_id,time_start,time_end. Check that it is the right file."
                )
            if folder and index is None and folder not in labels:
                raise InputError(
                    f"{where}: no class index is given, and {folder!r} is no known class. Put the right "
                    f"{self.class_files[0]} beside the list, or name it with -T class_list=FILE."
                )
            entries.append(
                ListEntry(stem, labels.get(folder) or self.class_at(index, classes, where), index=index)
            )
        if (others := folders - labels.keys()) and (contradicted := contradicted_indices(entries, classes)):
            raise InputError(
                f"{path}: the indices contradict the class folders, as {contradicted[0].index} for "
                f"{contradicted[0].label} does, so the classes in the folder {min(others)!r} are not known. "
                "Name the class file that the list was made with, as -T class_list=FILE."
            )
        return entries

    def _classes_named_by(self, folders: set[str]) -> list[str]:
        """Folders are taken for classes if there is one for each. No class has a digit in its name."""
        if len(folders) != self.most_classes or any(re.search(r"\d", name) for name in folders):
            return []
        return [name.replace("_", " ") for name in folders]

    def _read_table(self, path: Path) -> list[ListEntry]:
        entries = []
        for row in read_table(path, ["label", "youtube_id", "time_start", "time_end"]):
            if row["youtube_id"].startswith(("#", "=")):
                raise InputError(
                    f"{row.where}: a spreadsheet took the YouTube id for a formula. Get a new copy."
                )
            start, end = int(row.number("time_start")), int(row.number("time_end"))
            entries.append(ListEntry(f"{row['youtube_id']}_{start:06d}_{end:06d}", class_name(row["label"])))
        return entries

    def class_text(self, name: str) -> str:
        return name

    def group(self, entry: ListEntry) -> str:
        return _TIMES.sub("", entry.id)

    def find_videos(self, videos: Folder, entries: Sequence[ListEntry]) -> list[Path | None]:
        """Find each clip by its id, or by its YouTube id alone if that video gave one clip."""
        clips = Counter(map(self.group, entries))
        paths = []
        for entry in entries:
            source = self.group(entry)
            names = [entry.file or entry.id, *([source] if clips[source] == 1 else [])]
            paths.append(videos.find_video(*names, prefer=self.prefer or _REPLACEMENTS))
        return paths

    def fetch_lists(self, data: Path) -> None:
        download(f"{CVDF_URL}/{self.edition}/annotations/val.csv", data / "annotations" / "val.csv")

    def fetch_videos(self, data: Path) -> None:
        name = f"k{self.edition}_val_path.txt"
        for _, url in read_lines(download(f"{CVDF_URL}/{self.edition}/val/{name}", data / name)):
            download_archive(url, data / "val")


class K400(_Kinetics):
    """The validation set of Kinetics-400."""

    facts = _facts(400, "19,906")
    test = _test_lists(400, 19906, 18009)
    train = _train_lists(400)
    class_files = ("label_map_k400.txt",)
    most_classes = 400
    edition = "400"

    def fetch_videos(self, data: Path) -> None:
        super().fetch_videos(data)
        download_archive(f"{CVDF_URL}/400/{_REPLACEMENTS}.tgz", data / _REPLACEMENTS)


class K600(_Kinetics):
    """The validation set of Kinetics-600."""

    facts = _facts(600, "28,267")
    test = _with_incomplete_csv(_test_lists(600, 28267, 30000), "val")
    train = _with_incomplete_csv(_train_lists(600), "train")
    class_files = ("label_map_k600.txt",)
    most_classes = 600
    edition = "600"

    def fetch_lists(self, data: Path) -> None:
        if not index_folder(data).find_files(*self.test.of_copies):
            download(f"{CVDF_URL}/600/annotations/val.txt", data / "annotations" / "val.txt")


class K700(_Kinetics):
    """The validation set of Kinetics-700."""

    facts = _facts(700, "33,909")
    test = _test_lists(700, 33909)
    train = _train_lists(700)
    class_files = ("label_map_k700.txt",)
    most_classes = 700
    edition = "700_2020"


class K400Utd(WithUtdSplits, K400):
    """Kinetics-400 with the UTD authors' splits."""


class K600Utd(WithUtdSplits, K600):
    """Kinetics-600 with the UTD authors' splits."""


class K700Utd(WithUtdSplits, K700):
    """Kinetics-700 with the UTD authors' splits."""
