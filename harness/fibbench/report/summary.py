"""Printing finished runs. Commands import this when they run, since it brings in pyarrow."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from fibbench.records import Run
from fibbench.records.results import class_rows
from fibbench.report import run_tables, takeaways
from fibbench.report.board import main_split
from fibbench.report.display import Block, Bold, print_blocks
from fibbench.report.published import reproduced_table
from fibbench.report.rows import BoardRow, grouped, scored_text, telling_settings
from fibbench.report.table import Cell, Column, Emphasis, Table
from fibbench.report.wording import (
    LABEL_MEANINGS,
    chance_text,
    coverage_text,
    labelled,
    one_line,
    pair_notes,
    whose_splits,
    with_interval,
)
from fibbench.scoring.metrics import METRIC_NAMES, Metric, metrics_of

_FEWEST_OCCURRENCES = 20
_WORDS_SHOWN = 5
_SPLITS_ABREAST = 3


def print_runs(runs: Sequence[Run], verbose: bool) -> None:
    """Print any published figures, then each task's answer and headline metric, or with `verbose` more."""
    runs = list({run.id: run for run in runs}.values())  # two ablations may each bring one intact run
    tasks = grouped(runs, lambda run: run.setup.task.model_dump_json(exclude={"notes"}))
    print_blocks(_published_blocks(runs))
    for position, together in enumerate(tasks):
        print_blocks([*([""] if position else []), *_task_blocks(together, verbose)])


def run_blocks(run: Run) -> list[Block]:
    """List what `fibbench run --verbose` prints of one run, and its warnings."""
    warnings = [f"Warning: {sentence}" for sentence in run.summary.get("warnings", [])]
    return [*_published_blocks([run]), *_task_blocks([run], verbose=True), *warnings]


def _task_blocks(runs: Sequence[Run], verbose: bool) -> Iterator[Block]:
    # An ablation is told by its drop, unless its intact run is not here to compare with.
    ids = {run.id for run in runs}
    whole = [run for run in runs if run.setup.intact_run not in ids]
    for run in whole:
        task = labelled(run.task, run.caveats + _telling(run, whole))
        yield Bold(one_line(f"On {task}, {takeaways.of_run(run)}"))
    compared = [run for run in runs if run not in whole and run.document.get("ablation_drop")]
    if compared:
        rows = [BoardRow([run], title=labelled(run.model, run.exclusion_labels)) for run in compared]
        yield Bold(one_line(takeaways.of_ablations(rows, compared[0].headline)))
    ablated = [run for run in runs if run.setup.ablation]
    tables = _every_table(whole, ablated) if verbose else [_headline_table(whole, ablated)]
    for table in tables:
        if table.rows:
            yield from ("", table)
    yield ""
    yield from (_conditions(run) for run in runs if run in whole or run.coverage != whole[0].coverage)
    yield from _footnotes(runs, tables[0], verbose)


def _headline_table(whole: Sequence[Run], ablated: Sequence[Run]) -> Table:
    """Tabulate the headline metric on the full set and the main split, and what ablations cost there."""
    split = main_split(whole[0].scores)
    table = _grid(3 if split else 1)
    _add_scores(table, whole, split, every_metric=False)
    if ablated:
        table.add()
        _add_losses(table, ablated, ["full", split] if split else ["full"])
    return table


def _every_table(whole: Sequence[Run], ablated: Sequence[Run]) -> list[Table]:
    tables = [_scores(whole), *map(_categories, whole)]
    splits = list(ablated[0].scores) if ablated else []
    for start in range(0, len(splits), _SPLITS_ABREAST):
        shown = splits[start : start + _SPLITS_ABREAST]
        tables.append(_grid(len(shown)))
        _add_losses(tables[-1], ablated, shown)
    if "words" in whole[0].summary:
        tables += map(_words, whole)
    return tables


