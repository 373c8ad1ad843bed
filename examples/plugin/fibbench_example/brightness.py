"""A model with no weights: how the brightness of each part of the picture changes over time."""

from collections.abc import Sequence

import numpy as np

from fibbench import ModelFacts


class Brightness:
    facts = ModelFacts("The brightness of a grid of cells over time", licence="MIT", training_sets=())
    frames = 8

    def __init__(self, cells: int = 2) -> None:
        if not 1 <= cells <= 16:
            raise ValueError("cells must be from 1 to 16")
        self.cells = cells

    def fingerprint(self) -> str:
        # Raise the leading number whenever an edit changes the features, so that cached ones are not reused.
        return f"1 cells={self.cells}"

    def encode_videos(self, clips: Sequence[np.ndarray]) -> np.ndarray:
        return np.stack([self._features(clip) for clip in clips])

    def _features(self, clip: np.ndarray) -> np.ndarray:
        rows = np.array_split(clip, self.cells, axis=1)
        cells = [cell for row in rows for cell in np.array_split(row, self.cells, axis=2)]
        over_time = np.stack([cell.mean(axis=(1, 2, 3)) for cell in cells])
        return (over_time - over_time.mean(axis=1, keepdims=True)).ravel()
