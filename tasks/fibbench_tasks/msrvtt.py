"""MSR-VTT: captioned web clips (Xu et al., 2016), in the 1k-A split of Yu et al. (2018)."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from fibbench import DataNotFoundError, InputError, Part, TaskFacts
from fibbench.sources import download_archive, first_few, read_json, read_table, video_stem
from fibbench_tasks.shared.list_entries import ListEntry, check_fields
from fibbench_tasks.shared.listed_dataset import ListFiles, OpenDataset, WithUtdSplits

LISTS_URL = "https://github.com/ArrowLuo/CLIP4Clip/releases/download/v0.0/msrvtt_data.zip"
VIDEOS_URL = "https://www.robots.ox.ac.uk/~maxbain/frozen-in-time/data/MSRVTT.zip"

_ALL_CAPTIONS = "MSRVTT_data.json"


class Msrvtt(OpenDataset):
    """The 1k-A test set of MSR-VTT."""

    facts = TaskFacts(
        "retrieval",
        "msrvtt",
        "MSR-VTT, 1k-A: 1,000 clips with one caption each.",
        f"Open download: the lists from {LISTS_URL} and the videos from {VIDEOS_URL}. The folder needs "
        "MSRVTT_JSFUSION_test.csv and video<N>.mp4.",
        utd_names=("msrvtt", "test", "train"),
    )
    test = ListFiles(("MSRVTT_JSFUSION_test.csv", "msrvtt_ret_test1k.json", "test_info.csv"), sizes=(1000,))
    train = ListFiles(("MSRVTT_train.9k.csv", "msrvtt_ret_train9k.json", "train_info.csv"))

    def read(self, path: Path, part: Part, classes: Mapping[int, str]) -> list[ListEntry]:
        captions: dict[str, list[str]] = defaultdict(list)
        # `vid_key` (msr<N>) is no file's name.
        columns = [("video_id", "video"), ("sentence", "caption")]
        for row in read_table(path, columns if part == "test" else columns[:1]):
            key = video_stem(row["video_id" if "video_id" in row else "video"])
            captions[key] += [text for column in columns[1] if column in row for text in row.texts(column)]
        if captions and not any(captions.values()):
            _add_captions(captions, path)
        return [ListEntry(key, captions=tuple(texts)) for key, texts in captions.items()]

    def fetch_lists(self, data: Path) -> None:
        download_archive(LISTS_URL, data)

    def fetch_videos(self, data: Path) -> None:
        download_archive(VIDEOS_URL, data)


def _add_captions(captions: dict[str, list[str]], listing: Path) -> None:
    """Fill in the captions of a list that holds ids alone."""
    path = listing.with_name(_ALL_CAPTIONS)
    if not path.exists():
        raise DataNotFoundError(f"{listing} has no captions. Put {_ALL_CAPTIONS} beside it, from {LISTS_URL}")
    content = read_json(path)
    check_fields(content, {"sentences": list}, str(path))
    for sentence in content["sentences"]:
        check_fields(sentence, {"video_id": str, "caption": str}, str(path))
        if sentence["video_id"] in captions:
            captions[sentence["video_id"]].append(sentence["caption"].strip())
    if bare := [key for key, texts in captions.items() if not texts]:
        raise InputError(f"{path} has no caption for {first_few(bare)}. Get a new copy.")


class MsrvttUtd(WithUtdSplits, Msrvtt):
    """MSR-VTT with the UTD authors' splits."""
