"""Film strips of a few samples. They hold the dataset's frames and sentences, so the site never has them."""

from __future__ import annotations

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from fibbench.ablations.ablation import ChosenAblation
from fibbench.datasets.dataset import open_dataset
from fibbench.datasets.subsets import limited
from fibbench.engine.executor import frames_shown
from fibbench.engine.requests import View
from fibbench.errors import InputError, VideoError
from fibbench.kinds import option_letters
from fibbench.model import Sampling
from fibbench.notes import Note
from fibbench.records import Run, Setup
from fibbench.records.samples import SPLIT_PREFIX, scored
from fibbench.report.board import main_split
from fibbench.report.wording import counted
from fibbench.run.ablations import reopen_ablation
from fibbench.run.provenance import ablation_digest
from fibbench.settings import EngineSettings, RunSettings, TaskSettings
from fibbench.task import Sample
from fibbench.terminal import first_few, warn
from fibbench.tools.explain.result import Clips
from fibbench.video.framing import MultiView, Pixels
from fibbench.video.pool import DecoderPool
from fibbench.video.stored_frames import read_or_decode

_FRAMES = Sampling(5)
_MOST_SEEN = 8
_HEIGHT = 120
_WIDEST = 300
_GAP = 3
_PLACEHOLDER = "<local>"


@dataclass(frozen=True)
class Strip:
    """A few frames of one sample, side by side."""

    sample: Sample
    row: Mapping[str, Any]
    image: str | None
    """A data URL."""
    note: str = ""
    """Why there is no image, or what it shows."""

    @property
    def options(self) -> list[tuple[str, str]]:
        """Each option with its letter."""
        return list(zip(option_letters(self.sample), self.sample.options, strict=False))

    @property
    def verdict(self) -> str:
        """The model's answer, and whether it is right."""
        rank = self.row["rank"]
        if rank == 1:
            return f"{self.row['target']} (correct)"
        place = f"; the answer has rank {rank:g}" if rank else ""
        return f"{self.row['prediction'] or 'no answer on record'} (wrong{place})"


@dataclass(frozen=True)
class StripGroup:
    """The strips of a few of the `total` samples that the title describes."""

    title: str
    total: int
    missing: int
    """How many of them have no video in the dataset's folder."""
    strips: list[Strip]


def task_of(run: Run, task: str | None, options: Mapping[str, str], data: Path | None) -> TaskSettings:
    """Rebuild the run's task and options, less the local paths that its record does not hold."""
    recorded = run.setup.task.options
    if task is None and str(recorded.get("file", "")).lower().endswith(".toml"):
        raise InputError(f"The run's task is a file, {recorded['file']}. Give its path with --task.")
    kept = {key: v for key, v in recorded.items() if v is not None and _PLACEHOLDER not in str(v)}
    return TaskSettings(
        task or run.setup.task.plugin_name, {**(kept if task is None else {}), **options}, data
    )


def usual_clips(run: Run) -> list[Clips]:
    """List the items that debiasing removed, and those that the model got wrong."""
    rows = scored(run.samples).to_pylist()
    wrong = Clips("Test items that the model got wrong", [row["id"] for row in rows if row["rank"] != 1])
    split = main_split(run.scores)
    if split is None:
        return [wrong]
    removed = [row["id"] for row in rows if not row[SPLIT_PREFIX + split]]
    return [Clips("Test items that debiasing removed", removed), wrong]


