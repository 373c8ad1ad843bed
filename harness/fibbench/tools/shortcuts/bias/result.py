"""`bias`: measuring the grid of scores, and showing it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fibbench.kinds import KINDS
from fibbench.records.bias import Bias
from fibbench.report import wording
from fibbench.report.display import Block, Bold, Displayed
from fibbench.report.output_files import PICTURE
from fibbench.report.table import Cell, Column, Table, numeric
from fibbench.scoring.metrics import METRIC_NAMES
from fibbench.terminal import warn
from fibbench.tools.shortcuts.bias.grid import measure_bias
from fibbench.tools.shortcuts.bias.heat_map import HEAT_MAP_FILE, MEASURE_NAMES, draw_heat_map, measures_in
from fibbench.tools.shortcuts.study import Study

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, repr=False)
class BiasResult(Displayed):
    """The scores that descriptions alone reach: the stored record, and its picture."""

    record: Bias
    heat_map: Path

    @property
    def summary(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {**self.record.summary, **self.record.setup.details, "heat_map": str(self.heat_map)}

    def to_pandas(self) -> DataFrame:
        """Give the scores, with one row for each concept, time, measure and metric."""
        return self.record.to_pandas()

    def blocks(self) -> list[Block]:
        return [*bias_blocks(self.record), f"Heat map: {self.heat_map}"]


def write_bias(study: Study) -> BiasResult:
    """Measure and store the grid, and draw it where `--output` says."""
    output = study.settings.output
    if output:
        PICTURE.check(output, " for the heat map. The record goes into --results")
    record = measure_bias(study)
    if output:
        draw_heat_map(record, output)
    for note in record.setup.task.notes:
        warn(note)
    return BiasResult(record, output.absolute() if output else record.run_dir / HEAT_MAP_FILE)


def bias_blocks(measured: Bias) -> list[Block]:
    """List the highest score, the grid of all, what is most biased, and how it was measured."""
    most_biased = _most_biased(measured.setup.details["most_biased"])
    details = [*most_biased, *_footnotes(measured), f"Record: {measured.run_dir}"]
    return [Bold(_highest(measured)), "", _grid(measured), "", *details]


def _highest(measured: Bias) -> str:
    metric = KINDS[measured.setup.task.kind].main_metric
    scores = {
        f"{concept}, {time}, {MEASURE_NAMES[measure]}": metrics[metric]
        for concept, row in measured.document["grid"].items()
        for time, cell in row.items()
        for measure, metrics in cell.items()
        if measure != "difference"
    }
    best = max(scores, key=lambda name: scores[name]["value"])
    return wording.one_line(
        f"On {wording.labelled(measured.task, measured.setup.labels)}, the highest score from descriptions "
        f"alone is {wording.with_interval(scores[best])} % {METRIC_NAMES[metric]} ({best}), "
        f"where chance is {wording.chance_text(measured.record.chance)} %."
    )


def _grid(measured: Bias) -> Table:
    setup = measured.setup
    measures = measures_in(measured)
    metric = KINDS[setup.task.kind].main_metric
    heading = f"{wording.labelled(measured.task, setup.labels)}: {METRIC_NAMES[metric]} from text alone"
    table = Table(
        [Column(), *numeric(*(MEASURE_NAMES[measure] for measure in measures))],
        title=f"{heading}; chance is {wording.chance_text(measured.record.chance)}",
    )
    for concept, row in measured.document["grid"].items():
        table.add(concept, emphasis="bold")
        for time, cell in row.items():
            table.add(f"  {time}", *(Cell.of(cell.get(measure, {}).get(metric)) for measure in measures))
    return table


def _most_biased(found: dict[str, Any]) -> Iterator[Block]:
    cell = f"{found['concept']}, {found['time']}, {MEASURE_NAMES[found['measure']]}"
    if found.get("words"):
        yield from (f"Words that give captions away ({cell}): {', '.join(found['words'])}", "")
    if found.get("classes"):
        columns = [Column("class"), Column("right"), Column("given away by")]
        table = Table(columns, title=f"Most biased classes ({cell})")
        for row in found["classes"]:
            words = ", ".join(row["words"]) or wording.NOTHING
            table.add(row["name"], f"{row['right']:,} of {row['n']:,}", words)
        yield from (table, "")


def _footnotes(measured: Bias) -> Iterator[str]:
    setup = measured.setup
    trained = "dataset bias is a trained model's"
    if not KINDS[setup.task.kind].has_classes:
        trained = f"{setup.task.kind} has no dataset bias"
    measures = f"Common sense is zero-shot; {trained}."
    yield f"Percentages, with 95 % intervals that resample {setup.resampled}. {measures}"
    coverage = f"Scored: {wording.coverage_text(measured.coverage)}."
    if setup.train_coverage:
        coverage += f" Trained on: {wording.coverage_text(setup.train_coverage.model_dump())}."
    yield coverage
    yield f"Descriptions: {setup.descriptions}. Embedder: {setup.embedder}."
    counts = setup.details["texts"].values()
    cut = [count["cut_short"] for count in counts]
    if None in cut:
        yield "The embedder cannot say whether it cuts texts short."
    else:
        yield f"Texts cut short: {sum(cut):,} of {sum(count['texts'] for count in counts):,}."
    yield f"Method: {setup.details['method']}"
    kept = measured.record.share_kept
    if kept is not None and setup.task.splits:
        yield f"Share kept by {wording.whose_splits(setup.task)}: {wording.number(kept)} %."
    yield from (f"{label}: {wording.LABEL_MEANINGS[label]}." for label in setup.labels)
