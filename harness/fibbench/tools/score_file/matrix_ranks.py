"""Turning a matrix of scores into each sample's prediction and rank."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fibbench.datasets.dataset import Dataset
from fibbench.datasets.missing import check_missing
from fibbench.errors import InputError
from fibbench.files import digest
from fibbench.protocols import Ranked
from fibbench.protocols.job import log_mean_softmax
from fibbench.protocols.ranking import best_rank, notes_on_ties, rank_target
from fibbench.task import Sample
from fibbench.terminal import first_few, inform
from fibbench.tools.score_file.class_order import ClassOrder, check_targets, column_order, order_warnings
from fibbench.tools.score_file.id_lookup import resolve_ids
from fibbench.tools.score_file.predictions import Prediction, PredictionFile
from fibbench.tools.score_file.sample_match import known_samples, task_ids
from fibbench.tools.score_file.score_matrix import ImportedScores

_PROBABILITY_TOLERANCE = 0.01


def rank_matrix(
    matrix: ImportedScores,
    dataset: Dataset,
    classes: ClassOrder | None,
    *,
    allow_missing: bool,
    keep_first: bool,
) -> PredictionFile:
    """Rank each row's right class or video. Rows that match no sample are left for `match_samples`."""
    path, scores = matrix.path, matrix.scores
    are_indices = scores.ndim == 1 and dataset.kind.has_options
    if not (dataset.kind.has_classes or dataset.kind.has_gallery or are_indices):
        raise InputError(
            f"{path} is a matrix of scores, which suits classification and retrieval. {dataset.name} is a "
            f"{dataset.kind} task: give a table with the columns id and prediction."
        )
    _check_shape(matrix, dataset)
    given = matrix.ids if matrix.ids is not None else _ids_in_list_order(matrix, dataset)
    details = {"rows": "by id" if matrix.ids is not None else "in the order of the task's list"}
    if scores.ndim == 1:
        entries = [
            Prediction(key, f"{path}, row {row}", answers=(f"{index:.10g}",))
            for row, (key, index) in enumerate(zip(given, scores.tolist(), strict=True), 1)
        ]
        return PredictionFile(path, "answers", entries, 1, details=details, in_list_order=matrix.ids is None)
    ids = task_ids(path, given, known_samples(dataset), by_video=dataset.kind.has_gallery)
    if dataset.kind.has_gallery:
        found = _rank_videos(matrix, ids, dataset, allow_missing)
    else:
        found = _rank_classes(matrix, ids, dataset, classes, keep_first)
    notes = [*matrix.notes, *found.notes]
    return replace(found, notes=notes, details=details | dict(found.details), files=matrix.files)


def _check_shape(matrix: ImportedScores, dataset: Dataset) -> None:
    path, scores = matrix.path, matrix.scores
    if scores.ndim != 2 and dataset.kind.has_gallery:
        raise InputError(
            f"The scores in {path} have the shape {scores.shape}. Retrieval needs a row for each caption and "
            "a column for each video."
        )
    for what, names, size in (
        ("rows", matrix.ids, len(scores)),
        ("columns", matrix.columns, scores.shape[-1]),
    ):
        if names is not None and len(names) != size and (what == "rows" or scores.ndim > 1):
            raise InputError(f"{path} has {size:,} {what} and {len(names):,} names for them. Give each one.")
    if not (scores < np.inf).all():
        row = int(np.argmin((scores < np.inf).reshape(len(scores), -1).all(axis=1)))
        name = f" ({matrix.ids[row]})" if matrix.ids else ""
        raise InputError(
            f"{path}, row {row + 1}{name}: a score is NaN or infinite. Compute the scores again."
        )


def _ids_in_list_order(matrix: ImportedScores, dataset: Dataset) -> list[str]:
    rows, listed = len(matrix.scores), dataset.listed.samples
    for samples in (listed, dataset.test.samples):
        if rows == len(samples):
            inform(f"The rows follow the list of {dataset.name}: {first_few([s.id for s in samples], 2)}.")
            return [sample.id for sample in samples]
    turned = " Transpose it." if matrix.scores.shape[-1] == len(listed) else ""
    raise InputError(
        f"{matrix.path} has {rows:,} rows and no ids, and the list of {dataset.name} has {len(listed):,} "
        f"items.{turned or ' Give the list that it was made from, a line for each row, as --ids FILE.'}"
    )


def _rank_classes(
    matrix: ImportedScores, ids: Sequence[str], dataset: Dataset, classes: ClassOrder | None, keep_first: bool
) -> PredictionFile:
    order = column_order(matrix, dataset, classes)
    targets = {sample.id: sample.target for sample in known_samples(dataset) if sample.target}
    notes = [*order.notes, *check_targets(matrix, [targets.get(key) for key in ids], order)]
    rows_of: dict[str, list[int]] = defaultdict(list)
    for row, key in enumerate(ids):
        rows_of[key].append(row)
    if keep_first and (repeated := [key for key, rows in rows_of.items() if len(rows) > 1]):
        notes.append(f"Ids that the file repeats count by their first row: {len(repeated):,}.")
        rows_of = {key: rows[:1] for key, rows in rows_of.items()}
    are_probabilities = _are_probabilities(matrix.scores)
    column = {name: position for position, name in enumerate(order.names)}
    ranked, view_counts = {}, Counter[int]()
    for key, rows in rows_of.items():
        views = matrix.scores[rows].reshape(-1, len(column))
        view_counts[len(views)] += 1
        ranked[key] = rank_target(
            _mean(views, are_probabilities), column.get(targets.get(key, "")), order.names
        )
    details: dict[str, Any] = {"class_order": order.origin}
    if max(view_counts) > 1:
        how = "mean of the probabilities" if are_probabilities else "mean of each view's softmax"
        details["views"] = {"fewest": min(view_counts), "most": max(view_counts), "averaged": how}
        inform(f"Each video's scores are the {how}, over up to {max(view_counts):,} views.")
    if len(view_counts) > 1:
        usual, count = view_counts.most_common(1)[0]
        notes.append(
            f"Videos with another number of views than the usual {usual:,}: {len(ranked) - count:,}. "
            "Each is averaged over those that it has. Check that no file is missing."
        )
    pairs = [(targets[key], found.prediction) for key, found in ranked.items() if key in targets]
    notes += order_warnings(pairs, order, in_list_order=matrix.ids is None)
    entries = [_prediction(matrix, key, rows_of[key][0], found) for key, found in ranked.items()]
    notes += notes_on_ties(ranked.values(), dataset.kind)
    return PredictionFile(matrix.path, "scores", entries, None, notes, details)


