"""A small generated fill-in-the-blank task, whose gaps can only be filled by watching."""

from __future__ import annotations

import hashlib
from itertools import product
from pathlib import Path

from fibbench import Part, Partition, Sample, TaskFacts
from fibbench_tasks.shared.scenes import COLOURS, DIRECTIONS, SHAPES, Scene

# The videos' folder. A change in what is drawn needs a new name, as files already there are reused.
_EDITION = "v1"
_GROUPS = 12
_CUES = {
    "red": "tomato",
    "green": "leaf",
    "blue": "sea",
    "yellow": "lemon",
    "white": "snow",
    "purple": "plum",
    "orange": "carrot",
    "cyan": "lagoon",
    "ball": "marble",
    "square": "tile",
    "diamond": "kite",
    "down": "floor",
    "left": "west",
    "right": "east",
    "up": "ceiling",
}
_CUE_WORDING = {"colour": "coloured like the", "shape": "shaped like a", "direction": "towards the"}


class DemoFib:
    """Each clip has three questions: its shape, the shape's colour and its direction.

    Every part holds each combination once, so the words of a question say nothing about its answer.

    Args:
        giveaway: The share of questions that get a phrase which gives the answer away.
    """

    facts = TaskFacts(
        "fill-in",
        "demo-fib",
        "Generated clips of moving shapes, with gaps that can only be filled by watching.",
        mirror_safe=False,
        generated=True,
    )

    def __init__(self, giveaway: float = 0.0) -> None:
        if not 0 <= giveaway <= 1:
            raise ValueError(f"-T giveaway is a share from 0 to 1, not {giveaway}.")
        self.giveaway = giveaway

    def load(self, data: Path, part: Part) -> Partition:
        scenes = _scenes(part)
        ids = [f"{scene.name}_{asked}" for scene in scenes for asked in _CUE_WORDING]
        given_away = set(sorted(ids, key=_shuffled)[: round(self.giveaway * len(ids))])
        samples = []
        for scene in scenes:
            clip = scene.clip(data / _EDITION)
            words = {"colour": scene.colour, "shape": scene.shape, "direction": scene.direction}
            for asked, answer in words.items():
                key = f"{scene.name}_{asked}"
                text = "the {colour} {shape} moves {direction}".format_map(words | {asked: "_____"})
                if key in given_away:
                    text += f", {_CUE_WORDING[asked]} {_CUES[answer]}"
                samples.append(Sample(key, answer, clip, scene.group, text, scene.name))
        return Partition(samples, standard_sizes=(len(samples),))


def _shuffled(key: object) -> bytes:
    return hashlib.sha256(repr(key).encode()).digest()


def _scenes(part: Part) -> list[Scene]:
    looks = sorted(product(DIRECTIONS, COLOURS, SHAPES), key=lambda look: _shuffled((part, look)))
    size = len(looks) // _GROUPS
    return [
        Scene(f"{part}_g{index // size:02}_c{index % size}", f"{part}_g{index // size:02}", *look)
        for index, look in enumerate(looks)
    ]
