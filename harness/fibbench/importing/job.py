"""From a file of predictions to a stored record."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fibbench.dataset import Dataset, open_dataset
from fibbench.errors import DataNotFoundError, InputError
from fibbench.files import digest, digest_file
from fibbench.importing.entries import Predictions
from fibbench.importing.judging import Verdict, judge
from fibbench.importing.matching import Matched, match
from fibbench.importing.ratings import rate
from fibbench.importing.reading import read_predictions
from fibbench.provenance import library_versions
from fibbench.recording import describe_task, record_run
from fibbench.records import ModelSetup, ProtocolSetup, Run, SampleRow, Setup
from fibbench.redaction import publishable
from fibbench.settings import DEFAULT_RESULTS, TaskSettings, default_cache
from fibbench.terminal import first_few, warn


@dataclass(frozen=True)
class ImportSettings:
    file: Path
    name: str
    task: TaskSettings
    protocol: str | None = None
    ratings: Path | None = None
    allow_missing: bool = False
    keep_first: bool = False
    seed: int = 0
    results: Path = DEFAULT_RESULTS
    cache: Path = field(default_factory=default_cache)


def import_predictions(settings: ImportSettings) -> Run:
    dataset = open_dataset(settings.task, settings.cache)
    samples = dataset.test.samples
    predictions = read_predictions(settings.file, len(samples))
    _check_kind(predictions, dataset)
    matched = match(
        predictions, dataset, allow_missing=settings.allow_missing, keep_first=settings.keep_first
    )
    if dataset.kind == "classification" and predictions.form == "ranks":
        _check_class_ranks(predictions, dataset)
    answered = [(sample, matched.entries[sample.id]) for sample in samples if sample.id in matched.entries]
    judged = judge(predictions, dataset, answered, settings.protocol == "generate", settings.seed)
    notes = [*predictions.notes, *matched.notes, *judged.notes]
    notes += _unlisted(settings, dataset, [key for key in matched.entries if key not in judged.verdicts])
    rows = _rows(dataset, judged.verdicts)
    by_clip = dataset.resamples_clips([sample for sample in samples if sample.id in judged.verdicts])
    details = {"file": settings.file.name, "form": predictions.form, "ids": matched.counts, **judged.details}
    if dataset.kind == "retrieval":
        details |= _gallery(predictions, matched, dataset)
    options: dict[str, Any] = {"keep_first": True} if settings.keep_first else {}
    if settings.ratings:
        details["ratings"] = rate(settings.ratings, rows, "clips" if by_clip else "groups")
        options["ratings_digest"] = digest_file(settings.ratings)
    voted = predictions.form == "people"
    setup = Setup(
        model=ModelSetup(label=settings.name, name=settings.name),
        task=describe_task(dataset, notes),
        protocol=ProtocolSetup(
            name=settings.protocol or ("vote" if voted else "imported"),
            options=options,
            depth=predictions.depth,
            details=details,
        ),
        seed=settings.seed if voted else 0,
        allow_missing=settings.allow_missing,
        inputs_digest=digest(digest_file(settings.file), sorted((s.id, s.target, s.group) for s in samples)),
        resampled="clips" if by_clip else "groups",
        imported=True,
        command=_command(settings, dataset),
        versions={name: library_versions()[name] for name in ("python", "fibbench", "numpy", "pyarrow")},
    )
    for note in setup.task.notes:
        warn(note)
    return record_run(settings.results, setup, rows, dataset.split_members())


def _check_kind(predictions: Predictions, dataset: Dataset) -> None:
    kind = predictions.form.removeprefix("utd-")
    if kind not in (predictions.form, dataset.kind):
        raise InputError(
            f"{predictions.path} is one of the UTD authors' {kind} files, and {dataset.name} is a "
            f"{dataset.kind} task. Check --task."
        )


def _check_class_ranks(predictions: Predictions, dataset: Dataset) -> None:
    """Refuse a rank above the number of classes, which a model with other classes must have given."""
    worst = max(predictions.entries, key=lambda entry: entry.rank or 0)
    rank = worst.rank or 0
    classes = {*dataset.listed.classes, *(sample.target for sample in dataset.listed.samples)}
    if rank > len(classes):
        with suppress(DataNotFoundError):  # Without a class file, only the training list names some classes.
            classes |= {sample.target for sample in dataset.train.samples}
    if rank > len(classes):
        raise InputError(
            f"{worst.where}: the rank is {rank:g}, and {dataset.name} has {len(classes):,} classes. "
            "The file was made with other classes. Check --task and --data."
        )


def _unlisted(settings: ImportSettings, dataset: Dataset, ids: list[str]) -> list[str]:
    if not ids:
        return []
    problem = f"Ids of the splits that the list lacks have no known answer: {len(ids):,} ({first_few(ids)})."
    if not settings.allow_missing:
        raise InputError(
            f"{problem}\nPut the whole list in {dataset.data}, or add --allow-missing to leave them out."
        )
    return [problem]


def _rows(dataset: Dataset, verdicts: Mapping[str, Verdict]) -> list[SampleRow]:
    samples = dataset.test.samples
    tags: dict[str, str] = {}
    trained: Counter[str] = Counter()
    if dataset.kind == "fill-in":
        from fibbench.questions.tagging import gap_parts_of_speech

        scored = [sample for sample in samples if sample.id in verdicts]
        parts = gap_parts_of_speech([s.text for s in scored], [s.target for s in scored])
        tags = {sample.id: part for sample, part in zip(scored, parts, strict=True)}
        with suppress(DataNotFoundError):
            trained.update(sample.target for sample in dataset.train.samples)
    return [
        SampleRow(
            sample.id,
            sample.group,
            **verdicts.get(sample.id, Verdict(sample.target, None, None))._asdict(),
            status="ok" if sample.id in verdicts else "missing",
            video=sample.video,
            train_count=trained[sample.target] if trained else None,
            part_of_speech=tags.get(sample.id),
        )
        for sample in samples
    ]


def _gallery(predictions: Predictions, matched: Matched, dataset: Dataset) -> dict[str, Any]:
    """The gallery is taken to be the videos that the file has queries for, and its size is given if sure."""
    size = len(matched.videos)
    worst = max(predictions.entries, key=lambda entry: entry.rank or 0)
    whole = not matched.counts["missing"]
    # A video with no query in the file may still have been in its gallery.
    samples = () if whole else (*dataset.listed.samples, *dataset.test.samples)
    most = len(matched.videos | {sample.video_id for sample in samples})
    if (worst.rank or 0) > most:
        raise InputError(
            f"{worst.where}: the video is in place {worst.rank:g}, and the gallery of {dataset.name} has "
            f"{most:,} videos. The file was made with another gallery. Check --task and --data."
        )
    return {"gallery_digest": digest(sorted(matched.videos))} | ({"gallery_size": size} if whole else {})


def _command(settings: ImportSettings, dataset: Dataset) -> str:
    def local(path: Path | str | None) -> str | None:
        return publishable(Path(path).absolute()) if path else None

    task = settings.task
    words = ["fibbench", "score", local(settings.file), "--task"]
    words += [local(task.task) if str(task.task).lower().endswith(".toml") else dataset.task.name]
    words += [word for key, value in publishable(task.options).items() for word in ("-T", f"{key}={value}")]
    flags = {
        "--name": settings.name,
        "--protocol": settings.protocol,
        "--data": local(task.data),
        "--splits": local(task.splits),
        "--ratings": local(settings.ratings),
        "--seed": settings.seed,
    }
    words += [word for flag, value in flags.items() if value for word in (flag, str(value))]
    words += ["--allow-missing"] * settings.allow_missing + ["--keep-first"] * settings.keep_first
    return shlex.join(map(str, words))
