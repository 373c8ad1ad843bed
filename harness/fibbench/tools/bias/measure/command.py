"""`fibbench bias`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from rich import box
from rich.table import Table
from typer import Option

from fibbench.cli import flags
from fibbench.kinds import KINDS
from fibbench.plugins import parse_pairs
from fibbench.report import wording
from fibbench.settings import DEFAULT_RESULTS, EngineSettings, TaskSettings, default_cache
from fibbench.terminal import plain, stdout, warn
from fibbench.tools.bias.bias_settings import CONCEPTS, TIMES, BiasSettings
from fibbench.tools.bias.flags import (
    AllowMissing,
    Descriptions,
    Embedder,
    Preset,
    TextModel,
    chosen,
    described_in,
    is_paper,
)

if TYPE_CHECKING:
    from fibbench.records.bias import Bias

Concepts = Annotated[
    list[str] | None,
    Option(
        "--concept", metavar="NAME", help=f"{', '.join(CONCEPTS)}. Can repeat. Default: all that are there."
    ),
]
Times = Annotated[
    list[str] | None,
    Option("--temporal", metavar="NAME", help=f"{', '.join(TIMES)}. Can repeat. Default: all."),
]
Output = Annotated[
    Path | None, Option("--output", metavar="FILE", help="Also draw the heat map here: .png, .svg or .pdf.")
]


def bias(
    task: flags.TaskName,
    task_options: flags.TaskOptions = None,
    data: flags.Data = None,
    splits: flags.SplitsFile = None,
    descriptions: Descriptions = None,
    embedder: Embedder = None,
    model: TextModel = None,
    model_options: flags.ModelOptions = None,
    preset: Preset = None,
    concepts: Concepts = None,
    times: Times = None,
    limit: flags.Limit = None,
    train_per_class: flags.TrainPerClass = None,
    allow_missing: AllowMissing = False,
    output: Output = None,
    device: flags.Device = EngineSettings.device,
    dtype: flags.Dtype = EngineSettings.dtype,
    batch_size: flags.BatchSize = None,
    seed: flags.Seed = 0,
    results: flags.Results = DEFAULT_RESULTS,
    cache: flags.Cache = None,
    as_json: flags.Json = False,
) -> None:
    """Measure how much of a task can be solved from descriptions of its frames."""
    from fibbench.tools.bias.measure.grid import measure_bias
    from fibbench.tools.bias.measure.heat_map import HEAT_MAP_FILE, check_picture_name, draw_heat_map

    settings = BiasSettings(
        TaskSettings(task, parse_pairs("-T", task_options), data, splits),
        descriptions or described_in(results),
        embedder,
        model,
        parse_pairs("-M", model_options),
        chosen("--concept", concepts, CONCEPTS),
        chosen("--temporal", times, TIMES),
        paper=is_paper(preset),
        limit=limit,
        train_per_class=train_per_class,
        allow_missing=allow_missing,
        seed=seed,
        engine=EngineSettings(cache or default_cache(), device, dtype, batch_size, workers=0),
    )
    if output:
        check_picture_name(output)
    measured = measure_bias(settings, results)
    if output:
        draw_heat_map(measured, output.expanduser())
    for note in measured.setup.task.notes:
        warn(note)
    picture = output.expanduser().absolute() if output else measured.run_dir / HEAT_MAP_FILE
    if as_json:
        print(json.dumps({**measured.summary, **measured.setup.details, "heat_map": str(picture)}))
    else:
        _show(measured, picture)


def _show(measured: Bias, picture: Path) -> None:
    from fibbench.tools.bias.measure.heat_map import MEASURE_NAMES, measures_in

    record, setup, measures = measured.record, measured.setup, measures_in(measured)
    metric = KINDS[setup.task.kind].main_metric
    heading = f"{wording.labelled(record.task, setup.labels)}: {wording.METRIC_NAMES[metric]} from text alone"
    stdout.print(plain(f"{heading}; chance is {wording.number(record.chance)}", "bold"), soft_wrap=True)
    table = _table("")
    for measure in measures:
        table.add_column(MEASURE_NAMES[measure], justify="right", overflow="fold")
    for concept, row in measured.document["grid"].items():
        table.add_row(concept, style="bold")
        for time, cell in row.items():
            figures = (wording.with_interval(cell.get(measure, {}).get(metric)) for measure in measures)
            table.add_row(f"  {time}", *map(plain, figures))
    stdout.print(table)
    stdout.print()
    _show_most_biased(setup.details["most_biased"], MEASURE_NAMES)
    for line in _footnotes(measured):
        stdout.print(plain(line), soft_wrap=True)
    stdout.print(plain(f"Record: {measured.run_dir}\nHeat map: {picture}"), soft_wrap=True)


def _table(*columns: str) -> Table:
    return Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)


def _show_most_biased(found: dict[str, Any], measure_names: dict[str, str]) -> None:
    cell = f"{found['concept']}, {found['time']}, {measure_names[found['measure']]}"
    if found.get("words"):
        stdout.print(plain(f"Words that give captions away ({cell}): {', '.join(found['words'])}\n"))
    if found.get("classes"):
        stdout.print(plain(f"Most biased classes ({cell})", "bold"))
        table = _table("class", "right", "given away by")
        for row in found["classes"]:
            words = ", ".join(row["words"]) or wording.NOTHING
            table.add_row(
                *map(plain, (wording.one_line(row["name"]), f"{row['right']:,} of {row['n']:,}", words))
            )
        stdout.print(table)
        stdout.print()


def _footnotes(measured: Bias) -> list[str]:
    record, setup = measured.record, measured.setup
    counts = list(setup.details["texts"].values())
    cut = [count["cut_short"] for count in counts]
    lines = [
        f"Percentages, with 95 % intervals that resample {setup.resampled}. Common sense is zero-shot; "
        + (
            "retrieval has no dataset bias."
            if KINDS[setup.task.kind].has_gallery
            else "dataset bias is a trained model's."
        ),
        f"Scored: {wording.coverage_text(record.coverage.model_dump())}."
        + (
            f" Trained on: {wording.coverage_text(setup.train_coverage.model_dump())}."
            if setup.train_coverage
            else ""
        ),
        f"Descriptions: {setup.descriptions}. Embedder: {setup.embedder}.",
        "The embedder cannot say whether it cuts texts short."
        if None in cut
        else f"Texts cut short: {sum(cut):,} of {sum(count['texts'] for count in counts):,}.",
        f"Method: {setup.details['method']}",
    ]
    if record.share_kept is not None and setup.task.splits:
        lines.append(
            f"Share kept by {wording.whose_splits(setup.task.splits)}: {wording.number(record.share_kept)} %."
        )
    return lines + [f"{label}: {wording.LABEL_MEANINGS[label]}." for label in setup.labels]
