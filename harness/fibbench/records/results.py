"""From a run's rows to its stored record. Every score is computed from the stored table."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from fibbench.errors import InputError
from fibbench.files import digest
from fibbench.kinds import KINDS
from fibbench.records import Run, SampleRow, Setup, SplitsSetup, TaskSetup
from fibbench.records import samples as columns
from fibbench.records.csv_text import to_csv
from fibbench.records.run import WORDS_FILE, write_run
from fibbench.scoring import Estimate, Outcomes, differences, drops, scores
from fibbench.scoring import per_class as words

if TYPE_CHECKING:
    from fibbench.datasets.dataset import Dataset

_ALL = slice(None)


def describe_task(dataset: Dataset, notes: Sequence[str] = ()) -> TaskSetup:
    """The task's part of a record, with the list's notes and then these."""
    samples, splits = dataset.test.samples, None
    if dataset.splits:
        members = {name: sorted(ids) for name, ids in dataset.splits.members.items()}
        splits = SplitsSetup(
            source=dataset.splits.source, origin=dataset.splits.origin, digest=digest(members)
        )
    texts = sorted((sample.id, sample.text) for sample in samples if sample.text)
    # The authors' `full` may lack some videos of the standard list, and is still the benchmark.
    sizes = {len(samples), *([len(dataset.listed.samples)] if splits and splits.origin == "authors" else [])}
    return TaskSetup(
        name=dataset.name,
        dataset=dataset.facts.dataset,
        kind=dataset.kind.name,
        options=dict(dataset.task.options),
        standard_size=not sizes.isdisjoint(dataset.listed.standard_sizes),
        generated=dataset.facts.generated,
        texts_digest=digest(texts) if texts else None,
        splits=splits,
        notes=[*dataset.test.notes, *notes],
    )


def record_run(
    results: Path,
    setup: Setup,
    rows: Sequence[SampleRow],
    splits: Mapping[str, Collection[str]] | None = None,
    intact: Run | None = None,
) -> Run:
    """Score and store the rows. `splits` has each split's sample ids; an ablation gives its `intact` run."""
    cells = columns.cells_of(rows)
    if not any(row["status"] == "ok" for row in cells):
        raise InputError(
            f"None of the {len(cells):,} samples of {setup.task.name} could be scored. "
            "`fibbench data check` shows what is missing."
        )
    if intact:
        setup = setup.model_copy(update={"intact_run": intact.id})
        _add_intact(cells, intact)
    used = {
        name: kind for name, kind in columns.OPTIONAL.items() if any(c.get(name) is not None for c in cells)
    }
    types = columns.REQUIRED | used | ({"intact_rank": pa.float64()} if intact else {})
    for name in sorted(set(splits or ()) - {"full"}):
        members, column = set((splits or {})[name]), columns.SPLIT_PREFIX + name
        types[column] = pa.bool_()
        for row in cells:
            row[column] = row["id"] in members
    table = columns.table_of(cells, types)
    extras = {WORDS_FILE: words_csv(setup, table).encode()} if KINDS[setup.task.kind].has_word_tables else {}
    return write_run(results, setup, score_table(setup, table), table, extras)


def _add_intact(cells: list[dict[str, Any]], intact: Run) -> None:
    ids, ranks, statuses = (intact.samples[name].to_pylist() for name in ("id", "rank", "status"))
    known = dict(zip(ids, zip(ranks, statuses, strict=True), strict=True))
    for row in cells:
        row["intact_rank"], row["intact_status"] = known.get(row["id"], (None, "missing"))


def outcomes_of(setup: Setup, scored: pa.Table, rank: str = "rank") -> Outcomes:
    """The arrays that scoring needs, from a table of scored samples."""
    return Outcomes(
        kind=setup.task.kind,
        ranks=columns.numbers(scored[rank]),
        groups=columns.codes(scored["video" if setup.resampled == "clips" else "group"])[0],
        classes=columns.codes(scored["target"])[0],
        splits=columns.split_masks(scored),
        depth=setup.protocol.depth,
    )


