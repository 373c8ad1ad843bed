"""Training, with early stopping. Each step's randomness follows from the seed and the step's number, so a
resumed run ends exactly where an unbroken one does."""

from __future__ import annotations

import copy
import json
import math
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor
from torch.nn import functional

from fibbench import Example, InputError, RunError, Training
from fibbench_adapters.bnlstm.cell import steps_with_statistics
from fibbench_adapters.bnlstm.network import TEXT_ENCODER, Dropout, Network, Shape, video_steps
from fibbench_adapters.bnlstm.recipes import Recipe
from fibbench_adapters.bnlstm.storage import read_model, write_model, write_whole
from fibbench_adapters.bnlstm.vocabulary import Sides, Vocabulary

CHECKPOINT = "checkpoint.safetensors"
SECONDS_BETWEEN_CHECKPOINTS = 300
"""Besides the one after each epoch."""
_LEAST_PATIENCE = 100
"""In updates: a few epochs of a tiny training set are too few to judge by."""
_VALIDATION_BATCH = 256
_STATISTICS_BATCHES = 40
_ORDER, _STEP, _STATISTICS = range(3)


@dataclass(frozen=True)
class Plan:
    """What an adapter's options decide about training."""

    recipe: Recipe
    reduced: bool
    uses_video: bool
    steps: int | None
    device: str


