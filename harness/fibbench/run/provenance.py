"""What a run's record holds: its rows, how the run was made, and the command that repeats it."""

from __future__ import annotations

import json
import platform
import shlex
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from fibbench.ablations.ablation import ChosenAblation
from fibbench.datasets.dataset import Dataset
from fibbench.engine import Model
from fibbench.engine.cache import Cache
from fibbench.engine.code_digests import is_built_in, source_digest
from fibbench.files import digest
from fibbench.protocols import Job, Ranked
from fibbench.records import (
    Coverage,
    InputModel,
    ModelSetup,
    ProtocolSetup,
    SampleRow,
    Setup,
    SplitsSetup,
    TaskSetup,
)
from fibbench.records.samples import Status
from fibbench.redaction import publishable
from fibbench.run.plan import Plan
from fibbench.run.stopping import Outcome
from fibbench.settings import TaskSettings
from fibbench.sources.item_keys import item_keys, texts_digest
from fibbench.task import Sample
from fibbench.terminal import working

_LIBRARIES = (
    *("fibbench", "numpy", "scipy", "av", "pillow", "pyarrow", "torch", "torchvision"),
    *("transformers", "timm", "open-clip-torch", "sentence-transformers", "vllm"),
)


def describe_run(plan: Plan, outcome: Outcome, notes: Sequence[str], train_overlap: int) -> Setup:
    """Make the record's account of how a run was made."""
    settings = plan.settings
    model = plan.model
    job = outcome.job
    result = outcome.result
    ablation = job.ablation.name if job.ablation else None
    scored = [sample for sample in job.test if sample.id in result.ranked]
    trained = [*job.train, *job.validation]
    if result.failures:
        trained = [sample for sample in trained if sample not in result.failures]
    learns_from = _samples_digest(job, trained), sorted(plan.dataset.answer_counts.items())
    # Any other run's record is the same whether or not its outputs were cached.
    is_served = any(each.can("use_budget") for each in (model, *model.named_models))
    is_metered = is_served or settings.engine.budget is not None
    return Setup(
        model=_describe_model(model, settings.name),
        task=describe_task(
            plan.dataset, [*notes, *plan.notes, *(job.ablation.notes if job.ablation else ())]
        ),
        protocol=ProtocolSetup(
            name=_protocol_name(plan),
            options=plan.protocol.instance.recorded_options(plan.protocol.options),
            changed=dict(plan.protocol.changed),
            depth=result.depth,
            details=dict(result.details),
        ),
        sampling=model.sampling,
        preprocess=model.preprocess,
        frame_options=dict(model.frame_options),
        stills=plan.stills,
        device=job.engine.device_of(model),
        dtype=model.dtype,
        seed=settings.seed,
        limit=settings.limit,
        stop=outcome.stop,
        against=outcome.verdict,
        train_per_class=settings.train_per_class,
        train_share=settings.train_share,
        allow_missing=settings.allow_missing,
        left_out=plan.left_out or None,
        ablation=ablation,
        ablation_meaning=job.ablation.plugin.meaning if job.ablation else None,
        ablation_digest=ablation_digest(job.ablation) if job.ablation else None,
        published=[] if job.ablation or plan.left_out or outcome.stop else list(settings.published),
        inputs_digest=digest(_samples_digest(job, scored), job.classes, dict(job.class_texts)),
        training_digest=digest(learns_from) if plan.train or plan.dataset.answer_counts else None,
        results_digest=None if model.is_cacheable else digest(sorted(result.ranked.items()))[:16],
        resampled=plan.dataset.kind.resampled(scored),
        train_coverage=_train_coverage(plan, job, len(trained)),
        train_overlap=train_overlap if trained else None,
        requests=job.engine.requests if is_metered else None,
        timings={stage: round(seconds, 3) for stage, seconds in job.engine.seconds.items()},
        command=_command(plan, job.ablation),
        versions=library_versions(),
    )


