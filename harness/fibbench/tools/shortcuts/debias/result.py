"""`debias`: making splits, writing their files, and showing what they keep."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fibbench.records.folders import safe_name
from fibbench.report.display import Block, Displayed
from fibbench.report.wording import LABEL_MEANINGS, labelled
from fibbench.terminal import warn
from fibbench.tools.shortcuts.debias.card import evidence_table, outcome_lines, splits_title
from fibbench.tools.shortcuts.debias.diagnostics import read_comparable
from fibbench.tools.shortcuts.debias.make_splits import MadeSplits, make_splits
from fibbench.tools.shortcuts.debias.splits_files import SplitsFiles
from fibbench.tools.shortcuts.study import Study

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, repr=False)
class DebiasResult(Displayed):
    """Splits, with the votes and the evidence behind them."""

    path: Path
    """The splits file, which any `splits` keyword takes."""
    made: MadeSplits

    @property
    def summary(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {"schema": 1, **self.made.summary, "files": SplitsFiles(self.path).paths}

    def to_pandas(self) -> DataFrame:
        """Give a row for each item, with its number of votes and whether each split keeps it."""
        from pandas import DataFrame

        votes = self.made.votes
        items = DataFrame({"id": sample.id, "target": sample.target} for sample in votes.samples)
        return items.assign(votes=votes.counts, **self.made.masks)

    def blocks(self) -> Iterator[Block]:
        summary = self.summary
        table = evidence_table(summary)
        table.title = f"{labelled(summary['task'], summary['labels'])}: {splits_title(summary)}"
        table.notes = [
            summary["rule"],
            f"Method: {summary['method']}",
            *(f"{label}: {LABEL_MEANINGS[label]}." for label in summary["labels"]),
            *(f"{name.capitalize()}: {path}" for name, path in summary["files"].items()),
        ]
        yield from outcome_lines(summary)
        yield from ("", table)


def write_splits(study: Study) -> DebiasResult:
    """Make the splits, and write them with the votes and the data card."""
    settings = study.settings
    dataset = study.dataset
    _ = dataset.listed  # If the folder itself is wrong, that is the message to give.
    files = SplitsFiles(settings.output or settings.results / f"splits_{safe_name(dataset.name)}.json")
    files.check(dataset.facts.dataset, settings.overwrite)
    made = make_splits(study, read_comparable(settings.against, dataset))
    files.check(dataset.facts.dataset, settings.overwrite)  # again, as hours may have passed
    if not settings.overwrite:
        files.check_same_members(made)
    files.write(made)
    for note in made.warnings:
        warn(note)
    return DebiasResult(files.splits, made)
