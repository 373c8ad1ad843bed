"""Turning a file's predictions into each sample's answer and rank."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple

from fibbench.datasets.dataset import Dataset
from fibbench.errors import InputError
from fibbench.files import digest
from fibbench.task import Sample
from fibbench.terminal import did_you_mean
from fibbench.tools.score_file.id_lookup import resolve_ids
from fibbench.tools.score_file.predictions import Prediction, PredictionFile
from fibbench.tools.score_file.utd_files import infer_class_names

_MOST_RELABELLED = 0.05


class RankedAnswer(NamedTuple):
    """A sample's right answer, the model's best answer, and the rank of the right one."""

    target: str
    prediction: str | None
    rank: float | None
    video_to_text_rank: float | None = None


@dataclass
class RankedAnswers:
    """Every sample's `RankedAnswer`, with details and notes for the record."""

    by_id: dict[str, RankedAnswer]
    details: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


Answered = Sequence[tuple[Sample, Sequence[Prediction]]]


def rank_answers(
    predictions: PredictionFile, dataset: Dataset, answered: Answered, free_text: bool, seed: int
) -> RankedAnswers:
    """Rank each sample's right answer. With `free_text`, an unreadable answer is wrong, not an error."""
    if predictions.form == "utd-classification":
        return _by_hit_columns(predictions, dataset, answered)
    # In retrieval an id says what is right. Elsewhere only the list does.
    targets = {s.id: s.target or (s.video_id if dataset.kind.has_gallery else "") for s, _ in answered}
    answered = [(sample, entries) for sample, entries in answered if targets[sample.id]]
    if predictions.form == "scores":
        return RankedAnswers(
            {
                s.id: RankedAnswer(targets[s.id], next(iter(e.answers), None), e.rank, e.video_to_text_rank)
                for s, (e,) in answered
            }
        )
    reader = _AnswerReader(dataset, predictions, free_text or predictions.form == "lmms-eval")
    if predictions.form == "people":
        ranked = _by_vote(answered, targets, reader, seed)
    else:
        has_ranks = predictions.form not in ("answers", "lmms-eval")
        ranked = RankedAnswers(
            {s.id: _ranked(e, targets[s.id], reader.read(s, e), has_ranks) for s, (e,) in answered},
        )
    if predictions.form in ("answers", "people", "lmms-eval") and reader.unread:
        fate = "are not votes" if predictions.form == "people" else "count as wrong"
        ranked.notes.append(f"Answers that are empty or cannot be read {fate}: {reader.unread:,}.")
    return ranked


def _by_hit_columns(predictions: PredictionFile, dataset: Dataset, answered: Answered) -> RankedAnswers:
    names, relabelled = infer_class_names(
        (entry.target_index, sample.target) for sample, (entry,) in answered
    )
    if relabelled > _MOST_RELABELLED * len(answered):
        raise InputError(
            f"In {predictions.path}, the targets of {relabelled:,} of {len(answered):,} videos fit no order "
            f"of the classes of {dataset.name}, so it was made with other labels. Check --task and --data."
        )
    ranked = RankedAnswers({})
    for sample, (entry,) in answered:
        if target := sample.target or names.get(entry.target_index):
            named = names.get(entry.answers[0]) if entry.answers else None
            ranked.by_id[sample.id] = RankedAnswer(target, target if entry.rank == 1 else named, entry.rank)
    if relabelled:
        ranked.notes.append(
            f"Videos with another class in the file than in the list: {relabelled:,}. The file's hits count."
        )
    if unnamed := sum(answer.prediction is None for answer in ranked.by_id.values()):
        ranked.notes.append(
            f"Wrong predictions whose class the file does not prove stay unnamed: {unnamed:,}. "
            "No score depends on that."
        )
    return ranked


def _ranked(entry: Prediction, target: str, answers: Sequence[str | None], has_ranks: bool) -> RankedAnswer:
    best = answers[0] if answers else None
    if not has_ranks:
        return RankedAnswer(target, best, answers.index(target) + 1.0 if target in answers else None)
    # After a tie for first place, the target may be the prediction with any rank.
    if (entry.rank == 1 and best not in (None, target)) or (entry.rank is None and best == target):
        raise InputError(
            f"{entry.where}: the rank contradicts the prediction {best!r}, since the list's answer is "
            f"{target!r}. Check --task and --data."
        )
    return RankedAnswer(target, target if entry.rank == 1 else best, entry.rank)


