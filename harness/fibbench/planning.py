"""All that can be settled, or refused, before a run does any work."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from fibbench import subsets
from fibbench.dataset import Dataset
from fibbench.engine import Engine, Model
from fibbench.engine.requests import ABLATIONS
from fibbench.errors import DataNotFoundError, InputError
from fibbench.options import did_you_mean
from fibbench.protocols import Job, choose_protocol
from fibbench.registry import Built
from fibbench.settings import RunSettings
from fibbench.task import Sample
from fibbench.terminal import first_few


@dataclass(frozen=True)
class Plan:
    settings: RunSettings
    model: Model
    dataset: Dataset
    protocol: Built
    ablations: Sequence[str]
    test: Sequence[Sample]
    train: Sequence[Sample]
    validation: Sequence[Sample]
    answer_counts: Counter[str]
    """How often each answer occurs in a fill-in task's training list."""

    def is_present(self, sample: Sample) -> bool:
        return bool(sample.target) and (sample.clip is not None or self.model.sampling is None)

    def job(self, engine: Engine, ablation: str | None = None) -> Job:
        test, train, validation = (
            list(filter(self.is_present, part)) for part in (self.test, self.train, self.validation)
        )
        return Job(
            engine=engine,
            model=self.model,
            task=self.dataset.name,
            facts=self.dataset.facts,
            test=test,
            train=train,
            validation=validation,
            classes=self._classes(),
            class_texts=self.dataset.test.class_texts,
            seed=self.settings.seed,
            allow_missing=self.settings.allow_missing,
            ablation=ablation,
        )

    def _classes(self) -> list[str]:
        if self.dataset.kind == "fill-in":
            return sorted(self.answer_counts, key=lambda answer: (-self.answer_counts[answer], answer))
        if self.dataset.kind == "retrieval":
            return []
        # Sorted, so that neither a head's initial weights nor a prompt depends on a class file's order.
        listed = self.dataset.listed
        return sorted({*listed.classes, *(sample.target for sample in (*listed.samples, *self.train))})


def plan_run(settings: RunSettings, model: Model, dataset: Dataset) -> Plan:
    protocol = choose_protocol(
        settings.protocol, settings.protocol_options, model, dataset.name, dataset.kind
    )
    ablations = _ablations(settings.ablation)
    trains = protocol.instance.trains(model)
    if not trains and (settings.train_per_class or settings.train_share):
        raise InputError(
            f"{model.name} trains nothing under {protocol.name}, so it takes no training subset."
        )
    test = dataset.test.samples
    if settings.limit:
        test = subsets.limited(test, settings.limit, dataset.kind, settings.seed)
    plan = Plan(
        settings=settings,
        model=protocol.instance.adapt(model, dataset.facts),
        dataset=dataset,
        protocol=protocol,
        ablations=ablations,
        test=test,
        train=_training_samples(settings, dataset) if trains else (),
        validation=_validation_samples(dataset) if trains and model.can("fit") else (),
        answer_counts=_answer_counts(dataset),
    )
    _check_videos(plan)
    return plan


def _ablations(wanted: str | None) -> Sequence[str]:
    if wanted not in (None, "all", *ABLATIONS):
        hint = did_you_mean(wanted or "", ABLATIONS)
        raise InputError(f"--ablate takes {', '.join(ABLATIONS)} or all, not {wanted!r}.{hint}")
    return () if wanted is None else ABLATIONS if wanted == "all" else (wanted,)


def _training_samples(settings: RunSettings, dataset: Dataset) -> Sequence[Sample]:
    samples = dataset.train.samples
    if settings.train_share:
        samples = subsets.share_of_videos(samples, settings.train_share, settings.seed)
    if settings.train_per_class:
        samples = subsets.per_class(samples, settings.train_per_class, settings.seed)
    return samples


def _validation_samples(dataset: Dataset) -> Sequence[Sample]:
    """The task's validation part, unless that is what is being scored."""
    try:
        samples = dataset.load("validation").samples
    except DataNotFoundError:
        return ()
    tested = {sample.video_id for sample in dataset.test.samples}
    return [sample for sample in samples if sample.video_id not in tested]


def _answer_counts(dataset: Dataset) -> Counter[str]:
    if dataset.kind == "fill-in":
        with suppress(DataNotFoundError):
            return Counter(sample.target for sample in dataset.train.samples)
    return Counter()


def _check_videos(plan: Plan) -> None:
    lines, nothing_there = [], False
    for name, samples in (("test", plan.test), ("training", [*plan.train, *plan.validation])):
        missing = dict.fromkeys(s.video_id for s in samples if not plan.is_present(s))
        if missing:
            total = len({sample.video_id for sample in samples})
            lines.append(
                f"{len(missing):,} of {total:,} {name} videos are missing: {first_few(list(missing))}."
            )
            nothing_there |= len(missing) == total
    if not lines or (plan.settings.allow_missing and not nothing_there):
        return
    if unlisted := sum(not sample.target for sample in plan.test):
        lines.append(f"{unlisted:,} of the splits' ids are not even in this copy's list.")
    dataset = plan.dataset
    problem = "\n".join([f"{dataset.name} is not complete in {dataset.data}.", *lines])
    if nothing_there:
        raise DataNotFoundError(f"{problem}\n{dataset.remedy}")
    raise InputError(f"{problem}\nAdd them, or add --allow-missing to leave them out and count them.")
