"""ActivityNet Captions: long YouTube videos, described event by event (Krishna et al., 2017)."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from fibbench import InputError, Part, TaskFacts
from fibbench.sources import Folder, download_archive, index_folder, read_json, video_stem
from fibbench_tasks.shared.list_entries import ListEntry, check_fields, paragraph
from fibbench_tasks.shared.listed_dataset import ListedDataset, ListFiles, WithUtdSplits

LISTS_URL = "https://cs.stanford.edu/people/ranjaykrishna/densevid/captions.zip"

_YOUTUBE_ID_LENGTH = 11


class ActivityNet(ListedDataset):
    """The val_1 set of ActivityNet Captions."""

    facts = TaskFacts(
        "retrieval",
        "activitynet",
        "ActivityNet Captions, val_1: 4,917 videos, each with its sentences joined into one query.",
        "`fibbench data fetch` downloads val_1.json. Ask for the videos (both v1-2 and v1-3) at "
        "http://activity-net.org/download.html and put them in the same folder, as v_<youtube id>.mp4.",
        utd_names=("activity_net", "val", "train"),
        same_videos_as=("activitynet-captions",),
    )
    test = ListFiles(
        ("val_1.json", "val_info.csv"),
        sizes=(4917,),
        of_code_bases=("anet_ret_val_1.json", "anet_ret_val.json"),
    )
    train = ListFiles(("train.json", "train_info.csv"), of_code_bases=("anet_ret_train.json",))
    paragraphs = True

    def read(self, path: Path, part: Part, classes: Mapping[int, str]) -> list[ListEntry]:
        """Read the official JSON. Sentences keep the file's order, as in published results."""
        videos = read_json(path)
        if not isinstance(videos, dict):
            raise InputError(f"{path} does not map video ids to sentences. Check that it is the right file.")
        for key, video in videos.items():
            check_fields(video, {"sentences": list}, f"{path}, video {key}")
        return [
            ListEntry(key, captions=paragraph(map(str, video["sentences"]))) for key, video in videos.items()
        ]

    def video_id(self, name: str) -> str:
        """Put `v_` before a bare YouTube id."""
        stem = video_stem(name)
        return f"v_{stem}" if len(stem) == _YOUTUBE_ID_LENGTH else stem

    def find_videos(self, videos: Folder, entries: Sequence[ListEntry]) -> list[Path | None]:
        names = [entry.file or entry.id for entry in entries]
        return [
            videos.find_video(name, name.removeprefix("v_"), f"v_{name}", prefer=self.prefer)
            for name in names
        ]

    def fetch(self, data: Path) -> None:
        """Download the lists. The videos are given out on request."""
        if not index_folder(data).find_files(*self.test.names):
            download_archive(LISTS_URL, data)


class ActivityNetUtd(WithUtdSplits, ActivityNet):
    """ActivityNet Captions with the UTD authors' splits."""
