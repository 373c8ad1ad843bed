"""`rank`, `choose` and `generate`: asking a model about each clip."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from fibbench.engine import Model, Outputs, Request
from fibbench.engine.requests import Ability
from fibbench.errors import InputError
from fibbench.protocols.job import Job, Protocol, ProtocolResult, Ranked
from fibbench.protocols.ranking import rank_samples
from fibbench.protocols.self_training import fitted
from fibbench.task import Sample


class _Asking(Protocol):
    kinds = ("fill-in", "classification")
    ability: ClassVar[Ability]

    @classmethod
    def lacks(cls, model: Model) -> str | None:
        return None if model.can(cls.ability) else f"`{cls.ability}`"

    def trains(self, model: Model) -> bool:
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
        requests = [
            Request(self.ability, job.test_view(s), job.kind.question(s, shown), listed) for s in job.test
        ]
        return [requests]

    def run(self, job: Job) -> ProtocolResult:
        candidates = _candidates(job)
        if job.model.can("fit"):
            job = replace(job, model=fitted(job, candidates))
        outputs = job.compute_test(self.work(job)[0])
        return self.judge(job, [job.test[index] for index in outputs.done], outputs, candidates)

    @abstractmethod
    def judge(
        self, job: Job, samples: Sequence[Sample], outputs: Outputs, candidates: Sequence[str]
    ) -> ProtocolResult: ...


def _candidates(job: Job) -> tuple[str, ...]:
    return tuple(job.kind.candidate_texts(job.classes, job.class_texts))


def _list_details(job: Job, samples: Sequence[Sample]) -> dict[str, int]:
    listed = set(job.classes)
    return {"candidates": len(listed), "targets_off_list": sum(s.target not in listed for s in samples)}


class Rank(_Asking):
    ability = "rank_answers"

    def judge(
        self, job: Job, samples: Sequence[Sample], outputs: Outputs, candidates: Sequence[str]
    ) -> ProtocolResult:
        rows = (outputs[index] for index in outputs.done)
        return ProtocolResult(rank_samples(samples, rows, job.classes), _list_details(job, samples))


class Generate(_Asking):
    ability: ClassVar[Ability] = "generate"

    def judge(
        self, job: Job, samples: Sequence[Sample], outputs: Outputs, candidates: Sequence[str]
    ) -> ProtocolResult:
        replies = [outputs[index] for index in outputs.done]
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
        return ProtocolResult(
            ranked, (_list_details(job, samples) if listed else {}) | shares, notes, depth=1
        )


class Choose(Generate):
    ability = "choose_answers"
