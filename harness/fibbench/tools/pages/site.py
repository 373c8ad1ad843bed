"""The leaderboard as a static site. It is made from records alone, so it has no frames or sentences."""

from __future__ import annotations

import shutil
from collections import defaultdict
from pathlib import Path

from fibbench.files import replacing
from fibbench.records import Run
from fibbench.records.folders import safe_name
from fibbench.records.run import RUN_FILE
from fibbench.report import board_tables
from fibbench.report.board import Board, Ranking
from fibbench.report.wording import labelled
from fibbench.terminal import progress_bar
from fibbench.tools.pages import charts
from fibbench.tools.pages.rendering import check_replaceable, is_ours, write_page
from fibbench.tools.pages.run_page import RunPage

_INDEX = "index.html"
_RUNS = "runs"


def write_site(board: Board, folder: Path) -> Path:
    """Write the index and a report for each run. Return the index's path."""
    check_replaceable(folder / _INDEX)
    rows = [row for ranking in board.rankings for row in (*ranking.rows, *ranking.ablations)]
    runs = [run for row in rows for run in row.runs]
    ablations = defaultdict(list)
    for run in runs:
        ablations[run.setup.intact_run].append(run)
    with progress_bar(transient=True) as update:
        for done, run in enumerate(runs):
            update("Writing reports", done, len(runs))
            path = folder / _link(run)
            site = {"index": f"../{_INDEX}", "record": path.with_suffix(".json").name}
            write_page(path, "run.html", page=RunPage(run, ablations[run.id]), strip_groups=(), site=site)
            with replacing(path.with_suffix(".json")) as partial:
                shutil.copyfile(run.run_dir / RUN_FILE, partial)
    write_page(
        folder / _INDEX,
        "index.html",
        board=board,
        run_count=len(runs),
        tables=board_tables,
        links={run.run_dir / RUN_FILE: _link(run) for run in runs},
        slope=_slope,
    )
    current = {folder / _link(run) for run in runs}
    for path in (folder / _RUNS).glob("*.html"):
        # The site's own pages come with a record. A report that someone put here has none.
        if path not in current and path.with_suffix(".json").is_file() and is_ours(path):
            path.with_suffix(".json").unlink()
            path.unlink()
    return folder / _INDEX


def _link(run: Run) -> str:
    return f"{_RUNS}/{page_name(run)}"


def page_name(run: Run) -> str:
    """Name the file of a run's report."""
    parts = (run.task, run.model, run.protocol, run.setup.ablation, run.id)
    return "_".join(safe_name(part) for part in parts if part) + ".html"


def _slope(ranking: Ranking) -> charts.Slope | None:
    samples = ranking.samples
    if not (ranking.rows and samples.main_split and samples.sizes[samples.main_split]):
        return None
    sizes = {split: samples.sizes[split] for split in ("full", samples.main_split)}
    series = [
        (labelled(row.name, row.exclusion_labels), [row.estimate("scores", s, samples.metric) for s in sizes])
        for row in ranking.rows
    ]
    return charts.slope(sizes, series)
