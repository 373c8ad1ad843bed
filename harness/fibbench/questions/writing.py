"""Saving questions as a table, with the task file that `fibbench run --task` reads."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

from fibbench.errors import InputError
from fibbench.files import replacing
from fibbench.questions.making import Cut

TASK_FILE = "task.toml"
TABLE = "questions.jsonl"
_HEADING = "# Written by `fibbench make-questions`.\n"


def check_output(folder: Path) -> None:
    """Only files that this command wrote are replaced."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give --output a folder.")
    task = folder / TASK_FILE
    ours = task.is_file() and task.read_bytes().startswith(_HEADING.strip().encode())
    for path in (task, folder / TABLE):
        if path.exists() and not ours:
            raise InputError(f"{path} exists, and make-questions did not write it. Choose another --output.")


def write_task(folder: Path, cuts: Sequence[Cut], name: str, summary: str, videos: Path) -> Path:
    columns = ["video", "question", "answer", "group", "part"]
    if any(cut.caption.segment for cut in cuts):
        columns += ["start", "end"]
    settings = {"version": 1, "name": name, "summary": summary, "table": TABLE, "videos": videos.as_posix()}
    # Flipping a clip would turn the answer "left" into a wrong one.
    lines = [f"{key} = {_json(value)}" for key, value in (settings | {"mirror_safe": False}).items()]
    lines += ["", "[columns]", *(f'{column} = "{column}"' for column in columns), ""]
    with replacing(folder / TABLE) as table, replacing(folder / TASK_FILE) as task:
        task.write_text(_HEADING + "\n".join(lines), encoding="utf-8")
        with table.open("w", encoding="utf-8") as file:
            for cut in cuts:
                caption = cut.caption
                cells = (caption.video, cut.question, cut.answer, caption.group, caption.part)
                file.write(
                    _json(dict(zip(columns, cells + (caption.segment or (None, None)), strict=False))) + "\n"
                )
    return folder / TASK_FILE


def _json(value: object) -> str:
    """JSON's texts, numbers and truth values are valid TOML too."""
    return json.dumps(value, ensure_ascii=False)
