"""Two runs on the same samples, compared sample by sample."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from fibbench.errors import InputError
from fibbench.kinds import KINDS
from fibbench.records import Run, load_run
from fibbench.records import samples as columns
from fibbench.records.results import exclusion_warnings, ranked_samples
from fibbench.scoring import Estimate, RankedSamples, differences, drop_differences, drops, hits, scores
from fibbench.terminal import first_few

_CLASSES_SHOWN = 10
RunOrPath = Run | str | os.PathLike[str]


def compare(first: RunOrPath, second: RunOrPath, *, shared: bool = False) -> dict[str, Any]:
    """The first run less the second, as `fibbench compare --json` prints it.

    Runs on different samples are refused, unless `shared` asks for the samples that both scored.
    """
    a, b = (run if isinstance(run, Run) else load_run(run) for run in (first, second))
    _check_comparable(a, b, shared)
    table_a, table_b, notes = _lined_up(a, b, shared)
    setup = b.setup if b.setup.resampled == "clips" else a.setup
    depth = min(filter(None, (a.setup.protocol.depth, b.setup.protocol.depth)), default=None)
    splits_a, splits_b = columns.split_masks(table_a), columns.split_masks(table_b)
    splits = {name: mask for name, mask in splits_a.items() if np.array_equal(mask, splits_b.get(name, []))}
    if unlike := sorted({*splits_a, *splits_b} - set(splits)):
        notes.append(f"Left out, since the runs do not have them alike: the splits {first_few(unlike)}.")
    if a.protocol != b.protocol:
        notes.append(f"The protocols differ ({a.protocol}, {b.protocol}), so not only the models do.")
    notes += [f"{run.model}: {sentence}" for run in (a, b) for sentence in exclusion_warnings(run.summary)]
    ours = replace(ranked_samples(setup, table_a), splits=splits, depth=depth)
    theirs = replace(ours, ranks=columns.numbers(table_b["rank"]))
    return {
        "schema": 1,
        "first": _named(a),
        "second": _named(b),
        "n": {split: int(inside.sum()) for split, inside in ours.masks.items()},
        "resampled": setup.resampled,
        "difference": _beside(differences(ours, theirs.ranks), scores(ours), scores(theirs)),
        "drop_difference": _beside(drop_differences(ours, theirs.ranks), drops(ours), drops(theirs)),
        "classes": _most_different(ours, theirs, table_a) if KINDS[ours.kind].target_nouns else [],
        "notes": notes,
    }


def _named(run: Run) -> dict[str, Any]:
    keys = ("model", "task", "protocol", "ablation", "labels", "run_dir")
    return {key: run.summary.get(key) for key in keys}


def _check_comparable(a: Run, b: Run, shared: bool) -> None:
    both = f"{a.run_dir} and {b.run_dir}"
    if a.setup.task.kind != b.setup.task.kind:
        raise InputError(f"{both} are different kinds of task: {a.setup.task.kind} and {b.setup.task.kind}.")
    if len({run.setup.protocol.details.get("gallery_digest") for run in (a, b)} - {None}) > 1:
        raise InputError(
            f"{both} searched different galleries, so even their shared queries have ranks that do not "
            "compare. Run both models on the same videos."
        )
    if a.setup.task.texts_digest != b.setup.task.texts_digest and not shared:
        raise InputError(
            f"{both} were given different captions or questions. "
            "Add --shared to compare the samples that have the same id and answer."
        )


def _lined_up(a: Run, b: Run, shared: bool) -> tuple[pa.Table, pa.Table, list[str]]:
    tables = [columns.scored(run.samples) for run in (a, b)]
    ours, theirs = (
        {key: row for row, key in enumerate(zip(t["id"].to_pylist(), t["target"].to_pylist(), strict=True))}
        for t in tables
    )
    common = [key for key in ours if key in theirs]
    sizes = f"{len(ours):,} and {len(theirs):,}"
    if not common:
        raise InputError(f"{a.run_dir} and {b.run_dir} have no scored sample in common.")
    same = len(common) == len(ours) == len(theirs)
    if not (same or shared):
        raise InputError(
            f"{a.run_dir} and {b.run_dir} scored different samples: {sizes}, of which {len(common):,} are in "
            "both. Add --shared to compare them on those."
        )
    notes = [] if same else [f"The runs scored {sizes} samples; these are the {len(common):,} in both."]
    first, second = (np.array([rows[key] for key in common]) for rows in (ours, theirs))
    return tables[0].take(first), tables[1].take(second), notes


def _beside(
    gaps: Mapping[str, Mapping[str, Estimate]], first: Mapping[str, Any], second: Mapping[str, Any]
) -> dict[str, Any]:
    return {
        split: {
            metric: {
                **gap.as_dict(),
                "p": gap.p,
                "first": first[split][metric]["value"],
                "second": second[split][metric]["value"],
            }
            for metric, gap in by_metric.items()
        }
        for split, by_metric in gaps.items()
    }


def _most_different(ours: RankedSamples, theirs: RankedSamples, table: pa.Table) -> list[dict[str, Any]]:
    """The classes that add most to the gap, either way. By percentage, tiny classes would lead."""
    names = columns.codes(table["target"])[1].to_pylist()
    sizes = np.bincount(ours.classes).tolist()
    first, second = (np.bincount(ours.classes, hits(each.ranks)).tolist() for each in (ours, theirs))
    differing = [code for code in range(len(names)) if first[code] != second[code]]
    differing.sort(key=lambda code: (-abs(first[code] - second[code]), sizes[code], names[code]))
    return [
        {
            "name": names[code],
            "n": sizes[code],
            "first": 100 * first[code] / sizes[code],
            "second": 100 * second[code] / sizes[code],
        }
        for code in differing[:_CLASSES_SHOWN]
    ]
