"""Matching a file's predictions to a task's samples. Whatever is dropped or repeated is reported."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from fibbench.datasets.dataset import Dataset
from fibbench.datasets.missing import remedy_text
from fibbench.errors import InputError
from fibbench.task import Sample
from fibbench.terminal import first_few
from fibbench.tools.score_file.id_lookup import check_numbering, resolve_ids
from fibbench.tools.score_file.predictions import Prediction, PredictionFile


@dataclass
class SampleMatch:
    """Each sample's predictions, with counts of and notes on the ids that did not match."""

    entries: dict[str, list[Prediction]]
    """By sample id: one entry, or one for each person."""
    videos: set[str]
    """Every video that the file has a row for, evaluated or not."""
    counts: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def report(self, key: str, ids: Sequence[str], sentence: str) -> None:
        """Count the ids under `key`, and add a note if there are any."""
        self.counts[key] = len(ids)
        if ids:
            self.notes.append(f"{sentence}: {_counted_ids(ids)}.")


def match_samples(
    predictions: PredictionFile, dataset: Dataset, *, allow_missing: bool, keep_first: bool
) -> SampleMatch:
    """Find each evaluated sample's predictions. Refuse missing, unknown or conflicting ids unless allowed."""
    samples = {sample.id: sample for sample in known_samples(dataset)}
    evaluated = dict.fromkeys(sample.id for sample in dataset.test.samples)
    entries = _with_task_ids(predictions, list(samples.values()))
    in_file = dict.fromkeys(entry.id for entry in entries)
    warnings = check_numbering(predictions.path, in_file, samples)
    unknown = [key for key in in_file if key not in samples]
    missing = [key for key in evaluated if key not in in_file]
    if len(missing) == len(evaluated):
        raise InputError(
            f"No id in {predictions.path} is one of those that {dataset.name} evaluates.\n"
            f"Its ids look like {first_few(list(in_file), 3)}.\n"
            f"The task's ids look like {first_few(missing, 3)}. Check --task and --data."
        )
    kept = [entry for entry in entries if entry.id in evaluated]
    by_sample, repeated, conflicts = _without_repeats(kept)
    _raise_mismatches(
        predictions, dataset, [] if keep_first else conflicts, *([] if allow_missing else [missing, unknown])
    )

    matched = SampleMatch(by_sample, {samples[key].video_id if key in samples else key for key in in_file})
    matched.notes += warnings
    outside = [key for key in in_file if key in samples and key not in evaluated]
    matched.report("repeated", repeated, "Ids that the file repeats count once, by their first row")
    matched.report("contradicted", [later.id for _, later in conflicts], "Ids whose later rows say otherwise")
    matched.report("missing", missing, "Items with no prediction are left out")
    matched.report("unknown", unknown, "Ids that are not in the task's list are left out")
    matched.report("outside_full", outside, "Ids that are not in the splits' `full` are left out")
    if repeated and predictions.form.startswith("utd"):
        mean = 100 * sum(entry.rank == 1 for entry in kept) / len(kept)
        matched.notes.append(f"Counting every row, as the UTD authors do, would give {mean:.2f} % on `full`.")
    return matched


def known_samples(dataset: Dataset) -> list[Sample]:
    """List the task's samples, with any that only its splits name."""
    return list({sample.id: sample for sample in (*dataset.listed.samples, *dataset.test.samples)}.values())


def _with_task_ids(predictions: PredictionFile, samples: Sequence[Sample]) -> list[Prediction]:
    if predictions.form == "scores":  # A matrix was ranked by the task's ids already.
        return list(predictions.entries)
    ids = task_ids(
        predictions.path,
        [entry.id for entry in predictions.entries],
        samples,
        by_video=predictions.form == "utd-retrieval",
        one_spelling=predictions.form != "people",  # Several people may each type an id their own way.
    )
    return [replace(entry, id=key) for entry, key in zip(predictions.entries, ids, strict=True)]


def task_ids(
    path: Path,
    given: Sequence[str],
    samples: Sequence[Sample],
    *,
    by_video: bool = False,
    one_spelling: bool = True,
) -> list[str]:
    """Spell each row's id as the task does. One that matches no sample stays as it is.

    With `by_video`, the rows that name a video with several captions are its captions, in order.
    """
    of_video = defaultdict(list)
    for sample in samples:
        of_video[sample.video_id].append(sample.id)
    known = {video: ids[0] if len(ids) == 1 else video for video, ids in of_video.items()}
    known |= {sample.id: sample.id for sample in samples}
    resolved = resolve_ids(given, known, one_spelling=one_spelling)
    ids = [known[resolved[key]] if key in resolved else key for key in given]
    if not by_video:
        return ids
    for key, count in Counter(ids).items():
        if (captions := len(of_video.get(key, ()))) > 1 and captions != count:
            raise InputError(
                f"{path} has {count:,} rows for {key}, which has {captions:,} captions in the "
                "task's list. Use the list that the file was made from (-T test_list=FILE)."
            )
    unused = {key: iter(own) for key, own in of_video.items() if len(own) > 1}
    return [next(unused[key]) if key in unused else key for key in ids]


def _without_repeats(
    entries: Sequence[Prediction],
) -> tuple[dict[str, list[Prediction]], list[str], list[tuple[Prediction, Prediction]]]:
    """Each sample's entries, the repeated ids, and a pair of rows for each id whose rows disagree."""
    first: dict[tuple[str, str], Prediction] = {}
    by_sample: dict[str, list[Prediction]] = {}
    repeated: dict[str, None] = {}
    conflicts: dict[str, tuple[Prediction, Prediction]] = {}
    for entry in entries:
        earlier = first.setdefault((entry.id, entry.person.casefold()), entry)
        if earlier is entry:
            by_sample.setdefault(entry.id, []).append(entry)
            continue
        repeated[entry.id] = None
        if earlier != replace(entry, person=earlier.person):
            conflicts.setdefault(entry.id, (earlier, entry))
    return by_sample, list(repeated), list(conflicts.values())


def _raise_mismatches(
    predictions: PredictionFile,
    dataset: Dataset,
    conflicts: Sequence[tuple[Prediction, Prediction]],
    missing: Sequence[str] = (),
    unknown: Sequence[str] = (),
) -> None:
    """Raise one error that lists every mismatch, so that one more try is enough."""
    lines = []
    if missing:
        lines.append(f"Items with no prediction, of {len(dataset.test.samples):,}: {_counted_ids(missing)}.")
    if unknown:
        lines.append(f"Ids that are not in the task's list: {_counted_ids(unknown)}.")
    if lines:
        lines.append(remedy_text())
    if conflicts:
        places = " and ".join(entry.where.rpartition(", ")[2] for entry in conflicts[0])
        lines += [
            f"Ids repeated with different results: {_counted_ids([entry.id for entry, _ in conflicts])}.",
            f"See {places}. Delete the wrong rows, or add --keep-first to score each id's first row.",
        ]
    if lines:
        raise InputError("\n".join([f"{predictions.path} does not match {dataset.name}.", *lines]))


def _counted_ids(ids: Sequence[str]) -> str:
    return f"{len(ids):,} ({first_few([key[:80] for key in ids])})"
