"""The leaderboard's pages and tables, built once for every format."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from fibbench.kinds import KINDS
from fibbench.records import Bias
from fibbench.report import glossary, takeaways, wording
from fibbench.report.board import Board, Ranking
from fibbench.report.published import published_tables, reproduced_table
from fibbench.report.rows import BoardRow, dataset_names, differing_keys
from fibbench.report.survey import survey_table
from fibbench.report.table import Cell, Column, Figure, Page, Section, Table, numeric
from fibbench.report.wording import NOTHING, capitalised, labelled, split_title
from fibbench.scoring.metrics import METRIC_NAMES, METRICS, PAIRED_ACCURACY, Mean, is_percentage

FRONT = "index"
OTHER_PAGES = {
    "more": "More benchmarks, and bias",
    "ablations": "Ablations",
    "samples": "Samples",
    "published": "Published figures",
}
"""The titles of a divided board's further pages, by their names."""
MOST_TABLES = 10
"""The most that the front page holds."""
BIAS_FIGURES = {
    "objects": ("objects", "common_sense"),
    "activities": ("activities", "common_sense"),
    "verbs": ("verbs", "common_sense"),
    "objects_trained": ("objects", "dataset"),
    "whole_description": ("description", "common_sense"),
}
"""The concept and the measure of each figure that the board shows of a bias record."""
_LOW_IS_BEST = ("Rank", "Rank after", "Drop")


def pages(board: Board, divide: bool = True) -> list[Page]:
    """List the front page and then the others. A board that fits the front page is not divided."""
    whole = [ranking for ranking in board.rankings if ranking.samples.is_whole]
    others = [ranking for ranking in board.rankings if not ranking.samples.is_whole]
    benchmarks = _section("Whole benchmarks", map(_ranking_table, whole))
    samples = _section(
        "Samples and incomplete sets",
        map(_ranking_table, others),
        "These runs were not scored on the whole of a standard test set, so their scores are not a "
        "benchmark's.",
    )
    ablations = _section("Ablations", map(_ablation_table, board.rankings))
    names = {run: row.name for ranking in board.rankings for row in ranking.rows for run in row.runs}
    findings = [
        _section("Survey of question benchmarks", [survey_table(board.survey)] if board.survey else []),
        _section("Reproduced", [reproduced_table(list(names), names)]),
    ]
    bias = _section("Bias of the datasets", [bias_table(board)])
    published = _section(
        "Published figures",
        published_tables(board.published),
        "Other people's results, as context. They use other protocols, frames and copies of the data, so "
        "they are not ranked with our runs.",
    )
    everything = _page(FRONT, benchmarks, *findings, samples, ablations, bias, published)
    if not divide or len(everything.tables) <= MOST_TABLES:
        return [everything]
    room = MOST_TABLES - sum(len(section.tables) for section in findings)
    if benchmarks.tables:
        main, benchmarks = _largest(benchmarks, room)
    elif samples.tables:
        main, samples = _largest(samples, room)
    else:
        main, bias = _largest(bias, room)
    further = [
        _page("more", replace(benchmarks, title="More whole benchmarks"), bias),
        _page("ablations", ablations),
        _page("samples", samples),
        _page("published", published),
    ]
    return [_page(FRONT, main, *findings), *(page for page in further if page.sections)]


def _section(title: str, tables: Iterable[Table], lead: str = "") -> Section:
    return Section(title, lead, [table for table in tables if table.rows])


def _page(name: str, *sections: Section) -> Page:
    return Page(name, OTHER_PAGES.get(name, "Leaderboard"), [each for each in sections if each.tables])


def _largest(section: Section, count: int) -> tuple[Section, Section]:
    """Divide a section into the tables that compare most models, and the rest. Both keep their order."""
    chosen = {id(table) for table in sorted(section.tables, key=lambda table: -len(table.rows))[:count]}
    return (
        replace(section, tables=[table for table in section.tables if id(table) in chosen]),
        replace(section, tables=[table for table in section.tables if id(table) not in chosen]),
    )


def _about(ranking: Ranking, columns: list[Column], title: str, lead: str) -> Table:
    samples = ranking.samples
    return Table(
        columns,
        title=f"{samples.name}: {title}",
        lead=lead,
        labels=samples.caveats,
        keywords=dataset_names(samples.task.dataset),
    )


