"""What an adapter declares and what it can do.

An adapter is any class with at least one ability below. Its constructor's keyword arguments are its
`-M` options, and the constructor is cheap. Everything else is optional:

- `load(device, dtype)`: all that is slow, heavy imports included. A fully cached run never calls it.
- `fingerprint() -> str | None`: works before `load`, and changes whenever the outputs would.
  Without one, nothing is cached between runs.
- `frames: int` or `sampling: Sampling`; 8 frames by default. `frames = 0` is a text-only model.
- `preprocess: Preprocess`, `inputs: Mapping[str, Input]`, `facts: ModelFacts`.
- `protocol: str`: the default protocol, wherever it fits the task.
- `min_batch_size: int`, `max_batch_size: int`: bounds on the batches that the harness chooses by itself.
- `neutral_options: tuple[str, ...]`: options that cannot change an output, and so stay out of cache keys.
- `added_options: tuple[str, ...]`: newer options, which stay out of cache keys and records at their defaults.
- `general_names: tuple[str, ...]`: registered names whose rows are named after `facts.checkpoint`.
- `dtypes: tuple[str, ...]`: the only number types that it runs in. Asked for another, it uses the first.
- `attention_heads: int`: the number of heads of a probe on its tokens.
- `answers_by_letter = True`: a question's options are listed under letters, and the letters are the
  candidates. By default the options' texts are.
- `needs_class_list = False`: `rank` asks which action is shown without listing the classes.
- `use_journal(journal: Journal)`: for replies that cost money. It is called before any question.

An ability receives its clips in one of three forms:

- by default, a list of uint8 arrays `(frames, height, width, 3)`, whose sizes may differ;
- with `preprocess`, one normalised tensor `(clips, frames, 3, height, width)` of the run's device and dtype;
- with `inputs`, a list of mappings from each input's name to its output for that clip.

It returns NumPy arrays or tensors.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol, runtime_checkable

MAX_FRAMES = 4096
SAMPLING_RULES = "centres, utd, endpoints, mteb or stride:N"
_SAMPLING_RULE = re.compile(r"centres|utd|endpoints|mteb|stride:[1-9][0-9]{0,5}")


@dataclass(frozen=True)
class Sampling:
    """Which of a video's N frames a model sees."""

    count: int = 8
    window: int = 1
    """Consecutive frames around each of the `count` positions."""
    rule: str = "centres"
    """`centres`, `utd`, `endpoints`, `mteb` or `stride:N`. docs/protocols.md gives each one's positions."""
    fixed: bool = False
    """The model takes no other count, so `--frames` is refused."""

    def __post_init__(self) -> None:
        if min(self.count, self.window) < 1 or self.count * self.window > MAX_FRAMES:
            raise ValueError(f"a clip has from 1 to {MAX_FRAMES} frames, not {self.count * self.window}")
        if not _SAMPLING_RULE.fullmatch(self.rule):
            raise ValueError(f"the sampling rule is {SAMPLING_RULES}, not {self.rule!r}")

    @property
    def stride(self) -> int | None:
        """The N of the rule `stride:N`."""
        return int(self.rule.partition(":")[2] or 0) or None


@dataclass(frozen=True)
class Preprocess:
    """Resize, crop the centre, scale to [0, 1], then subtract `mean` and divide by `std`."""

    resize: int | tuple[int, int]
    """The short side, or an exact (height, width)."""
    crop: int | tuple[int, int] | None = None
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos"] = "bilinear"
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    std: tuple[float, float, float] = (0.229, 0.224, 0.225)
    rounding: Literal["down", "nearest"] = "down"
    """Of half an odd margin around the crop: transformers rounds down, torchvision to the nearest even."""

    def __post_init__(self) -> None:
        # Image processors give lists and NumPy values, which can be neither hashed nor stored.
        for name in ("resize", "crop", "mean", "std"):
            value = getattr(self, name)
            value = value.tolist() if hasattr(value, "tolist") else value
            object.__setattr__(self, name, tuple(value) if isinstance(value, list) else value)
        if self.crop is None and isinstance(self.resize, int):
            raise ValueError("resizing the short side needs a crop, so that all clips get one size")

    @property
    def size(self) -> tuple[int, int]:
        """The (height, width) that the model receives."""
        size = self.crop or self.resize
        return (size, size) if isinstance(size, int) else (size[0], size[1])


@dataclass(frozen=True)
class ModelFacts:
    """What a reader of a score should know about the model. Set it on the class for `list models`."""

    summary: str = ""
    checkpoint: str | None = None
    """A hub id or a file's name, never an absolute path."""
    revision: str | None = None
    licence: str | None = None
    training_sets: tuple[str, ...] | None = None
    """Task names where we have one (`k400`). `None` is undeclared; empty is trained on nothing."""


@dataclass(frozen=True)
class Question:
    """One thing to ask about a clip."""

    text: str
    kind: Literal["blank", "action", "unlisted-action", "choice", "open", "instruction"] = "instruction"
    """`blank`: a sentence whose gap is `_____`. `action`: which action is shown; the text lists the classes,
    or is empty where they are the candidates. `unlisted-action`: the same, asked without a list.
    `choice`: a question with its options under their letters. `open`: a question without its options, which
    may be empty. `instruction`: a prompt to follow as it stands."""
    examples: tuple[tuple[str, str], ...] = ()
    """Worked (prompt, reply) pairs, to be given as earlier turns."""
    max_tokens: int | None = None