def score_table(setup: Setup, table: pa.Table) -> dict[str, Any]:
    """All the results in `run.json`."""
    scored = columns.scored(table)
    outcomes = outcomes_of(setup, scored)
    found = {
        "coverage": coverage_of(table),
        "split_coverage": {
            name: coverage_of(table, mask) for name, mask in columns.split_masks(table).items()
        },
        "scores": scores(outcomes),
        "drop": drops(outcomes),
    }
    if "video_to_text_rank" in table.column_names:
        videos = _one_row_a_video(outcomes_of(setup, scored, "video_to_text_rank"), scored)
        found |= {"video_to_text": scores(videos), "video_to_text_drop": drops(videos)}
    if KINDS[setup.task.kind].has_word_tables:
        found["words"] = _word_results(outcomes, scored)
    if "intact_status" in table.column_names:
        found["ablation_drop"] = _ablation_drop(setup, columns.scored(scored, "intact_status"))
    return found


def coverage_of(table: pa.Table, inside: np.ndarray | slice = _ALL) -> dict[str, int]:
    counts = {name: int(columns.equals(table["status"], name)[inside].sum()) for name in columns.STATUSES}
    return {"expected": sum(counts.values()), "scored": counts.pop("ok"), **counts}


def _one_row_a_video(outcomes: Outcomes, scored: pa.Table) -> Outcomes:
    """A video is one query however many captions it has, and is in a split if any of them is."""
    videos = columns.codes(scored["target"])[0]
    first = np.unique(videos, return_index=True)[1]
    splits = {name: np.bincount(videos, inside) > 0 for name, inside in outcomes.splits.items()}
    return replace(
        outcomes,
        ranks=outcomes.ranks[first],
        groups=outcomes.groups[first],
        classes=videos[first],
        splits=splits,
    )


def _ablation_drop(setup: Setup, both: pa.Table) -> dict[str, Any]:
    intact = outcomes_of(setup, both, "intact_rank")
    found = differences(intact, columns.numbers(both["rank"]))
    return {
        split: {"n": int(inside.sum())} | {name: loss.as_dict() for name, loss in found[split].items()}
        for split, inside in intact.masks.items()
    }


def _word_results(outcomes: Outcomes, scored: pa.Table) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if "train_count" in scored.column_names:
        counts = columns.numbers(scored["train_count"], np.nan)
        found["by_frequency"] = words.accuracy_by(outcomes, words.frequency_bands(counts))
        found["frequency_correlation"] = words.frequency_correlation(outcomes, counts)
    if "part_of_speech" in scored.column_names:
        codes, names = columns.codes(scored["part_of_speech"])
        parts = {name: codes == code for code, name in enumerate(names.to_pylist())}
        found["by_part_of_speech"] = words.accuracy_by(outcomes, dict(sorted(parts.items())))
    return found


@dataclass(frozen=True)
class ClassRow:
    """One class or answer word."""

    name: str
    count: int
    train_count: int | None
    tpr: Estimate
    predicted: int
    precision: float | None
    wrong_answers: list[tuple[str, int]]


def class_rows(setup: Setup, table: pa.Table) -> list[ClassRow]:
    """Each class or answer word on the full set, the commonest first."""
    scored = columns.scored(table)
    outcomes = outcomes_of(setup, scored)
    # The targets come first, so they keep the codes that they have in the outcomes.
    codes, dictionary = columns.codes(pa.chunked_array(scored["target"].chunks + scored["prediction"].chunks))
    names = dictionary.to_pylist()
    counts = scored["train_count"].to_pylist() if "train_count" in scored.column_names else []
    trained = dict(zip(outcomes.classes.tolist(), counts, strict=False))
    rows = [
        ClassRow(
            names[found.code],
            found.count,
            trained.get(found.code),
            found.tpr,
            found.predicted,
            found.precision,
            [(names[code], count) for code, count in found.wrong_answers],
        )
        for found in words.class_scores(outcomes, codes[len(scored) :])
    ]
    return sorted(rows, key=lambda row: (-row.count, row.name))


def words_csv(setup: Setup, table: pa.Table) -> str:
    header = ["word", "count", "train_count", "tpr", "tpr_low", "tpr_high", "predicted", "precision"]
    rows = [
        [
            *(
                row.name,
                row.count,
                row.train_count,
                *row.tpr.as_dict().values(),
                row.predicted,
                row.precision,
            ),
            "; ".join(f"{word} ({count})" for word, count in row.wrong_answers),
        ]
        for row in class_rows(setup, table)
    ]
    return to_csv([[*header, "wrong_answers"], *rows])