def describe_task(dataset: Dataset, notes: Sequence[str] = ()) -> TaskSetup:
    """Make the task's part of a record, with the list's notes and then these."""
    samples, splits = dataset.test.samples, None
    if dataset.splits:
        members = {name: sorted(ids) for name, ids in dataset.splits.members.items()}
        splits = SplitsSetup(
            source=dataset.splits.source,
            origin=dataset.splits.origin,
            digest=digest(members),
            voters=list(dataset.splits.voters),
            from_descriptions=dataset.splits.from_descriptions,
        )
    categories = sorted((sample.id, sample.category) for sample in samples if sample.category)
    pairs = sorted((sample.id, sample.pair) for sample in samples if sample.pair)
    whole = dataset.is_whole()
    return TaskSetup(
        name=dataset.name,
        subset=dataset.subset or None,
        dataset=dataset.facts.dataset,
        kind=dataset.kind.name,
        options=dict(dataset.task.options),
        standard_size=whole and not dataset.is_task_file,
        whole=whole,
        generated=dataset.facts.generated,
        texts_digest=texts_digest(samples),
        categories_digest=digest(categories) if categories else None,
        pairs_digest=digest(pairs) if pairs else None,
        headline=None if dataset.facts.headline == dataset.kind.main_metric else dataset.facts.headline,
        splits=splits,
        notes=[*dataset.test.notes, *notes],
        same_videos_as=list(dataset.facts.same_videos_as),
    )


@cache
def library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[library] = version(library)
    return versions


def _describe_model(model: Model, label: str | None) -> ModelSetup:
    named = {**model.inputs, **({"starts_from": model.start} if model.start else {})}
    is_general = model.built.chosen_for or model.name in model.spec.general_names
    title = model.facts.checkpoint if is_general and not label else None
    return ModelSetup(
        label=label or (model.built.chosen_for and title) or model.name,
        title=title,
        name=model.name,
        options=dict(model.built.options),
        changed=dict(model.built.changed),
        class_name=model.class_path,
        fingerprint=model.fingerprint,
        state_digest=model.state_digest,
        facts=model.facts,
        inputs={
            key: InputModel(
                name=m.name, options=dict(m.built.options), fingerprint=m.fingerprint, facts=m.facts
            )
            for key, m in named.items()
        },
    )


def ablation_digest(ablation: ChosenAblation) -> str | None:
    """Hash an ablation's input files and, unless it is built in, its code."""
    # Its own source alone, so that a new release of fibbench changes no run id.
    kind = type(ablation.plugin)
    code = None if is_built_in(kind) else source_digest(kind)
    return digest(code, ablation.files) if code or ablation.files else None


def _protocol_name(plan: Plan) -> str:
    name, settings = plan.protocol.name + plan.protocol.instance.variant, plan.settings
    if settings.train_share:
        name += f"-{100 * settings.train_share:g}-percent"
    return f"{name}-{settings.train_per_class}-per-class" if settings.train_per_class else name


def _samples_digest(job: Job, samples: Sequence[Sample]) -> str:
    def content(sample: Sample) -> Any:
        clip = sample.clip if job.model.sampling else None
        return clip and (job.engine.file_hashes.known(clip.path), clip.span)

    return digest(
        [
            (s.id, s.target, s.group, s.text, content(s), *s.options)
            for s in sorted(samples, key=lambda s: s.id)
        ]
    )


def _train_coverage(plan: Plan, job: Job, used: int) -> Coverage | None:
    expected, unreadable = len(plan.train) + len(plan.validation), len(job.train) + len(job.validation) - used
    if not expected:
        return None
    return Coverage(
        expected=expected, scored=used, missing=expected - used - unreadable, unreadable=unreadable
    )


def _command(plan: Plan, ablation: ChosenAblation | None) -> str:
    settings, task = plan.settings, plan.settings.task
    built = plan.model.built
    flags = {
        "--model": built.chosen_for
        or (settings.model if isinstance(settings.model, str) else plan.model.class_path),
        "-M": {k: v for k, v in built.changed.items() if not (built.chosen_for and k == "checkpoint")},
        **task_flags(task, plan.dataset.task.name),
        "--protocol": plan.protocol.name,
        "-P": plan.protocol.changed,
        "--data": task.data,
        "--splits": task.splits,
        "--name": settings.name,
        "--frames": settings.frames,
        "--sampling": settings.sampling,
        "--resize": settings.resize,
        "--views": settings.views,
        **_ablation_flags(plan, ablation),
        "--limit": settings.limit,
        "--against": plan.rival.run.run_dir if plan.rival else None,
        "--train-per-class": settings.train_per_class,
        "--train-share": settings.train_share,
        "--dtype": plan.model.dtype,
        "--seed": settings.seed or None,
        "--allow-missing": settings.allow_missing,
    }
    return command_line("run", flags)


