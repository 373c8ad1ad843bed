"""The two sets of training settings."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    """The optimiser's settings, the regularisation and the starting weights' scales."""

    learning_rate: float
    batch: int
    epochs: int
    patience: int | None
    """Training stops after this many epochs without a better validation accuracy."""
    averaging: float
    """The decay of a moving average of the weights, which is the model that is kept; 0 for none."""
    weight_decay: float
    label_smoothing: float
    embedding_dropout: float
    input_gain: float
    cell_gain: float
    forget_bias: float
    lstm_std: float
    embedding_std: float
    classifier_std: float
    recurrent_gain: float = 0.1
    classifier_dropout: float = 0.5
    largest_gradient: float = 10.0
    width: int = 320


RECIPES = {
    "default": Recipe(
        learning_rate=2e-3,
        batch=64,
        epochs=30,
        patience=3,
        averaging=0.998,
        weight_decay=0.05,
        label_smoothing=0.1,
        embedding_dropout=0.5,
        input_gain=0.5,
        cell_gain=0.5,
        forget_bias=0.0,
        lstm_std=0.03,
        embedding_std=0.1,
        classifier_std=0.03,
    ),
    # The settings of the authors' released code, which never stops early.
    "paper": Recipe(
        learning_rate=2e-4,
        batch=24,
        epochs=300,
        patience=None,
        averaging=0.0,
        weight_decay=0.0,
        label_smoothing=0.0,
        embedding_dropout=0.0,
        input_gain=0.1,
        cell_gain=0.1,
        forget_bias=1.0,
        lstm_std=0.001,
        embedding_std=0.01,
        classifier_std=0.01,
    ),
}
