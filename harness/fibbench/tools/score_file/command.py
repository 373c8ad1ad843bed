"""`fibbench score`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from fibbench.cli import flags
from fibbench.plugins import parse_pairs
from fibbench.report.display import print_blocks, print_table
from fibbench.settings import DEFAULT_RESULTS

Rows = Literal["captions", "videos"]


def score(
    file: Annotated[
        Path, Argument(metavar="FILE", help="Predictions or scores or, with --ratings, a stored run.")
    ],
    task: Annotated[str | None, Option(metavar="NAME", help="A task's name, or a TOML file.")] = None,
    name: Annotated[str | None, Option(metavar="MODEL", help="Who made the predictions.")] = None,
    task_options: flags.TaskOptions = None,
    protocol: Annotated[
        str | None,
        Option(metavar="NAME", help="How they were made. The leaderboard ranks each protocol apart."),
    ] = None,
    data: flags.Data = None,
    splits: flags.SplitsFile = None,
    format: Annotated[str | None, Option(metavar="NAME", help="The file's format, if it is unclear.")] = None,
    id_column: Annotated[str | None, Option(metavar="C", help="The table's column of ids.")] = None,
    prediction_column: Annotated[str | None, Option(metavar="C", help="Its column of answers.")] = None,
    rows: Annotated[Rows | None, Option(help="What the rows of a retrieval matrix are.")] = None,
    count_from: Annotated[int | None, Option(metavar="0|1", min=0, max=1, help="The first index.")] = None,
    ids: Annotated[
        Path | None, Option(metavar="FILE", help="The id of each row of a matrix. Default: the task's list.")
    ] = None,
    classes: Annotated[
        Path | None, Option(metavar="FILE", help="The class of each column or index. Default: the task's.")
    ] = None,
    source: Annotated[
        str | None, Option(metavar="TEXT", help="Credit for the predictions: authors, address, licence.")
    ] = None,
    ablation: Annotated[
        str | None, Option(metavar="NAME", help="What was taken away from the videos, such as shuffle.")
    ] = None,
    intact: Annotated[
        Path | None, Option(metavar="RUN", help="The stored run that the ablation is measured against.")
    ] = None,
    ratings: Annotated[
        Path | None, Option(metavar="FILE", help="People's ratings of answers, to set beside accuracy.")
    ] = None,
    allow_missing: Annotated[
        bool, Option("--allow-missing", help="Leave out and count missing items and unknown ids.")
    ] = False,
    keep_first: Annotated[
        bool, Option("--keep-first", help="Where the rows of one id disagree, score the first.")
    ] = False,
    seed: Annotated[int, Option(metavar="N", min=0, help="Seeds the draw when a vote is tied.")] = 0,
    results: flags.Results = DEFAULT_RESULTS,
    cache: flags.Cache = None,
    verbose: flags.EveryScore = False,
    as_json: flags.Json = False,
) -> None:
    """Score predictions that were made elsewhere. It needs the task's lists, and no videos."""
    keywords = dict(locals())
    from fibbench.report.summary import print_runs
    from fibbench.tools.score_file import importing
    from fibbench.tools.score_file.ratings import describe_vote, ratings_table

    del keywords["verbose"], keywords["as_json"]
    keywords["task_options"] = parse_pairs("-T", task_options)
    run = importing.score(**keywords)
    details = run.setup.protocol.details
    if as_json:
        extras = {"vote": details.get("vote"), "ratings": run.ratings, "source": details.get("source")}
        print(json.dumps(run.summary | {key: value for key, value in extras.items() if value}))
        return
    print_runs([run], verbose)
    if "vote" in details:
        print_blocks(["", describe_vote(details["vote"])])
    if run.ratings:
        print_blocks([""])
        print_table(ratings_table(run.ratings))
