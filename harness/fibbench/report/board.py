"""The leaderboard as data, ready for any format."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from fibbench.files import digest
from fibbench.kinds import KINDS
from fibbench.records import Run, TaskSetup
from fibbench.records import samples as columns
from fibbench.records.bias import Bias
from fibbench.records.exclusions import unreadable_replies
from fibbench.records.results import ranked_samples
from fibbench.report.published import Published, read_published
from fibbench.report.rows import BoardRow, grouped, name_rows, read_titles, rows_of
from fibbench.report.stored import read_stored, select
from fibbench.report.survey import Surveyed, read_survey
from fibbench.report.wording import split_labels
from fibbench.scoring.leaderboard_ranks import lead, significantly_better
from fibbench.scoring.metrics import MEAN_CATEGORY, Mean, Metric, RankedSamples

_WHOLE = frozenset({"stills", "some stills"})
"""The labels that a whole benchmark can have."""


def main_split(splits: Collection[str]) -> str | None:
    """Choose the split whose drop is shown first: `debiased`, or else the first that is not `full`."""
    return "debiased" if "debiased" in splits else next((name for name in splits if name != "full"), None)


@dataclass(frozen=True, eq=False)
class SampleSet:
    """The very same scored samples, splits and gallery. Only runs that share one are ranked together."""

    name: str
    """The task's name, with what tells this set from its others."""
    task: TaskSetup
    labels: list[str]
    sizes: dict[str, int]
    """By split, `full` first."""
    resampled: str
    groups: int
    gallery_size: int | None
    metric: str
    """The headline, which orders the rows."""
    notes: list[str]
    """What every run on it says of the data, such as that the videos are a copy."""

    @property
    def is_whole(self) -> bool:
        """Whether these are all the items of a benchmark, be they videos or stills."""
        return _WHOLE.issuperset(self.labels)

    @property
    def caveats(self) -> list[str]:
        """The labels, and whose the splits are unless they are the published ones."""
        return self.labels + split_labels(self.task)

    @property
    def main_split(self) -> str | None:
        return main_split(self.sizes)


