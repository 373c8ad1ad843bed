"""One `generate` call a question, with fibbench's frames and prompt: CHECKPOINT DTYPE FRAMES QUESTIONS.

With only a checkpoint, it loads the model and stops.
"""

from __future__ import annotations

import json
import sys
import time
from itertools import groupby
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForImageTextToText, AutoProcessor

from fibbench import Query, Question, read_frames
from fibbench_adapters.vlm.prompts import PromptBuilder

_GREEDY = {"do_sample": False, "repetition_penalty": 1.0}


@torch.inference_mode()
def main(checkpoint: str, dtype: str = "float32", frames: str = "", questions: str = "") -> None:
    processor = AutoProcessor.from_pretrained(checkpoint)
    model = AutoModelForImageTextToText.from_pretrained(checkpoint, dtype=getattr(torch, dtype)).eval()

    def reply(pixels: Any, question: str) -> str:
        [clip] = PromptBuilder().build([Query(pixels, (Question(question, "blank"),))])
        [prompt] = clip.prompts
        messages = prompt.messages([{"type": "image"}] * len(pixels))
        text = processor.apply_chat_template(messages, add_generation_prompt=True)
        inputs = processor(text=[text], images=[clip.images], do_image_splitting=False, return_tensors="pt")
        tokens = model.generate(**inputs.to(model.dtype), max_new_tokens=prompt.max_tokens, **_GREEDY)
        return processor.decode(tokens[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True).strip()

    rows = json.loads(Path(questions).read_bytes()) if questions else []
    started, replies = time.perf_counter(), {}
    for video, asked in groupby(rows, lambda row: row["video"]):
        pixels = read_frames(video, int(frames))
        replies |= {row["id"]: reply(pixels, row["question"]) for row in asked}
    print(json.dumps({"seconds": time.perf_counter() - started, "replies": replies}))


if __name__ == "__main__":
    main(*sys.argv[1:])
