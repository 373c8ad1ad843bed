"""Count the replies that read as a run's predictions: RUN REPLIES QUESTIONS."""

from __future__ import annotations

import json
import sys
from pathlib import Path

from fibbench import load_run
from fibbench.protocols.wording import read_word


def main(run: str, replies: str, questions: str) -> None:
    texts = json.loads(replies)
    words = {
        row["id"]: read_word(texts[row["id"]], row["question"])
        for row in json.loads(Path(questions).read_bytes())
    }
    same = sum(words[row["id"]] == row["prediction"] for row in load_run(run).samples.to_pylist())
    print(json.dumps({"same": same, "read": sum(word is not None for word in words.values())}))


if __name__ == "__main__":
    main(*sys.argv[1:])
