"""Words, their positions and their parts of speech, by HanTa's English model."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

GAP = re.compile(r"_{5,}")
OTHER = "other"

# As in the tagger's corpus, a clitic is a token of its own ("does|n't", "dog|'s") and a compound is whole.
_CLITIC = r"(?:n't|'(?:s|re|ve|ll|d|m))\b"
_TOKEN = re.compile(rf"{_CLITIC}|\w(?:(?!{_CLITIC})(?:\w|[-']\w))*|[^\w\s]", re.IGNORECASE)
# By the start of the CLAWS5 tag.
_PARTS = {"NN": "noun", "NP": "noun", "V": "verb", "AJ": "adjective", "AV0": "adverb", "AVP": "adverb"}
_LONGEST_WORD = 30
"""The tagger's time grows steeply with a word's length, and it goes by the ending."""


@dataclass(frozen=True, slots=True)
class Token:
    start: int
    end: int
    part_of_speech: str
    """`noun`, `verb`, `adjective`, `adverb` or `other`."""


def tag(sentence: str) -> list[Token]:
    matches = list(_TOKEN.finditer(sentence.replace("\u2019", "'")))
    parts = _parts_of_speech(tuple(match[0][-_LONGEST_WORD:] for match in matches))
    return [Token(*match.span(), part) for match, part in zip(matches, parts, strict=True)]


def gap_parts_of_speech(questions: Sequence[str], answers: Sequence[str]) -> list[str]:
    """Say whether each answer, in its sentence, is a noun, verb, adjective, adverb or other.

    A question with no gap is read as ending in one.
    """
    parts = []
    for question, answer in zip(questions, answers, strict=True):
        before, *after = GAP.split(question, maxsplit=1)
        tokens = tag(f"{before} {answer} {''.join(after)}")
        inside = [token for token in tokens if len(before) < token.start <= len(before) + len(answer)]
        parts.append(inside[0].part_of_speech if inside else OTHER)
    return parts


@lru_cache(maxsize=256)  # the questions of one sentence follow one another
def _parts_of_speech(words: tuple[str, ...]) -> list[str]:
    # The tagger expects a sentence to end in punctuation; captions often do not.
    ending = [] if words[-1:] in ((".",), ("!",), ("?",)) else ["."]
    tags = _tagger().tag_sent([*words, *ending], taglevel=0)[: len(words)]
    return [next((part for start, part in _PARTS.items() if tag.startswith(start)), OTHER) for tag in tags]


@cache
def _tagger() -> Any:
    from HanTa.HanoverTagger import HanoverTagger

    # Given a bare name, HanTa would unpickle a file of that name from the working directory.
    return HanoverTagger(str(files("HanTa") / "morphmodel_en.pgz"))