def _ranking_table(ranking: Ranking) -> Table:
    rows = [_ranked_cells(ranking, row) for row in ranking.rows]
    split = ranking.samples.main_split
    essential = ["Full", _split_column(split), "Drop"] if split else ["Full"]
    columns = [
        Column(title, title != "Model", essential=title in essential, low_is_best=title in _LOW_IS_BEST)
        for title in next(iter(rows), {})
    ]
    table = _about(ranking, columns, wording.protocol_title(ranking.protocol), takeaways.of_ranking(ranking))
    for row, cells in zip(ranking.rows, rows, strict=True):
        table.add(*cells.values(), keywords=row.keywords)
    table.unit = _unit(ranking)
    shown = f"{table.unit}, on {_items(ranking)}; {_chance_text(ranking)}."
    table.caption = " ".join([shown, *map(wording.one_line, ranking.samples.notes[:1])])
    table.notes = [_method(ranking), *_protocol_notes([ranking])]
    table.notes += _caveats(table) + _row_notes(ranking.rows) + _credits(ranking.rows)
    table.plotted = ["Full", _split_column(split)] if split else []
    return table


def _ranked_cells(ranking: Ranking, row: BoardRow) -> dict[str, str | Cell]:
    """Make a row's cells by their columns' titles, the most telling first."""
    samples = ranking.samples
    kind = KINDS[ranking.samples.task.kind]
    main = samples.main_split
    metric = samples.metric
    rank = row.rank("full", metric)
    cells: dict[str, str | Cell] = {"Rank": str(rank or NOTHING), "Model": _model_cell(row)}
    cells["Full"] = _score_cell(ranking, row, "full", metric)
    if main:
        cells[_split_column(main)] = _score_cell(ranking, row, main, metric)
        cells["Drop"] = Cell.of(row.estimate("drop", main, metric))
        cells["Rank after"] = wording.rank_after(row.rank_before(main, metric), row.rank(main, metric))
    for split in samples.sizes:
        cells.setdefault(_split_column(split), _score_cell(ranking, row, split, metric))
    extras = [kind.main_metric, *kind.extra_board_metrics]
    extras += [PAIRED_ACCURACY.name] if samples.task.pairs_digest else []
    for extra in (name for name in extras if name != metric):
        title = METRIC_NAMES[extra]
        cells[capitalised(title)] = Cell.of(row.estimate("scores", "full", extra))
        if main:
            cells[f"{_split_column(main)} {title}"] = Cell.of(row.estimate("scores", main, extra))
    if any(other.estimate("video_to_text", "full", metric) for other in ranking.rows):
        cells["Video to text"] = Cell.of(row.estimate("video_to_text", "full", metric))
    if len(_chances(ranking)) > 1:
        cells["Chance"] = Cell.exact(row.chance)
    if any(other.setup.frames for other in ranking.rows):
        cells["Frames"] = str(row.setup.frames or NOTHING)
    if any(other.short_training or other.runs[0].record.coverage.incomplete for other in ranking.rows):
        cells["Coverage"] = row.coverage
    return cells


def _split_column(split: str) -> str:
    return f"Split {split}" if split_title(split) == split else split_title(split)


def _score_cell(ranking: Ranking, row: BoardRow, split: str, metric: str) -> Cell:
    leads = len(ranking.contenders(split, metric)) > 1 and row in ranking.leaders(split, metric)
    return replace(Cell.of(row.estimate("scores", split, metric)), bold=leads)


def _model_cell(row: BoardRow) -> Cell:
    seeds = [Cell(str(run.setup.seed), link=run.file) for run in row.runs]
    return Cell(
        row.name,
        link=seeds[0].link,
        marks=row.marks.replace("§", ""),  # the label `imported` says the same
        labels=row.labels,
        seeds=seeds if len(seeds) > 1 else (),
    )


def _chances(ranking: Ranking) -> list[float]:
    return sorted({row.chance for row in ranking.rows if row.chance is not None})


def _chance_text(ranking: Ranking) -> str:
    return f"chance {' or '.join(map(wording.chance_text, _chances(ranking))) or 'not recorded'}"


def _unit(ranking: Ranking) -> str:
    direction = KINDS[ranking.samples.task.kind].directions.get("")
    unit = f"{capitalised(METRIC_NAMES[ranking.samples.metric])} in percent"
    return f"{unit}, {direction}" if direction else unit


def _items(ranking: Ranking) -> str:
    sizes = ranking.samples.sizes
    split = ranking.samples.main_split
    return labelled(wording.counted(sizes["full"], "item"), [f"{sizes[split]:,} {split}"] if split else [])


def _protocol_notes(rankings: Sequence[Ranking]) -> list[str]:
    protocols = dict.fromkeys(row.setup.protocol.name for ranking in rankings for row in ranking.rows)
    return [note for protocol in protocols for note in glossary.explain_protocol(protocol)]