@dataclass(frozen=True)
class Query:
    """One clip with its questions. Each answer must be what it would be if asked alone."""

    clip: Any
    """`None` when there is nothing to look at."""
    questions: tuple[Question, ...]


@dataclass(frozen=True)
class Reply:
    """A model's reply to one question."""

    text: str
    cut_off: bool = False
    refusal: str | None = None
    """What the model said in declining to answer. The text is then empty."""
    sampled: bool = False
    """It was not decoded greedily, so asking again may give another."""
    prompt: str | None = field(default=None, compare=False)
    """The question as the adapter worded it."""
    prompt_tokens: int | None = field(default=None, compare=False)
    reply_tokens: int | None = field(default=None, compare=False)
    """With any that were spent on reasoning."""


@dataclass(frozen=True)
class Failure:
    """Stands in for a reply that could not be had. It is never an answer and never cached."""

    reason: str
    transient: bool = False
    """The cause may pass, so the question is asked once more after all the others."""


class Journal(Protocol):
    """Keeps replies from their arrival until the command that asked for them has succeeded.

    A key is any text that stands for the whole request. Both methods may be called from any thread.
    """

    def get(self, key: str) -> Reply | None:
        """Return the reply that an unfinished run was given, if any."""

    def put(self, key: str, reply: Reply) -> None:
        """Keep a reply."""


@dataclass(frozen=True)
class Input:
    """Another registered model, which the harness runs and caches for this one.

    Its output for a clip is a float32 array with one `encode_frames` row a position or, with a
    `question`, a list with the text that it generates for each frame alone.
    """

    model: str
    options: Mapping[str, Any] = field(default_factory=dict)
    frames: int | None = None
    """The number of positions; by default the count of the model that names this input."""
    question: Question | None = None


@dataclass(frozen=True)
class Example:
    """One training question."""

    question: str
    answer: str
    inputs: Mapping[str, Any] | None = None
    """The outputs of the model's `inputs`, read from the cache at each access."""


@dataclass(frozen=True)
class Training:
    """What `fit` is given."""

    examples: Sequence[Example]
    validation: Sequence[Example]
    candidates: Sequence[str]
    """The training answers, commonest first."""
    seed: int
    folder: Path
    """For the fitted model. What a killed `fit` left there is still there."""
    progress: Callable[[str, int, int], None]
    """Takes a description, the steps done and the steps in all."""
    start: Path | None = None
    """The folder of the fitted model that the adapter's `starts_from: Input` names."""


@runtime_checkable
class EncodesVideos(Protocol):
    def encode_videos(self, clips: Any) -> Any:
        """Return `(clips, width)`."""


@runtime_checkable
class EncodesFrames(Protocol):
    def encode_frames(self, frames: Any) -> Any:
        """Return `(frames, width)`; the harness caches and pools the rows.

        `frames` is a list of uint8 arrays `(height, width, 3)` or, with `preprocess`, one tensor
        `(frames, 3, height, width)`. With a sampling window, each item has a leading window axis.
        """


@runtime_checkable
class EncodesTokens(Protocol):
    def encode_tokens(self, clips: Any) -> Any:
        """Return `(clips, tokens, width)`."""


@runtime_checkable
class EncodesTexts(Protocol):
    def encode_texts(self, texts: Sequence[str]) -> Any:
        """Return `(texts, width)`, in the space of the model's video or frame features."""


@runtime_checkable
class CutsTexts(Protocol):
    def cuts_short(self, texts: Sequence[str]) -> Sequence[bool]:
        """Say of each text whether the model reads only its beginning."""


@runtime_checkable
class ScoresClasses(Protocol):
    def class_names(self) -> Sequence[str]:
        """Name the columns of `score_classes`. Works before `load`."""

    def score_classes(self, clips: Any) -> Any:
        """Return `(clips, classes)`; higher is likelier."""


@runtime_checkable
class ScoresPairs(Protocol):
    def score_pairs(self, clips: Any, texts: Sequence[Sequence[str]]) -> Sequence[Any]:
        """For each clip, return one score for each of that clip's texts; higher fits better."""


@runtime_checkable
class RanksAnswers(Protocol):
    def rank_answers(self, queries: Sequence[Query], candidates: Sequence[str]) -> Any:
        """Return `(questions, candidates)` over all the queries' questions in order; higher is likelier."""


@runtime_checkable
class ChoosesAnswers(Protocol):
    def choose_answers(
        self, queries: Sequence[Query], candidates: Sequence[str]
    ) -> Sequence[Reply | Failure]:
        """Return one reply a question, in order, decoded so that it is one of the candidates."""


@runtime_checkable
class GeneratesText(Protocol):
    def generate(self, queries: Sequence[Query]) -> Sequence[Reply | Failure]:
        """Return one free reply a question, in order."""


@runtime_checkable
class Fits(Protocol):
    def fit(self, training: Training) -> None:
        """Train, and save the result in `training.folder`. Called after `load`."""

    def restore(self, folder: Path) -> None:
        """Read what `fit` saved. Called after `load` and before any other ability."""
