"""Which class each column or index stands for, and the signs that this order is wrong."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fibbench.datasets.dataset import Dataset
from fibbench.errors import InputError
from fibbench.replies import ClassReader
from fibbench.sources import read_class_lines, read_json
from fibbench.terminal import first_few, inform
from fibbench.tools.score_file.predictions import PredictionFile
from fibbench.tools.score_file.sample_match import known_samples, task_ids
from fibbench.tools.score_file.score_matrix import ImportedScores

_FEWEST_TO_SHOW_A_SWAP = 10


@dataclass(frozen=True)
class ClassOrder:
    """The class of each column or index, in the task's spelling."""

    names: Sequence[str]
    origin: str
    """Where the order comes from, for the record."""
    numbered_from: int = 0
    notes: Sequence[str] = ()
    noun: str = "classes"


def task_classes(dataset: Dataset) -> list[str]:
    """List the classes in the task's own order, which is its class file's where it has one."""
    listed = dataset.listed
    return list(listed.classes) or sorted({sample.target for sample in listed.samples}, key=str.casefold)


def read_class_order(path: Path, dataset: Dataset) -> ClassOrder:
    """Read `--classes`: lines or a table of classes, a JSON list, or a JSON map of names and indices."""
    if not dataset.kind.has_classes:
        raise InputError(f"{dataset.name} is a {dataset.kind} task, which has no classes. Drop --classes.")
    by_index = _json_classes(path) if path.suffix.lower() == ".json" else read_class_lines(path)
    first = min(by_index, default=0)
    if not by_index or first > 1 or max(by_index) != first + len(by_index) - 1:
        raise InputError(f"{path} must list classes, numbered from 0 or 1 without a gap, or with no numbers.")
    names = [by_index[index] for index in sorted(by_index)]
    return replace(named_order(names, dataset, path, f"--classes {path.name}"), numbered_from=first)


def _json_classes(path: Path) -> dict[int, str]:
    content = read_json(path)
    pairs = list(content.items()) if isinstance(content, dict) else []
    if isinstance(content, list):
        pairs = list(enumerate(content))
    elif all(str(index).isdecimal() for _, index in pairs):
        pairs = [(index, name) for name, index in pairs]
    by_index = {int(index): name for index, name in pairs if str(index).isdecimal() and isinstance(name, str)}
    if len(by_index) < len(pairs):
        raise InputError(f"{path} is neither a list of classes nor a map that gives each its own index.")
    return by_index


def named_order(given: Sequence[str], dataset: Dataset, path: Path, origin: str) -> ClassOrder:
    """Spell names as the task does. A name that the task lacks stays, as a class that is never right."""
    classes = task_classes(dataset)
    read = ClassReader(classes, dataset.listed.class_texts).named
    names = [next(iter(read(name)), name) for name in given]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{path} repeats classes: {first_few(repeated)}. List each once.")
    extra = [name[:60] for name in names if name not in set(classes)]
    if absent := sorted({sample.target for sample in dataset.test.samples} - {"", *names}):
        others = f" It has these instead: {first_few(extra)}." if extra else ""
        raise InputError(
            f"{path} lacks classes of {dataset.name}: {first_few(absent)}.{others} Check --task."
        )
    notes = [f"Classes that the task lacks, and that can only be wrong: {first_few(extra)}."] if extra else []
    if unscored := sorted(set(classes) - set(names)):
        notes.append(
            f"Classes of the task that have no score, which can raise accuracy: {first_few(unscored)}."
        )
    return ClassOrder(names, origin, notes=notes)


def column_order(matrix: ImportedScores, dataset: Dataset, given: ClassOrder | None) -> ClassOrder:
    """Name a matrix's columns: by the file's own names, by `--classes`, or else in the task's order."""
    if matrix.columns is not None:
        return named_order(matrix.columns, dataset, matrix.path, "the file's names")
    order = given or ClassOrder(task_classes(dataset), "the task's own")
    if (width := matrix.scores.shape[-1]) != len(order.names):
        whose = "--classes lists" if given else f"{dataset.name} has"
        raise InputError(
            f"{matrix.path} has {width:,} columns, and {whose} {len(order.names):,} classes. Give the "
            "class of each column, one a line, as --classes FILE."
        )
    if not given:
        inform(f"The columns follow the classes of {dataset.name}: {first_few(order.names, 3)}.")
    return order