def _method(ranking: Ranking) -> str:
    samples = ranking.samples
    sizes = ", ".join(f"{size:,} {split}" for split, size in samples.sizes.items())
    groups = wording.counted(samples.groups, samples.resampled.removesuffix("s"))
    sentences = [
        f"{_unit(ranking)}; {_chance_text(ranking)}.",
        f"Test items: {sizes}.",
        f"The 95 % intervals resample {groups}.",
    ]
    sentences += wording.pair_notes(ranking.rows[0].runs[0].document) if ranking.rows else []
    if samples.gallery_size:
        sentences.append(f"The gallery has {samples.gallery_size:,} videos on every split.")
    if samples.task.splits:
        sentences.append(f"Scored on {wording.whose_splits(samples.task)}.")
    if samples.main_split not in (None, "debiased"):
        sentences.append(f"The drop and the rank after it are those of {samples.main_split}.")
    setups = [row.setup for row in ranking.rows]
    if len({s.inputs_digest for s in setups if s.sampling and s.inputs_digest and not s.imported}) > 1:
        sentences.append("The runs read different copies of the videos.")
    options = sorted(differing_keys([setup.task.options for setup in setups]))
    if options:
        sentences.append(f"The runs differ in the task's options: {', '.join(options)}.")
    return " ".join(sentences)


def _caveats(table: Table, *others: str, ablated: Sequence[BoardRow] = ()) -> list[str]:
    """Explain every label and mark in the table, `others`, and these rows' ablations."""
    return glossary.explain([*table.signs, *others], [row.setup for row in ablated])


def _credits(rows: Sequence[BoardRow]) -> list[str]:
    sources = {row.name: row.setup.protocol.details.get("source") for row in rows}
    return [f"Source of {name}: {wording.one_line(str(text))}" for name, text in sources.items() if text]


def _row_notes(rows: Sequence[BoardRow], on: str = "") -> list[str]:
    """Give the rows' shared settings, why any takes no rank, and the records' notes, with who has them."""
    names: dict[str, dict[str, None]] = {}
    for row in rows:
        name = labelled(row.name, [row.setup.ablation] if row.setup.ablation else [])
        for note in (note for run in row.runs for note in run.setup.task.notes):
            names.setdefault(note, {})[name] = None
    notes = list(dict.fromkeys(row.settings_note for row in rows if row.shared))
    for row in rows:
        reasons = {
            label: found["reason"]
            for run in row.runs
            for label, found in zip(run.exclusion_labels, run.exclusions.values(), strict=True)
        }
        if row.unsettled:
            reasons["unsettled"] = "; ".join(row.unsettled.values())
        notes += [f"{row.name}{f' on {on}' if on else ''} is {name}: {why}." for name, why in reasons.items()]
    for note, have_it in names.items():
        about = " on ".join(filter(None, [", ".join(have_it) if len(have_it) < len(rows) else "", on]))
        notes.append(f"Note{f' for {about}' if about else ''}: {note}")
    return notes


def _ablation_table(ranking: Ranking) -> Table:
    samples = ranking.samples
    titles = [f"Loss, {split_title(split).lower()}" for split in samples.sizes]
    columns = [Column("Model"), Column("Ablation", essential=True), Column(titles[0], True, essential=True)]
    columns += numeric(*titles[1:], "Score, full")
    title = f"ablations, {wording.protocol_title(ranking.protocol)}"
    table = _about(ranking, columns, title, takeaways.of_ablations(ranking.ablations, samples.metric))
    for row in ranking.ablations:
        losses = (Cell.of(row.estimate("ablation_drop", split, samples.metric)) for split in samples.sizes)
        score = Cell.of(row.estimate("scores", "full", samples.metric))
        table.add(_model_cell(row), row.setup.ablation or "", *losses, score, keywords=row.keywords)
        if row.setup.control:
            beyond = (row.estimate("loss_beyond_control", split, samples.metric) for split in samples.sizes)
            name = f"{row.setup.ablation}, beyond {row.setup.control}"
            table.add(_model_cell(row), name, *map(Cell.of, beyond), Cell(), keywords=row.keywords)
    metric = METRIC_NAMES[samples.metric]
    table.caption = f"A loss is the intact run's {metric} minus the ablated run's, in points."
    table.notes = [
        table.caption,
        *_caveats(table, ablated=ranking.ablations),
        *_row_notes(ranking.ablations),
    ]
    return table


