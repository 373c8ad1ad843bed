"""Moments in Time, three-second clips of one verb each (Monfort et al., 2019), and its spoken captions."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fibbench import InputError, Part, Partition, TaskFacts
from fibbench.sources import Folder, read_lines
from fibbench_tasks._entries import Entry, split_path
from fibbench_tasks._listed import ListedDataset, Lists, WithUtdSplits

# The path, then the official label and two counts of annotators, or else one class index.
_LINE = re.compile(r'"?(.+?\.\w+)"?(?:[,;\t]"?[^,;\t]+(?:[,;\t]"?\d+"?){2}|\s+\d+)?')
_CLIP_NUMBER = re.compile(r"_\d+(\.0)?$")


class _InClassFolders(ListedDataset):
    def group(self, entry: Entry) -> str:
        """A name ends in the clip's place in its source video."""
        return _CLIP_NUMBER.sub("", entry.file) or entry.id

    def find_videos(self, videos: Folder, entries: Sequence[Entry]) -> list[Path | None]:
        """A file of the same name in another class's folder is another video."""
        folders = {entry.folder for entry in entries}

        def find(entry: Entry) -> Path | None:
            def fits(path: Path) -> bool:
                return path.parent.name == entry.folder or path.parent.name not in folders

            return videos.find_video(entry.file, prefer=self.prefer, where=fits)

        return list(map(find, entries))


class Mit(_InClassFolders):
    facts = TaskFacts(
        "classification",
        "mit",
        "Moments in Time v2, validation: 30,500 clips of 305 verbs.",
        "Ask at http://moments.csail.mit.edu/ for version 2. The folder needs validationSet.csv and "
        "validation/<class>/<file>.mp4, and trainingSet.csv and training/ for protocols that train.",
    )
    test = Lists(("validationSet.csv", "val_split.txt", "val_info.csv"), sizes=(30500,))
    train = Lists(("trainingSet.csv", "train_split.txt", "train_info.csv"))
    class_files = ("moments_categories.txt", "category_momentsv2.txt")
    most_classes = 339

    def read(self, path: Path, part: Part, classes: Sequence[str]) -> list[Entry]:
        """The class is the folder's name: the class files differ in order, so an index proves nothing."""
        entries = []
        for number, line in read_lines(path):
            if not line.strip(",;\t"):
                continue
            match = _LINE.fullmatch(line.rstrip(",;\t"))
            folder, stem = split_path(match[1]) if match else ("", "")
            if not folder:
                raise InputError(
                    f"{path}, line {number}: expected <class>/<file>.mp4 first. Correct or delete it."
                )
            entries.append(Entry(stem, folder, file=stem, folder=folder))
        return entries

    def read_classes(self, path: Path) -> list[str]:
        return sorted(line.partition(",")[0] for _, line in read_lines(path))

    def class_text(self, name: str) -> str:
        return name.replace("+", " ")

    def load(self, data: Path, part: Part) -> Partition:
        """UTD cuts a name at its first dot, so the few samples with a dot answer to that id too."""
        partition = super().load(data, part)
        cuts = Counter(sample.id.partition(".")[0] for sample in partition.samples)
        samples = [
            replace(sample, video=cut)
            if (cut := sample.id.partition(".")[0]) != sample.id and cuts[cut] == 1
            else sample
            for sample in partition.samples
        ]
        return replace(partition, samples=samples)


class Smit(_InClassFolders):
    facts = TaskFacts(
        "retrieval",
        "smit",
        "Spoken Moments in Time, test: clips with transcribed descriptions.",
        "Ask for the videos at http://moments.csail.mit.edu/spoken.html. The folder needs them, as "
        "videos/<class>/<file>.mp4, and S-MiT/test_info.csv from the UTD authors' metadata at "
        "https://drive.google.com/drive/folders/1Ks597ykP3of-lsIcIsrL0SHHt7Ke64Wt",
    )
    test = Lists(("test_info.csv",))
    train = Lists(("train_info.csv",))


class MitUtd(WithUtdSplits, Mit, key="MiT_val"):
    pass


class SmitUtd(WithUtdSplits, Smit, key="S-MiT_test"):
    pass