def _by_vote(
    answered: Answered, targets: Mapping[str, str], reader: _AnswerReader, seed: int
) -> RankedAnswers:
    """The MovieFIB paper's vote: the commonest answer, and one at random where there is a tie."""
    ranked, alone, expected, drawn = RankedAnswers({}), [], [], 0
    for sample, entries in answered:
        target = targets[sample.id]
        votes = Counter(answer for entry in entries for answer in reader.read(sample, entry) if answer)
        most_voted = sorted(answer for answer, count in votes.items() if count == max(votes.values()))
        chosen = random.Random(digest(seed, sample.id)).choice(most_voted) if most_voted else None
        ranked.by_id[sample.id] = RankedAnswer(target, chosen, 1.0 if chosen == target else None)
        alone.append(votes[target] / len(entries))
        expected.append(1 / len(most_voted) if target in most_voted else 0)
        drawn += len(most_voted) > 1
    if answered:
        sizes = [len(entries) for _, entries in answered]
        ranked.details["vote"] = {
            "people": len({entry.person.casefold() for _, entries in answered for entry in entries}),
            "fewest_answers": min(sizes),
            "most_answers": max(sizes),
            "drawn": drawn,
            "expected_accuracy": round(100 * fmean(expected), 10),
            "one_person_accuracy": round(100 * fmean(alone), 10),
        }
    return ranked


class _AnswerReader:
    """Turns predictions into the task's own class names, video ids or words."""

    def __init__(self, dataset: Dataset, predictions: PredictionFile, free_text: bool) -> None:
        self.unread = 0
        self._dataset, self._free_text = dataset, free_text
        self._from_log = predictions.form == "lmms-eval"
        listed = dataset.listed
        self._names = {*listed.classes, *predictions.classes, *(sample.target for sample in listed.samples)}
        self._videos: dict[str, str] = {}
        if dataset.kind.has_gallery:
            self._names |= {sample.video_id for sample in dataset.test.samples}
            given = (answer for entry in predictions.entries for answer in entry.answers)
            self._videos = resolve_ids(given, self._names, one_spelling=predictions.form != "people")
        self._read_reply = dataset.kind.reply_reader(
            self._names if dataset.kind.has_classes else (), listed.class_texts
        )

    def read(self, sample: Sample, entry: Prediction) -> list[str | None]:
        answers = [self._read(sample, text, entry.where) if text else None for text in entry.answers]
        self.unread += not answers or answers[0] is None
        return answers

    def _read(self, sample: Sample, text: str, where: str) -> str | None:
        is_list = text.startswith(("['", '["')) or (
            text.startswith("[") and text.endswith("]") and "," in text
        )
        if is_list and not self._from_log:
            raise InputError(
                f"{where}: the prediction is a list written as text. Give it as the columns prediction_1, "
                "prediction_2 and so on, or as a list in JSON Lines."
            )
        if self._dataset.kind.has_gallery:
            answer = text if text in self._names else self._videos.get(text)
        else:
            answer = self._read_reply(sample, text)
        # Any word may fill a gap, so one that cannot be read is no sign of another task's file.
        if answer or self._free_text or self._dataset.kind.has_word_tables:
            return answer
        if text in sample.options:  # The question repeats this option, so the text names two.
            return None
        raise InputError(f"{where}: {self._why_not(text)}")

    def _why_not(self, text: str) -> str:
        said, task = f"the prediction {text[:80]!r}", self._dataset.name
        if self._dataset.kind.has_gallery:
            return f"{said} is no video of {task}, so the gallery was another. Check --task and --data."
        if self._dataset.kind.has_options:
            return (
                f"{said} is not one of the question's options. Write letters or texts, or indices alone. "
                "If the model answered in free text, --protocol generate counts such answers as wrong."
            )
        if text.isdecimal():
            return f"{said} is an index, and class orders differ. Give the model's classes as --classes FILE."
        return (
            f"{said} is no class of {task}.{did_you_mean(text, sorted(self._names))} "
            "If the model answered in free text, --protocol generate counts such answers as wrong."
        )
