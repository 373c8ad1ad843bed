"""YouCook2: the steps of recipes, as segments of uncut YouTube videos (Zhou, Xu and Corso, 2018)."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from fibbench import Part, TaskFacts
from fibbench.sources import download_archive, read_json, read_table
from fibbench_tasks.shared.list_entries import ListEntry, as_segment, check_fields, file_start
from fibbench_tasks.shared.listed_dataset import ListFiles, OpenDataset, WithUtdSplits

LISTS_URL = "http://youcook2.eecs.umich.edu/static/YouCookII/youcookii_annotations_trainval.tar.gz"
VIDEOS_URL = "https://prism.eecs.umich.edu/natlouis/youcook2/raw_videos.tar.gz"

_ANNOTATIONS = "youcookii_annotations_trainval.json"


class YouCook2(OpenDataset):
    """The validation set of YouCook2."""

    facts = TaskFacts(
        "retrieval",
        "youcook2",
        "YouCook2, validation: 3,492 segments of 457 cooking videos, with one sentence each.",
        f"Open download from http://youcook2.eecs.umich.edu/download. The folder needs {_ANNOTATIONS} and "
        "the uncut videos, named by their YouTube ids.",
        utd_names=("youcook", "val", "train"),
    )
    test = ListFiles((_ANNOTATIONS, "val_info.csv"), sizes=(3492,), of_copies=("validation_youcook.csv",))
    train = ListFiles((_ANNOTATIONS, "train_info.csv"), sizes=(10337,))

    def read(self, path: Path, part: Part, classes: Mapping[int, str]) -> list[ListEntry]:
        if not file_start(path).startswith("{"):
            return _read_mil_nce(path)
        content = read_json(path)
        check_fields(content, {"database": dict}, str(path))
        entries = []
        for key, video in content["database"].items():
            where = f"{path}, video {key}"
            check_fields(video, {"subset": str, "annotations": list}, where)
            if video["subset"] == ("validation" if part == "test" else "training"):
                for step in video["annotations"]:
                    check_fields(step, {"id": int | str, "segment": list, "sentence": str}, where)
                    entries.append(
                        _entry(key, step["id"], step["sentence"], as_segment(step["segment"], where))
                    )
        return entries

    def group(self, entry: ListEntry) -> str:
        """Group segments by their uncut video."""
        return entry.file

    def fetch_lists(self, data: Path) -> None:
        download_archive(LISTS_URL, data)

    def fetch_videos(self, data: Path) -> None:
        download_archive(VIDEOS_URL, data)


def _entry(video: str, step: int | str, sentence: str, segment: tuple[float, float]) -> ListEntry:
    return ListEntry(f"{video}_{step}", captions=(sentence.strip(),), segment=segment, file=video)


def _read_mil_nce(path: Path) -> list[ListEntry]:
    """MIL-NCE's list of the videos that were still online. Its rows follow the order of the steps."""
    entries, steps = [], Counter[str]()
    for row in read_table(path, ["video_id", "start", "end", "text"]):
        key, segment = row["video_id"], as_segment((row.number("start"), row.number("end")), row.where)
        entries.append(_entry(key, steps[key], row["text"], segment))
        steps[key] += 1
    return entries


class YouCook2Utd(WithUtdSplits, YouCook2):
    """YouCook2 with the UTD authors' splits."""
