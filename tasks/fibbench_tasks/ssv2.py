"""Something-Something v2: 174 things that hands do with objects (Goyal et al., 2017)."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from fibbench import InputError, Part, TaskFacts
from fibbench.sources import read_json, read_table
from fibbench_tasks.shared.class_files import ClassFile
from fibbench_tasks.shared.list_entries import ListEntry, class_name, file_start
from fibbench_tasks.shared.listed_dataset import ListedDataset, ListFiles, WithUtdSplits


class Ssv2(ListedDataset):
    """The validation set of Something-Something v2."""

    facts = TaskFacts(
        "classification",
        "ssv2",
        "Something-Something v2, validation: 24,777 clips of 174 actions.",
        "Accept Qualcomm's licence and download the labels and the videos at "
        "https://www.qualcomm.com/developer/software/something-something-v-2-dataset and join the parts with "
        "`cat 20bn-something-something-v2-?? | tar -xz`. The folder needs validation.json and the videos "
        "(<id>.webm or <id>.mp4), and train.json for protocols that train.",
        mirror_safe=False,
        sampling_rule="centres",
        utd_names=("ssv2", "val", "train"),
        same_videos_as=("something-something-v2", "unlabeled-hybrid"),
    )
    test = ListFiles(
        ("validation.json", "something-something-v2-validation.json", "val_info.csv"), sizes=(24777,)
    )
    train = ListFiles(("train.json", "something-something-v2-train.json", "train_info.csv"))
    class_files = ("labels.json", "something-something-v2-labels.json")
    most_classes = 174

    def read(self, path: Path, part: Part, classes: Mapping[int, str]) -> list[ListEntry]:
        # `label` is the filled-in caption. The class is the template without its brackets.
        return [
            ListEntry(row["id"], row["template"].replace("[", "").replace("]", ""))
            for row in read_table(path, ["id", "template"])
        ]

    def read_classes(self, path: Path) -> ClassFile:
        if not file_start(path).startswith(("{", "[")):
            return super().read_classes(path)
        indices = read_json(path)
        if not (isinstance(indices, dict) and all(str(index).isdecimal() for index in indices.values())):
            raise InputError(f"{path} does not map class names to indices. Check that it is the right file.")
        return ClassFile(
            [(class_name(name), "") for name in sorted(indices, key=lambda name: int(indices[name]))]
        )

    def class_text(self, name: str) -> str:
        return name[0].lower() + name[1:]


class Ssv2Utd(WithUtdSplits, Ssv2):
    """Something-Something v2 with the UTD authors' splits."""
