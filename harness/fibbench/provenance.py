"""What a record says about how its run was made."""

from __future__ import annotations

import json
import platform
import shlex
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from fibbench.engine import Model
from fibbench.files import digest
from fibbench.planning import Plan
from fibbench.protocols import Job, Outcome
from fibbench.recording import describe_task
from fibbench.records import Coverage, InputModel, ModelSetup, ProtocolSetup, Setup
from fibbench.redaction import publishable
from fibbench.task import Sample

_LIBRARIES = (
    *("fibbench", "numpy", "scipy", "av", "pillow", "pyarrow", "torch", "torchvision"),
    *("transformers", "timm", "open-clip-torch", "sentence-transformers", "vllm"),
)


def describe_run(plan: Plan, job: Job, outcome: Outcome, notes: Sequence[str]) -> Setup:
    settings, model = plan.settings, plan.model
    scored = [sample for sample in job.test if sample.id in outcome.ranked]
    trained = [s for s in (*job.train, *job.validation) if s not in job.failed_in_training]
    learns_from = _samples_digest(job, trained), sorted(plan.answer_counts.items())
    return Setup(
        model=_describe_model(model, settings.name),
        task=describe_task(plan.dataset, notes),
        protocol=ProtocolSetup(
            name=_protocol_name(plan),
            options=dict(plan.protocol.options),
            changed=dict(plan.protocol.changed),
            depth=outcome.depth,
            details=dict(outcome.details),
        ),
        sampling=model.sampling,
        preprocess=model.preprocess,
        device=job.engine.device_of(model),
        dtype=model.dtype,
        seed=settings.seed,
        limit=settings.limit,
        train_per_class=settings.train_per_class,
        train_share=settings.train_share,
        allow_missing=settings.allow_missing,
        ablation=job.ablation,
        inputs_digest=digest(_samples_digest(job, scored), job.classes, dict(job.class_texts)),
        training_digest=digest(learns_from) if plan.train or plan.answer_counts else None,
        results_digest=None if model.is_cacheable else digest(sorted(outcome.ranked.items()))[:16],
        resampled="clips" if plan.dataset.resamples_clips(scored) else "groups",
        train_coverage=_train_coverage(plan, job, len(trained)),
        timings={stage: round(seconds, 3) for stage, seconds in job.engine.seconds.items()},
        command=_command(plan, job.ablation),
        versions=library_versions(),
    )


@cache
def library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for library in _LIBRARIES:
        try:
            versions[library] = version(library)
        except PackageNotFoundError:
            continue
    return versions


def _describe_model(model: Model, label: str | None) -> ModelSetup:
    named = {**model.inputs, **({"starts_from": model.start} if model.start else {})}
    return ModelSetup(
        label=label or model.name,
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


def _protocol_name(plan: Plan) -> str:
    name, settings = plan.protocol.name + plan.protocol.instance.variant, plan.settings
    if settings.train_share:
        name += f"-{100 * settings.train_share:g}-percent"
    return f"{name}-{settings.train_per_class}-per-class" if settings.train_per_class else name


def _samples_digest(job: Job, samples: Sequence[Sample]) -> str:
    def content(sample: Sample) -> Any:
        clip = sample.clip if job.model.sampling else None
        return clip and (job.engine.contents.known(clip.path), clip.segment)

    return digest(
        [(s.id, s.target, s.group, s.text, content(s)) for s in sorted(samples, key=lambda s: s.id)]
    )


def _train_coverage(plan: Plan, job: Job, used: int) -> Coverage | None:
    expected, unreadable = len(plan.train) + len(plan.validation), len(job.failed_in_training)
    if not expected:
        return None
    return Coverage(
        expected=expected, scored=used, missing=expected - used - unreadable, unreadable=unreadable
    )


def _command(plan: Plan, ablation: str | None) -> str:
    settings, task = plan.settings, plan.settings.task
    registered = isinstance(task.task, str) and not task.task.lower().endswith(".toml")
    is_file = isinstance(task.task, str | Path) and not registered
    words = [
        "fibbench",
        "run",
        "--model",
        settings.model if isinstance(settings.model, str) else plan.model.class_path,
    ]
    words += _option_words("-M", plan.model.built.changed)
    words += ["--task", _local(task.task) if is_file else plan.dataset.task.name]
    words += _option_words("-T", task.options)
    words += ["--protocol", plan.protocol.name, *_option_words("-P", plan.protocol.changed)]
    flags = {
        "--data": task.data and _local(task.data),
        "--splits": task.splits and _local(task.splits),
        "--name": settings.name,
        "--frames": settings.frames,
        "--ablate": ablation,
        "--limit": settings.limit,
        "--train-per-class": settings.train_per_class,
        "--train-share": settings.train_share,
        "--dtype": plan.model.dtype,
        "--seed": settings.seed or None,
    }
    words += [word for flag, value in flags.items() if value is not None for word in (flag, str(value))]
    return shlex.join(words + ["--allow-missing"] * settings.allow_missing)


def _local(path: str | Path) -> str:
    return publishable(Path(path).absolute())


def _option_words(flag: str, options: Mapping[str, Any]) -> list[str]:
    values = {key: v if isinstance(v, str) else json.dumps(v) for key, v in publishable(options).items()}
    return [word for key, value in values.items() for word in (flag, f"{key}={value}")]
