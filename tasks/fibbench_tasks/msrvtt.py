"""MSR-VTT: captioned web clips (Xu et al., 2016), in the 1k-A split of Yu et al. (2018)."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from fibbench import DataNotFoundError, InputError, Part, TaskFacts
from fibbench.sources import Row, download_archive, first_few, load_arrays, read_json, read_lines, video_stem
from fibbench_tasks.shared.list_entries import ListEntry, check_fields, file_start, read_rows
from fibbench_tasks.shared.listed_dataset import ListFiles, OpenDataset, WithUtdSplits

LISTS_URL = "https://github.com/ArrowLuo/CLIP4Clip/releases/download/v0.0/msrvtt_data.zip"
VIDEOS_URL = "https://www.robots.ox.ac.uk/~maxbain/frozen-in-time/data/MSRVTT.zip"

_ALL_CAPTIONS = "MSRVTT_data.json"
# The files of Frozen in Time, as VIDEOS_URL unpacks.
_FROZEN_CAPTIONS = "MSR_VTT.json"
_FROZEN_CHOICES = "jsfusion_val_caption_idx.pkl"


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
    test = ListFiles(
        ("MSRVTT_JSFUSION_test.csv", "msrvtt_ret_test1k.json", "test_info.csv"),
        sizes=(1000,),
        of_code_bases=("val_list_jsfusion.txt", "msrvtt_1k_test.json", "test_JSFUSION.json"),
    )
    train = ListFiles(
        ("MSRVTT_train.9k.csv", "msrvtt_ret_train9k.json", "train_info.csv"),
        of_code_bases=("train_list_jsfusion.txt", "train_9k.json"),
    )

    def read(self, path: Path, part: Part, classes: Mapping[int, str]) -> list[ListEntry]:
        if re.match(r"video\d+\s*(\n|$)", file_start(path)):
            return _read_frozen(path, part)
        # `vid_key` (msr<N>) is no file's name.
        columns = [("video_id", "video"), ("sentence", "caption")]

        def read(row: Row) -> tuple[str, list[str]]:
            key = video_stem(row["video_id" if "video_id" in row else "video"])
            return key, [text for column in columns[1] if column in row for text in row.texts(column)]

        captions: dict[str, list[str]] = defaultdict(list)
        for key, texts in read_rows(path, columns if part == "test" else columns[:1], read):
            captions[key] += texts
        if captions and not any(captions.values()):
            _add_captions(captions, _beside(path, _ALL_CAPTIONS, LISTS_URL), "sentences", "video_id")
        return [ListEntry(key, captions=tuple(texts)) for key, texts in captions.items()]

    def fetch_lists(self, data: Path) -> None:
        download_archive(LISTS_URL, data)

    def fetch_videos(self, data: Path) -> None:
        download_archive(VIDEOS_URL, data)


def _beside(listing: Path, name: str, url: str) -> Path:
    """Find a file that a list of ids needs: beside it, or in `annotation/` up to two folders above."""
    for path in (listing.with_name(name), *(top / "annotation" / name for top in listing.parents[:3])):
        if path.exists():
            return path
    raise DataNotFoundError(f"{listing} has no captions. Put {name} beside it, from {url}")


def _add_captions(captions: dict[str, list[str]], path: Path, rows: str, video: str) -> None:
    """Fill in these videos' captions from a JSON file, whose list `rows` has the ids under `video`."""
    content = read_json(path)
    check_fields(content, {rows: list}, str(path))
    for row in content[rows]:
        check_fields(row, {video: str, "caption": str}, str(path))
        if row[video] in captions:
            captions[row[video]].append(row["caption"].strip())
    if bare := [key for key, texts in captions.items() if not texts]:
        raise InputError(f"{path} has no caption for {first_few(bare)}. Get a new copy.")


def _read_frozen(path: Path, part: Part) -> list[ListEntry]:
    """Read Frozen in Time's list of ids. A pickle says which of a test video's captions is its query."""
    captions: dict[str, list[str]] = {line: [] for _, line in read_lines(path)}
    _add_captions(captions, _beside(path, _FROZEN_CAPTIONS, VIDEOS_URL), "annotations", "image_id")
    if part == "test":
        file = _beside(path, _FROZEN_CHOICES, VIDEOS_URL)
        chosen = _read_choices(file)
        if unknown := [key for key, texts in captions.items() if chosen.get(key) not in range(len(texts))]:
            raise InputError(f"{file} chooses no caption for {first_few(unknown)}. Is {path.name} 1k-A?")
        captions = {key: [texts[chosen[key]]] for key, texts in captions.items()}
    return [ListEntry(key, captions=tuple(texts)) for key, texts in captions.items()]


def _read_choices(path: Path) -> dict[str, int]:
    content = load_arrays(path)
    if not (isinstance(content, dict) and all(isinstance(index, int) for index in content.values())):
        raise InputError(f"{path} does not map videos to numbers. Get a new copy.")
    return content


class MsrvttUtd(WithUtdSplits, Msrvtt):
    """MSR-VTT with the UTD authors' splits."""
