"""The policy on missing videos, which every command follows.

A sample that is missing or unreadable stops the command. With `--allow-missing` it is left out and counted,
unless no sample would be left. Nothing ever takes its place.
"""

from __future__ import annotations

from fibbench.errors import InputError


def remedy_text(remedy: str = "") -> str:
    """Say what the user can do: the remedy, if there is one, or else leave the samples out."""
    start = f"{remedy}, or add" if remedy else "Add"
    return f"{start} --allow-missing to leave them out and count them."


def refusal(problem: str, remedy: str) -> InputError:
    """Make the error for samples that are missing and may not be left out."""
    return InputError(f"{problem}\n{remedy_text(remedy)}")


def check_missing(problem: str, remedy: str, *, allow_missing: bool, any_left: bool = True) -> None:
    """Stop at missing samples, unless they may be left out and some others are there."""
    if not any_left:
        raise InputError(f"{problem}\n{remedy}.")
    if not allow_missing:
        raise refusal(problem, remedy)
