"""The steps of an audit, cheapest first: the finders, the voters, and the test of each split.

Each does what the inputs allow, and notes what they do not.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from fibbench.datasets.dataset import member_mask
from fibbench.engine import open_model
from fibbench.errors import InputError
from fibbench.notes import Note
from fibbench.records import Run, load_run
from fibbench.records.circular import circular_cause, is_voter, voter_keys
from fibbench.records.run import RUN_FILE
from fibbench.run.runner import run_on
from fibbench.scoring.pairs import in_whole_pairs
from fibbench.settings import RunSettings
from fibbench.task import Sample, Splits, stills_among
from fibbench.terminal import inform
from fibbench.tools.shortcuts.audit import ladder
from fibbench.tools.shortcuts.audit.cues import EXAMPLES, LEVEL, Cues
from fibbench.tools.shortcuts.audit.least_input import (
    ABLATION_OF,
    ANY_ORDER,
    NO_VIDEO,
    ONE_FRAME,
    input_of,
    label_samples,
)
from fibbench.tools.shortcuts.audit.report import AuditReport, JudgedSplit
from fibbench.tools.shortcuts.audit.retest import retest_cues
from fibbench.tools.shortcuts.audit.text_bias import TextBias, measure_text_bias, with_descriptions
from fibbench.tools.shortcuts.audit.verdict import Contestant, Role, SplitUnderTest, judge_split
from fibbench.tools.shortcuts.baselines import Baselines, Mask, marked_by_id
from fibbench.tools.shortcuts.bias.embedding import Embedder
from fibbench.tools.shortcuts.debias.balance import NoSplitError
from fibbench.tools.shortcuts.debias.diagnostics import Evidence, beside_baselines, read_comparable
from fibbench.tools.shortcuts.debias.make_splits import MadeSplits, make_splits
from fibbench.tools.shortcuts.debias.run_voters import run_name, vote_with_runs
from fibbench.tools.shortcuts.debias.splits_files import SplitsFiles
from fibbench.tools.shortcuts.settings import StudySettings
from fibbench.tools.shortcuts.study import Study, distinct_runs


class Audit:
    """One task's audit. Opening it checks the inputs, and `carry_out` does the work."""

    def __init__(self, study: Study) -> None:
        settings = study.settings
        settings.shortcut()
        self._study = study
        self._dataset = study.dataset
        self._samples = sorted((s for s in study.dataset.test.samples if s.target), key=lambda s: s.id)
        self._has_only_stills = stills_among(self._samples) == "all"
        self.made: MadeSplits | None = None
        self._no_split: str | None = None
        self.labels: dict[str, str] = {}
        """The least input that solves each sample."""
        self._not_checked: list[str] = []
        self._against = read_comparable(settings.against, study.dataset)
        for model in settings.models_to_run:
            open_model(model, settings.run_options, settings.engine)
        self._voters = distinct_runs(settings.voters)
        self._shortcuts = distinct_runs(settings.shortcuts)
        self._runs: list[Run] = []
        self._rights: dict[str, Mask] = {}
        self._scored: Sequence[Sample] = self._samples
        """The samples that every run scored, which `_rights` follows."""
        given = distinct_runs(settings.runs)
        self._add_runs([*self._shortcuts, *given, *_ablations_beside(given), *self._voters])

    @cached_property
    def _cues(self) -> Cues:
        embedder = self._probe_embedder
        embed = embedder.for_probe() if embedder else None
        return Cues(self._dataset, self._samples, self._study.train, self._study.settings.seed, embed)

    @cached_property
    def _probe_embedder(self) -> Embedder | None:
        """Only a named embedder is used, so that no figure depends on what a machine has downloaded."""
        return (
            Embedder(self._study)
            if self._study.settings.embedder and self._dataset.kind.has_options
            else None
        )

    @cached_property
    def _baselines(self) -> Baselines:
        """Those of the samples that every run scored, so it is read once all runs are in."""
        return Baselines(self._dataset, self._scored)

    @property
    def cues(self) -> Cues:
        """The audited items, in the order that every rule's credits follow, and their cues."""
        return self._cues

    def carry_out(self, folder: Path, *, with_split: bool = True) -> AuditReport:
        """Do every step that the inputs allow. Tags and records go into `folder`."""
        dataset = self._dataset
        options = self._cues.options
        self._note_unmeasured_cues()
        described = with_descriptions(self._study, folder, self._not_checked)
        bias = measure_text_bias(described) if described else None
        descriptions_vote = bias and self._can_vote(bias)
        self._run_models(folder)
        self.labels, least_input = label_samples(self._scored, self._baselines, self._runs, self._rights)
        if with_split:
            self.made = self._make_splits(described if descriptions_vote else None)
        solvers = [*self._solving_runs(), *self._solving_descriptions(bias), *self._solving_voters()]
        levels, intact_run = ladder.climb(self._cues, solvers, self._how_to_measure())
        self._note_unmeasured_levels(levels)
        splits = self._test_splits() if with_split else {}
        judged = next((name for name in ("given", "made") if name in splits), None)
        return AuditReport(
            task=dataset.name,
            kind=dataset.kind.name,
            labels=dataset.labels(),
            n=len(self._samples),
            notes=[*dataset.test.notes, *self._unfit_judges()],
            metric=self._cues.headline.metric.name,
            chance=self._cues.headline.chance,
            levels=levels,
            intact_run=intact_run,
            probe_embedder=self._probe_embedder.name if self._probe_embedder else None,
            near_duplicates=self._cues.near_duplicates,
            cues=self._cues.measured,
            never_right=options.never_right if options else None,
            repeated_options=options.repeated if options else None,
            bias=bias,
            least_input=least_input,
            named_shortcuts=dict(self._score_shortcuts()),
            solved_by={
                run_name(run): [sample.id for sample in compress(self._scored, self._rights[run.id])]
                for run in self._shortcuts
            },
            splits=splits,
            judged=judged,
            no_split=self._no_split,
            not_checked=self._not_checked + (splits[judged].not_checked if judged else []),
        )

    def _score_shortcuts(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Score the runs of --shortcut by the headline metric, each with its chance."""
        headline = self._cues.headline.within(_marked(self._samples, self._scored))
        for run in () if headline.is_empty else self._shortcuts:
            score = headline.of_hits(self._hits(run), LEVEL).as_dict()
            yield run_name(run), {**score, "n": len(headline.rows), "chance": headline.chance}

    def _hits(self, run: Run) -> Mask:
        return _marked(self._samples, compress(self._scored, self._rights[run.id]))

    def _note_unmeasured_cues(self) -> None:
        if not self._study.train and not self._dataset.kind.has_gallery:
            self._not_checked.append("Videos that train and test share: there is no training list in --data.")
        asks_questions = self._cues.options or self._dataset.kind.has_word_tables
        if asks_questions and "text_probe" not in self._cues.measured:
            self._not_checked.append("The text probe: there are too few videos to cross-validate it.")

    def _note_unmeasured_levels(self, levels: Sequence[ladder.Level]) -> None:
        for level in levels:
            if level.how_to_measure:
                self._not_checked.append(f"The level `{level.name}`. {level.how_to_measure}")

    def _how_to_measure(self) -> dict[str, str]:
        advice = "Give --model, or give --from-run a run that was made with `--ablate {}`."
        ways = {level: advice.format(ABLATION_OF[name]) for name, level in self._levels.items()}
        if self._has_only_stills:
            ways[ladder.ONE_FRAME] = "Give --model, or give --from-run a run on these stills."
            ways[ladder.ANY_ORDER] = (
                "These clips are stills, and it takes more than one frame. Give --from-run a run on the "
                "videos."
            )
        return ways

    @property
    def _levels(self) -> dict[str, str]:
        """The level of each reduced input. Without a video, a classifier has only the classes to go by."""
        blind = ladder.TEXT if self._cues.have_text else ladder.OPTIONS
        return {NO_VIDEO: blind, ONE_FRAME: ladder.ONE_FRAME, ANY_ORDER: ladder.ANY_ORDER}

    def _solving_runs(self) -> Iterator[ladder.Solver]:
        """List the runs that have a reduced input, and the intact ones that can stand for a whole model."""
        scored = _marked(self._samples, self._scored)
        with_shortcut = {run.id for run in (*self._shortcuts, *self._voters)}
        for run in self._runs:
            reduced = input_of(run)
            exclusions = _exclusions_on_full(run)
            is_whole = not (run.setup.ablation or run.id in with_shortcut or exclusions)
            if (reduced or is_whole) and "leaked" not in exclusions:
                yield ladder.Solver(self._name(run), self._levels.get(reduced or ""), self._hits(run), scored)

    def _solving_descriptions(self, bias: TextBias | None) -> Iterator[ladder.Solver]:
        """List the models that read the frames' descriptions, unless they read them in order."""
        if bias is None or bias.temporal == "sequence":
            return
        level = ladder.ONE_FRAME if bias.temporal == "middle" else ladder.ANY_ORDER
        for measure, hits in bias.hits.items():
            right = np.array([hits.get(sample.id, False) for sample in self._samples])
            scored = in_whole_pairs(
                (sample.id in hits for sample in self._samples), [s.pair for s in self._samples]
            )
            yield ladder.Solver(bias.method(measure), level, right, scored)

    def _solving_voters(self) -> Iterator[ladder.Solver]:
        """Give the majority of the networks that read a fill-in task's questions, if they were trained."""
        if self.made and self._dataset.kind.has_word_tables and self.made.votes.baseline:
            votes = self.made.votes
            most = np.mean([voter.right for voter in votes.panel], axis=0) > 0.5
            hits = _marked(self._samples, compress(votes.samples, most))
            yield ladder.Solver(
                "networks that read the question", ladder.TEXT, hits, _marked(self._samples, votes.samples)
            )

    def _name(self, run: Run) -> str:
        """Name a run, with its id if another has the same name."""
        name = run_name(run)
        return name if list(map(run_name, self._runs)).count(name) == 1 else f"{name}, run {run.id[:6]}"

    def _unfit_judges(self) -> Iterator[Note]:
        for run in self._runs:
            for name, exclusion in _exclusions_on_full(run).items():
                sentence = f"{run_name(run)} is {name}, so it cannot be a judge: {exclusion['reason']}."
                yield Note("unfit-judge", sentence)

    def _run_models(self, folder: Path) -> None:
        settings = self._study.settings
        # A still is one frame already, and has no order.
        ablations = [ABLATION_OF[NO_VIDEO]] if self._has_only_stills else list(ABLATION_OF.values())
        requested = [
            RunSettings(
                model,
                settings.task,
                settings.run_options,
                sampling=settings.sampling,
                ablations=[ablation],
                allow_missing=settings.allow_missing,
                seed=settings.seed,
                results=folder / "records",
                engine=settings.engine,
            )
            for model in settings.models_to_run
            for ablation in ablations
        ]
        if requested:
            self._add_runs(list(run_on(self._dataset, self._study.engine(), requested)))

    def _add_runs(self, runs: Sequence[Run]) -> None:
        self._runs = distinct_runs([*self._runs, *runs])
        if self._runs:
            votes = vote_with_runs(
                self._runs, self._dataset, self._samples, self._study.settings.allow_missing
            )
            self._scored = votes.samples
            self._rights = {run.id: own.right for run, own in zip(self._runs, votes.panel, strict=True)}

    def _can_vote(self, bias: TextBias) -> bool:
        """Whether the descriptions have voters, and beat chance and every rule that raised an alarm."""
        if self._dataset.kind.has_classes and "dataset" not in bias.scores:
            self._not_checked.append(
                "Dataset bias, and a split from descriptions: they need a described training part, in --data."
            )
            return False
        # The descriptions are scored item by item, whatever the headline.
        rivals = [
            100 * cue.rule.credit.mean() for cue in self._cues.measured.values() if cue.alarm and cue.rule
        ]
        bar = max([self._dataset.chance(self._samples), *rivals])
        return any(score["low"] > bar for score in bias.scores.values())

    def _make_splits(self, described: Study | None) -> MadeSplits | None:
        """Choose the voters, in the order that docs/guides/audit.md gives, and let them vote."""
        own = self._study.settings
        options = self._cues.options
        settings = StudySettings(own.task, seed=own.seed)
        if options:
            settings = replace(settings, embedder=own.embedder, engine=own.engine)
        voters = self._voters or ([] if described else self._reduced_voters())
        is_trial = False
        if voters:
            # Runs that lack a sample of the splits' `full` have been refused already.
            lacking = own.allow_missing or len(self._samples) < len(self._dataset.listed.samples)
            settings = replace(settings, allow_missing=lacking, voters=voters)
        elif described:
            settings = described.settings
        elif self._dataset.kind.has_word_tables and self._study.train:
            is_trial = True  # only the voters themselves can tell whether the wording gives answers away
        elif not (options and "text_probe" in options.cues and options.raise_alarm):
            return None
        inform("Making a split.")
        given = self._dataset.splits
        other = self._against or (given if given and "debiased" in given.members else None)
        voting = replace(self._study, settings=settings).changed(task=replace(own.task, splits=None))
        try:
            made = make_splits(voting, other, options.probe if options else None)
        except NoSplitError as error:
            self._no_split = str(error)
            return None
        return None if is_trial and not made.evidence.above_chance else made

    def _reduced_voters(self) -> list[Run]:
        """The runs that beat the baselines without video or, if none does, with one frame."""
        # A model of --shortcut would be circular if any of its runs voted.
        held_back = {key for run in self._shortcuts for key in voter_keys(run.setup, run.samples)}
        free = [run for run in self._runs if not is_voter(run.setup, run.samples, held_back)]
        for name in (NO_VIDEO, ONE_FRAME):
            given = [run for run in free if input_of(run) == name]
            able = [run for run in given if self._baselines.are_beaten(self._rights[run.id])]
            if able:
                return able
        return []

    def _test_splits(self) -> dict[str, JudgedSplit]:
        judged = {}
        if self.made:
            judged["made"] = self._test(self.made.splits, self.made.summary)
        given = self._dataset.splits
        if given and len(given.members) > 1:
            file = self._study.settings.task.splits
            voting = SplitsFiles(file).stored_findings() if file else None
            if voting:  # An older votes file gives the commonest answer's score as chance.
                accuracy = voting["evidence"]["accuracy"]
                voting["evidence"] |= beside_baselines(accuracy, self._dataset, self._samples)
            judged["given"] = self._test(given, voting)
        return judged

    def _test(self, splits: Splits, voting: Mapping[str, Any] | None) -> JudgedSplit:
        inside = member_mask(self._scored, splits.members["full"])
        if self.made and self.made.votes.baseline:
            inside &= member_mask(self._scored, self.made.splits.members["full"])
        samples = list(compress(self._scored, inside))
        if not samples:
            raise InputError(f"The runs scored no item of the splits ({splits.source}).")
        kept_ids = splits.members.get(
            "debiased", next(ids for key, ids in splits.members.items() if key != "full")
        )
        kept = member_mask(samples, kept_ids)
        mix, strata = self._strata(samples)
        split = SplitUnderTest(
            kept=kept,
            baselines=Baselines(self._dataset, samples),
            kept_baselines=Baselines(self._dataset, samples, kept) if kept.any() else None,
            strata=np.unique(strata, return_inverse=True)[1] if mix else None,
            mix=mix,
            cues=retest_cues(self._cues, member_mask(self._samples, kept_ids)),
            evidence=Evidence.of(voting) if voting else None,
            is_balanced="balance" in (voting or {}),
            has_options=self._dataset.kind.has_options,
        )
        contestants = self._contestants(splits)
        # After the runs of --shortcut, which come first.
        place = len(self._shortcuts)
        contestants[place:place] = self._baseline_contestants()
        # A cue's rule cannot stand for a shortcut in the frames, and the commonest answer is a last resort.
        strongest = None if _read_frames(voting) else self._cues.strongest()
        if strongest:
            name, hits = strongest
            rule = Contestant(name, "shortcut only", self._lined_up(self._samples, hits), is_cue=True)
            contestants.insert(place if self._cues.options else len(contestants), rule)
        verdict = judge_split(split, [replace(each, right=each.right[inside]) for each in contestants])
        removed = [sample.id for sample in compress(samples, ~kept)][:EXAMPLES]
        return JudgedSplit(
            **vars(verdict),
            source=splits.source,
            origin=splits.origin,
            removed_examples=removed,
            voting=voting,
        )

    def _strata(self, samples: Sequence[Sample]) -> tuple[str | None, list[str]]:
        """Name what a split's mix is made of, if anything, and give each sample's."""
        nouns = self._dataset.kind.target_nouns
        if nouns:
            return nouns[0], [sample.target for sample in samples]
        categories = [sample.category or "" for sample in samples]
        return "category" if len(set(categories)) > 1 else None, categories

    def _baseline_contestants(self) -> list[Contestant]:
        """The simple model that comes with the voters, if there is one."""
        if not self.made:
            return []
        votes = self.made.votes
        if votes.baseline is None:
            return []
        hits = self._lined_up(votes.samples, votes.baseline.right)
        return [Contestant(votes.baseline_name, "shortcut only", hits)]

    def _lined_up(self, samples: Sequence[Sample], hits: Mask) -> Mask:
        return _marked(self._scored, compress(samples, hits))

    def _contestants(self, splits: Splits) -> list[Contestant]:
        """The runs with their roles: those of --shortcut first, and then the most accurate."""
        named = {run.id for run in self._shortcuts}
        voters = {run.id for run in self._voters}
        contestants = []
        for run in sorted(self._runs, key=lambda run: (run.id not in named, -self._rights[run.id].sum())):
            only_shortcut = run.id in named or input_of(run) in (NO_VIDEO, ONE_FRAME)
            if run.setup.ablation and not only_shortcut and run.id not in voters:
                continue
            role: Role = "shortcut only" if only_shortcut else "judge"
            if circular_cause(run.setup, run.samples, splits.voters):
                role = "circular"
            if role == "judge" and _exclusions_on_full(run):
                continue
            is_blind = self._dataset.kind.has_options and input_of(run) == NO_VIDEO
            contestants.append(Contestant(self._name(run), role, self._rights[run.id], is_blind=is_blind))
        return contestants


def _marked(samples: Sequence[Sample], chosen: Iterable[Sample]) -> Mask:
    return marked_by_id(samples, (sample.id for sample in chosen))


def _ablations_beside(runs: Sequence[Run]) -> list[Run]:
    """Find the stored ablations of these runs, in the folders beside theirs."""
    neighbours = []
    for parent in sorted({run.run_dir.parent for run in runs if run.run_dir}):
        for file in sorted(parent.glob(f"*/{RUN_FILE}")):
            with suppress(InputError):  # a damaged record that nobody named is no reason to stop
                neighbours.append(load_run(file))
    ids = {run.id for run in runs}
    return [run for run in neighbours if run.setup.intact_run in ids and not run.setup.stop]


def _exclusions_on_full(run: Run) -> dict[str, Any]:
    return {name: exclusion for name, exclusion in run.exclusions.items() if "full" in exclusion["splits"]}


def _read_frames(voting: Mapping[str, Any] | None) -> bool:
    """Whether the voters are known to have had a shortcut in the frames."""
    if voting is None:
        return False
    return "concept" in voting or any(
        each.get("ablation") not in (None, "blind") for each in voting["voters"]
    )