def film_strips(
    run: Run,
    task: TaskSettings,
    wanted: Sequence[tuple[Clips, int]],
    settings: EngineSettings,
    files: Mapping[str, Any],
) -> list[StripGroup]:
    """Decode a seeded choice of each set of items. Each comes with the number of strips that are wanted.

    `files` are the inputs of the run's ablation, by name.
    """
    dataset = open_dataset(task, settings.cache, allow_missing=True)
    rows = {row["id"]: row for row in scored(run.samples).to_pylist()}
    present = {
        s.id: s
        for s in dataset.listed.samples
        if s.clip and s.id in rows and rows[s.id]["target"] == s.target
    }
    if not present:
        raise InputError(
            f"{dataset.data} has no video of the run's items, such as {first_few(list(rows), 3)}. "
            "Check --data, or leave it out for a page without film strips."
        )
    if len(present) < len(rows):
        sentence = f"{dataset.data} lacks the videos of {len(rows) - len(present):,} of {len(rows):,} items."
        warn(Note("items-left-out", sentence))
    chosen = []
    for seed, ((_, ids), count) in enumerate(wanted):
        # Another seed for each group keeps two of them from showing the same samples.
        chosen.append(limited([present[key] for key in ids if key in present], count, dataset.kind, seed))
    shown = list({sample.id: sample for samples in chosen for sample in samples}.values())
    ablation = None
    if run.setup.ablation and run.setup.sampling:
        again = RunSettings(
            run.model, task, ablations=[run.setup.ablation], ablation_inputs=files, engine=settings
        )
        ablation = reopen_ablation(again, dataset.listed.samples, shown)
        if ablation_digest(ablation) != run.setup.ablation_digest:
            raise InputError(
                f"The files or the code of {ablation.name} are not those of this run, so the strips would "
                "not show what the model saw. Give the run's own, or leave out --data."
            )
    views = [_view(run.setup, sample, ablation) for sample in shown]
    with DecoderPool(settings.workers, settings.decode_timeout) as pool:
        decoded = pool.map(read_or_decode, map(_reading, views))
        strips = {
            sample.id: Strip(sample, rows[sample.id], *_picture(run.setup, view, result))
            for sample, view, result in zip(shown, views, decoded, strict=True)
        }
    return [
        StripGroup(title, len(ids), len(set(ids) - present.keys()), [strips[sample.id] for sample in samples])
        for ((title, ids), _), samples in zip(wanted, chosen, strict=True)
    ]


def _view(setup: Setup, sample: Sample, ablation: ChosenAblation | None) -> View:
    """Take a few whole frames of a clip or, for an ablation, those that the model was given."""
    assert sample.clip
    if not (ablation and setup.sampling):
        return View(sample.clip, Sampling(1) if sample.clip.is_still else _FRAMES)
    options = setup.frame_options
    return View(
        sample.clip,
        setup.sampling,
        setup.preprocess,
        ablation.for_sample(setup.seed, sample),
        square=None if setup.preprocess else options.get("resize"),
        multi=MultiView.parse(options["views"]) if "views" in options else None,
    )


def _reading(view: View) -> tuple[Any, ...]:
    ablation = view.source.ablation
    return view.clip, view.framing, None, ablation.usable_positions() if ablation else None


def _picture(setup: Setup, view: View, decoded: Any) -> tuple[str | None, str]:
    """Make a strip's image, and its note."""
    if view.is_blind or (setup.ablation and not (setup.sampling or setup.imported)):
        return None, "The model saw no video."
    if isinstance(decoded, VideoError):
        warn(Note("unreadable-video", str(decoded)))
        return None, "The video cannot be read."
    frames = frames_shown(view, decoded)
    note = ""
    if view.ablation:
        note = f"As the model saw it: {counted(len(frames), 'frame')}."
        if len(frames) > _MOST_SEEN:
            note = f"As the model saw it: {_MOST_SEEN} of {len(frames)} frames."
            frames = frames[np.linspace(0, len(frames) - 1, _MOST_SEEN).round().astype(int)]
    elif setup.ablation:
        note = f"The intact video. The predictions are imported, so {setup.ablation} cannot be shown."
    return _side_by_side(frames), note


def _side_by_side(frames: Pixels) -> str:
    height, width = frames[0].shape[:2]
    scale = min(_HEIGHT / height, _WIDEST / width)
    width = max(round(width * scale), 1)
    height = max(round(height * scale), 1)
    strip = Image.new("RGB", ((width + _GAP) * len(frames) - _GAP, height), "white")
    for n, frame in enumerate(frames):
        strip.paste(Image.fromarray(frame).resize((width, height)), (n * (width + _GAP), 0))
    encoded = io.BytesIO()
    strip.save(encoded, "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()
