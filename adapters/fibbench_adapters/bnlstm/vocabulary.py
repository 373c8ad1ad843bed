"""The words that the network reads and the words that it chooses among."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from fibbench import Example

UNKNOWN = 0
_WORDPUNCT = re.compile(r"\w+|[^\w\s]+")
_GAP = re.compile(r"_{5,}")
_RARE_INPUT = 3
_RARE_OUTPUT = 50

Sides = tuple[list[int], list[int]]
"""The words before the gap and those after it, each in the order that ends at the gap."""


def words_around_gap(question: str) -> tuple[list[str], list[str]]:
    """Split a question into the words before and after its gap. With no gap, it ends in one."""
    before, *after = _GAP.split(question.lower(), maxsplit=1)
    return _WORDPUNCT.findall(before), _WORDPUNCT.findall("".join(after))


@dataclass(frozen=True)
class Vocabulary:
    """The network's input words and output words."""

    words: Sequence[str]
    """Word `i` has embedding `i + 1`; all others share embedding 0."""
    outputs: Sequence[str]

    @classmethod
    def of(cls, examples: Sequence[Example], answers: Sequence[str], *, reduced: bool) -> Vocabulary:
        """Collect the words of the training questions; `reduced` leaves out rare ones."""
        counts: Counter[str] = Counter()
        for example in examples:
            before, after = words_around_gap(example.question)
            counts.update([*before, example.answer, *after])
        rare_input, rare_output = (_RARE_INPUT, _RARE_OUTPUT) if reduced else (0, 0)
        words = sorted(word for word, count in counts.items() if count > rare_input)
        outputs = {word for word, count in counts.items() if count > rare_output}
        return cls(words, sorted(outputs.union(answers, (example.answer for example in examples))))

    @cached_property
    def columns(self) -> dict[str, int]:
        """Map each output word to its column of the logits."""
        return {word: column for column, word in enumerate(self.outputs)}

    @cached_property
    def _embeddings(self) -> dict[str, int]:
        return {word: row for row, word in enumerate(self.words, start=1)}

    def encode(self, question: str) -> Sides:
        """Return the embedding rows of the words on each side of the gap."""
        before, after = words_around_gap(question)
        rows = self._embeddings
        return [rows.get(word, UNKNOWN) for word in before], [rows.get(word, UNKNOWN) for word in after[::-1]]
