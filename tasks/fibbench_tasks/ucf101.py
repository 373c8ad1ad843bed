"""UCF101: 101 human actions in YouTube clips (Soomro, Zamir and Shah, 2012)."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from fibbench import InputError, Part, TaskFacts
from fibbench.sources import download_archive
from fibbench_tasks.shared.class_files import ClassFile, read_class_lines
from fibbench_tasks.shared.list_entries import ListEntry, read_path_list
from fibbench_tasks.shared.listed_dataset import ListFiles, OpenDataset, WithUtdSplits

# Both checksums are from tensorflow/datasets, tensorflow_datasets/url_checksums/ucf101.txt. UCF's server
# sends no intermediate certificate, so its file can be downloaded only with its checksum.
LISTS_URL = "https://www.crcv.ucf.edu/data/UCF101/UCF101TrainTestSplits-RecognitionTask.zip"
LISTS_SHA256 = "5c0d1a53b8ed364a2ac830a73f405e51bece7d98ce1254fd19ed4a36b224bd27"
VIDEOS_URL = "https://storage.googleapis.com/thumos14_files/UCF101_videos.zip"
VIDEOS_SHA256 = "dabf56f573cd19c79e096563529fec8126a2a34e18e10c72eb621dd687532b0d"

_CLIP = re.compile(r"(v_([A-Za-z]+)_g\d+)_c\d+")


class Ucf101(OpenDataset):
    """Split 1 of UCF101. `-T train_list=trainlist02.txt -T test_list=testlist02.txt` gives another."""

    facts = TaskFacts(
        "classification",
        "ucf101",
        "UCF101, split 1: 3,783 test clips of 101 actions.",
        "Open download (7 GB) from https://www.crcv.ucf.edu/data/UCF101.php. The folder needs testlist01.txt "
        "and the videos, and trainlist01.txt for protocols that train.",
        utd_names=("ucf", "testlist01", "trainlist01"),
    )
    test = ListFiles(("testlist01.txt", "testlist01_info.csv"), sizes=(3783,))
    train = ListFiles(("trainlist01.txt", "trainlist01_info.csv", "train_info.csv"), sizes=(9537,))
    class_files = ("classInd.txt",)
    most_classes = 101

    def read(self, path: Path, part: Part, classes: Mapping[int, str]) -> list[ListEntry]:
        entries = []
        for where, folder, stem, index in read_path_list(path):
            if not stem.lower().startswith("v_") or " " in stem:
                raise InputError(
                    f"{where}: expected <Class>/v_<Class>_g01_c01.avi. Correct or delete the line."
                )
            # The folder, not the file's name: HandstandPushups holds files named v_HandStandPushups.
            label = folder or self.class_at(index, classes, where)
            if (match := _CLIP.fullmatch(stem)) and match[2].casefold() != label.casefold():
                raise InputError(
                    f"{where}: the class of {stem} would be {label}. "
                    "A line reads <Class>/<file>, or <file> <index> with the indices of classInd.txt."
                )
            entries.append(ListEntry(stem, label, index=index))
        return entries

    def read_classes(self, path: Path) -> ClassFile:
        return ClassFile.of(read_class_lines(path, first_index=1))

    def group(self, entry: ListEntry) -> str:
        """Group the clips of one class and group number, which were cut from one video."""
        return match[1] if (match := _CLIP.fullmatch(entry.id)) else entry.id

    def fetch_lists(self, data: Path) -> None:
        download_archive(LISTS_URL, data, sha256=LISTS_SHA256)

    def fetch_videos(self, data: Path) -> None:
        download_archive(VIDEOS_URL, data, sha256=VIDEOS_SHA256)


class Ucf101Utd(WithUtdSplits, Ucf101):
    """UCF101 with the UTD authors' splits."""