def _published_blocks(runs: Sequence[Run]) -> Iterator[Block]:
    if sum(bool(run.published) for run in runs) > 1:
        yield from (Bold(reproduced_table(runs).lead), "")
    for run in runs:
        if run.published:
            # In a terminal, the model and the task fit only in the title.
            table = reproduced_table([run]).without("Model", "Task", "Protocol", "Source")
            title = f"{run.model} on {run.task}, beside published figures"
            table.title = labelled(title, run.caveats + run.exclusion_labels)
            yield from (table, "")


def _title(run: Run) -> str:
    return one_line(labelled(run.model, [*filter(None, [run.setup.ablation]), *run.exclusion_labels]))


def _telling(run: Run, runs: Sequence[Run]) -> list[str]:
    """List what tells a run from its model's other runs: its protocol, or else its settings."""
    alike = [other for other in runs if _title(other) == _title(run)]
    if len(alike) == 1:
        return []
    if len({other.protocol for other in alike}) == len(alike):
        return [run.protocol]
    return telling_settings(alike)[alike.index(run)] or [run.protocol]


def _conditions(run: Run) -> str:
    text = f"{_title(run)}: {run.protocol} protocol, scored {scored_text(run)}"
    if trained := run.setup.train_coverage:
        text += f", trained on {coverage_text(trained.model_dump())}"
    return labelled(text, run.setup.labels)


def _grid(figures: int) -> Table:
    return Table([Column(), *[Column(numeric=True)] * figures])


def _scores(runs: Sequence[Run]) -> Table:
    splits = [name for name in runs[0].scores if name != "full"]
    table = _grid(3 if splits else 1)
    _add_scores(table, runs, next(iter(splits), None), every_metric=True)
    for split in splits[1:]:
        table.add()
        # With several runs, only the first split has room for every metric.
        _add_scores(table, runs, split, every_metric=len(runs) == 1)
    return table


def _add_scores(table: Table, runs: Sequence[Run], split: str | None, every_metric: bool) -> None:
    """Add a split's block, whose columns are the full score, the split's score and the drop."""
    main = METRIC_NAMES[runs[0].headline]
    with_chance = {METRIC_NAMES[metric]: metric for metric in runs[0].metrics_with_chance}
    names = ["full", split, "drop"] if split else ["full"]
    table.add("", *names, emphasis="bold")
    table.add("", *(_size(runs, name) for name in names[:2]), emphasis="dim")
    rows = [run_tables.score_rows(run, split, _telling_metrics(run)) for run in runs]
    for title in dict.fromkeys(title for of_run in rows for title in of_run):
        if not every_metric and title not in (main, main + run_tables.OF_ALL):
            continue
        if not title.endswith(run_tables.VIDEO_TO_TEXT) or title == main + run_tables.VIDEO_TO_TEXT:
            cells = [of_run.get(title, []) for of_run in rows]
            _add_metric(table, title, runs, cells, "bold" if title == main else "")
        if title in with_chance:
            _add_chance(table, runs, with_chance[title], names[:2])


def _telling_metrics(run: Run) -> list[Metric]:
    chance = run.summary.get("chance")
    return [metric for metric in metrics_of(run.setup.task.kind, run.headline) if metric.is_telling(chance)]


def _size(runs: Sequence[Run], split: str) -> str:
    sizes = dict.fromkeys(f"{run.scores[split]['n']:,}" for run in runs if split in run.scores)
    return f"n = {' or '.join(sizes)}" if sizes else ""


def _add_chance(table: Table, runs: Sequence[Run], metric: str, splits: Sequence[str]) -> None:
    known = [run.chances(metric) for run in runs]
    cells = [
        " or ".join(dict.fromkeys(chance_text(each[split]) for each in known if each.get(split) is not None))
        for split in splits
    ]
    if any(cells):
        table.add("  chance", *cells, emphasis="dim")


def _categories(run: Run) -> Table:
    table = run_tables.category_table(run)
    table.title = f"{_title(run)}: {METRIC_NAMES[run_tables.category_metric(run)]} by category"
    return table


