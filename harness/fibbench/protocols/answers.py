"""`rank`, `choose` and `generate`: asking a model about each clip."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from fibbench.engine import Model, Request
from fibbench.engine.requests import Ability
from fibbench.errors import InputError
from fibbench.protocols.job import Job, SampleOutputs
from fibbench.protocols.protocol import Protocol, ProtocolResult
from fibbench.protocols.ranking import Ranked, rank_samples
from fibbench.protocols.self_training import fitted
from fibbench.task import Sample


class _Asking(Protocol):
    """Asks one question a sample, after fitting a model that learns."""

    kinds = ("fill-in", "classification")
    ability: ClassVar[Ability]

    @classmethod
    def lacks(cls, model: Model) -> str | None:
        return None if model.can(cls.ability) else f"`{cls.ability}`"

    def reads_training(self, model: Model) -> bool:
        return model.can("fit")

    def check(self, job: Job) -> None:
        if not _candidates(job) and self.ability != "generate":
            raise InputError(
                f"The answers to choose among come from the training list, and {job.task} has none here. "
                "Add it, or use --protocol generate."
            )

    def work(self, job: Job) -> list[list[Request]]:
        candidates = _candidates(job)
        listed = () if self.ability == "generate" else candidates
        shown = () if listed else candidates
        return [job.requests(job.test, self.ability, lambda s: (job.kind.question(s, shown), listed))]

    def run(self, job: Job) -> ProtocolResult:
        untrained: dict[Sample, str] = {}
        if job.can("fit"):
            model, untrained = fitted(job, _candidates(job))
            job = replace(job, model=model)
        outputs = job.compute(job.test, self.work(job)[0])
        failures = job.check_failures(outputs.failures, untrained)
        return replace(self.judge(job, outputs), failures=failures)

    @abstractmethod
    def judge(self, job: Job, outputs: SampleOutputs) -> ProtocolResult:
        """Rank the targets, given the model's outputs."""


def _candidates(job: Job) -> tuple[str, ...]:
    return tuple(job.kind.candidate_texts(job.classes, job.class_texts))


def _list_details(job: Job, samples: Sequence[Sample]) -> dict[str, int]:
    listed = set(job.classes)
    return {"candidates": len(listed), "targets_off_list": sum(s.target not in listed for s in samples)}


class Rank(_Asking):
    """The model scores every candidate."""

    ability = "rank_answers"
    averages_views = True

    def judge(self, job: Job, outputs: SampleOutputs) -> ProtocolResult:
        ranked = rank_samples(outputs.samples, outputs.average(outputs.every_view), job.classes)
        return ProtocolResult(ranked, details=_list_details(job, outputs.samples))


class Generate(_Asking):
    """The model replies freely, and the reply is read as one answer."""

    ability: ClassVar[Ability] = "generate"

    def judge(self, job: Job, outputs: SampleOutputs) -> ProtocolResult:
        samples, replies = outputs.samples, list(outputs)
        read = job.kind.reply_reader(job.classes, job.class_texts)
        answers = [read(sample, reply.text) for sample, reply in zip(samples, replies, strict=True)]
        listed = set(job.classes)
        counts = {
            "cut_off": sum(reply.cut_off for reply in replies),
            "unreadable": answers.count(None),
            "off_list": sum(answer not in listed for answer in answers) if listed else None,
        }
        if self.ability == "choose_answers":
            answers = [answer if answer in listed else None for answer in answers]
        shares = {
            f"{key}_percent": round(100 * n / len(replies), 2) for key, n in counts.items() if n is not None
        }
        notes = [
            f"{count:,} of {len(replies):,} replies {problem}."
            for count, problem in (
                (counts["cut_off"], "were cut off"),
                (answers.count(None), "could not be read as an answer, and count as wrong"),
            )
            if count
        ]
        ranked = {
            sample.id: Ranked(answer, 1.0 if answer == sample.target else None)
            for sample, answer in zip(samples, answers, strict=True)
        }
        details = (_list_details(job, samples) if listed else {}) | shares
        return ProtocolResult(ranked, details=details, notes=notes, depth=1)


class Choose(Generate):
    """The model's reply is held to the candidates."""

    ability = "choose_answers"
