"""The leaderboard as data, ready for any format."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from fibbench.files import digest
from fibbench.kinds import KINDS
from fibbench.records import Run, TaskSetup
from fibbench.records import samples as columns
from fibbench.records.bias import Bias
from fibbench.report.published import Published, read_published
from fibbench.report.rows import BoardRow, name_rows, rows_of
from fibbench.report.stored import read_stored
from fibbench.report.wording import EXCLUSION_MEANINGS, LABEL_MEANINGS, MARK_MEANINGS, split_labels
from fibbench.scoring import hits, places


def main_split(splits: Collection[str]) -> str | None:
    """Choose the split whose drop is shown first: `debiased`, or else the first that is not `full`."""
    return "debiased" if "debiased" in splits else next((name for name in splits if name != "full"), None)


@dataclass(frozen=True, eq=False)
class SampleSet:
    """The very same scored samples, splits and gallery. Only runs that share one are ranked together."""

    name: str
    """The task's name, numbered where the task has several sets."""
    task: TaskSetup
    labels: list[str]
    sizes: dict[str, int]
    """By split, `full` first."""
    resampled: str
    groups: int
    gallery_size: int | None

    @property
    def metric(self) -> str:
        return KINDS[self.task.kind].main_metric

    @property
    def caveats(self) -> list[str]:
        """The labels, and whose the splits are unless they are the published ones."""
        return self.labels + split_labels(self.task.splits)

    @property
    def overview_caveats(self) -> list[str]:
        """For a table that calls the main split debiased, whatever its name."""
        return (
            self.caveats
            if self.main_split in (None, "debiased")
            else [*self.caveats, f"split: {self.main_split}"]
        )

    @property
    def main_split(self) -> str | None:
        return main_split(self.sizes)


@dataclass(frozen=True)
class Ranking:
    """The rows that are ranked together: one protocol on one set of samples."""

    samples: SampleSet
    protocol: str
    rows: list[BoardRow]
    """The best on the full set first, and those that take no rank last."""
    ablations: list[BoardRow]

    @property
    def copies_differ(self) -> bool:
        """The rows read different files for the same samples, such as another encoding."""
        setups = [row.setup for row in self.rows]
        return len({s.inputs_digest for s in setups if s.sampling and s.inputs_digest and not s.imported}) > 1

    @property
    def differing_options(self) -> list[str]:
        """The task's options, such as its training list, that not all rows share."""
        options = [row.setup.task.options for row in self.rows]
        return sorted(key for key in set().union(*options) if len({repr(o.get(key)) for o in options}) > 1)


@dataclass(frozen=True)
class Board:
    """Everything that the leaderboard shows."""

    rankings: list[Ranking]
    biases: list[Bias]
    published: list[Published]

    @property
    def legend(self) -> dict[str, str]:
        """The meaning of each label and mark in use."""
        rows = [row for ranking in self.rankings for row in (*ranking.rows, *ranking.ablations)]
        used = {label for ranking in self.rankings for label in ranking.samples.caveats}
        used |= {label for bias in self.biases for label in bias_caveats(bias)}
        used |= {sign for row in rows for sign in row.marks}
        used |= {name for row in rows for run in row.runs for name in run.exclusions}
        meanings = LABEL_MEANINGS | EXCLUSION_MEANINGS | MARK_MEANINGS
        return {key: text for key, text in meanings.items() if key in used}


def bias_caveats(bias: Bias) -> list[str]:
    """List a bias record's labels, and whose splits its share kept is of."""
    splits = split_labels(bias.setup.task.splits) if bias.record.share_kept is not None else []
    return bias.caveats + splits


@dataclass
class _Gathered:
    """The runs on one set of samples."""

    key: str
    samples: pa.Table
    runs: list[Run] = field(default_factory=list)
    right: dict[Path, np.ndarray] = field(default_factory=dict)


