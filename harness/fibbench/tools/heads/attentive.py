"""`attentive`: the attention-pooling head on cached tokens, streamed from disk."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from fibbench.engine import Model, Outputs, Request
from fibbench.engine.driver import check_same_shape
from fibbench.errors import InputError, RunError
from fibbench.files import digest
from fibbench.protocols.job import Job, Protocol, ProtocolResult, check_positive, lacks_all
from fibbench.protocols.ranking import rank_samples
from fibbench.tools.heads.token_space import check_token_space

if TYPE_CHECKING:
    from fibbench.tools.heads.training import Batches

_READERS = 8


@dataclass(frozen=True)
class HeadRecipe(Protocol):
    """What `attentive` and `videoglue` share: the head, its schedule, and testing on cached tokens."""

    epochs: int = 50
    batch_size: int = 64
    learning_rate: float = 1e-3
    """The peak rate at a batch of 256; it is scaled to the batch size."""
    recipe_version: ClassVar[int] = 1
    """Part of a trained head's cache key. It rises when the same options would train another head."""
    xavier_attention: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_positive(epochs=self.epochs, batch_size=self.batch_size, learning_rate=self.learning_rate)

    def trains(self, model: Model) -> bool:
        return True

    def check(self, job: Job) -> None:
        job.check_trainable(job.train)

    def train_and_rank(
        self, job: Job, test: Outputs, train: Sequence[int], seen: str, batches: Batches
    ) -> ProtocolResult:
        """`train` indexes the usable training samples, and `seen` stands for what the head sees of them."""
        samples = [job.train[index] for index in train]
        notes = job.check_trainable(samples)
        tokens, width = test[test.done[0]].shape
        heads = _attention_heads(job.model, width)
        recipe = type(self).__name__, self.recipe_version, self, heads, job.seed
        key = digest(recipe, seen, job.labels(samples), len(job.classes))
        scores_key = digest(key, test.digest)
        if (scores := test.namespace.get(scores_key)) is None:
            from fibbench.tools.heads import training as head_training

            with job.engine.timing("probe"), test.namespace.checkpoint_folder(key) as folder:
                head = head_training.new_head(
                    width, heads, len(job.classes), job.seed, job.model.device, self.xavier_attention
                )
                head_training.train(head, self, len(samples), batches, job.seed, folder)
                steps = np.split(test.done, range(self.batch_size, len(test.done), self.batch_size))
                scores = head_training.score(head, stream(test, steps, (tokens, width)), self.batch_size)
            if not np.isfinite(scores).all():
                raise RunError("The head's training diverged. Try a lower -P learning_rate.")
            test.namespace.put(scores_key, scores)
        ranked = rank_samples([job.test[index] for index in test.done], scores, job.classes)
        return ProtocolResult(ranked, {"heads": heads, "tokens": tokens, "width": width}, notes)


@dataclass(frozen=True)
class Attentive(HeadRecipe):
    @staticmethod
    def lacks(model: Model) -> str | None:
        return lacks_all(model, "encode_tokens")

    def work(self, job: Job) -> list[list[Request]]:
        return [job.test_requests("encode_tokens"), job.train_requests("encode_tokens")]

    def run(self, job: Job) -> ProtocolResult:
        requests, training = self.work(job)
        check_token_space(job, requests, training)
        train = job.compute_train("encode_tokens")
        test = job.compute_test(requests)
        usable, labels = np.array(train.done), np.array(job.labels(job.train))

        def batches(_: int, steps: list[Any]) -> Iterator[tuple[Any, Any]]:
            import torch

            chosen = [usable[step] for step in steps]
            for indices, tokens in zip(chosen, stream(train, chosen, test[test.done[0]].shape), strict=True):
                yield tokens, torch.from_numpy(labels[indices])

        return self.train_and_rank(job, test, train.done, train.digest, batches)


def stream(outputs: Outputs, steps: Sequence[Any], shape: tuple[int, ...]) -> Iterator[Any]:
    """Each step's tokens in float16, with the next step's being read meanwhile."""
    import torch

    device = outputs.model.device

    def read(index: int, row: Any) -> None:
        tokens = outputs[index]
        check_same_shape(outputs.model, "encode_tokens", shape, tokens.shape)
        row[...] = tokens

    with ThreadPoolExecutor(_READERS) as readers:

        def start(indices: Any) -> tuple[Any, Iterator[None]]:
            batch = torch.empty((len(indices), *shape), dtype=torch.float16, pin_memory="cuda" in device)
            return batch, readers.map(read, indices, batch.numpy())

        upcoming = start(steps[0])
        for following in [*steps[1:], steps[0][:0]]:
            (batch, reading), upcoming = upcoming, start(following)
            list(reading)
            yield batch


def _attention_heads(model: Model, width: int) -> int:
    """The model's own number, or else heads of about 64 channels."""
    heads = getattr(model.adapter, "attention_heads", None)
    if heads is None:
        return next(count for count in range(max(1, width // 64), 0, -1) if width % count == 0)
    if heads < 1 or width % heads:
        raise InputError(
            f"{model.name}.attention_heads is {heads}, which does not divide its width, {width}."
        )
    return heads