def _add_metric(
    table: Table, name: str, runs: Sequence[Run], cells: Sequence[list[Cell]], emphasis: Emphasis
) -> None:
    if len(runs) == 1:
        table.add(name, *cells[0], emphasis=emphasis)
        return
    table.add(name, emphasis=emphasis)
    for run, figures in zip(runs, cells, strict=True):
        table.add(f"  {labelled(_title(run), _telling(run, runs))}", *figures, emphasis=emphasis)


def _add_losses(table: Table, runs: Sequence[Run], splits: Sequence[str]) -> None:
    metric = runs[0].headline
    one_model = len({run.model for run in runs}) == 1
    table.add(f"{METRIC_NAMES[metric]} lost to", *splits, emphasis="bold")
    for run in runs:
        name = labelled(run.setup.ablation or "", run.exclusion_labels) if one_model else _title(run)
        for title, key in ((name, "ablation_drop"), ("  beyond control", "loss_beyond_control")):
            if lost := run.document.get(key):
                table.add(f"  {title}", *(with_interval(lost.get(each, {}).get(metric)) for each in splits))


def _words(run: Run) -> Table:
    common = [row for row in class_rows(run.setup, run.samples) if row.count >= _FEWEST_OCCURRENCES]
    common.sort(key=lambda row: -row.tpr.value)
    shown = min(_WORDS_SHOWN, (len(common) + 1) // 2)
    worst = sorted(common[shown:], key=lambda row: row.tpr.value)[:shown]
    table = _grid(2)
    table.columns.append(Column())
    words = run.summary.get("words", {})
    if common or words:
        table.add(_title(run), emphasis="bold")
    for title, rows in (("best", common[:shown]), ("worst", worst)):
        if rows:
            table.add(
                f"{title} words, n >= {_FEWEST_OCCURRENCES}", "n", "TPR", "mistaken for", emphasis="bold"
            )
        for row in rows:
            wrong = ", ".join(word for word, _ in row.wrong_answers)
            table.add(f"  {row.name}", f"{row.count:,}", with_interval(row.tpr.as_dict()), wrong)
    for title, key in (("by training count", "by_frequency"), ("by part of speech", "by_part_of_speech")):
        if words.get(key):
            table.add(title, "n", "accuracy", "mean TPR", emphasis="bold")
        for name, part in words.get(key, {}).items():
            figures = (with_interval(part.get(metric)) for metric in ("accuracy", "mean_tpr"))
            table.add(f"  {name}", f"{part['n']:,}", *figures)
    if found := words.get("frequency_correlation"):
        table.add("TPR by training count", "words", "Spearman", emphasis="bold")
        table.add("", f"{found['words']:,}", f"{found['spearman']:.2f}")
    return table


def _footnotes(runs: Sequence[Run], scores: Table, verbose: bool) -> list[str]:
    first = runs[0]
    resampled = " or ".join(dict.fromkeys(run.setup.resampled for run in runs))
    lines = [f"Percentages, with 95 % intervals that resample {resampled}."]
    lines += run_tables.drop_notes(first, [scores])
    if first.setup.task.splits:
        lines.append(f"Scored on {whose_splits(first.setup.task)}.")
    for run in runs:
        lines += pair_notes(run.document)
        lines += [f"{label}: {LABEL_MEANINGS[label]}." for label in run.setup.labels]
        lines += [one_line(f"{_title(run)}: {found['reason']}.") for found in run.exclusions.values()]
        if source := run.setup.protocol.details.get("source"):
            lines.append(f"Source of the predictions: {one_line(str(source))}")
        if size := run.setup.protocol.details.get("gallery_size"):
            lines.append(f"The gallery has {size} videos on every split.")
    records = [f"  {_short(run.run_dir)}" for run in runs if run.run_dir]
    if records:
        more = "" if verbose else "--verbose shows more. "
        lines.append(f"{more}Every figure is in --json, and in the records:")
    return [*dict.fromkeys(lines), *records]


def _short(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
