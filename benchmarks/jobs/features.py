"""Write synthetic features whose classes overlap: COUNT WIDTH CLASSES FOLDER."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_FAMILY_SIZE, _SCENES = 8, 6
_WRONG_LABELS = 0.05
_BLOCK, _TEST_ROWS = 8_192, 10_000


def synthetic_features(count: int, width: int, classes: int) -> tuple[NDArray[np.float32], NDArray[Any]]:
    """Unit vectors and their labels.

    They share one large direction, and their variance falls as 1 / rank. Classes come in families of
    look-alikes, each class has several scenes, clips differ in how plainly they show theirs, and some
    labels are wrong.
    """
    random = np.random.default_rng(0)
    families = random.normal(size=(classes // _FAMILY_SIZE + 1, width))[np.arange(classes) // _FAMILY_SIZE]
    centres = families + 0.6 * random.normal(size=(classes, width))
    scenes = (centres[:, None] + 0.6 * random.normal(size=(classes, _SCENES, width))) * 6.5 / width**0.5
    spreads = np.arange(1, width + 1) ** -0.5
    axes = (spreads[:, None] * np.linalg.qr(random.normal(size=(width, width)))[0]).astype(np.float32)
    shared = random.normal(size=width) * np.linalg.norm(spreads) / width**0.5

    labels = random.integers(classes, size=count)
    shown = np.where(random.random(count) < _WRONG_LABELS, random.integers(classes, size=count), labels)
    features = np.empty((count, width), np.float32)
    for start in range(0, count, _BLOCK):
        own = shown[start : start + _BLOCK]
        plainness = random.lognormal(0, 0.4, (len(own), 1))
        hidden = plainness * scenes[own, random.integers(_SCENES, size=len(own))]
        hidden += random.standard_normal(hidden.shape, np.float32)
        rows = hidden.astype(np.float32) @ axes + shared
        features[start : start + _BLOCK] = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    return features, labels


def main(count: str, width: str, classes: str, folder: str) -> None:
    features, labels = synthetic_features(int(count) + _TEST_ROWS, int(width), int(classes))
    test, train = np.split(features, [_TEST_ROWS])
    test_labels, train_labels = np.split(labels, [_TEST_ROWS])
    np.savez(
        Path(folder, "features.npz"),
        train=train,
        train_labels=train_labels,
        test=test,
        test_labels=test_labels,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
