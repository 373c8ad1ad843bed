"""Two small generated tasks, each with a shortcut that its debiased split takes away."""

from __future__ import annotations

from itertools import product
from pathlib import Path

from fibbench import DataNotFoundError, Part, Partition, Sample, Splits, TaskFacts
from fibbench_tasks.shared.scenes import COLOURS, DIRECTIONS, SHAPES, Scene

# The videos' folder. A change in what is drawn needs a new name, as files already there are reused.
_EDITION = "v1"

_TELLING_COLOUR = {"down": "red", "left": "green", "right": "blue", "up": "yellow"}
_NEUTRAL_COLOURS = ("white", "purple")
_GROUPS_A_CLASS = 8
_CLIPS_A_GROUP = 3
# Uneven, as real debiasing is, so that the balanced split differs from the plain one.
_NEUTRAL_TEST_CLIPS = {"down": 8, "left": 6, "right": 8, "up": 6}


def _check_part(part: Part) -> None:
    if part == "validation":
        raise DataNotFoundError("The demo tasks have a train and a test part, but no validation part.")


class Demo:
    """Classify the direction of motion. In most clips the ball's colour gives it away too."""

    facts = TaskFacts(
        "classification",
        "demo",
        "Generated clips of a ball that moves in one of four directions; its colour is a shortcut.",
        mirror_safe=False,
        generated=True,
    )

    def load(self, data: Path, part: Part) -> Partition:
        _check_part(part)
        samples = [Sample(s.name, s.direction, s.clip(data / _EDITION), s.group) for s in self._scenes(part)]
        texts = {direction: f"a ball moving {direction}" for direction in DIRECTIONS}
        return Partition(samples, tuple(DIRECTIONS), texts, (len(samples),))

    def splits(self, data: Path) -> Splits:
        scenes = self._scenes("test")
        neutral = [scene for scene in scenes if scene.colour in _NEUTRAL_COLOURS]
        fewest = min(_NEUTRAL_TEST_CLIPS.values())
        by_class = [[scene.name for scene in neutral if scene.direction == name] for name in DIRECTIONS]
        members = {
            "full": [scene.name for scene in scenes],
            "debiased": [scene.name for scene in neutral],
            "debiased-balanced": [name for names in by_class for name in names[:fewest]],
        }
        return Splits(members, "the clips whose colour does not give the class away", "task")

    def _scenes(self, part: Part) -> list[Scene]:
        scenes = []
        for direction, index, take in product(DIRECTIONS, range(_GROUPS_A_CLASS), range(_CLIPS_A_GROUP)):
            neutral = take == 0 and (part == "train" or index < _NEUTRAL_TEST_CLIPS[direction])
            colour = _NEUTRAL_COLOURS[index % 2] if neutral else _TELLING_COLOUR[direction]
            group = f"{part}_{direction}_g{index}"
            scenes.append(Scene(f"{group}_c{take}", group, direction, colour))
        return scenes


class DemoRetrieval:
    """Find a clip by its colour, shape and direction. For some clips the first two are enough."""

    facts = TaskFacts(
        "retrieval",
        "demo-retrieval",
        "Generated clips of moving shapes, with captions; colour and shape are a shortcut.",
        mirror_safe=False,
        generated=True,
    )

    def load(self, data: Path, part: Part) -> Partition:
        _check_part(part)
        samples = [
            Sample(
                s.name,
                s.name,
                s.clip(data / _EDITION),
                s.group,
                f"a {s.colour} {s.shape} moves {s.direction}",
            )
            for s in self._scenes(part)
        ]
        return Partition(samples, standard_sizes=(len(samples),))

    def splits(self, data: Path) -> Splits:
        scenes = self._scenes("test")
        groups = [scene.group for scene in scenes]
        members = {
            "full": [scene.name for scene in scenes],
            "debiased": [scene.name for scene in scenes if groups.count(scene.group) > 1],
        }
        return Splits(members, "the clips that share their colour and shape with others", "task")

    def _scenes(self, part: Part) -> list[Scene]:
        """Every fourth look moves in all four directions; each of the others occurs once."""
        scenes = []
        for index, (colour, shape) in enumerate(product(COLOURS, SHAPES)):
            directions = list(DIRECTIONS) if index % 4 == 0 else [list(DIRECTIONS)[(index + index // 4) % 4]]
            group = f"{part}_g{index:02}"
            scenes += [Scene(f"{group}_c{n}", group, way, colour, shape) for n, way in enumerate(directions)]
        return scenes
