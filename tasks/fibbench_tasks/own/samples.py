"""Giving the rows of someone's own dataset their ids."""

from __future__ import annotations

import posixpath
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from fibbench import Clip, InputError, Sample
from fibbench.sources import video_stem
from fibbench_tasks.own.items import DatasetItem
from fibbench_tasks.own.names import default_bases, relative_name
from fibbench_tasks.own.spec import Spec
from fibbench_tasks.shared.list_entries import check_spellings


def make_samples(items: Sequence[DatasetItem], groups: Sequence[str], spec: Spec, root: Path) -> list[Sample]:
    """Make one sample of each item, with an id that holds no absolute folder."""
    names = {item.name for item in items}
    bases = default_bases(names, root)
    relative = {name: relative_name(name, bases) for name in names}
    short = _shortest(relative.values())
    videos = [short[relative[item.name]] + _times(item) for item in items]
    rows, seen = Counter(videos), Counter[str]()
    samples = []
    for item, video, group in zip(items, videos, groups, strict=True):
        numbered = spec.kind != "classification" and rows[video] > 1
        key = item.id or (f"{video}#{seen[video]}" if numbered else video)
        seen[video] += 1
        clip = Clip(item.path, item.segment) if item.path else None
        samples.append(
            Sample(
                key,
                item.target or video,
                clip,
                group,
                item.text,
                "" if key == video else video,
                item.category,
            )
        )
    if spec.kind == "classification":
        _check_labels(items, videos)
    return samples


def without_repeats(items: Sequence[DatasetItem], samples: Sequence[Sample]) -> list[Sample]:
    """Drop the samples that repeat an earlier one, and refuse different ones that share an id."""
    first: dict[str, tuple[DatasetItem, Sample]] = {}
    for item, sample in zip(items, samples, strict=True):
        earlier, same = first.setdefault(sample.id, (item, sample))
        if same != sample:
            raise InputError(
                f"Two different rows have the id {sample.id}:\n  {earlier.where}\n  {item.where}\n"
                "Delete one, or give each its own id."
            )
    return [sample for _, sample in first.values()]


def _times(item: DatasetItem) -> str:
    return f"_{item.segment[0]:.10g}-{item.segment[1]:.10g}" if item.segment else ""


def _shortest(names: Iterable[str]) -> dict[str, str]:
    """A video's id is its stem; where two share one, its path, and then with the extension."""
    ids = {name: name for name in names}
    forms: list[Callable[[str], str]] = [video_stem, lambda name: video_stem(posixpath.basename(name))]
    for form in forms:
        counts = Counter(map(form, ids))
        ids |= {name: form(name) for name in ids if counts[form(name)] == 1}
    return ids


def _check_labels(items: Sequence[DatasetItem], videos: Sequence[str]) -> None:
    check_spellings({item.target: item.where for item in reversed(items)})
    first: dict[str, DatasetItem] = {}
    for item, video in zip(items, videos, strict=True):
        other = first.setdefault(video, item)
        if other.target != item.target:
            raise InputError(
                f"The video {video} has two classes:\n  {other.target!r} in {other.where}\n"
                f"  {item.target!r} in {item.where}\nKeep one."
            )
