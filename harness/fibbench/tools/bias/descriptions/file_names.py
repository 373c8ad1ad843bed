"""The UTD authors' names for files of descriptions, and for the concepts in them."""

from __future__ import annotations

import re

from fibbench.task import Part

CONCEPT_KEYS = {
    "description": "objects+composition+activities",
    "objects": "objects",
    "activities": "activities",
    "verbs": "verbs",
    "summary": "objects+composition+activities_15_words",
}

# Our dataset's name: their key, their evaluation split and their training split.
_AUTHORS_NAMES = {
    "ucf101": ("ucf", "testlist01", "trainlist01"),
    "ssv2": ("ssv2", "val", "train"),
    "k400": ("kinetics_400", "val", "train"),
    "k600": ("kinetics_600", "val", "train"),
    "k700": ("kinetics_700", "val", "train"),
    "mit": ("MiT", "val", "train_subset"),
    "msrvtt": ("msrvtt", "test", "train"),
    "didemo": ("didemo", "test", "train"),
    "lsmdc": ("lsmdc", "test", "train"),
    "smit": ("S-MiT", "test", "train_subset"),
    "youcook2": ("youcook", "val", "train"),
    "activitynet": ("activity_net", "val", "train"),
}


def descriptions_name(dataset: str, part: Part) -> str:
    """The file of one part of the dataset that `TaskFacts.dataset` names."""
    key, test, train = _AUTHORS_NAMES.get(dataset, (re.sub(r"[^\w.-]+", "_", dataset), "test", "train"))
    split = {"test": test, "train": train}.get(part, part)
    return f"annotations_{key}_{split}.json"
