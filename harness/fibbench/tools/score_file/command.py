"""`fibbench score`."""

from __future__ import annotations

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fibbench.cli import flags
from fibbench.errors import InputError
from fibbench.plugins import parse_pairs
from fibbench.report.terminal_table import print_lines, print_table
from fibbench.settings import DEFAULT_RESULTS, TaskSettings, default_cache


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
    as_json: flags.Json = False,
) -> None:
    """Score predictions that were made elsewhere. It needs the task's lists, and no videos."""
    from fibbench.records import load_run
    from fibbench.records.folders import SAMPLES_FILE
    from fibbench.records.run import RUN_FILE
    from fibbench.report.summary import print_runs
    from fibbench.tools.score_file.importing import ImportSettings, import_predictions
    from fibbench.tools.score_file.ratings import summarise_run_ratings

    rated: dict[str, Any] | None
    file, ratings = file.expanduser(), ratings and ratings.expanduser()
    if ((file.parent if file.name in (RUN_FILE, SAMPLES_FILE) else file) / RUN_FILE).is_file():
        if not ratings or any(
            (task, name, task_options, protocol, data, splits, ids, classes, source, ablation, intact)
        ):
            raise InputError(f"{file} is a run, which is scored already. It takes only --ratings FILE.")
        run = load_run(file)
        rated = summarise_run_ratings(ratings, run)
    else:
        name = name or (load_run(intact).setup.model.label if intact else None)
        if not (task and name and name.strip()):
            raise InputError("Say what the predictions are for and whose they are: --task NAME --name MODEL.")
        settings = ImportSettings(
            file=file,
            name=name,
            task=TaskSettings(task, parse_pairs("-T", task_options), data, splits),
            protocol=protocol,
            ratings=ratings,
            allow_missing=allow_missing,
            keep_first=keep_first,
            seed=seed,
            results=results,
            cache=cache or default_cache(),
            ids=ids and ids.expanduser(),
            classes=classes and classes.expanduser(),
            source=source,
            ablation=ablation,
            intact=intact and intact.expanduser(),
        )
        run = import_predictions(settings)
        rated = run.setup.protocol.details.get("ratings")
    details = run.setup.protocol.details
    vote = details.get("vote")
    if as_json:
        extras = {"vote": vote, "ratings": rated, "source": details.get("source")}
        print(json.dumps(run.summary | {key: value for key, value in extras.items() if value}))
        return
    print_runs([run], as_json)
    _print_people(vote, rated)


def _print_people(vote: Mapping[str, Any] | None, rated: Mapping[str, Any] | None) -> None:
    from fibbench.tools.score_file import rating_texts as people

    if vote:
        print_lines(["", people.describe_vote(vote)])
    if rated:
        print_lines([""])
        print_table(people.ratings_table(rated))
