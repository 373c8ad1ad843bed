"""Turn VidIL's captions of MSR-VTT 1k-A into the files that `benchmarks.toml` reads.

Usage: python prepare.py SOURCE OUTPUT, where SOURCE holds blip_frame_captions.json and human_captions.json.
"""

import json
import random
import sys
from pathlib import Path

CAPTIONS_A_VIDEO = 5
DESCRIPTION_KEYS = ("objects+composition+activities", "objects+composition+activities_15_words")


def write_descriptions(source: Path, file: Path) -> None:
    """Store BLIP's captions of each video's frames as descriptions in the UTD format."""
    captions = json.loads(source.read_text(encoding="utf-8"))
    descriptions = {video: dict.fromkeys(DESCRIPTION_KEYS, frames) for video, frames in captions.items()}
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(descriptions), encoding="utf-8")


def write_captions(source: Path, file: Path) -> None:
    """Store a seeded choice of each video's distinct captions, as a table for `make-questions`."""
    lines = []
    for video, captions in sorted(json.loads(source.read_text(encoding="utf-8")).items()):
        distinct = sorted(set(captions))
        chosen = random.Random(video).sample(distinct, min(CAPTIONS_A_VIDEO, len(distinct)))
        lines += [json.dumps({"video": video, "caption": caption}) for caption in chosen]
    file.write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    source, output = map(Path, sys.argv[1:])
    write_descriptions(source / "blip_frame_captions.json", output / "blip" / "annotations_msrvtt_test.json")
    write_captions(source / "human_captions.json", output / "msrvtt_captions.jsonl")