def _ablation_flags(plan: Plan, ablation: ChosenAblation | None) -> dict[str, Any]:
    files = {name: Path(file) for name, file in plan.settings.ablation_inputs.items()}
    if ablation and ablation.files:
        names = [ablation.name]
    elif plan.left_out:  # the files chose its items
        names = list(plan.settings.ablations)
    else:
        return {"--ablate": ablation and ablation.name}
    return {"--ablate": names, "--boxes": files.pop("boxes", None), "-A": files}


def command_line(command: str, flags: Mapping[str, Any], *arguments: Any) -> str:
    """Write a `fibbench` command, without secrets or this machine's folders.

    A flag that is `None` or `False` is left out, and one that is `True` stands alone. A list repeats its
    flag, and so does a mapping, with `key=value`.
    """
    words = ["fibbench", command, *map(_as_text, map(_public, arguments))]
    for flag, value in flags.items():
        if isinstance(value, bool) or value is None:
            words += [flag] if value else []
        else:
            words += [word for text in _texts(value) for word in (flag, text)]
    return shlex.join(words)


def task_flags(settings: TaskSettings, name: str) -> dict[str, Any]:
    """The flags that choose a task. `name` stands for one that was given as a class or an object."""
    task = settings.task
    if isinstance(task, str | Path) and Path(task).suffix.lower() == ".toml":
        return {"--task": Path(task), "-T": settings.options}
    return {"--task": name, "-T": settings.options}


def _texts(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        return [f"{key}={_as_text(each)}" for key, each in _public(value).items()]
    return [_as_text(_public(each)) for each in (value if isinstance(value, list | tuple) else [value])]


def _public(value: Any) -> Any:
    # Options are made publishable together, since a secret is told by its key.
    if isinstance(value, Mapping):
        return publishable({k: v.absolute() if isinstance(v, Path) else v for k, v in value.items()})
    return publishable(value.absolute() if isinstance(value, Path) else value)


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def sample_rows(
    dataset: Dataset,
    samples: Sequence[Sample],
    ranked: Mapping[str, Ranked],
    cache: Cache,
    unreadable: Collection[str] = (),
    candidates: int | None = None,
) -> list[SampleRow]:
    """Make one row for each sample. One whose id is neither `ranked` nor `unreadable` is missing.

    `candidates` is the number of answers that all samples chose among; by default, all that the task has.
    """
    if candidates is None:
        candidates = len(dataset.candidates)
    tags = _parts_of_speech(samples, dataset.kind.answer_words(samples), cache)
    keys = item_keys(samples)
    rows = []
    for sample, tag in zip(samples, tags, strict=True):
        found = ranked.get(sample.id, Ranked(None, None))
        status: Status = "ok" if sample.id in ranked else "missing"
        rows.append(
            SampleRow(
                id=sample.id,
                group=sample.group,
                target=sample.target,
                status="unreadable" if sample.id in unreadable else status,
                video=sample.video,
                train_count=dataset.answer_counts[sample.target] if dataset.answer_counts else None,
                part_of_speech=tag,
                category=sample.category,
                pair=sample.pair,
                chance=dataset.kind.chance(sample, candidates),
                key=keys.get(sample.id),
                prediction=found.prediction,
                rank=found.rank,
                video_to_text_rank=found.video_to_text_rank,
            )
        )
    return rows


def _parts_of_speech(samples: Sequence[Sample], answers: list[str], cache: Cache) -> list[Any]:
    if not answers:
        return [None] * len(samples)
    questions = [sample.text for sample in samples]

    def tag() -> list[Any]:
        from fibbench.datasets.tagging import gap_parts_of_speech

        with working("Tagging the answers' parts of speech"):
            return gap_parts_of_speech(questions, answers)

    return cache.namespace("word-tags", "(word tags)").memo(digest(version("hanta"), questions, answers), tag)
