"""Whole runs: from settings to stored records."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from fibbench.datasets.dataset import Dataset, open_dataset
from fibbench.engine import Engine, Model, open_model
from fibbench.errors import DataNotFoundError, InputError
from fibbench.files import digest
from fibbench.protocols import Job, ProtocolResult
from fibbench.protocols.protocol import run_protocol
from fibbench.protocols.ranking import notes_on_ties
from fibbench.records import Run, record_run
from fibbench.run.plan import Plan, plan_run
from fibbench.run.provenance import describe_run
from fibbench.run.sample_rows import sample_rows
from fibbench.settings import RunSettings
from fibbench.task import Sample
from fibbench.terminal import first_few, inform, warn, working

Fetch = Callable[[Dataset, DataNotFoundError], bool]
"""Asked when a dataset is not there; says whether it has been fetched."""

_STARVED_SHARE, _STARVED_SECONDS = 0.25, 30


def run_all(requested: Sequence[RunSettings], fetch: Fetch | None = None) -> Iterator[Run]:
    """Check that every run can work, then yield each record as it is stored. The runs share one engine."""
    with Engine(requested[0].engine) as engine:
        _check_writable(requested[0].results)
        plans = plan_all(requested, engine, fetch)
        while plans:  # a model is let go of after its last plan
            yield from _carry_out(plans.pop(0), engine)


def plan_all(requested: Sequence[RunSettings], engine: Engine, fetch: Fetch | None = None) -> list[Plan]:
    models: dict[str, Model] = {}
    datasets: dict[int, Dataset] = {}
    pairs = []
    for settings in requested:
        key = digest(id(settings.model), settings.model_options, settings.frames)
        if key not in models:
            models[key] = open_model(settings.model, settings.model_options, settings.engine, settings.frames)
        if id(settings.task) not in datasets:
            datasets[id(settings.task)] = open_dataset(settings.task, settings.engine.cache)
        pairs.append((settings, models[key], datasets[id(settings.task)]))
    plans = [_plan(*pair, fetch) for pair in pairs]
    for plan in plans:
        plan.protocol.instance.check(plan.job(engine))
    _warn_of_data(plans)
    for model in {model.namespace_name: model for model in models.values()}.values():
        place = "Ray" if requested[0].engine.engine == "ray" else model.device
        inform(f"{model.name} runs on {place} in {model.dtype}.")
        if not model.is_cacheable and model.can("use_journal"):
            warn(
                "Answers from this server will not be reused once this command has succeeded. "
                "Name its weights with -M revision=... to keep them."
            )
        elif not model.is_cacheable:
            warn(f"{model.name} has no fingerprint, so its outputs are not kept for later runs.")
    return plans


def _plan(settings: RunSettings, model: Model, dataset: Dataset, fetch: Fetch | None) -> Plan:
    try:
        with working(f"Reading the lists and finding the videos of {dataset.name}"):
            return plan_run(settings, model, dataset)
    except DataNotFoundError as error:
        if fetch is None or not fetch(dataset, error):
            raise
    return plan_run(settings, model, open_dataset(settings.task, settings.engine.cache))


def _check_writable(results: Path) -> None:
    nearest = next(path for path in (results, *results.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest} is not a folder that can be written to. Choose another --results.")


def _warn_of_data(plans: Sequence[Plan]) -> None:
    notes = (
        f"{plan.dataset.name}: {note}"
        for plan in plans
        for note in (*plan.dataset.test.notes, *_data_notes(plan))
    )
    for note in dict.fromkeys(notes):
        warn(note)


def _data_notes(plan: Plan) -> list[str]:
    """What is odd about the training data."""
    if not plan.train:
        return []
    notes = [note for note in plan.dataset.train.notes if note not in plan.dataset.test.notes]
    if shared := {sample.video_id for sample in plan.train} & {sample.video_id for sample in plan.test}:
        notes.append(f"{len(shared):,} test videos, such as {min(shared)}, are in the training list too.")
    return notes


def _copied_videos(plan: Plan, job: Job) -> list[str]:
    """A note on test clips whose file is also in training, unless the task has said so itself."""

    def content(sample: Sample) -> object:
        known = sample.clip and job.engine.file_hashes.known(sample.clip.path)
        return sample.clip and known and (known, sample.clip.segment)

    trained = {content(sample): sample.video_id for sample in job.train if content(sample)}
    twins = ((sample.video_id, trained.get(content(sample))) for sample in job.test)
    pairs = list(dict.fromkeys(f"{ours} = {theirs}" for ours, theirs in twins if theirs not in (None, ours)))
    if not pairs or any("identical file" in note for note in plan.dataset.test.notes):
        return []
    return [
        f"Test videos with an identical file in train, which can inflate scores: "
        f"{len(pairs):,} ({first_few(pairs)})."
    ]


def _carry_out(plan: Plan, engine: Engine) -> Iterator[Run]:
    intact = None
    for ablation in (None, *plan.ablations):
        engine.start_run()
        job, started = plan.job(engine, ablation), time.perf_counter()
        with working(f"{job.model.name} on {job.task}: {plan.protocol.name}"):
            result = run_protocol(plan.protocol, job)
        engine.seconds["total"] = time.perf_counter() - started
        ties = notes_on_ties(result.ranked.values(), plan.dataset.kind)
        result = replace(result, notes=[*result.notes, *ties, *_copied_videos(plan, job)])
        _warn_of_result(job, result)
        setup = describe_run(plan, job, result, [*_data_notes(plan), *result.notes])
        unreadable = {sample.id for sample in job.test if sample.id not in result.ranked}
        rows = sample_rows(plan.dataset, plan.test, result.ranked, engine.cache, unreadable, len(job.classes))
        run = record_run(
            plan.settings.results, setup, rows, plan.dataset.split_members(), intact, result.replies
        )
        intact = intact or run
        yield run


def _warn_of_result(job: Job, result: ProtocolResult) -> None:
    for note in result.notes:
        warn(note)
    if left_out := result.failures:
        sample, why = next(iter(left_out.items()))
        warn(f"{len(left_out):,} unreadable or failed samples are left out, such as {sample.id}: {why}.")
    seconds = job.engine.seconds
    waited, worked = seconds.get("wait", 0), seconds.get("model", 0)
    if waited > max(_STARVED_SECONDS, _STARVED_SHARE * (waited + worked)):
        warn(
            f"Decoding starved the model: it waited {waited:,.0f} s and worked for {worked:,.0f} s. "
            "More --workers and cores, or smaller video files, would help."
        )
