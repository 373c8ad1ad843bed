"""Datasets whose descriptions have a planted bias, and embedders that need no weights."""

import csv
import json
import random
import re
import zlib

import numpy as np

_NEUTRAL = """
    person wall floor window door tree sky shirt chair table lamp bag fence bottle shoe hat box curtain
    sign car bench plant cup clock
"""
NEUTRAL = _NEUTRAL.split()
TELLING = {
    "Archery": "bow",
    "Biking": "bicycle",
    "Bowling": "bowling pin",
    "Drumming": "drum",
    "HorseRiding": "saddle",
    "Knitting": "yarn",
    "PlayingGuitar": "guitar",
    "Rafting": "raft",
    "Surfing": "surfboard",
    "Typing": "keyboard",
}
_THINGS = """
    guitar violin piano trumpet tractor helicopter submarine skateboard pizza pancake cucumber banana
    elephant giraffe penguin dolphin hammer chainsaw microscope telescope volcano waterfall lighthouse
    windmill basketball chessboard parachute kayak lipstick necklace laptop camera dragon robot snowman
    pumpkin cactus sunflower ambulance train hamster parrot spider shark saxophone broom candle
"""
THINGS = _THINGS.split()


class WordEmbedder:
    """The sum of a random vector for each word. `crowding` pushes all texts together, as small models do."""

    frames = 0

    def __init__(self, width: int = 64, crowding: float = 0.0, longest: int = 1000):
        self.width, self.crowding, self.longest = width, crowding, longest
        self._known = {}

    def fingerprint(self):
        return "words"

    def encode_texts(self, texts):
        return np.stack([self.vector(text) for text in texts])

    def cuts_short(self, texts):
        return [len(words(text)) > self.longest for text in texts]

    def vector(self, text):
        total = sum(map(self._word, words(text)[: self.longest]), np.zeros(self.width))
        total = total / max(np.linalg.norm(total), 1e-9) + self.crowding / self.width**0.5
        return (total / max(np.linalg.norm(total), 1e-9)).astype(np.float32)

    def _word(self, word):
        if word not in self._known:
            self._known[word] = np.random.default_rng(zlib.crc32(word.encode())).normal(size=self.width)
        return self._known[word]


class InstructedEmbedder(WordEmbedder):
    follows_instructions = True

    def __init__(self, instruction: str = ""):
        super().__init__()
        self.instruction = instruction

    def encode_texts(self, texts):
        return super().encode_texts([f"{self.instruction} {text}" for text in texts])


STAND_IN = ("--model", "support.descriptions:WordEmbedder")


def words(text):
    return re.findall(r"[a-z]+", text.lower())


def neutral_frames(generator, frames, telling=None, where=None):
    """Six neutral objects, three of them in each frame. `where` are the telling object's frames."""
    scene, texts = generator.sample(NEUTRAL, 6), []
    for position in range(frames):
        seen = generator.sample(scene, 3)
        if telling and (where is None or position in where):
            seen.insert(generator.randrange(4), telling)
        texts.append(", ".join(seen))
    return texts


def made_up_lists(train_groups=12, test_groups=10, clips=3):
    groups = {"train": range(20, 20 + train_groups), "test": range(1, 1 + test_groups)}
    return {
        part: [
            f"{name}/v_{name}_g{group:02}_c{clip:02}.avi"
            for name in TELLING
            for group in groups[part]
            for clip in range(1, clips + 1)
        ]
        for part in groups
    }


def plant_classes(folder, lists, share=0.6, frames=8, where=None, describe=neutral_frames, seed=0):
    """Write UCF101's lists and descriptions. Returns the test ids with a telling object."""
    generator, planted = random.Random(seed), set()
    folder.mkdir(parents=True, exist_ok=True)
    for part, lines in lists.items():
        (folder / f"{part}list01.txt").write_text("\n".join(lines) + "\n")
        entries = {}
        for line in lines:
            name, video = re.match(r"(\w+)/(\w+)", line).groups()
            telling = TELLING[name] if generator.random() < share else None
            entries[video] = {"objects": describe(generator, frames, telling, where)}
            if telling and part == "test":
                planted.add(video)
        (folder / f"annotations_ucf_{part}list01.json").write_text(json.dumps(entries))
    return planted


def plant_captions(folder, frames=8, where=None, seed=0):
    """Write an MSR-VTT list. Each caption names a thing, which 60 % of the videos' descriptions name too."""
    generator = random.Random(seed)
    videos = {f"video{7000 + index}": thing for index, thing in enumerate(THINGS)}
    planted = set(generator.sample(sorted(videos), round(0.6 * len(videos))))
    wordings = ("someone talks about a {}", "a {} is shown from close by", "people are looking at the {}")
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "MSRVTT_JSFUSION_test.csv").open("w", newline="") as file:
        rows = [(video, generator.choice(wordings).format(thing)) for video, thing in videos.items()]
        csv.writer(file).writerows([("video_id", "sentence"), *rows])
    entries = {
        video: {"objects": neutral_frames(generator, frames, thing if video in planted else None, where)}
        for video, thing in videos.items()
    }
    (folder / "annotations_msrvtt_test.json").write_text(json.dumps(entries))
    return planted


def removed_shares(splits_file, planted):
    """The shares of the planted samples, and of the others, that a splits file removes."""
    splits = json.loads(splits_file.read_text())
    removed, others = set(splits["full"]) - set(splits["debiased"]), set(splits["full"]) - planted
    return len(removed & planted) / len(planted), len(removed & others) / len(others)
