"""`linear`: logistic regression on unit-length pooled features."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from fibbench.engine import Model, Outputs, Request
from fibbench.engine.driver import check_same_shape
from fibbench.files import digest
from fibbench.protocols.features import CLIP_ABILITIES, clip_ability, pooled
from fibbench.protocols.job import Job, Protocol, ProtocolResult, check_positive, lacks_all
from fibbench.protocols.logistic import DEFAULT_C, Classifier, Problem, choose_c
from fibbench.protocols.ranking import rank_samples
from fibbench.task import Sample

_RECIPE_VERSION = 1


@dataclass(frozen=True)
class Linear(Protocol):
    c: float | None = None
    """The inverse strength of the penalty. By default it is chosen on the training set."""

    def __post_init__(self) -> None:
        check_positive(c=self.c)

    @staticmethod
    def lacks(model: Model) -> str | None:
        return lacks_all(model, *CLIP_ABILITIES)

    def trains(self, model: Model) -> bool:
        return True

    def check(self, job: Job) -> None:
        job.check_trainable(job.train)

    def work(self, job: Job) -> list[list[Request]]:
        return [job.train_requests(clip_ability(job.model)), job.test_requests(clip_ability(job.model))]

    def run(self, job: Job) -> ProtocolResult:
        ability = clip_ability(job.model)
        train = job.compute_train(ability)
        test = job.compute_test(job.test_requests(ability))
        samples = [job.train[index] for index in train.done]
        notes = job.check_trainable(samples)
        with job.engine.timing("probe"):
            classifier, details = self._classifier(job, train, samples)
            features = pooled(test)
            check_same_shape(job.model, ability, classifier.weights.shape[:1], features.shape[1:])
            scores = classifier.scores(features, len(job.classes))
        if details["c_from"] == "default":
            notes.append(f"The training set has too few groups to choose C on, so C is {DEFAULT_C:g}.")
        if not classifier.converged:
            notes.append("The linear probe stopped before it had converged.")
        return ProtocolResult(
            rank_samples([job.test[index] for index in test.done], scores, job.classes), details, notes
        )

    def _classifier(
        self, job: Job, train: Outputs, samples: list[Sample]
    ) -> tuple[Classifier, dict[str, Any]]:
        labels, groups = np.array(job.labels(samples)), [sample.group for sample in samples]
        key = digest("linear", _RECIPE_VERSION, self, train.digest, labels.tolist(), groups, job.seed)
        parameters, details = train.namespace.get(key), train.namespace.get(digest(key))
        if parameters is None or details is None:
            features, device = pooled(train), job.model.device
            chosen = self.c or choose_c(features, labels, groups, job.seed, device)
            fitted = Problem(features, labels, device).solve(chosen or DEFAULT_C)
            parameters = np.vstack([fitted.weights, fitted.biases])
            source = "option" if self.c else "cross-validation" if chosen else "default"
            details = {"c": chosen or DEFAULT_C, "c_from": source, "converged": bool(fitted.converged)}
            train.namespace.put(key, parameters)
            train.namespace.put(digest(key), details)
        return Classifier(parameters[:-1], parameters[-1], np.unique(labels), details["converged"]), details