def check_targets(matrix: ImportedScores, listed: Sequence[str | None], order: ClassOrder) -> list[str]:
    """Refuse an order that the file's own targets contradict. `listed` is each row's class in the task."""
    if matrix.targets is None or len(matrix.targets) != len(listed):
        return []
    if matrix.columns is not None and matrix.ids is not None:  # Names leave no order to doubt.
        return []
    by_index: dict[int, Counter[str]] = defaultdict(Counter)
    for index, name in zip(matrix.targets, listed, strict=True):
        if name:
            by_index[index][name] += 1
    # A table's labels may count from 1, as a class file does.
    named = dict(enumerate(order.names, int(0 not in by_index and len(order.names) in by_index)))
    for index, names in sorted(by_index.items()):
        if 2 * names[named.get(index, "")] < names.total():
            rows = "" if matrix.ids is not None else " If its rows are in another order, give --ids FILE."
            raise InputError(
                f"The labels in {matrix.path} contradict the order of classes ({order.origin}): most rows "
                f"with the label {index} are {names.most_common(1)[0][0]} in the task's list, not "
                f"{named.get(index, 'a class past the last')}.\n"
                f"Give the model's classes, in its order, as --classes FILE.{rows}"
            )
    others = sum(names.total() - names[named[index]] for index, names in by_index.items())
    return [f"Rows with another label than in the task's list, which counts: {others:,}."] if others else []


def with_class_names(predictions: PredictionFile, order: ClassOrder, dataset: Dataset) -> PredictionFile:
    """Replace the class indices among a table's predictions by names."""
    used = {
        index for entry in predictions.entries for index in map(_index, entry.answers) if index is not None
    }
    if not used:
        raise InputError(f"{predictions.path} holds neither class indices nor scores. Drop --classes.")
    first = _first_index(predictions.path, used, order)
    named = dict(enumerate(order.names, first))
    entries = []
    for entry in predictions.entries:
        indices = list(map(_index, entry.answers))
        if outside := [index for index in indices if index is not None and index not in named]:
            raise InputError(
                f"{entry.where}: the index {outside[0]} is not among the {len(named):,} classes, which count "
                f"from {first}. Check --classes. For indices from 1, number its lines from 1."
            )
        answers = (text if i is None else named[i] for text, i in zip(entry.answers, indices, strict=True))
        entries.append(replace(entry, answers=tuple(answers)))
    details = {**predictions.details, "class_order": order.origin, "first_index": first}
    samples = known_samples(dataset)
    targets = {sample.id: sample.target for sample in samples}
    ids = task_ids(predictions.path, [entry.id for entry in entries], samples)
    pairs = [
        (targets[k], e.answers[0]) for k, e in zip(ids, entries, strict=True) if k in targets and e.answers
    ]
    warnings = order_warnings(pairs, order, in_list_order=predictions.in_list_order)
    notes = [*predictions.notes, *order.notes, *warnings]
    return replace(predictions, entries=entries, notes=notes, details=details, classes=order.names)


def _index(text: str) -> int | None:
    whole = text.removesuffix(".0")
    return int(whole) if whole.isdecimal() and len(whole) < 10 else None


def _first_index(path: Path, used: set[int], order: ClassOrder) -> int:
    """Whether indices count from 0 or from 1. A model's count from 0, even where its class file does not."""
    if order.numbered_from == 0 or 0 in used:
        return 0
    if len(order.names) in used:
        return 1
    raise InputError(
        f"The classes are numbered from 1, and the indices in {path} may count from 0 or from 1. For indices "
        "from 0, give --classes a file of names alone. Otherwise subtract 1 from each, too."
    )


def order_warnings(
    pairs: Iterable[tuple[str, str | None]], order: ClassOrder, *, in_list_order: bool
) -> list[str]:
    """Warn where pairs of a target and a prediction look as if an order were wrong."""
    counts = Counter(pairs)
    doubts = [] if order.origin == "the file's names" else [f"the order of the {order.noun}"]
    doubts += ["the order of the rows (--ids)"] if in_list_order else []
    if not (counts and doubts):
        return []
    hint = " --classes FILE gives the model's own." if order.noun == "classes" else ""
    advice = f"Check {' and '.join(doubts)}.{hint}"
    total, right = counts.total(), sum(n for (target, answer), n in counts.items() if target == answer)
    chance = 1 / len(order.names)
    # A wrong order leaves a few classes in place, so a little above chance is still suspect.
    limit = chance + max(3 * math.sqrt(chance * (1 - chance) / total), min(2 * chance, 0.05))
    if right / total <= limit and right < total:
        return [f"Accuracy is {100 * right / total:.1f} %, near chance ({100 * chance:.1f} %). {advice}"]
    sizes = Counter(target for target, _ in counts.elements())
    mostly = {t: a for (t, a), n in counts.items() if 2 * n > sizes[t] >= _FEWEST_TO_SHOW_A_SWAP}
    swapped = [f"{a} and {b}" for a, b in mostly.items() if b and a < b and mostly.get(b) == a]
    return (
        [f"Classes that are mostly taken for each other: {first_few(swapped)}. {advice}"] if swapped else []
    )
