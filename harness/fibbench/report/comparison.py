"""Two runs on the same samples, compared sample by sample."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fibbench.errors import InputError
from fibbench.files import replacing
from fibbench.kinds import KINDS
from fibbench.records import Run, load_run
from fibbench.records import samples as columns
from fibbench.records.csv_text import to_csv
from fibbench.records.results import exclusion_warnings, ranked_samples
from fibbench.records.run import RUN_FILE, WORDS_FILE
from fibbench.scoring import Estimate, RankedSamples, differences, drop_differences, drops, hits, scores
from fibbench.scoring.per_class import class_differences, class_tprs
from fibbench.terminal import first_few

_CLASSES_SHOWN = 10
RunOrPath = Run | str | os.PathLike[str]


def compare(
    first: RunOrPath,
    second: RunOrPath,
    *,
    shared: bool = False,
    write_classes: str | os.PathLike[str] | None = None,
    write_samples: str | os.PathLike[str] | None = None,
) -> dict[str, Any]:
    """The first run less the second, as `fibbench compare --json` prints it.

    Runs on different samples are refused, unless `shared` asks for the samples that both scored.
    `write_classes` and `write_samples` name CSV files for every class or answer word, and for the samples
    on which the runs differ.
    """
    a, b = (run if isinstance(run, Run) else load_run(run) for run in (first, second))
    _check_comparable(a, b, shared)
    classes_file, samples_file = (Path(f).expanduser() if f else None for f in (write_classes, write_samples))
    _check_files(a, classes_file, samples_file)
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
    if classes_file:
        _write(classes_file, _class_lines(ours, theirs, table_a))
    if samples_file:
        _write(samples_file, _sample_lines(table_a, table_b, list(splits)))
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


def _check_files(run: Run, classes_file: Path | None, samples_file: Path | None) -> None:
    if classes_file and not KINDS[run.setup.task.kind].target_nouns:
        raise InputError(f"A {run.setup.task.kind} task has no classes to write. Try --write-samples.")
    files = [file for file in (classes_file, samples_file) if file]
    for file in files:
        if file.suffix.lower() != ".csv" or file.is_dir():
            raise InputError(f"{file} is not the name of a CSV file. Give one that ends in .csv.")
        if file.name == WORDS_FILE and file.with_name(RUN_FILE).exists():
            raise InputError(f"{file} belongs to a record, so it is kept. Choose another name.")
    if len({file.resolve() for file in files}) < len(files):
        raise InputError(f"The classes and the samples would both go to {classes_file}. Name two files.")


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


def _class_lines(ours: RankedSamples, theirs: RankedSamples, table: pa.Table) -> list[list[Any]]:
    """Every class, the commonest first, with its TPR in each run and their paired difference."""
    names, everything = columns.codes(table["target"])[1].to_pylist(), ours.masks["full"]
    first, second = (class_tprs(each, everything) for each in (ours, theirs))
    lines = [
        [names[code], first[code][0], first[code][1].value, second[code][1].value, *gap.as_dict().values()]
        for code, gap in class_differences(ours, theirs.ranks).items()
    ]
    header = ["name", "n", "first", "second", "difference", "difference_low", "difference_high"]
    return [header, *sorted(lines, key=lambda line: (-line[1], line[0]))]


def _sample_lines(first: pa.Table, second: pa.Table, splits: Sequence[str]) -> list[list[Any]]:
    """The samples that only one run gets right, or for which the two give different wrong answers."""
    about = ["id", "video", *({"category"} & set(first.column_names)), "target"]
    inside = [columns.SPLIT_PREFIX + name for name in splits]
    answers = ["first_prediction", "first_rank", "second_prediction", "second_rank"]
    lines: list[list[Any]] = [[*about, "right", *answers, *inside]]
    for a, b in zip(first.to_pylist(), second.to_pylist(), strict=True):
        right = [name for name, row in (("first", a), ("second", b)) if row["rank"] == 1]
        if len(right) == 1 or (not right and a["prediction"] != b["prediction"]):
            given = [row[key] for row in (a, b) for key in ("prediction", "rank")]
            lines.append([*map(a.get, about), right[0] if right else "neither", *given, *map(a.get, inside)])
    return lines


def _write(file: Path, lines: list[list[Any]]) -> None:
    with replacing(file) as partial:
        partial.write_text(to_csv(lines), encoding="utf-8")
