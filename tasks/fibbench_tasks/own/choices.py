"""The answers of someone's own multiple-choice questions."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from fibbench import Sample
from fibbench.sources import Faults
from fibbench_tasks.own.items import DatasetItem
from fibbench_tasks.own.spec import Spec
from fibbench_tasks.shared.options import ANSWER_FORMS, LETTERS, answer_letter

_FEWEST_FOR_NOTES = 20


def with_answer_letters(items: Sequence[DatasetItem], spec: Spec, faults: Faults) -> list[DatasetItem]:
    """Turn each answer into its option's letter.

    `2` can be an option's text or an index, so the forms that fit every row are the only ones tried.
    """
    fitting = [
        form
        for form, named in ANSWER_FORMS.items()
        if all(named(item.target, item.options) for item in items)
    ]
    forms = [spec.answer_form] if spec.answer_form else fitting or list(ANSWER_FORMS)
    lettered = []
    for item in items:
        with faults:
            item = replace(item, target=answer_letter(item.target, item.options, forms, item.where))
            lettered.append(_shuffled(item, spec.seed) if spec.shuffle_options else item)
    return lettered


def _shuffled(item: DatasetItem, seed: int) -> DatasetItem:
    """The order depends on the question's own texts alone, so other rows can come and go."""
    # Only `random()` is promised to give the same numbers in every version of Python.
    generator = random.Random("\n".join([str(seed), item.text, *item.options]))
    order = sorted(range(len(item.options)), key=lambda _: generator.random())
    target = LETTERS[order.index(LETTERS.index(item.target))]
    return replace(item, target=target, options=tuple(item.options[index] for index in order))


def notes_on_positions(samples: Sequence[Sample]) -> list[str]:
    """Warn where the right option always has one place, or never the first."""
    targets = Counter(sample.target for sample in samples if sample.options)
    if targets.total() < _FEWEST_FOR_NOTES:
        return []
    if len(targets) == 1:
        return [
            f"The right option is always {next(iter(targets))}, which favours a model that likes that "
            "letter. Add shuffle_options = true to the task file, or use -P rotate=true."
        ]
    if "A" not in targets:
        return ["The right option is never the first. If the answers are indices, they must count from 0."]
    return []
