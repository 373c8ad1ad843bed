"""`fibbench check-adapter`."""

from __future__ import annotations

import json
from collections import Counter
from dataclasses import asdict
from typing import Annotated

import typer

from fibbench.cli import flags
from fibbench.plugins import parse_pairs
from fibbench.settings import EngineSettings
from fibbench.terminal import plain, stdout, with_prints_on_stderr

_STYLES = {"passed": "green", "failed": "bold red", "skipped": "yellow"}


def check_adapter(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A model's name, or module:Class.")],
    model_options: flags.ModelOptions = None,
    vary: Annotated[
        list[str] | None,
        typer.Option("--vary", metavar="KEY=VALUE", help="Another value to try for an option. Can repeat."),
    ] = None,
    frames: flags.Frames = None,
    device: flags.Device = "auto",
    dtype: flags.Dtype = "float32",
    as_json: flags.Json = False,
) -> None:
    """Check a model's adapter on made-up clips: shapes, NaN, determinism, batching and its fingerprint."""
    from fibbench.tools.check_adapter import checks

    settings = EngineSettings(device=device, dtype=dtype)
    options = parse_pairs("-M", model_options)
    variations = parse_pairs("--vary", vary)
    results = checks.check_adapter(name, options, settings, frames, variations)
    counts: Counter[str] = Counter()
    lines = []
    try:
        for result in with_prints_on_stderr(results):
            counts[result.status] += 1
            line = f"{result.subject}, {result.check}" + (f": {result.detail}" if result.detail else "")
            lines.append(plain(f"{result.status:9}", _STYLES[result.status]) + plain(line))
            if as_json:
                print(json.dumps({"schema": 1, **asdict(result)}), flush=True)
        lines.insert(0, plain(f"{name}: " + ", ".join(f"{counts[status]} {status}" for status in _STYLES)))
    finally:  # an interruption does not hide the checks that are done
        if lines and not as_json:
            stdout.print(*lines, sep="\n", soft_wrap=True)
    if counts["failed"]:
        raise typer.Exit(1)
