"""The UCF101 job in mteb: CHECKPOINT FRAMES DATA."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

import mteb
from mteb.abstasks import AbsTaskClassification

import datasets

# With no worker processes, this is mteb's fastest setting on 2 cores.
_BATCH = 8


def _listed_clips(data: Path, name: str) -> list[Path]:
    lines = (data / "ucfTrainTestlist" / name).read_text().splitlines()
    return [(data / "UCF-101" / line.split()[0]).with_suffix(".mp4") for line in lines]


def main(checkpoint: str, frames: str, data: str) -> None:
    parts = {part: _listed_clips(Path(data), f"{part}list01.txt") for part in ("train", "test")}
    classes = sorted({clip.parent.name for clips in parts.values() for clip in clips})

    def table(clips: list[Path]) -> Any:
        columns = {"video": list(map(str, clips)), "label": [classes.index(c.parent.name) for c in clips]}
        return datasets.Dataset.from_dict(columns).cast_column("video", datasets.Video())

    class Sample(AbsTaskClassification):
        metadata = mteb.get_task("Kinetics400V").metadata.model_copy(update={"name": "Ucf101Sample"})
        input_column_name = "video"
        # One probe on the whole training list, as in fibbench.
        n_experiments = 1
        samples_per_label = len(parts["train"])

        def load_data(self, **_: Any) -> None:
            self.dataset = datasets.DatasetDict({part: table(clips) for part, clips in parts.items()})
            self.data_loaded = True

    model = mteb.models.Video2ImagesWrapper(mteb.get_model(checkpoint, device="cpu"), num_frames=int(frames))
    [result] = mteb.evaluate(
        model, Sample(), cache=None, co2_tracker=False, encode_kwargs={"batch_size": _BATCH}
    )
    tested = len(parts["test"])
    print(
        json.dumps(
            {"right": round(result.get_score() * tested), "tested": tested, "version": mteb.__version__}
        )
    )


if __name__ == "__main__" and sys.argv[1:] != ["--imports-only"]:
    main(*sys.argv[1:])
