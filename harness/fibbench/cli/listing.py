"""`fibbench list models|tasks`."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import typer
from rich.table import Table

from fibbench.cli import flags
from fibbench.model import ModelFacts
from fibbench.plugins import MODELS, TASKS, Registry, accepted_options
from fibbench.task import TaskFacts
from fibbench.terminal import plain, stdout, warn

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
    table = Table(box=None, show_header=False, pad_edge=False)
    table.add_column(no_wrap=True, style="bold")
    table.add_column(overflow="fold")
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
        table.add_row(plain(listing.name), plain("\n".join(filter(None, lines))))
    if not as_json:
        stdout.print(table)
