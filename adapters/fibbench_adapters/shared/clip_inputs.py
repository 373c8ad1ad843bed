"""What models built on open_clip share: CLIP's normalisation, and the limit on a text's length."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

CLIP_MEAN = (0.48145466, 0.4578275, 0.40821073)
CLIP_STD = (0.26862954, 0.26130258, 0.27577711)


def too_long(tokenizer: Any, texts: Sequence[str]) -> list[bool]:
    """Say of each text whether an open_clip tokenizer truncates it."""
    length = tokenizer.context_length
    roomier = tokenizer([*texts, ""], context_length=length + 1)
    changed = (roomier[:-1, :length] != tokenizer(list(texts))).any(dim=1)
    return (changed | (roomier[:-1, length] != roomier[-1, length])).tolist()
