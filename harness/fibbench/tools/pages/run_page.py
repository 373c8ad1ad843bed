"""What a report shows of one run."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from fibbench.errors import InputError
from fibbench.kinds import KINDS
from fibbench.records import Run, load_run
from fibbench.records import samples as columns
from fibbench.records.results import ClassRow, class_rows, ranked_samples
from fibbench.report import wording
from fibbench.report.board import main_split
from fibbench.report.overlap import overlapping_sets, undeclared
from fibbench.report.summary import category_table
from fibbench.tools.pages import charts
from fibbench.tools.pages.charts import Bar
from fibbench.tools.pages.classes import Classes, ClassLine
from fibbench.tools.pages.rendering import write_page
from fibbench.tools.pages.replies import reply_groups
from fibbench.tools.pages.strips import StripGroup
from fibbench.tools.score_file import rating_texts as people

_LARGEST_DROPS, _SMALLEST_DROPS, _FEWEST_KEPT = 9, 3, 5
_DETAILS_SHOWN_APART = ("ratings", "vote", "gallery_digest")


def write_report(run: Run, path: Path, strip_groups: Sequence[StripGroup] = ()) -> None:
    """One run's page. Its ablations are the records beside it that name it."""
    ablations = []
    for folder in sorted(run.run_dir.parent.iterdir()):
        with suppress(InputError, OSError):  # a neighbour may be anything
            if (other := load_run(folder)).setup.intact_run == run.id:
                ablations.append(other)
    local = {"strip_groups": strip_groups, "reply_groups": reply_groups(run.run_dir)}
    write_page(path, "run.html", page=RunPage(run, ablations), site=None, **local)