@dataclass(frozen=True)
class Ranking:
    """The rows that are ranked together: one protocol on one set of samples."""

    samples: SampleSet
    protocol: str
    """Empty where several protocols were asked to share the table."""
    rows: list[BoardRow]
    """The best on the full set first, and those that take no rank last."""
    ablations: list[BoardRow]
    _orders: dict[tuple[str, str], tuple[list[BoardRow], list[BoardRow]]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @property
    def all_rows(self) -> list[BoardRow]:
        return [*self.rows, *self.ablations]

    def contenders(self, split: str, metric: str) -> list[BoardRow]:
        """List the rows that are ranked on this split and metric, the best first."""
        return self._order(split, metric)[0]

    def leaders(self, split: str, metric: str) -> list[BoardRow]:
        """List the best row, and then those that the paired test cannot tell from it."""
        return self._order(split, metric)[1]

    def _order(self, split: str, metric: str) -> tuple[list[BoardRow], list[BoardRow]]:
        """Find the contenders and the leaders once, since each cell of a table asks for them."""
        key = split, metric
        if key not in self._orders:
            ranked = [row for row in self.rows if key in row.beaten_by]
            ranked.sort(key=lambda row: -row.score(split, metric))
            self._orders[key] = ranked, [row for row in ranked if ranked[0] not in row.beaten_by[key]]
        return self._orders[key]


@dataclass(frozen=True)
class Board:
    """Everything that the leaderboard shows."""

    rankings: list[Ranking]
    """Whole benchmarks first."""
    biases: list[Bias]
    published: Sequence[Published] = ()
    survey: Sequence[Surveyed] = ()


@dataclass
class _RunsOnSet:
    """The runs on one set of samples, each with its ranks."""

    first: Run
    key: str
    samples: pa.Table
    ranked: dict[Run, RankedSamples] = field(default_factory=dict)
    unreadable: dict[Run, np.ndarray] = field(default_factory=dict)


def build_board(
    results: Path,
    models: Sequence[str] = (),
    tasks: Sequence[str] = (),
    metrics: Collection[str] = (),
    across_protocols: bool = False,
) -> Board:
    """Rank the stored runs of these models and tasks (by default, all) by their headline and `metrics`."""
    stored = select(read_stored(results), models, tasks, str(results))
    published = read_published(results)
    survey = read_survey(results)
    if models or tasks:
        datasets = {record.setup.task.dataset for record in stored}
        published = [figure for figure in published if figure.dataset in datasets]
        survey = [each for each in survey if each.figures.task in datasets]
    board = rank_records(stored, metrics, across_protocols, read_titles(results))
    return replace(board, published=published, survey=survey)


def rank_records(
    stored: Sequence[Run | Bias],
    metrics: Collection[str] = (),
    across_protocols: bool = False,
    titles: Mapping[str, str] | None = None,
) -> Board:
    """Rank a set of runs by their headline and `metrics`. `titles` says in words what the models are."""
    runs = [record for record in stored if isinstance(record, Run)]
    runs.sort(key=lambda run: (run.task, run.model, run.id))
    by_task = grouped(runs, lambda run: run.task)
    rankings = _in_order([each for group in by_task for each in _rankings(group, metrics, across_protocols)])
    for ranking in rankings:
        for row in ranking.all_rows:
            row.title = (titles or {}).get(row.setup.model.shown_name, "")
            row.names_protocol = across_protocols
    name_rows([ranking.all_rows for ranking in rankings])
    for ranking in rankings:
        ranking.rows.sort(
            key=lambda row: (
                not row.is_ranked_on("full"),
                -row.score("full", ranking.samples.metric),
                row.name,
            )
        )
        ranking.ablations.sort(key=lambda row: (row.name, row.setup.ablation))
    biases = [record for record in stored if isinstance(record, Bias)]
    biases.sort(key=lambda bias: (bias.task, bias.record.embedder, bias.id))
    return Board(rankings, biases)


def _in_order(rankings: Sequence[Ranking]) -> list[Ranking]:
    """Put whole benchmarks first, then the tables that compare most models. A task's tables stay together."""

    def prominence(ranking: Ranking) -> tuple[bool, int, bool]:
        return not ranking.samples.is_whole, -len(ranking.rows), ranking.samples.main_split is None

    ordered = sorted(rankings, key=prominence)
    together = grouped(ordered, lambda ranking: (ranking.samples.is_whole, ranking.samples.task.name))
    return [ranking for group in together for ranking in group]


def _rankings(runs: Sequence[Run], metrics: Collection[str], across_protocols: bool) -> list[Ranking]:
    sets = sorted(_gather(runs), key=lambda gathered: -len(gathered.samples))
    rankings = []
    for name, gathered in zip(_set_names(sets), sets, strict=True):
        first = gathered.first
        ranked = gathered.ranked[first]
        samples = SampleSet(
            name=name,
            task=first.setup.task,
            labels=_set_labels(first),
            sizes={split: int(mask.sum()) for split, mask in ranked.masks.items()},
            resampled=first.setup.resampled,
            groups=int(ranked.groups.max(initial=-1)) + 1,
            gallery_size=first.setup.protocol.details.get("gallery_size"),
            metric=first.headline,
            notes=[
                note
                for note in first.setup.task.notes
                if all(note in run.setup.task.notes for run in gathered.ranked)
            ],
        )
        for protocol in [""] if across_protocols else sorted({run.protocol for run in gathered.ranked}):
            rows = rows_of([run for run in gathered.ranked if protocol in ("", run.protocol)])
            intact = [row for row in rows if not row.setup.ablation]
            metrics_of_kind = KINDS[samples.task.kind].metrics
            _mark_unsettled(intact, gathered, next(m for m in metrics_of_kind if m.name == samples.metric))
            for metric in metrics_of_kind:
                if metric.name in (samples.metric, *metrics):
                    _test_pairs(intact, gathered, metric)
            rankings.append(Ranking(samples, protocol, intact, [row for row in rows if row.setup.ablation]))
    return rankings


def _mark_unsettled(rows: Sequence[BoardRow], gathered: _RunsOnSet, metric: Metric) -> None:
    """Mark the splits on which a row would have another rank if its own unreadable replies were right."""

    def ranks_if_right(runs: Sequence[Run]) -> dict[BoardRow, dict[str, int]]:
        ranked = dict(gathered.ranked)
        for run in runs:
            ranked[run] = replace(ranked[run], ranks=np.where(gathered.unreadable[run], 1, ranked[run].ranks))
        trial = [BoardRow(row.runs) for row in rows]
        _test_pairs(trial, replace(gathered, ranked=ranked), metric)
        return {
            row: {split: 1 + len(better) for (split, _), better in tried.beaten_by.items()}
            for row, tried in zip(rows, trial, strict=True)
        }

    in_doubt = [row for row in rows if any(gathered.unreadable[run].any() for run in row.runs)]
    as_scored = ranks_if_right([]) if in_doubt else {}
    for row in in_doubt:
        if max(as_scored[row].values(), default=1) == 1:
            continue
        for split, rank in ranks_if_right(row.runs)[row].items():
            if rank < as_scored[row][split]:
                row.unsettled[split] = (
                    f"on {split} its rank is {as_scored[row][split]} if its unreadable replies are wrong, "
                    f"and {rank} if they are right"
                )


def _test_pairs(rows: Sequence[BoardRow], gathered: _RunsOnSet, metric: Metric) -> None:
    """Fill in each row's `beaten_by` and the first row's `leads`, on every split."""
    if not isinstance(metric, Mean):
        return
    shared = gathered.ranked[gathered.first]

    def credits(run: Run) -> np.ndarray:
        own = replace(shared, ranks=gathered.ranked[run].ranks)
        return metric.credit(metric.counted(own, shared.masks["full"])[0].ranks)

    by_row = {row: np.stack([credits(run) for run in row.runs]) for row in rows}
    for split, mask in shared.masks.items():
        counted, inside = metric.counted(shared, mask)
        ranked = [
            row for row in rows if row.is_ranked_on(split) and row.estimate("scores", split, metric.name)
        ]
        if ranked and inside.any():
            classes = counted.classes if metric.by_class else None
            found = significantly_better([by_row[row] for row in ranked], inside, counted.groups, classes)
            for row, better in zip(ranked, found, strict=True):
                row.beaten_by[split, metric.name] = [ranked[position] for position in sorted(better)]
            if len(ranked) > 1:
                best = sorted(ranked, key=lambda row: -row.score(split, metric.name))[:2]
                gap = lead([by_row[row] for row in best], inside, counted.groups, classes)
                best[0].leads[split, metric.name] = gap.as_dict()


def _set_names(sets: Sequence[_RunsOnSet]) -> list[str]:
    """Name a task's sets by what differs: stills, their size, their splits, and at last a number."""

    def size(each: _RunsOnSet) -> str:
        is_all = len(each.samples) == len(sets[0].samples) and _WHOLE.issuperset(_set_labels(each.first))
        return "" if is_all else f"{len(each.samples):,} items"

    tasks = [each.first.setup.task for each in sets]
    details = [
        ["on stills" if each.first.setup.stills else "" for each in sets],
        [size(each) for each in sets],
        [f"splits of {task.splits.source}" if task.splits else "no splits" for task in tasks],
        [f"set {number}" for number in range(1, len(sets) + 1)],
    ]
    names = [task.name for task in tasks]
    for detail in details:
        pairs = list(zip(names, detail, strict=True))
        names = [
            f"{name}, {own}" if own and any(name == same and own != other for same, other in pairs) else name
            for name, own in pairs
        ]
    return names


def _set_labels(run: Run) -> list[str]:
    return [label for label in run.caveats if label != "imported"]


def _gather(runs: Sequence[Run]) -> list[_RunsOnSet]:
    sets: list[_RunsOnSet] = []
    for run in runs:
        setup = run.setup
        scored = columns.scored(run.read_samples())
        splits = [name for name in scored.column_names if name.startswith(columns.SPLIT_PREFIX)]
        samples = scored.select(["id", "target", *splits]).append_column(
            "group", scored[columns.resampled_column(setup.resampled)]
        )
        key = digest(
            setup.task.kind,
            setup.task.texts_digest,
            setup.task.pairs_digest,
            run.headline,
            run.headline == MEAN_CATEGORY.name and setup.task.categories_digest,
            setup.task.splits and setup.task.splits.origin,
            setup.task.generated and setup.task.options,
            setup.protocol.details.get("gallery_digest"),
            _set_labels(run),
        )
        gathered = next((each for each in sets if each.key == key and each.samples.equals(samples)), None)
        if gathered is None:
            gathered = _RunsOnSet(run, key, samples)
            sets.append(gathered)
        gathered.ranked[run] = ranked_samples(setup, scored)
        gathered.unreadable[run] = unreadable_replies(setup, scored)
    return sets
