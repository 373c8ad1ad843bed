"""A run's whole replies, of which its record keeps one word: CHECKPOINT FRAMES QUESTIONS CACHE."""

from __future__ import annotations

import json
import sys
from pathlib import Path

from fibbench import Clip, Question
from fibbench.engine import Engine, Request, open_model
from fibbench.settings import EngineSettings


def main(checkpoint: str, frames: str, questions: str, cache: str) -> None:
    rows = json.loads(Path(questions).read_bytes())
    settings = EngineSettings(Path(cache), device="cpu")
    model = open_model("smolvlm", {"checkpoint": checkpoint}, settings, int(frames))
    requests = [
        Request("generate", model.view(Clip(Path(row["video"]))), Question(row["question"], "blank"))
        for row in rows
    ]
    with Engine(settings) as engine:
        outputs = engine.locate(model, requests)
        print(json.dumps({row["id"]: outputs[index].text for index, row in enumerate(rows)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
