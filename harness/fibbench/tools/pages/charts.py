"""Where the marks of each chart go. templates/charts.html draws them as SVG."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

Figure = Mapping[str, float] | None
"""`value`, `low` and `high`."""

WIDTH = 500
_LEFT, _TOP, _FOOT = 40, 14, 44
_LABEL_HEIGHT = 15
_LONGEST_LABEL = 24
_CHARACTER_WIDTH = 6.6


@dataclass(frozen=True)
class Axis:
    """Maps the values from its first tick to its last onto the places from `start` to `end`."""

    ticks: Sequence[float]
    start: float
    end: float

    def __call__(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.start + share * (self.end - self.start), 1)


def round_ticks(values: Sequence[float], most: int = 5) -> list[float]:
    """Evenly spaced round numbers that span the values."""
    low, high = min(values, default=0), max(values, default=0)
    step = next(s for s in (1, 2, 5, 10, 20, 25, 50, 100) if s * most >= high - low or s == 100)
    first = math.floor(low / step)
    return [step * n for n in range(first, max(math.ceil(high / step), first + 1) + 1)]


def says_nothing(figure: Mapping[str, float]) -> bool:
    """A difference's interval spans every possible value where its samples come from too few groups."""
    return figure["low"] <= -100 and figure["high"] >= 100


def _ends(figures: Iterable[Figure]) -> list[float]:
    return [f["value" if says_nothing(f) else key] for f in figures if f for key in ("low", "high")]


class Line(NamedTuple):
    name: str
    label: str
    label_y: float
    points: list[tuple[float, Mapping[str, float]]]
    """Each figure with its x."""


@dataclass(frozen=True)
class Slope:
    height: int
    y: Axis
    right: float
    columns: list[tuple[float, str, int]]
    """The x, name and size of each split."""
    lines: list[Line]


def slope(sizes: Mapping[str, int], series: Sequence[tuple[str, Sequence[Figure]]]) -> Slope:
    """One line a series across the splits. Lines stand a little apart, so that their intervals show."""
    series = [(name, figures) for name, figures in series if any(figures)]
    height = max(300, _LABEL_HEIGHT * len(series) + _TOP + _FOOT)
    y = Axis(round_ticks(_ends(f for _, figures in series for f in figures), 6), height - _FOOT, _TOP)
    labels = [_shortened(name) for name, _ in series]
    right = round(WIDTH - 24 - _CHARACTER_WIDTH * max(map(len, labels), default=0))
    margin = min(48, (right - _LEFT) / 6)
    step = (right - _LEFT - 2 * margin) / max(len(sizes) - 1, 1)
    places = [round(_LEFT + margin + step * n, 1) for n in range(len(sizes))]
    nudge = min(9, 1.4 * margin / max(len(series), 1))
    points = [
        [
            (round(x + nudge * (n - (len(series) - 1) / 2), 1), f)
            for x, f in zip(places, figures, strict=True)
            if f
        ]
        for n, (_, figures) in enumerate(series)
    ]
    heights = _spread([y(line[-1][1]["value"]) for line in points], y.end, y.start)
    lines = list(map(Line, [name for name, _ in series], labels, heights, points))
    return Slope(height, y, right, list(zip(places, sizes, sizes.values(), strict=True)), lines)


def _shortened(name: str) -> str:
    half = _LONGEST_LABEL // 2
    return name if len(name) <= _LONGEST_LABEL else f"{name[:half]}…{name[1 - half :]}"


def _spread(wanted: Sequence[float], top: float, bottom: float) -> list[float]:
    """The nearest heights at which labels keep their order and do not overlap."""
    order, placed = sorted(range(len(wanted)), key=wanted.__getitem__), list(wanted)
    for n in order:
        placed[n] = max(placed[n], top)
        top = placed[n] + _LABEL_HEIGHT
    for n in reversed(order):
        placed[n] = round(min(placed[n], bottom), 1)
        bottom = placed[n] - _LABEL_HEIGHT
    return placed


class Bar(NamedTuple):
    name: str
    note: str
    figures: Sequence[Figure]
    """One a series."""


@dataclass(frozen=True)
class Forest:
    x: Axis
    """In percent of the plot's width, which follows the window's."""
    bars: Sequence[Bar]


def forest(bars: Sequence[Bar]) -> Forest | None:
    """Estimates with their intervals, one under another, on an axis that includes zero."""
    ends = _ends(figure for bar in bars for figure in bar.figures)
    return Forest(Axis(round_ticks([0, *ends] if any(ends) else [-10, 10], 4), 7, 93), bars) if ends else None


@dataclass(frozen=True)
class Profile:
    height: int
    y: Axis
    left: float
    width: float
    values: Sequence[float]


def profile(values: Sequence[float]) -> Profile:
    """Thin bars, from the largest value to the smallest."""
    y = Axis(round_ticks([0, *values]), 300 - _FOOT, _TOP)
    return Profile(300, y, _LEFT, (WIDTH - _LEFT - 8) / len(values), sorted(values, reverse=True))


class Dot(NamedTuple):
    name: str
    x: float
    y: float
    radius: float
    tpr: float
    tested: int


@dataclass(frozen=True)
class Scatter:
    height: int
    x: Axis
    """Of the logarithm."""
    y: Axis
    dots: list[Dot]
    named: list[Dot]


def scatter(words: Sequence[tuple[str, int, float, int]]) -> Scatter:
    """Each word's name, training count, TPR and test count."""
    logs = [math.log10(trained) for _, trained, _, _ in words]
    first = math.floor(min(logs))
    x = Axis(range(first, max(math.ceil(max(logs)), first + 1) + 1), _LEFT + 12, WIDTH - 24)
    y = Axis(range(0, 101, 25), 340 - _FOOT, _TOP)
    most = max(count for *_, count in words)
    dots = [
        Dot(name, x(log), y(tpr), round(1.4 + 5 * math.sqrt(count / most), 1), tpr, count)
        for (name, _, tpr, count), log in zip(words, logs, strict=True)
    ]
    named: list[Dot] = []
    for dot in sorted(dots, key=lambda dot: -dot.tested)[:14]:
        if all(abs(dot.x - d.x) > 56 or abs(dot.y - d.y) > 12 for d in named):
            named.append(dot)
    return Scatter(340, x, y, dots, named)
