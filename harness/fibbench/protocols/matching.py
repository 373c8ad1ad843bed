"""`match`: the option whose text fits the clip best."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fibbench.engine import Model, Request
from fibbench.errors import InputError
from fibbench.kinds import option_letters
from fibbench.protocols.features import (
    CLIP_ABILITIES,
    clip_ability,
    count_cut_short,
    pooled,
    text_requests,
    text_vectors,
)
from fibbench.protocols.job import Job, SampleOutputs
from fibbench.protocols.protocol import ProtocolResult
from fibbench.protocols.ranking import rank_target
from fibbench.protocols.rotation import Rotating
from fibbench.protocols.zero_shot import embeds_both, lacks_texts
from fibbench.task import Sample


@dataclass(frozen=True)
class Match(Rotating):
    """Compares the clip with each option, which follows the question if there is one.

    A model that embeds only texts compares the question with each option, and so answers blind.
    """

    kinds = ("multiple-choice",)
    averages_views = True

    normalise_frames: bool = True
    """L2-normalise each frame's features before their mean."""

    @classmethod
    def lacks(cls, model: Model) -> str | None:
        return None if _embeds_texts_alone(model) else lacks_texts(model)

    def check(self, job: Job) -> None:
        if _embeds_texts_alone(job.model) and (unasked := sum(not sample.text for sample in job.test)):
            raise InputError(
                f"{job.model.name} sees no video, so it compares each option with the question, and "
                f"{unasked:,} items of {job.task} have none. Choose a chat model to answer blind."
            )

    def work(self, job: Job) -> list[list[Request]]:
        model, texts = job.model, text_requests(job.model, _all_texts(job))
        if _embeds_texts_alone(model):
            return [job.requests(job.test, "encode_texts"), *texts]
        if embeds_both(model):
            return [job.requests(job.test, clip_ability(model)), *texts]
        return [job.requests(job.test, "score_pairs", lambda sample: (None, _texts(model, sample))), *texts]

    def run(self, job: Job) -> ProtocolResult:
        outputs = job.compute(job.test, self.work(job)[0])
        failures = job.check_failures(outputs.failures)
        scores = self._scores(job, outputs)
        shown = [each for each in self.shown(job) if each.sample.id in scores]
        answers = []
        for sample, rotation in shown:
            letters = option_letters(sample)
            row = np.roll(scores[sample.id], -rotation)
            answers.append(rank_target(row, letters.index(sample.target), letters))
        result = self.joined(job, shown, answers)
        cut_short = count_cut_short(job.engine, job.model, _all_texts(job))
        return replace(result, failures=failures, details={**result.details, "texts_cut_short": cut_short})

    def _scores(self, job: Job, outputs: SampleOutputs) -> dict[str, NDArray[Any]]:
        """Each sample's scores for its options, by its id."""
        if not (_embeds_texts_alone(job.model) or embeds_both(job.model)):
            rows = outputs.average(outputs.every_view)
            return {sample.id: row for sample, row in zip(outputs.samples, rows, strict=True)}
        queries, texts = pooled(outputs, unit_frames=self.normalise_frames), _all_texts(job)
        vectors = dict(zip(texts, text_vectors(job.engine, job.model, texts, queries.shape[1]), strict=True))
        # One product for each option, since a matrix product may round equal rows differently.
        return {
            sample.id: np.array([(vectors[text] * query).sum() for text in _texts(job.model, sample)])
            for sample, query in zip(outputs.samples, queries.astype(np.float64), strict=True)
        }


def _embeds_texts_alone(model: Model) -> bool:
    return model.can("encode_texts") and not model.can("score_pairs", *CLIP_ABILITIES)


def _texts(model: Model, sample: Sample) -> tuple[str, ...]:
    if _embeds_texts_alone(model) or not sample.text:
        return sample.options
    return tuple(f"{sample.text} {option}" for option in sample.options)


def _all_texts(job: Job) -> list[str]:
    return list(dict.fromkeys(text for sample in job.test for text in _texts(job.model, sample)))
