"""The words for a vote among people and for their ratings, on the terminal and on a page."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from fibbench.report.wording import NOTHING, counted, number, one_line, with_interval

_PARTS = {
    "answers": "All answers",
    "right": "Right answers",
    "wrong": "Wrong answers",
    "truth": "True answers",
}


def describe_vote(vote: Mapping[str, Any]) -> str:
    """Say who voted, and what the vote's accuracy owes to the draw."""
    sizes = " to ".join(map(str, sorted({vote["fewest_answers"], vote["most_answers"]})))
    return (
        f"People who voted: {vote['people']:,}. Answers to a question: {sizes}. "
        f"Tied votes, settled by a seeded draw: {vote['drawn']:,}. "
        f"Accuracy is {number(vote['expected_accuracy'])} over all possible draws, "
        f"and {number(vote['one_person_accuracy'])} for one person alone."
    )


def describe_ratings(ratings: Mapping[str, Any]) -> str:
    """Give the accuracy on the rated questions, and introduce the table of ratings."""
    unscored = f" Rated ids that are not scored here: {ratings['unscored']:,}." if ratings["unscored"] else ""
    return (
        f"Accuracy on the {counted(ratings['n'], 'rated question')}: {with_interval(ratings['accuracy'])}. "
        f"The table gives the percentage of answers with each rating.{unscored}"
    )


def ratings_table(ratings: Mapping[str, Any]) -> list[list[str]]:
    """The header, then the rows."""
    parts = list(ratings["rated"].values())
    rows = [
        ["Rating", *map(_PARTS.__getitem__, ratings["rated"])],
        ["n", *(f"{part['n']:,}" for part in parts)],
        *([one_line(r), *(with_interval(part["shares"][r]) for part in parts)] for r in ratings["scale"]),
    ]
    if any(part["unrated"] for part in parts):
        rows.append(["(not rated)", *(number(100 * part["unrated"] / part["n"]) for part in parts)])
    if any(part["mean"] is not None for part in parts):
        rows.append(["mean rating", *(NOTHING if p["mean"] is None else f"{p['mean']:.2f}" for p in parts)])
    return rows