class Trainer:
    """Trains a network with early stopping, and resumes from its last checkpoint."""

    def __init__(self, plan: Plan, training: Training) -> None:
        self.plan, self.recipe, self.training = plan, plan.recipe, training
        if not (training.examples and training.validation):
            raise InputError("A BN-LSTM needs at least one training question and one validation question.")
        text_model, vocabulary = read_model(training.start) if training.start else (None, None)
        self.vocabulary = vocabulary or Vocabulary.of(
            training.examples, training.candidates, reduced=plan.reduced
        )
        self.questions = [self.vocabulary.encode(example.question) for example in training.examples]
        self.network = self._new_network(text_model).to(plan.device)
        self.averaged = copy.deepcopy(self.network) if self.recipe.averaging else self.network
        self.optimiser = torch.optim.AdamW(
            self.network.parameters(),
            self.recipe.learning_rate,
            weight_decay=self.recipe.weight_decay,
            fused=True,
        )
        self.batches = math.ceil(len(self.questions) / self.recipe.batch)
        self.updates = 0
        self.accuracies: list[float] = []
        self.best: dict[str, Tensor] = {}

    def run(self) -> None:
        """Train to the end, and save the weights with the best validation accuracy."""
        self._resume()
        while not self._finished():
            self._train_epoch()
            self._measure_statistics()
            accuracy = self._validate()
            if accuracy > max(self.accuracies, default=-1):
                self.best = {k: v.to("cpu", copy=True) for k, v in self.averaged.state_dict().items()}
            self.accuracies.append(accuracy)
            self._checkpoint()
        self._report(len(self.accuracies), self.updates)
        history = {"recipe": asdict(self.recipe), "validation_accuracy": self.accuracies}
        write_model(self.training.folder, self.network.shape, self.vocabulary, self.best, history)
        (self.training.folder / CHECKPOINT).unlink(missing_ok=True)

    def _new_network(self, text_model: Network | None) -> Network:
        before, after = (
            steps_with_statistics([len(words) for words in side], self.recipe.batch)
            for side in zip(*self.questions, strict=True)
        )
        words, outputs, width = len(self.vocabulary.words), len(self.vocabulary.outputs), self.recipe.width
        # The paper's proportion: 512 to 320.
        shape = (
            text_model.shape if text_model else Shape(words, outputs, width * 8 // 5, width, before, after)
        )
        if self.plan.uses_video:
            steps, features = self._clip(self.training.examples[0]).shape
            shape = replace(shape, video_steps=steps, features=features)
        network = Network(shape)
        network.initialise(self.recipe, torch.Generator().manual_seed(self.training.seed))
        if text_model:
            for part in TEXT_ENCODER:
                network.get_submodule(part).load_state_dict(text_model.get_submodule(part).state_dict())
        return network

    def _finished(self) -> bool:
        if not self.accuracies:
            return False
        if len(self.accuracies) >= self.recipe.epochs or max(self.accuracies) == 100:
            return True
        waited = len(self.accuracies) - 1 - int(np.argmax(self.accuracies))
        patience = self.recipe.patience
        return patience is not None and waited >= patience and waited * self.batches >= _LEAST_PATIENCE

    def _train_epoch(self) -> None:
        epoch = len(self.accuracies)
        saved = time.monotonic()
        self.network.train()
        for rows in self._shuffled_batches(self._random(_ORDER, epoch))[
            self.updates - epoch * self.batches :
        ]:
            self._report(epoch + 1, self.recipe.epochs * self.batches)
            self.update(rows.tolist())
            if time.monotonic() - saved > SECONDS_BETWEEN_CHECKPOINTS:
                self._checkpoint()
                saved = time.monotonic()

    def _report(self, epoch: int, total: int) -> None:
        best = f", best validation {max(self.accuracies):.1f} %" if self.accuracies else ""
        self.training.progress(f"Training, epoch {epoch}{best}", self.updates, total)

    def _logits(self, network: Network, rows: Sequence[int], random: np.random.Generator) -> Tensor:
        generator = torch.Generator(network.device).manual_seed(int(random.integers(2**63)))
        dropout = Dropout(self.recipe.embedding_dropout, self.recipe.classifier_dropout, generator)
        video_states = None
        if self.plan.uses_video:
            video_states = network.encode_clips(
                [self._clip(self.training.examples[row], random) for row in rows]
            )
        return network([self.questions[row] for row in rows], video_states, dropout)

    def update(self, rows: Sequence[int]) -> None:
        """Take one step of the optimiser."""
        recipe = self.recipe
        logits = self._logits(self.network, rows, self._random(_STEP, self.updates))
        columns = [self.vocabulary.columns[self.training.examples[row].answer] for row in rows]
        targets = torch.tensor(columns, device=logits.device)
        self.optimiser.zero_grad()
        functional.cross_entropy(logits, targets, label_smoothing=recipe.label_smoothing).backward()
        norm = torch.nn.utils.get_total_norm(
            [p.grad for p in self.network.parameters() if p.grad is not None]
        )
        if not norm.isfinite():
            raise RunError(
                f"Training diverged at update {self.updates + 1:,}: the gradient is not finite. "
                "Try another --seed or -M recipe."
            )
        if norm > recipe.largest_gradient:
            torch.nn.utils.clip_grads_with_norm_(self.network.parameters(), recipe.largest_gradient, norm)
        self.optimiser.step()
        self.updates += 1
        if recipe.averaging:
            # Early on the average spans about the last tenth of the updates.
            weight = max(1 - recipe.averaging, 10 / (9 + self.updates))
            pairs = zip(self.averaged.state_dict().values(), self.network.state_dict().values(), strict=True)
            for average, value in pairs:
                average.lerp_(value, weight)

    @torch.no_grad()
    def _measure_statistics(self) -> None:
        """Statistics gathered in training trail the weights, which can cost half the accuracy."""
        random = self._random(_STATISTICS, self.updates)
        with ExitStack() as stack:
            for layer in self.averaged.train().layers:
                stack.enter_context(layer.recomputing_statistics())
            for rows in self._shuffled_batches(random)[:_STATISTICS_BATCHES]:
                self._logits(self.averaged, rows.tolist(), random)

    def _random(self, purpose: int, number: int) -> np.random.Generator:
        return np.random.default_rng([self.training.seed, purpose, number])

    def _shuffled_batches(self, random: np.random.Generator) -> list[np.ndarray]:
        return np.array_split(random.permutation(len(self.questions)), self.batches)

    def _clip(self, example: Example, random: np.random.Generator | None = None) -> np.ndarray:
        assert example.inputs is not None
        return video_steps(example.inputs, self.plan.steps, random)

    @torch.no_grad()
    def _validate(self) -> float:
        network, validation = self.averaged.eval(), self.training.validation
        right = 0
        for start in range(0, len(validation), _VALIDATION_BATCH):
            examples = [
                validation[row] for row in range(start, min(start + _VALIDATION_BATCH, len(validation)))
            ]
            questions: list[Sides] = [self.vocabulary.encode(example.question) for example in examples]
            video_states = (
                network.encode_clips([self._clip(e) for e in examples]) if self.plan.uses_video else None
            )
            chosen = network(questions, video_states).argmax(dim=1).tolist()
            right += sum(
                self.vocabulary.outputs[c] == e.answer for c, e in zip(chosen, examples, strict=True)
            )
        return 100 * right / len(validation)

    def _checkpoint(self) -> None:
        groups = {"network": self.network.state_dict(), "best": self.best}
        if self.recipe.averaging:
            groups["averaged"] = self.averaged.state_dict()
        groups |= {str(index): state for index, state in self.optimiser.state_dict()["state"].items()}
        tensors = {
            f"{group}/{name}": value for group, state in groups.items() for name, value in state.items()
        }
        position = json.dumps({"updates": self.updates, "accuracies": self.accuracies})
        write_whole(self.training.folder / CHECKPOINT, save(tensors, {"position": position}))

    def _resume(self) -> None:
        path = self.training.folder / CHECKPOINT
        if not path.exists():
            return
        groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
        try:
            with safe_open(path, "pt") as file:
                position = json.loads(file.metadata()["position"])
                for key in file.keys():  # noqa: SIM118 (not a dictionary)
                    group, name = key.split("/")
                    groups[group][name] = file.get_tensor(key).clone()
        except SafetensorError as error:
            raise InputError(f"{path} is damaged ({error}). Delete it to train from the start.") from error
        self.updates, self.accuracies, self.best = position["updates"], position["accuracies"], groups["best"]
        self.network.load_state_dict(groups["network"])
        if self.recipe.averaging:
            self.averaged.load_state_dict(groups["averaged"])
        moments = {int(group): state for group, state in groups.items() if group.isdigit()}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
