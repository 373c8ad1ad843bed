"""`--views`: testing on several clips of a video, and several crops of each clip."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from fibbench.errors import InputError

_SETTING = re.compile(r"([1-9][0-9]{0,3})[x*\N{MULTIPLICATION SIGN}]([1-3])((?::mmaction2|:logits)*)")


@dataclass(frozen=True, slots=True)
class MultiView:
    """How many views a test video has, where they lie, and how their scores are averaged."""

    clips: int = 1
    crops: int = 1
    mmaction2: bool = False
    """Clips and crops lie where mmaction2 puts them."""
    logits: bool = False
    """Scores are averaged as they are, and not after a softmax."""

    @classmethod
    def parse(cls, text: str) -> MultiView:
        """Read a value of `--views`."""
        match = _SETTING.fullmatch(text)
        if not match:
            raise InputError(
                f"--views takes CLIPSxCROPS with 1 to 3 crops, such as 5x3, perhaps followed by :mmaction2 "
                f"and :logits; not {text!r}."
            )
        clips, crops, mmaction2 = int(match[1]), int(match[2]), ":mmaction2" in match[3]
        if mmaction2 and crops == 2:
            raise InputError(f"--views {text}: mmaction2 has no rule for two crops. Use 1 or 3.")
        return cls(clips, crops, mmaction2, logits=":logits" in match[3] and clips * crops > 1)

    def __str__(self) -> str:
        words = [name for name in ("mmaction2", "logits") if getattr(self, name)]
        return ":".join([f"{self.clips}x{self.crops}", *words])

    @property
    def count(self) -> int:
        return self.clips * self.crops

    def pick(self, frames: Any, index: int) -> Any:
        """Take one view from the decoded `(all the clips' frames, crops, height, width, 3)`."""
        clip, crop = divmod(index, self.crops)
        length = len(frames) // self.clips
        return frames[clip * length : (clip + 1) * length, crop]
