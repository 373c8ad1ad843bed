"""What `debias` found, in the sentences that the terminal and the data card share."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from fibbench.report.wording import number, with_interval
from fibbench.terminal import first_few

_EMPTIED_NAMED = 20


def warnings_about(found: Mapping[str, Any]) -> Iterator[str]:
    evidence, sizes = found["evidence"], found["sizes"]
    accuracy, outsider = evidence["accuracy"], evidence["outsider"]
    if not evidence["above_chance"]:
        yield (
            f"The voters are no better than chance: they get {with_interval(accuracy)} % right, and chance "
            f"is {number(evidence['chance'])} %. Either there is no such shortcut, or these texts, models "
            "and samples cannot show it. Do not take this split for free of bias."
        )
    elif sizes["debiased"] == sizes["full"]:
        yield "Nothing is removed: there is no sample that all the voters are sure and right about."
    if outsider["accuracy"]["full"]["low"] > accuracy["high"]:
        yield (
            f"The voters miss part of the shortcut: they get {number(accuracy['value'])} % right, where "
            f"{outsider['name']} gets {number(outsider['accuracy']['full']['value'])} %."
        )
    if not sizes["debiased"]:
        yield "The text gives every sample away. The debiased split is empty, so no model has a score on it."


def outcome_lines(summary: Mapping[str, Any]) -> Iterator[str]:
    sizes = summary["sizes"]
    yield f"Kept {sizes['debiased']:,} of {sizes['full']:,} samples ({number(summary['share_kept'])} %)."
    if summary["classes"]:
        noun, emptied = "answers" if summary["kind"] == "fill-in" else "classes", summary["emptied_classes"]
        names = f": {first_few(emptied, _EMPTIED_NAMED)}" if emptied else ""
        yield f"{len(emptied):,} of {len(summary['classes']):,} {noun} lost everything{names}."
    if "debiased-balanced" in sizes:
        yield "The balanced split keeps as many, in the classes' own shares, so some may be given away."


def evidence_lines(summary: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Each with its heading."""
    evidence = summary["evidence"]
    counts, chance = evidence["vote_counts"], number(evidence["chance"])
    alike = number(100 * (counts[0] + counts[-1]) / sum(counts))
    kappa = "undefined" if evidence["kappa"] is None else f"{evidence['kappa']:.2f}"
    luck = f"{counts[-1]:,} removed, against {number(evidence['removed_by_luck'])} with the answers shuffled"
    if guesses := evidence["kept_as_guesses"]:
        luck += f"; {guesses:,} more that all got right stay, since some voter was guessing"
    yield "Voters", f"{with_interval(evidence['accuracy'])} % right on average; chance is {chance} %."
    yield "Agreement", f"all {len(counts) - 1} vote alike on {alike} % of samples; Fleiss' kappa is {kappa}."
    yield "Luck", f"{luck}."
    if seeds := evidence["next_seed"]:
        yield f"Seed {summary['seed'] + 1}", _overlap_text(seeds)
    else:
        yield "Seeds", "these voters draw nothing at random, so every seed gives this split."
    outsider = evidence["outsider"]
    scores = [f"{with_interval(value)} % on {name}" for name, value in outsider["accuracy"].items() if value]
    yield "Bias left", f"a voter that took no part ({outsider['name']}) gets {', '.join(scores)}."
    for name, overlap in summary["against"]["splits"].items() if summary["against"] else ():
        counted = (
            f"of {overlap['samples']:,} samples shared with {summary['against']['source']}, {name} keeps "
            f"{overlap['kept_by_both']:,} in both, {overlap['only_here']:,} only here and "
            f"{overlap['only_there']:,} only there"
        )
        yield "Against", f"{counted}; {_overlap_text(overlap)}"


def _overlap_text(overlap: Mapping[str, Any]) -> str:
    kept, removed = overlap["kept_overlap"], overlap["removed_overlap"]
    if kept is None or removed is None:
        return f"both splits keep {'nothing' if kept is None else 'everything'}."
    return (
        f"the kept samples overlap by {number(kept)} % ({number(overlap['kept_overlap_by_chance'])} % by "
        f"chance), the removed ones by {number(removed)} %."
    )
