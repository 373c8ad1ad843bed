"""Handing a task's training questions to a model that fits itself."""

from __future__ import annotations

from collections.abc import Sequence

from fibbench.engine import Model
from fibbench.engine.driver import InputOutputs
from fibbench.engine.fitting import fit
from fibbench.errors import InputError
from fibbench.files import digest
from fibbench.model import Example
from fibbench.protocols.job import Job
from fibbench.task import Sample

_HELD_OUT_SHARE = 0.1


def fitted(job: Job, candidates: Sequence[str]) -> tuple[Model, dict[Sample, str]]:
    """Fit the job's model. Returns it with the training samples that had to be left out."""
    model, engine = job.model, job.engine
    everything = [*job.train, *job.validation]
    inputs = engine.compute_inputs(model, job.views(everything), "train")
    left_out = {everything[index]: why for index, why in inputs.failures.items()}
    # Hours of training should not end in the news that a test video is unreadable.
    views = job.views(job.test)
    tested, each = engine.compute_inputs(model, views, "test"), len(views) // len(job.test)
    job.check_failures({job.test[index // each]: why for index, why in tested.failures.items()}, left_out)
    train, validation = ([s for s in part if s not in left_out] for part in (job.train, job.validation))
    if not train:
        raise InputError(f"{job.task} has no training item that {model.name} can be fitted on.")
    if not validation:
        train, validation = _hold_out(train, job.seed)
    wording = dict(zip(job.classes, candidates, strict=True))

    def examples(samples: Sequence[Sample]) -> list[Example]:
        views = (model.view(sample.clip) if model.inputs else None for sample in samples)
        return [
            Example(
                s.text, wording.get(s.target, s.target), InputOutputs(engine, model, view) if view else None
            )
            for s, view in zip(samples, views, strict=True)
        ]

    assignment = digest(inputs.digest, [sample.id for sample in validation])
    return fit(
        engine, model, examples(train), examples(validation), candidates, job.seed, assignment
    ), left_out


def _hold_out(samples: Sequence[Sample], seed: int) -> tuple[list[Sample], list[Sample]]:
    """Set a tenth of the groups aside to stop training on; of the videos, if there is only one group."""
    keys = [sample.group for sample in samples]
    if len(set(keys)) == 1:
        keys = [sample.video_id for sample in samples]
    order = sorted(set(keys), key=lambda key: digest(seed, key))
    aside = set(order[1:][: max(1, round(_HELD_OUT_SHARE * len(order)))])
    return (
        [sample for sample, key in zip(samples, keys, strict=True) if key not in aside],
        [sample for sample, key in zip(samples, keys, strict=True) if key in aside],
    )
