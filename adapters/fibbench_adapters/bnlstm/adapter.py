"""The four adapters. torch is imported only once they train or answer."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import numpy as np

from fibbench import Input, ModelFacts, Query, Training
from fibbench_adapters.bnlstm.recipes import RECIPES

VocabularyName = Literal["reduced", "full"]
RecipeName = Literal["default", "paper"]

_REVISION = 1
"""Raise it when a change to the code changes what training gives."""


def _check_range(option: str, value: int | None, low: int, high: int) -> None:
    if value is not None and not low <= value <= high:
        raise ValueError(f"-M {option} must be from {low} to {high:,}, not {value}.")


class BnLstmText:
    """`bnlstm-text`: trains a BN-LSTM on the questions alone, and ranks answers with it.

    Args:
        vocabulary: `reduced` reads only the words seen over 3 times in training; `full` reads them all.
        recipe: `paper` trains with the settings of the authors' released code.
        epochs: The most epochs. By default, the recipe's.
        width: Units in each LSTM. The word embedding is 1.6 times as wide.
    """

    facts = ModelFacts(
        "MovieFIB's text-only BN-LSTM, trained on the task's questions", licence="MIT", training_sets=()
    )
    frames = 0
    dtypes = ("float32",)
    max_batch_size = 256
    steps: int | None = None

    def __init__(
        self,
        vocabulary: VocabularyName = "reduced",
        recipe: RecipeName = "default",
        epochs: int | None = None,
        width: int = 320,
    ) -> None:
        _check_range("epochs", epochs, 1, 10_000)
        _check_range("width", width, 1, 4096)
        self._reduced = vocabulary == "reduced"
        self._recipe = replace(RECIPES[recipe], epochs=epochs or RECIPES[recipe].epochs, width=width)
        self._device = "cpu"

    def fingerprint(self) -> str:
        settings = hashlib.sha256(repr((self._recipe, self._reduced, self.steps)).encode()).hexdigest()
        return f"{_REVISION} {settings[:16]} torch=={version('torch')}"

    def load(self, device: str, dtype: str) -> None:
        self._device = device

    def fit(self, training: Training) -> None:
        import torch

        from fibbench_adapters.bnlstm.training import Plan, Trainer

        with torch.inference_mode(False), torch.enable_grad():
            Trainer(
                Plan(self._recipe, self._reduced, self.frames > 0, self.steps, self._device), training
            ).run()

    def restore(self, folder: Path) -> None:
        from fibbench_adapters.bnlstm.storage import read_model

        network, self._vocabulary = read_model(folder)
        self._network = network.requires_grad_(False).to(self._device)

    def rank_answers(self, queries: Sequence[Query], candidates: Sequence[str]) -> np.ndarray:
        from fibbench_adapters.bnlstm.network import video_steps

        questions = [self._vocabulary.encode(q.text) for query in queries for q in query.questions]
        video_states = None
        if self.frames:
            clips = self._network.encode_clips([video_steps(query.clip, self.steps) for query in queries])
            video_states = clips[[row for row, query in enumerate(queries) for _ in query.questions]]
        scores = self._network(questions, video_states).log_softmax(dim=1).cpu().numpy()
        # A candidate that the model has no output for takes the extra last column.
        scores = np.pad(scores, ((0, 0), (0, 1)), constant_values=np.finfo(np.float32).min)
        return scores[:, [self._vocabulary.columns.get(candidate, -1) for candidate in candidates]]


class _BnLstmVideo(BnLstmText):
    """A BN-LSTM that also reads other models' features of the frames.

    Args:
        init: `text` starts the text layers from the fitted `bnlstm-text`.
        features: Frame models to read in place of the usual ones, with commas between.
        feature_options: Their options, as JSON, by the name of each.
        steps: How many of the frames the LSTM reads. By default, all.
    """

    frames = 25
    paper_features: tuple[str, ...]

    def __init__(
        self,
        init: Literal["random", "text"] = "random",
        features: str | None = None,
        feature_options: Mapping[str, Mapping[str, Any]] | None = None,
        steps: int | None = None,
        vocabulary: VocabularyName = "reduced",
        recipe: RecipeName = "default",
        epochs: int | None = None,
        width: int = 320,
    ) -> None:
        super().__init__(vocabulary, recipe, epochs, width)
        _check_range("steps", steps, 1, 4096)
        self.steps = steps
        names = self.paper_features if features is None else tuple(map(str.strip, features.split(",")))
        if not all(names) or len(set(names)) < len(names):
            raise ValueError(
                f"-M features takes different frame models, with commas between: not {features!r}."
            )
        options = feature_options or {}
        if unknown := options.keys() - set(names):
            raise ValueError(
                f"-M feature_options names {min(unknown)}, but the features are {' and '.join(names)}."
            )
        self.inputs = {name: Input(name, options.get(name, {})) for name in names}
        if init == "text":
            shared = {"vocabulary": vocabulary, "recipe": recipe, "epochs": epochs, "width": width}
            self.starts_from = Input("bnlstm-text", shared)
        if set(names) != set(self.paper_features) or options:
            self.facts = replace(self.facts, training_sets=None)
        if set(names) != set(self.paper_features):
            used, usual = " and ".join(names), " and ".join(self.paper_features)
            self.facts = replace(self.facts, summary=f"MovieFIB's BN-LSTM on {used}, in place of {usual}")


class BnLstm2d(_BnLstmVideo):
    """`bnlstm-2d`: the BN-LSTM on GoogLeNet features."""

    facts = ModelFacts("MovieFIB's BN-LSTM on GoogLeNet features", licence="MIT", training_sets=("imagenet",))
    paper_features = ("googlenet",)


class BnLstm3d(_BnLstmVideo):
    """`bnlstm-3d`: the BN-LSTM on C3D features."""

    facts = ModelFacts("MovieFIB's BN-LSTM on C3D features", licence="MIT", training_sets=("sports-1m",))
    paper_features = ("c3d",)


class BnLstm2d3d(_BnLstmVideo):
    """`bnlstm-2d3d`: the BN-LSTM on GoogLeNet and C3D features."""

    facts = ModelFacts(
        "MovieFIB's BN-LSTM on GoogLeNet and C3D features",
        licence="MIT",
        training_sets=("imagenet", "sports-1m"),
    )
    paper_features = ("googlenet", "c3d")