def build_board(results: Path, models: Sequence[str] = (), tasks: Sequence[str] = ()) -> Board:
    """Rank the stored runs of these models and tasks; by default, all."""
    stored = read_stored(results, models, tasks)
    by_task: dict[str, list[Run]] = {}
    for run in sorted(stored.runs, key=lambda run: (run.task, run.model, run.id)):
        by_task.setdefault(run.task, []).append(run)
    rankings = [ranking for runs in by_task.values() for ranking in _rankings(runs)]
    name_rows([[*ranking.rows, *ranking.ablations] for ranking in rankings])
    for ranking in rankings:
        ranking.rows.sort(key=lambda row: ("full" not in row.ranks, -row.score, row.name))
        ranking.ablations.sort(key=lambda row: (row.name, row.setup.ablation))
    biases = list({bias.record.id: bias for bias in stored.biases}.values())
    biases.sort(key=lambda bias: (bias.record.task, bias.record.embedder, bias.record.id))
    published = read_published(results)
    if models or tasks:
        datasets = {record.setup.task.dataset for record in stored.runs}
        datasets |= {bias.setup.task.dataset for bias in biases}
        published = [figure for figure in published if figure.dataset in datasets]
    return Board(rankings, biases, published)


def _rankings(runs: Sequence[Run]) -> list[Ranking]:
    sets = sorted(_gather(runs), key=lambda gathered: -len(gathered.samples))
    rankings = []
    for number, gathered in enumerate(sets, 1):
        first = gathered.runs[0]
        groups = columns.codes(gathered.samples["group"])[0]
        masks = {"full": np.ones(len(groups), bool), **columns.split_masks(gathered.samples)}
        samples = SampleSet(
            name=first.task + (f", set {number}" if len(sets) > 1 else ""),
            task=first.setup.task,
            labels=_set_labels(first),
            sizes={name: int(mask.sum()) for name, mask in masks.items()},
            resampled=first.setup.resampled,
            groups=int(groups.max(initial=-1)) + 1,
            gallery_size=first.setup.protocol.details.get("gallery_size"),
        )
        for protocol in sorted({run.protocol for run in gathered.runs}):
            rows = rows_of([run for run in gathered.runs if run.protocol == protocol])
            intact = [row for row in rows if not row.setup.ablation]
            right = [np.stack([gathered.right[run.run_dir] for run in row.runs]) for row in intact]
            for split, inside in masks.items():
                ranked = [n for n, row in enumerate(intact) if inside.any() and row.is_ranked_on(split)]
                for n, place in zip(ranked, places([right[n] for n in ranked], inside, groups), strict=True):
                    intact[n].ranks[split] = place
            for row, seeds in zip(intact, right, strict=True):
                row.score = float(seeds.mean())
            rankings.append(Ranking(samples, protocol, intact, [row for row in rows if row.setup.ablation]))
    return rankings


def _set_labels(run: Run) -> list[str]:
    return [label for label in run.caveats if label != "imported"]


def _gather(runs: Sequence[Run]) -> list[_Gathered]:
    sets: list[_Gathered] = []
    for run in runs:
        setup, scored = run.setup, columns.scored(run.read_samples())
        splits = [name for name in scored.column_names if name.startswith(columns.SPLIT_PREFIX)]
        samples = scored.select(["id", "target", *splits]).append_column(
            "group", scored[columns.resampled_column(setup.resampled)]
        )
        key = digest(
            setup.task.kind,
            setup.task.texts_digest,
            setup.task.splits and setup.task.splits.origin,
            setup.task.generated and setup.task.options,
            setup.protocol.details.get("gallery_digest"),
            _set_labels(run),
        )
        gathered = next((each for each in sets if each.key == key and each.samples.equals(samples)), None)
        if gathered is None:
            sets.append(gathered := _Gathered(key, samples))
        gathered.runs.append(run)
        gathered.right[run.run_dir] = hits(columns.numbers(scored["rank"]))
    return sets
