"""Class names as words, and free replies as answers."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence

from fibbench.errors import InputError

GAP = "_____"
_LONGEST_WORD = 40
_CAMEL_JOINT = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_WORD = re.compile(r"[^\W_]+(?:['-][^\W_]+)*")
_LEAD = re.compile(r"^\W*(?:the )?(?:answer|missing word|word|action)(?: is\b|\W*:)")


def class_texts(classes: Sequence[str], given: Mapping[str, str]) -> list[str]:
    """The dataset's own wording, or else `ApplyEyeMakeup` and `adult+female+speaking` cut into words."""
    texts = [given.get(name) or _as_words(name) for name in classes]
    first: dict[str, str] = {}
    for name, text in zip(classes, texts, strict=True):
        if first.setdefault(name_key(text), name) != name:
            raise InputError(f"The classes {first[name_key(text)]!r} and {name!r} read the same. Rename one.")
    return texts


def _as_words(name: str) -> str:
    return (
        name if " " in name else " ".join(re.sub(r"[_+]", " ", _CAMEL_JOINT.sub(" ", name)).lower().split())
    )


def name_key(name: str) -> str:
    """What is left of a name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", _folded(name)) or name


def words_of(text: str) -> list[str]:
    """Split a text into lower-case words. Apostrophes and hyphens inside a word stay."""
    return _WORD.findall(_folded(text))


def first_line(reply: str) -> str:
    """The reply's first line with a word in it, less a lead such as "Answer:"."""
    lines = (_LEAD.sub("", _folded(line)) for line in reply.splitlines())
    return next((line for line in lines if _WORD.search(line)), "")


def read_word(reply: str, question: str) -> str | None:
    """The one word that a reply gives: alone, or in the gap of the question repeated in full."""
    words = words_of(first_line(reply))
    if len(words) == 1:
        return words[0]
    before, _, after = map(words_of, question.partition(GAP))
    filled = words[len(before) : len(before) + 1]
    return filled[0] if filled and GAP in question and words == before + filled + after else None


def read_gap(reply: str, question: str, target: str, candidates: Container[str]) -> str | None:
    """Read what a reply puts in a question's gap: a known answer as it stands, or else one word."""
    if (whole := reply.strip().lower()) == target or whole in candidates:
        return whole
    # The target is read by the same rule, so that its own punctuation cannot make a right answer wrong.
    if words_of(first_line(reply)) == words_of(target) != []:
        return target
    word = read_word(reply, question)
    if word is None or len(word) > _LONGEST_WORD:
        return None
    return target if [word] == words_of(target) else word


class ClassReader:
    """Finds the class that a reply names, by its name or its wording, whatever the case and punctuation."""

    def __init__(self, classes: Iterable[str], class_texts: Mapping[str, str]) -> None:
        self._classes = set(classes)
        spellings = {(name_key(name), name) for name in self._classes}
        spellings |= {(name_key(text), name) for name, text in class_texts.items() if name in self._classes}
        uses = Counter(key for key, _ in spellings)
        self._by_key = {key: name for key, name in spellings if uses[key] == 1}

    def read(self, reply: str) -> str | None:
        if reply in self._classes:
            return reply
        return self._by_key.get(name_key(reply)) or self._by_key.get(name_key(first_line(reply)))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("\u2019", "'").lower()
