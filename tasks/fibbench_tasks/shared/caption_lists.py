"""Captions as JSON: UMT's lists of `video` and `caption`, and mmaction2's maps from file to captions."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from fibbench import InputError
from fibbench.sources import Row, read_each, read_json, read_table
from fibbench_tasks.shared.list_entries import ListEntry, file_start, paragraph, split_path

_MAP_START = re.compile(r'\{\s*"[^"]+"\s*:\s*(\[\s*)?"')


def read_caption_map(path: Path, video: str = "video", caption: str = "caption") -> list[Row] | None:
    """Read `{"a.mp4": ["a dog runs"]}` as rows with these two columns. Returns `None` for any other file."""
    if not _MAP_START.match(file_start(path)):
        return None
    try:
        content = read_json(path)
    except InputError:
        return None  # It may hold one object a line. If not, the next reader names the fault.
    is_one_row = any(column in Row.of(content, "", 0) for column in (video, "video_id", caption))
    if is_one_row or any(isinstance(value, dict) for value in content.values()):
        return None
    items = enumerate(content.items(), 1)
    return [Row.of({video: name, caption: texts}, str(path), number) for number, (name, texts) in items]


def read_caption_list(
    path: Path, video_id: Callable[[str], str], *, as_paragraph: bool
) -> list[ListEntry] | None:
    """Read either form, with one entry for each video. Returns `None` for any other file.

    `video_id` makes the dataset's id of a file's name.
    """
    rows = read_caption_map(path)
    if rows is None:
        start = file_start(path)
        if not all(re.search(rf'"{key}"\s*:', start) for key in ("video", "caption")):
            return None
        rows = read_table(path, ["video", "caption"])
    captions: dict[str, list[str]] = defaultdict(list)
    for name, texts in read_each(rows, lambda row: (row["video"].replace("\\", "/"), row.texts("caption"))):
        captions[name] += texts
    return [
        ListEntry(
            video_id(name.rpartition("/")[2]),
            captions=paragraph(texts) if as_paragraph else tuple(texts),
            folder=split_path(name)[0],
            file=split_path(name)[1],
        )
        for name, texts in captions.items()
    ]