def overview_table(rankings: Sequence[Ranking], metric: str, splits: Sequence[str]) -> Table:
    """Tabulate models by test sets, for rankings of one kind of task and one protocol.

    Without `splits`, it has the full set, the main split and the drop.
    """
    kind = KINDS[rankings[0].samples.task.kind]
    protocol = rankings[0].protocol
    rows = {row.name: row for ranking in rankings for row in ranking.rows}
    unit = " (%)" if is_percentage(metric) else ""
    title = f"{capitalised(kind.name)}, {wording.protocol_title(protocol)}: {METRIC_NAMES[metric]}{unit}"
    table = Table([Column("Model")], title=title)
    cells: dict[str, list[Cell]] = {name: [] for name in rows}
    for ranking in rankings:
        own = {row.name: _overview_cells(ranking, row, metric, splits) for row in ranking.rows}
        titles = list(next(iter(own.values())))
        chance = [_chance_text(ranking)] if metric == ranking.samples.metric else []
        table.columns += numeric(
            *titles, group=labelled(ranking.samples.name, ranking.samples.caveats + chance)
        )
        for name in rows:
            cells[name] += own[name].values() if name in own else [Cell()] * len(titles)
    table.columns += numeric("Frames")
    for name, row in rows.items():
        table.add(name, *cells[name], str(row.setup.frames or NOTHING))
    table.notes = [
        *_protocol_notes(rankings),
        *_caveats(table, *(label for ranking in rankings for label in ranking.samples.caveats)),
        *dict.fromkeys(note for each in rankings for note in _row_notes(each.rows, each.samples.name)),
        *dict.fromkeys(note for ranking in rankings for note in _credits(ranking.rows)),
    ]
    return table


def _overview_cells(ranking: Ranking, row: BoardRow, metric: str, wanted: Sequence[str]) -> dict[str, Cell]:
    samples = ranking.samples
    splits = [split for split in wanted or ("full", samples.main_split or "") if split in samples.sizes]
    cells = {_split_column(split): _score_cell(ranking, row, split, metric) for split in splits}
    # A drop by class starts from the classes that survive, so it is not the difference of these columns.
    if "full" in splits and any(m.name == metric and isinstance(m, Mean) and not m.by_class for m in METRICS):
        for split in (split for split in splits if split != "full"):
            title = "Drop" if len(splits) == 2 else f"Drop, {split_title(split).lower()}"
            cells[title] = Cell.of(row.estimate("drop", split, metric))
    first = next(iter(cells))
    cells[first] = replace(cells[first], marks=row.marks, labels=row.exclusions)
    return cells


def bias_figures(bias: Bias) -> dict[str, Figure | None]:
    """Return the main metric from the sequence of frames, as in the UTD paper's first table."""
    grid = bias.document["grid"]
    metric = KINDS[bias.setup.task.kind].main_metric
    return {
        name: grid.get(concept, {}).get("sequence", {}).get(measure, {}).get(metric)
        for name, (concept, measure) in BIAS_FIGURES.items()
    }


def bias_table(board: Board) -> Table:
    """Tabulate how much of each dataset can be solved from descriptions of its frames."""
    titles = (name.replace("_trained", ", trained").replace("_", " ").capitalize() for name in BIAS_FIGURES)
    objects, *others = titles
    figures = numeric(objects, "Chance", *others, "Share kept", "Coverage")
    columns = [Column("Dataset"), *figures, Column("Embedder"), Column("Descriptions")]
    table = Table(columns, title="Scores from descriptions alone")
    for bias in board.biases:
        record = bias.record
        whose = wording.split_labels(bias.setup.task) if record.share_kept is not None else []
        first, *rest = map(Cell.of, bias_figures(bias).values())
        table.add(
            Cell(record.task, link=bias.file, labels=bias.caveats + whose),
            *(first, Cell.exact(record.chance), *rest, Cell.exact(record.share_kept)),
            wording.coverage_text(record.coverage.model_dump()),
            record.embedder,
            record.setup.descriptions,
            keywords=dataset_names(bias.setup.task.dataset),
        )
    leads = (
        _solved(board.biases, "whole_description", "Whole descriptions of the frames"),
        _solved(board.biases, "objects", "Descriptions of the objects alone"),
    )
    table.lead = " ".join(filter(None, leads))
    notes = (f"Note for {bias.task}: {note}" for bias in board.biases for note in bias.setup.task.notes)
    table.caption = "Top-1 or R@1 in percent, from text about the frames, with no video."
    table.notes = [
        "Top-1 or R@1 in percent, from text about a sequence of frames: its objects, its activities, its "
        "verbs, or the whole description. The column that says trained is dataset bias, and the others are "
        "common sense bias. These are UTD-style measurements, not the authors' figures.",
        *_caveats(table),
        *dict.fromkeys(notes),
    ]
    return table


def _solved(biases: Sequence[Bias], figure: str, subject: str) -> str:
    """Say how much of each dataset one of the `BIAS_FIGURES` solves, where it was measured."""
    parts = [
        f"{Cell.of(found).value} % of {labelled(bias.record.task, bias.caveats)}, "
        f"where chance is {wording.chance_text(bias.record.chance)} %"
        for bias in biases
        if (found := bias_figures(bias)[figure])
    ]
    return f"{subject} solve {'; '.join(parts)}." if parts else ""