class RunPage:
    """The figures, tables and charts that `templates/run.html` shows."""

    def __init__(self, run: Run, ablations: Sequence[Run]) -> None:
        self.run, self.setup, self.summary = run, run.setup, run.summary
        self.kind = KINDS[run.setup.task.kind]
        self.metrics = [metric.name for metric in self.kind.metrics]
        self.metric = self.metrics[0]
        self.split = main_split(run.scores)
        self.sizes = {split: found["n"] for split, found in run.scores.items()}
        self._ablations = [run] if run.setup.ablation else ablations
        self._scored = columns.scored(run.read_samples())
        ranked = ranked_samples(run.setup, self._scored)
        self.groups = int(ranked.groups.max(initial=-1)) + 1
        self.classes = Classes(self._scored, ranked, self.split)
        self.categories = category_table(run)
        details = run.setup.protocol.details
        self.vote = details.get("vote") and people.describe_vote(details["vote"])
        ratings = details.get("ratings")
        self.ratings = ratings and people.ratings_table(ratings)

    @property
    def caveats(self) -> list[tuple[str, str]]:
        setup = self.setup
        reasons = (f"{each['reason']}, so the run takes no rank" for each in self.run.exclusions.values())
        found = list(zip(self.run.exclusion_labels, reasons, strict=True))
        found += [(label, wording.LABEL_MEANINGS[label]) for label in self.run.caveats]
        if setup.task.splits and setup.task.splits.origin in ("fibbench", "user"):
            found.append(("splits", wording.whose_splits(setup.task.splits)))
        if overlaps := overlapping_sets(setup):
            found.append(("overlap", f"{wording.MARK_MEANINGS['†']}: {', '.join(overlaps)}"))
        if undeclared(setup):
            found.append(("undeclared", wording.MARK_MEANINGS["‡"]))
        if setup.lost_training:
            found.append(("training", wording.MARK_MEANINGS["¶"]))
        return found

    @cached_property
    def slope(self) -> charts.Slope | None:
        sizes = {split: size for split, size in self.sizes.items() if size}
        series = [
            (wording.METRIC_NAMES[metric.name], [self.run.scores[split].get(metric.name) for split in sizes])
            for metric in self.kind.metrics
            if metric.is_percentage
        ]
        return charts.slope(sizes, series) if len(sizes) > 1 else None

    @property
    def main_splits(self) -> list[str]:
        return ["full", self.split] if self.split else ["full"]

    @cached_property
    def ablations(self) -> charts.Forest | None:
        bars = [
            Bar(
                run.setup.ablation or "",
                f"scores {wording.number(run.scores['full'][self.metric]['value'])}",
                [run.summary["ablation_drop"].get(split, {}).get(self.metric) for split in self.main_splits],
            )
            for run in {run.id: run for run in self._ablations}.values()
        ]
        return charts.forest(sorted(bars, key=lambda bar: bar.name))

    @cached_property
    def dropping(self) -> list[ClassLine]:
        """The classes that have a drop, the largest first."""
        lines = [line for line in self.classes.lines if line.kept] if self.kind.target_nouns else []
        return sorted(lines, key=lambda line: -(line.drop or 0))

    @cached_property
    def class_drops(self) -> charts.Forest | None:
        shown, most = self.dropping, _LARGEST_DROPS + _SMALLEST_DROPS
        if len(shown) > most:
            # Otherwise the extremes are all classes with one sample left.
            solid = [line for line in shown if line.kept >= _FEWEST_KEPT]
            shown = solid if len(solid) >= most else shown
            shown = shown[:_LARGEST_DROPS] + shown[-_SMALLEST_DROPS:]
        return charts.forest(
            [Bar(c.name, f"{c.kept:,} of {c.count:,}", [self.classes.drop_of(c).as_dict()]) for c in shown]
        )

    @cached_property
    def class_profile(self) -> charts.Profile | None:
        drops = [line.drop or 0 for line in self.dropping]
        return charts.profile(drops) if len(drops) > _LARGEST_DROPS + _SMALLEST_DROPS else None

    @cached_property
    def words(self) -> dict[str, ClassRow]:
        return (
            {row.name: row for row in class_rows(self.setup, self._scored)}
            if self.kind.has_word_tables
            else {}
        )

    @cached_property
    def frequency(self) -> charts.Scatter | None:
        seen = [(w.name, w.train_count, w.tpr.value, w.count) for w in self.words.values() if w.train_count]
        return charts.scatter(seen) if seen else None

    def accuracy_by(self, key: str) -> charts.Forest | None:
        parts = self.summary.get("words", {}).get(key, {})
        return charts.forest(
            [Bar(name, f"n = {p['n']:,}", [p["accuracy"], p.get("mean_tpr")]) for name, p in parts.items()]
        )

    @property
    def settings(self) -> dict[str, str]:
        setup, model = self.setup, self.setup.model
        details = {k: v for k, v in setup.protocol.details.items() if k not in _DETAILS_SHOWN_APART}
        trained = setup.train_coverage and wording.coverage_text(setup.train_coverage.model_dump())
        found = {
            "Model": _named(model.name, model.options),
            "Checkpoint": {k: v for k, v in dataclasses.asdict(model.facts).items() if k != "summary"},
            "Input models": {key: source.name for key, source in model.inputs.items()},
            "Protocol": _named(setup.protocol.name, setup.protocol.options),
            "Details": details,
            "Frames": setup.sampling and dataclasses.asdict(setup.sampling),
            "Frame options": setup.frame_options,
            "Splits": setup.task.splits and wording.whose_splits(setup.task.splits),
            "Scored": wording.coverage_text(self.run.coverage),
            "Trained on": trained,
            "Run": {"id": self.run.id, "seed": setup.seed, "device": setup.device, "dtype": setup.dtype},
            "Versions": setup.versions,
        }
        return {key: text for key, value in found.items() if value and (text := _text(value))}


def _named(name: str, options: Mapping[str, Any]) -> str:
    return ": ".join(filter(None, [name, _text(options)]))


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        texts = {key: _text(item) for key, item in value.items() if item is not None}
        nested = {key for key, item in value.items() if isinstance(item, Mapping | list | tuple)}
        return ", ".join(f"{k} ({t})" if k in nested else f"{k} = {t}" for k, t in texts.items() if t)
    if isinstance(value, list | tuple):
        return ", ".join(map(_text, value))
    return f"{value:.6g}" if isinstance(value, float) else str(value)