def _are_probabilities(scores: NDArray[Any]) -> bool:
    sums = scores.sum(axis=-1, dtype=float)
    return bool(scores.min() >= 0 and np.allclose(sums, 1, rtol=0, atol=_PROBABILITY_TOLERANCE))


def _mean(views: NDArray[Any], are_probabilities: bool) -> NDArray[Any]:
    """Scores in the order of the views' mean probabilities."""
    views = views.astype(float)
    return views.mean(axis=0) if len(views) == 1 or are_probabilities else log_mean_softmax(views)


def _prediction(matrix: ImportedScores, key: str, row: int, ranked: Ranked) -> Prediction:
    answers = (ranked.prediction,) if ranked.prediction else ()
    where = f"{matrix.path}, row {row + 1}"
    return Prediction(key, where, answers, ranked.rank, video_to_text_rank=ranked.video_to_text_rank)


def _rank_videos(
    matrix: ImportedScores, ids: Sequence[str], dataset: Dataset, allow_missing: bool
) -> PredictionFile:
    """Rank in both directions among the evaluated samples alone, as a run does."""
    queries = {sample.id: sample for sample in dataset.test.samples}
    columns = _column_videos(matrix, ids, {sample.id: sample for sample in known_samples(dataset)})
    evaluated = {sample.video_id for sample in queries.values()}
    known = {sample.video_id for sample in known_samples(dataset)}
    if matrix.columns is not None and (unknown := [video[:80] for video in columns if video not in known]):
        problem = f"Columns of {matrix.path} that are no video of {dataset.name}: {first_few(unknown)}."
        check_missing(problem, "Check --task and --data", allow_missing=allow_missing)
    kept = [position for position, video in enumerate(columns) if video in evaluated]
    names = [columns[position] for position in kept]
    column = {video: position for position, video in enumerate(names)}
    if absent := [key for key in ids if key in queries and queries[key].video_id not in column]:
        raise InputError(f"{matrix.path} has no column for the video of {first_few(absent)}. Add each one.")
    first_rows = {key: row for row, key in reversed(list(enumerate(ids))) if key in queries}
    own: dict[str, list[int]] = defaultdict(list)
    for position, key in enumerate(first_rows):
        own[queries[key].video_id].append(position)
    rows = np.array(list(first_rows.values()), int)
    reverse = {video: best_rank(matrix.scores[rows, kept[column[video]]], own[video]) for video in own}
    ranked = [
        rank_target(row[kept], column[video], names)._replace(video_to_text_rank=reverse[video])
        if (video := queries[key].video_id if key in queries else "")
        else Ranked(None, None)
        for key, row in zip(ids, matrix.scores, strict=True)
    ]
    pairs = [(queries[k].video_id, r.prediction) for k, r in zip(ids, ranked, strict=True) if k in queries]
    order = ClassOrder(names, "the file's names" if matrix.columns is not None else "", noun="videos")
    notes = [
        *order_warnings(pairs, order, in_list_order=matrix.ids is None),
        *notes_on_ties(ranked, dataset.kind),
    ]
    if len(kept) < len(columns):
        notes.append(
            f"Videos that are not evaluated are left out of the gallery: {len(columns) - len(kept):,}."
        )
    entries = [_prediction(matrix, key, row, ranked[row]) for row, key in enumerate(ids)]
    details = {"gallery_size": len(names), "gallery_digest": digest(sorted(names))}
    return PredictionFile(matrix.path, "scores", entries, None, notes, details)


def _column_videos(matrix: ImportedScores, ids: Sequence[str], samples: Mapping[str, Sample]) -> list[str]:
    """Each column's video: as the file names it, or else the rows' videos, each where it first occurs."""
    if matrix.columns is not None:
        resolved = resolve_ids(matrix.columns, {sample.video_id for sample in samples.values()})
        videos = [resolved.get(name, name) for name in matrix.columns]
        if repeated := [video[:80] for video, count in Counter(videos).items() if count > 1]:
            raise InputError(
                f"{matrix.path} has several columns for {first_few(repeated)}. Keep one of each."
            )
        return videos
    videos = list(dict.fromkeys(samples[key].video_id if key in samples else key for key in ids))
    if len(videos) != matrix.scores.shape[1]:
        raise InputError(
            f"{matrix.path} has {matrix.scores.shape[1]:,} columns, and its rows are the captions of "
            f"{len(videos):,} videos. Give each video one column, or name the columns: "
            "numpy.savez(file, scores=scores, ids=ids, videos=videos)."
        )
    return videos
