"""What a protocol is given, and what it gives back."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from fibbench.datasets.missing import refusal
from fibbench.engine import Ablation, Engine, Model, Outputs, Request, View
from fibbench.engine.requests import Ability
from fibbench.errors import InputError
from fibbench.files import digest
from fibbench.kinds import KINDS, TaskKind
from fibbench.task import Kind, Sample, TaskFacts


class Ranked(NamedTuple):
    prediction: str | None
    rank: float | None
    video_to_text_rank: float | None = None
    tied_with: int = 0
    """The number of other answers that have the target's score."""


@dataclass(frozen=True)
class ProtocolResult:
    ranked: Mapping[str, Ranked]
    """By sample id."""
    details: Mapping[str, Any] = field(default_factory=dict)
    notes: Sequence[str] = ()
    depth: int | None = None
    """The number of answers given, where they are not all ranked."""


@dataclass
class Job:
    """One model on one task's samples, all of which have their video if the model needs it."""

    engine: Engine
    model: Model
    task: str
    facts: TaskFacts
    test: Sequence[Sample]
    train: Sequence[Sample]
    validation: Sequence[Sample]
    classes: Sequence[str]
    """The class names or, for questions, the training answers with the commonest first."""
    class_texts: Mapping[str, str]
    seed: int
    allow_missing: bool
    ablation: str | None = None
    failed: dict[str, str] = field(default_factory=dict)
    """Why a test sample has no output, by its id."""
    failed_in_training: dict[Sample, str] = field(default_factory=dict)

    @property
    def kind(self) -> TaskKind:
        return KINDS[self.facts.kind]

    def test_view(self, sample: Sample) -> View | None:
        if self.ablation is None:
            return self.model.view(sample.clip)
        seed = int(digest(self.seed, sample.video_id), 16) if self.ablation == "shuffle" else 0
        return self.model.view(sample.clip, Ablation(self.ablation, seed))

    def test_requests(self, ability: Ability, texts: tuple[str, ...] = ()) -> list[Request]:
        return [Request(ability, self.test_view(sample), texts=texts) for sample in self.test]

    def train_requests(self, ability: Ability) -> list[Request]:
        return [Request(ability, self.model.view(sample.clip)) for sample in self.train]

    def compute_test(self, requests: Sequence[Request], samples: Sequence[Sample] | None = None) -> Outputs:
        """Run one request for each test sample, or each of `samples`. Stops at any failure so far."""
        label = "test" if self.ablation is None else f"test, {self.ablation}"
        outputs = self.engine.compute(self.model, requests, label)
        self.failed |= {(samples or self.test)[index].id: why for index, why in outputs.failures.items()}
        self.stop_at_failures()
        if not outputs.done:
            raise InputError(f"No test sample of {self.task} could be run.\n{_listing(self.failed)}")
        return outputs

    def compute_train(self, ability: Ability) -> Outputs:
        """Its failures stop the run only once the test clips are done too, so that one message names all."""
        outputs = self.engine.compute(self.model, self.train_requests(ability), "train")
        self.failed_in_training |= {self.train[index]: why for index, why in outputs.failures.items()}
        return outputs

    def stop_at_failures(self) -> None:
        if self.allow_missing or not (self.failed or self.failed_in_training):
            return
        training = {sample.id: why for sample, why in self.failed_in_training.items()}
        counts = [f"{len(self.failed):,} of {len(self.test):,} test"] if self.failed else []
        counts += (
            [f"{len(training):,} of {len(self.train) + len(self.validation):,} training"] if training else []
        )
        raise refusal(
            f"{' and '.join(counts)} samples of {self.task} are unreadable or failed:\n"
            f"{_listing(self.failed | training)}",
            "All finished work is kept. Mend them and run the command again",
        )

    def labels(self, samples: Sequence[Sample]) -> list[int]:
        index = {name: position for position, name in enumerate(self.classes)}
        return [index[sample.target] for sample in samples]

    def check_trainable(self, train: Sequence[Sample]) -> list[str]:
        """Refuse a training set that cannot teach; returns a note on the test classes that it lacks."""
        trained = {sample.target for sample in train}
        if len(trained) < 2:
            raise InputError(
                f"A probe needs training clips of two classes, and {self.task} has {len(trained)}."
            )
        untrained = sorted({sample.target for sample in self.test} - trained)
        if not untrained:
            return []
        return [f"{len(untrained):,} test classes, such as {untrained[0]}, have no training clip."]


def _listing(reasons: Mapping[str, str], most: int = 5) -> str:
    lines = [f"  {key}: {why}" for key, why in list(reasons.items())[:most]]
    if len(reasons) > most:
        lines.append(f"  and {len(reasons) - most:,} more")
    return "\n".join(lines)


class Protocol(ABC):
    kinds: ClassVar[tuple[Kind, ...]] = ("classification",)

    @staticmethod
    @abstractmethod
    def lacks(model: Model) -> str | None:
        """What the protocol needs and the model does not have."""

    @property
    def variant(self) -> str:
        """The end of the protocol's name, for options that change what a score means."""
        return ""

    def trains(self, model: Model) -> bool:
        return False

    def adapt(self, model: Model, facts: TaskFacts) -> Model:
        """The model with the sampling and preprocessing that the protocol calls for."""
        return model

    def check(self, job: Job) -> None:  # noqa: B027
        """Refuse, before any work, what cannot end well."""

    @abstractmethod
    def work(self, job: Job) -> list[list[Request]]:
        """The requests that `run` will make whatever their outputs, by ability. Shards divide them."""

    @abstractmethod
    def run(self, job: Job) -> ProtocolResult: ...


def lacks_all(model: Model, *abilities: str) -> str | None:
    """For a protocol that needs one of these abilities, on video."""
    if not model.can(*abilities):
        return " or ".join(f"`{ability}`" for ability in abilities)
    return "a model that takes frames" if model.sampling is None else None


def check_positive(**options: float | None) -> None:
    for name, value in options.items():
        if value is not None and not 0 < value <= 1e9:
            raise InputError(f"-P {name} must be above 0 and at most a billion, not {value}.")
