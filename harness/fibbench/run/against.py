"""`--against`: looking at ever more items, until a model is told apart from a stored run."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fibbench.datasets.dataset import Dataset
from fibbench.datasets.missing import check_missing
from fibbench.datasets.subsets import asking_order
from fibbench.errors import InputError
from fibbench.kinds import KINDS
from fibbench.plugins import Built
from fibbench.records import Run, load_run
from fibbench.records.results import exclusion_warnings
from fibbench.records.setup import Decision, Verdict
from fibbench.run.stored_answers import answers_of
from fibbench.scoring.intervals import Estimate
from fibbench.scoring.leaderboard_ranks import LEVEL
from fibbench.scoring.metrics import Mean, RankedSamples, metrics_of
from fibbench.settings import RunSettings
from fibbench.task import Sample
from fibbench.terminal import first_few, warn

FIRST_LOOK = 100
Ranks = Mapping[str, float | None]
"""By sample id. `None` is a wrong answer that has no rank."""


class Answers(NamedTuple):
    """A model's ranks so far."""

    ranks: Ranks
    is_final: bool = False
    """The model can give no more."""


def look_sizes(count: int) -> list[int]:
    """List the numbers of items to look at: 100, 200, 400 and so on up to half of them, and then all."""
    sizes = []
    size = FIRST_LOOK
    while 2 * size <= count:
        sizes.append(size)
        size *= 2
    return [*sizes, count]


class Rival:
    """A stored run, with its `ranks` for the samples that a new run may reach."""

    def __init__(self, run: Run, ranks: Ranks, samples: Sequence[Sample], headline: str | None) -> None:
        kind = KINDS[run.setup.task.kind]
        metric = metrics_of(kind.name, headline)[0]
        assert isinstance(metric, Mean)
        by_clip = kind.resampled(samples) == "clips"
        self.run = run
        self._metric = metric
        self._samples = samples
        self._has_rank = np.array([sample.id in ranks for sample in samples])
        self._all = RankedSamples(
            kind=kind.name,
            ranks=self._numbers(ranks),
            groups=_codes([sample.video_id if by_clip else sample.group for sample in samples]),
            classes=_codes([sample.target for sample in samples]),
            categories=_codes([sample.category for sample in samples]),
            pairs=_codes([sample.pair for sample in samples]),
            looks=len(look_sizes(len(samples))),
        )

    def race(self, answer: Callable[[Sequence[Sample]], Answers], seed: int) -> Verdict:
        """Have ever more of the samples answered, until the paired test tells the two runs apart."""
        for part in self._parts(seed):
            answers = answer(part)
            verdict = self._judge(answers.ranks)
            if verdict.decision != "undecided" or answers.is_final:
                break
        return verdict

    def _parts(self, seed: int) -> Iterator[Sequence[Sample]]:
        """Yield the samples of each look. A look that would cut a pair takes all of it."""
        order = asking_order(self._samples, seed)
        for size in look_sizes(len(order)):
            pair = order[size - 1].pair
            end = size
            while pair and end < len(order) and order[end].pair == pair:
                end += 1
            yield order[:end]

    def _judge(self, ranks: Ranks) -> Verdict:
        """Test the difference on the samples, and the whole pairs, that both runs have ranked."""
        pairs = self._all.pairs
        assert pairs is not None
        shared = self._has_rank & np.array([sample.id in ranks for sample in self._samples])
        shared &= (pairs < 0) | ~np.isin(pairs, pairs[~shared])
        gap = self._gap(replace(self._all, ranks=self._numbers(ranks), rival=self._all.ranks), shared)
        decision: Decision = "undecided"
        if gap.p is not None and gap.p < LEVEL:
            decision = "ahead" if gap.value > 0 else "behind"
        ablation = self.run.setup.ablation
        return Verdict(
            run=self.run.id,
            model=f"{self.run.model} ({ablation})" if ablation else self.run.model,
            decision=decision,
            metric=self._metric.name,
            **gap.as_dict(),
            n=int(shared.sum()),
            looks=self._all.looks,
        )

    def _gap(self, paired: RankedSamples, shared: np.ndarray) -> Estimate:
        gap = self._metric.score(paired, shared)
        if gap is None:
            return Estimate(0, -100, 100)
        rows, inside = self._metric.counted(paired, shared)
        # A mean over classes or categories is not known until each of them has been seen.
        if self._metric.by_class and not np.isin(rows.classes, rows.classes[inside]).all():
            return Estimate(gap.value, -100, 100)
        return gap

    def _numbers(self, ranks: Ranks) -> np.ndarray:
        return np.array([ranks.get(sample.id) or np.inf for sample in self._samples], float)


def _codes(names: Sequence[str]) -> np.ndarray:
    """Number the names from 0, and give -1 for an empty one."""
    numbers = {"": -1}
    return np.array([numbers.setdefault(name, len(numbers) - 1) for name in names])


def open_rival(settings: RunSettings, dataset: Dataset, protocol: Built, samples: Sequence[Sample]) -> Rival:
    """Open the run that `--against` names, and refuse one that these samples cannot be compared with."""
    if dataset.kind.has_gallery:
        raise InputError(
            f"--against cannot stop a {dataset.kind} run, since each rank depends on the whole gallery. "
            "Do the whole run, and then use `fibbench compare`."
        )
    if not protocol.instance.ranks_items_alone:
        raise InputError(
            f"--against cannot stop the protocol {protocol.name}, which ranks all its items at once. "
            "Do the whole run, and then use `fibbench compare`."
        )
    if settings.ablations:
        raise InputError("--against does not go with --ablate, which needs the whole intact run.")
    run = settings.against if isinstance(settings.against, Run) else load_run(settings.against)
    ranks = {key: row["rank"] for key, row in answers_of(run, dataset).items()}
    if lacking := [sample.id for sample in samples if sample.id not in ranks]:
        check_missing(
            f"{run.run_dir or run.model} has no score for {len(lacking):,} of this run's {len(samples):,} "
            f"items: {first_few(lacking)}.",
            "Give --against a run on the same items",
            allow_missing=settings.allow_missing,
            any_left=len(lacking) < len(samples),
        )
    for note in exclusion_warnings(run.summary):
        warn(note.prefixed(run.model))
    present = {sample.id for sample in samples}
    broken = {sample.pair for sample in dataset.test.samples if sample.pair and sample.id not in present}
    ranks = {each.id: ranks[each.id] for each in samples if each.id in ranks and each.pair not in broken}
    return Rival(run, ranks, samples, dataset.facts.headline)
