"""`fibbench list models|tasks`."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import typer

from fibbench.cli import flags
from fibbench.model import ModelFacts
from fibbench.plugins import MODELS, TASKS, Registry, accepted_options
from fibbench.report.table import Cell, Column, Table
from fibbench.report.terminal_table import print_table
from fibbench.task import TaskFacts
from fibbench.terminal import warn

app = typer.Typer(help="Show the installed models or tasks.", no_args_is_help=True)


@app.command()
def models(as_json: flags.Json = False) -> None:
    """Show the installed models, with their facts and options."""
    _show(MODELS, ModelFacts, _describe_model, as_json)


@app.command()
def tasks(as_json: flags.Json = False) -> None:
    """Show the installed tasks, with their options."""
    _show(TASKS, TaskFacts, lambda facts: [f"{facts.kind}: {facts.summary}"], as_json)


def _describe_model(facts: ModelFacts) -> list[str]:
    trained_on = "undeclared" if facts.training_sets is None else ", ".join(facts.training_sets) or "nothing"
    lines = [facts.summary]
    if facts.checkpoint:
        lines.append(f"checkpoint: {facts.checkpoint}; revision: {facts.revision or 'the latest'}")
    return [*lines, f"licence: {facts.licence or 'undeclared'}; trained on: {trained_on}"]


def _show(registry: Registry, facts_type: type, describe: Callable[[Any], list[str]], as_json: bool) -> None:
    table = Table([Column(), Column()])
    for listing in registry.listings():
        facts: Any = getattr(listing.factory, "facts", None)
        facts = facts if isinstance(facts, facts_type) else None
        options = [] if listing.problem else list(accepted_options(listing.factory))
        if listing.problem:
            warn(listing.problem)
        if as_json:
            row = {"name": listing.name, "options": options, "problem": listing.problem}
            print(json.dumps(row | (asdict(facts) if facts else {})))
            continue
        lines = ["broken: it cannot be used"] if listing.problem else describe(facts) if facts else []
        if options:
            lines.append(f"{registry.flag} {', '.join(options)}")
        for position, line in enumerate([line for line in lines if line] or [""]):
            table.add("" if position else Cell(listing.name, bold=True), line)
    if not as_json:
        print_table(table)
