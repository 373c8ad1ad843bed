"""`fibbench data fetch|check`."""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.columns import Columns

from fibbench.cli import flags
from fibbench.errors import DataNotFoundError
from fibbench.plugins import parse_pairs
from fibbench.settings import EngineSettings, TaskSettings, default_cache
from fibbench.terminal import first_few, plain, stdout, warn

if TYPE_CHECKING:
    from fibbench.datasets.check import Check, PartCheck
    from fibbench.datasets.dataset import Dataset

app = typer.Typer(help="Download a dataset, or check a copy of one.", no_args_is_help=True)

Task = Annotated[str, typer.Argument(metavar="TASK", help="A task's name, or a TOML file.")]
Decode = Annotated[bool, typer.Option("--decode", help="Also decode every video.")]

_ORIGINS = {
    "authors": "the UTD authors'",
    "task": "the task's own",
    "fibbench": "made by fibbench debias",
    "user": "your own",
}


@app.command()
def fetch(
    task: Task,
    options: flags.TaskOptions = None,
    data: flags.Data = None,
    splits: flags.SplitsFile = None,
    cache: flags.Cache = None,
    as_json: flags.Json = False,
) -> None:
    """Download what is openly offered, and say where to ask for the rest."""
    from fibbench.datasets import check as job

    dataset = _open(task, options, data, splits, cache)
    job.fetch(dataset)
    try:
        _show(dataset, job.check(dataset), as_json)
    except DataNotFoundError:
        if not dataset.facts.access:
            raise
        if as_json:
            print(json.dumps(_heading(dataset) | {"samples": None}))
        else:
            _print(f"The lists of {dataset.name} are not offered for download.\n{dataset.facts.access}")
            _print(f"Put the files in {dataset.data}, or give their folder with --data.")


@app.command()
def check(
    task: Task,
    options: flags.TaskOptions = None,
    data: flags.Data = None,
    splits: flags.SplitsFile = None,
    decode: Decode = False,
    workers: flags.Workers = None,
    decode_timeout: flags.DecodeTimeout = EngineSettings.decode_timeout,
    cache: flags.Cache = None,
    as_json: flags.Json = False,
) -> None:
    """Count a dataset's items, classes and missing videos. It needs no model and no video."""
    from fibbench.datasets import check as job

    engine = EngineSettings(workers=workers, decode_timeout=decode_timeout)
    dataset = _open(task, options, data, splits, cache)
    _show(
        dataset,
        job.check(dataset, decode=decode, workers=engine.workers, timeout=engine.decode_timeout),
        as_json,
    )


def _open(
    task: str, options: list[str] | None, data: Path | None, splits: Path | None, cache: Path | None
) -> Dataset:
    from fibbench.datasets.dataset import open_dataset

    return open_dataset(
        TaskSettings(task, parse_pairs("-T", options), data, splits), cache or default_cache()
    )


def _heading(dataset: Dataset) -> dict[str, object]:
    facts = dataset.facts
    return {
        "schema": 1,
        "task": dataset.name,
        "kind": facts.kind,
        "data": str(dataset.data),
        "access": facts.access,
    }


def _print(text: str) -> None:
    stdout.print(plain(text), soft_wrap=True)


def _show(dataset: Dataset, result: Check, as_json: bool) -> None:
    for note in result.notes:
        warn(note)
    if as_json:
        fields = asdict(result)
        fields["note_codes"] = [note.code for note in result.notes]
        print(json.dumps(_heading(dataset) | fields.pop("test") | fields))
        return
    _print(_verdict(result))
    _print(f"{dataset.name} ({dataset.kind}) in {dataset.data}")
    _show_classes(result)
    _show_part("test", result.test)
    if result.train:
        _show_part("train", result.train)
    else:
        _print("train   no list; only protocols that train need one")
    if result.validation:
        _show_part("val", result.validation)
    if result.splits:
        sizes = ", ".join(f"{name} {size:,}" for name, size in result.splits.items())
        _print(f"splits  {sizes} ({_ORIGINS[str(result.splits_origin)]})")
    if result.test.missing == result.test.samples and dataset.facts.access:
        _print(dataset.facts.access)


def _verdict(result: Check) -> str:
    faults = [note for note in result.notes if note.severity == "error" or note.code == "leaked"]
    if faults:
        return faults[0]
    parts = [part for part in (result.test, result.train, result.validation) if part]
    items = sum(part.samples for part in parts)
    lacking = sum(part.missing + (part.unreadable or 0) for part in parts)
    video = "a video" if result.test.unreadable is None else "a readable video"
    found = f"{lacking:,} of {items:,} items lack {video}" if lacking else f"All {items:,} items have {video}"
    return f"{found}, and there are warnings above." if result.notes else f"{found}."


def _show_classes(result: Check) -> None:
    """Print each class with its number of samples. They come first, so that the totals stay in view."""
    parts = [part.class_sizes for part in (result.test, result.train) if part]
    names = list(dict.fromkeys(name for sizes in parts for name in sizes))
    if names:
        _print(f"classes, with their items in {'test / train' if result.train else 'test'}")
        cells = [f"{name}: {' / '.join(f'{sizes.get(name, 0):,}' for sizes in parts)}" for name in names]
        stdout.print(Columns(map(plain, cells), padding=(0, 3), column_first=True))


def _show_part(name: str, part: PartCheck) -> None:
    counts = [f"{part.samples:,} items"]
    if part.classes:
        used = part.classes_with_samples
        counts.append(
            f"{part.classes:,} classes" + (f" ({used:,} with items)" if used < part.classes else "")
        )
    if part.videos != part.samples:
        counts.append(f"{part.videos:,} videos")
    if part.frame_folders:
        counts.append(f"{part.frame_folders:,} folders of frames")
    if part.stills:
        counts.append(f"{part.stills:,} stills")
    counts += [f"{part.groups:,} groups", f"{part.missing:,} missing"]
    if part.unreadable is not None:
        counts.append(f"{part.unreadable:,} unreadable")
    _print(f"{name:8}{', '.join(counts)}")
    if part.missing:
        _print(f"{'':8}missing: {first_few(part.missing_ids)}")
    if part.unreadable:
        reasons = [f"{key} ({reason})" for key, reason in part.unreadable_reasons.items()]
        _print(f"{'':8}unreadable: {first_few(reasons)}")
    for ids, what in (
        (part.hdr_video_ids, "in HDR, which models see washed out"),
        (part.non_square_pixel_video_ids, "with non-square pixels, which models see squeezed"),
    ):
        if ids:
            _print(f"{'':8}{len(ids):,} of {part.videos:,} videos {what}: {first_few(ids)}")
