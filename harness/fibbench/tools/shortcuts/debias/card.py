"""The data card of a splits file, and the sentences that the terminal shares with it.

A card holds no dataset sentence and no folder, so it can be published.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from fibbench.kinds import KINDS
from fibbench.report.comparison_tables import DROP_ALONE
from fibbench.report.markdown import escape
from fibbench.report.table import Cell, Column, Table
from fibbench.report.wording import LABEL_MEANINGS, chance_text, coverage_text, number, with_interval
from fibbench.terminal import first_few
from fibbench.tools.shortcuts.baselines import always_answering
from fibbench.tools.shortcuts.debias.diagnostics import Evidence

_MOST_CLASS_ROWS = 1_000
_ANSWER_ROWS = 30
_EMPTIED_NAMED = 20
_CREDIT = 'The method follows Shvetsova et al., "Unbiasing through Textual Descriptions", CVPR 2025.'
_LICENCE = "The ids and labels are those of the dataset's authors, under its licence."
_BY_CONSTRUCTION = (
    "The simple rules and any voters chose the split, so they are at chance by construction. The probes "
    "chose it too, but their figures on it come from new folds."
)
_BALANCE_LIMIT = (
    "only the measured cues are known to be at chance. A stronger model that sees no video, such as a "
    "language model, may still beat it."
)


def render_card(summary: Mapping[str, Any], splits_name: str, votes_name: str) -> str:
    """Write the card as Markdown."""
    blocks = [
        f"# {'UTD-style splits' if _follows_utd(summary) else 'Splits'} of {escape(summary['task'])}",
        escape(f"{splits_name} lists the ids of each split, and {votes_name} {_recorded(summary)}."),
        *(f"> **Warning:** {escape(warning)}" for warning in summary["warnings"]),
        *(f"> **{label.capitalize()}:** {LABEL_MEANINGS[label]}." for label in summary["labels"]),
        _bullets(outcome_lines(summary)),
        *(["## Audit", _bullets(summary["audit"])] if "audit" in summary else []),
        "## Evidence",
        _bullets(f"{heading}: {text}" for heading, text in evidence_lines(summary)),
        "Brackets are 95 % intervals. An overlap is what both splits have, as a share of what either has.",
        _BY_CONSTRUCTION if "balance" in summary else DROP_ALONE,
        "## How it was made",
        _bullets(_making(summary)),
        "The command:",
        _verbatim(summary["command"]),
        *_prompts(summary),
        *_class_counts(summary),
        *_balance_tables(summary),
        _LICENCE if "balance" in summary else f"{_CREDIT} {_LICENCE}",
    ]
    return "\n\n".join(blocks) + "\n"


def _recorded(summary: Mapping[str, Any]) -> str:
    return "the items that the text probe solves" if "probe" in summary["voters"][0] else "each item's votes"


def _follows_utd(summary: Mapping[str, Any]) -> bool:
    return "concept" in summary and "balance" not in summary


def splits_title(summary: Mapping[str, Any]) -> str:
    """Say in a few words which shortcut the splits remove."""
    if "balance" in summary:
        return "splits with the cues at chance"
    if "from_runs" in summary:
        return f"splits without what {' and '.join(summary['from_runs'])} can solve"
    if "concept" in summary:
        return f"UTD-style splits against {summary['concept']} ({summary['temporal']})"
    return "splits against the wording"


def outcome_lines(summary: Mapping[str, Any]) -> Iterator[str]:
    """Yield sentences that say how much the splits keep."""
    sizes = summary["sizes"]
    yield f"Kept {sizes['debiased']:,} of {sizes['full']:,} items ({number(summary['share_kept'])} %)."
    if summary["classes"]:
        noun, emptied = (
            "classes" if KINDS[summary["kind"]].has_classes else "answers",
            summary["emptied_classes"],
        )
        names = f": {first_few(emptied, _EMPTIED_NAMED)}" if emptied else ""
        yield f"{len(emptied):,} of {len(summary['classes']):,} {noun} lost everything{names}."
    if "debiased-balanced" in sizes:
        yield "The balanced split keeps as many, in the classes' own shares, so some may be given away."


def evidence_lines(summary: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield each diagnostic as a heading and a sentence."""
    yield from _balance_lines(summary["balance"]) if "balance" in summary else _voting_lines(summary)
    for name, overlap in summary["against"]["splits"].items() if summary["against"] else ():
        counted = (
            f"of {overlap['samples']:,} items shared with {summary['against']['source']}, {name} keeps "
            f"{overlap['kept_by_both']:,} in both, {overlap['only_here']:,} only here and "
            f"{overlap['only_there']:,} only there"
        )
        yield "Against", f"{counted}; {_overlap_text(overlap)}"


def _balance_lines(balance: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    check = balance["probes"][-1]
    strongest = max(balance["cues"], key=lambda cue: abs(cue["full"] - cue["chance"]))
    furthest = max(abs(cue["value"] - cue["chance"]) for cue in balance["cues"])
    yield (
        "Cues",
        f"the strongest, {strongest['name']}, gets {number(strongest['full'])} % on full and "
        f"{number(strongest['value'])} % on debiased. None is over {number(furthest)} points from chance "
        f"({chance_text(check['chance'])} %) there.",
    )
    yield (
        "Check",
        f"the text probe gets {number(check['full'])} % on full. Fitted afresh on debiased, in folds that "
        f"did not choose it, it gets {with_interval(check)} %.",
    )
    if balance["never_right"]:
        yield "Never right", f"{balance['never_right']:,} questions go because they offer such an option."
    yield "Limit", _BALANCE_LIMIT


def _voting_lines(summary: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    evidence = Evidence.of(summary)
    counts = evidence.vote_counts
    chance = chance_text(evidence.chance)
    alike = number(100 * (counts[0] + counts[-1]) / sum(counts))
    kappa = "undefined" if evidence.kappa is None else f"{evidence.kappa:.2f}"
    luck = f"{counts[-1]:,} removed, against {number(evidence.removed_by_luck)} with the answers shuffled"
    if evidence.kept_as_guesses:
        luck += f"; {evidence.kept_as_guesses:,} more that all got right stay, since some voter was guessing"
    right = f"{with_interval(evidence.accuracy)} % right on average"
    yield "Voters", f"the models that try the shortcut get {right}; chance is {chance} %."
    if evidence.commonest_answer:
        yield "Commonest answer", f"{always_answering(evidence.commonest_answer)}."
    if len(summary["voters"]) > 1:
        everyone = "both" if len(counts) == 3 else f"all {len(counts) - 1}"
        yield (
            "Agreement",
            f"{everyone} vote alike on {alike} % of items; Fleiss' kappa is {kappa}, where luck gives 0 and "
            "full agreement 1.",
        )
    if pairs := evidence.voter_overlap:
        unrelated = number(pairs["by_chance"])
        yield (
            "Overlap",
            f"what two voters would remove overlaps by {number(pairs['value'])} % ({unrelated} % if "
            "unrelated).",
        )
    yield "Luck", f"{luck}."
    if evidence.next_seed:
        yield f"Seed {summary['seed'] + 1}", _overlap_text(evidence.next_seed)
    else:
        yield "Seeds", "these voters draw nothing at random, so every seed gives this split."
    if baseline := evidence.outsider:
        scores = [
            f"{with_interval(value)} % on {name}" for name, value in baseline["accuracy"].items() if value
        ]
        yield "Bias left", f"a voter that took no part ({baseline['name']}) gets {', '.join(scores)}."
        if control := baseline.get("random_subsets"):
            yield "Control", f"on random subsets as large as debiased, it gets {with_interval(control)} %."


def evidence_table(summary: Mapping[str, Any] | None) -> Table:
    """Lay out the diagnostics, if any are known."""
    table = Table([Column(), Column()])
    for title, text in evidence_lines(summary) if summary else ():
        table.add(Cell(title, bold=True), text[0].upper() + text[1:])
    return table


def _overlap_text(overlap: Mapping[str, Any]) -> str:
    kept, removed = overlap["kept_overlap"], overlap["removed_overlap"]
    if kept is None or removed is None:
        return f"both splits keep {'nothing' if kept is None else 'everything'}."
    return (
        f"the kept items overlap by {number(kept)} % ({number(overlap['kept_overlap_by_chance'])} % if "
        f"unrelated), the removed ones by {number(removed)} %."
    )


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {escape(line)}" for line in lines)


def _verbatim(text: str) -> str:
    return "\n".join(f"    {line}" for line in text.splitlines())


def _making(summary: Mapping[str, Any]) -> Iterator[str]:
    yield f"Method: {summary['method']}"
    yield f"Rule: {summary['rule']}"
    if summary.get("voter_keys"):
        yield "The file remembers the models that made it. Their own scores on it are marked as circular."
    for title, key in (("Test items", "coverage"), ("Training items", "train_coverage")):
        if summary[key]:
            yield f"{title}: {coverage_text(summary[key])}."
    if embedder := summary.get("embedder"):
        descriptions = summary["descriptions"]
        yield f"Shortcut: {summary['concept']}, in the temporal set-up {summary['temporal']}."
        yield f"Embedder: {_with_revision(embedder['name'], embedder['revision'])}, in {embedder['dtype']}."
        if "models" not in descriptions:
            yield f"Descriptions: {descriptions['source']}. Their models and prompts are not on record."
        for role, name in descriptions.get("models", {}).items():
            describer = "Tagger" if "tagger" in descriptions else "Describer"
            job = (
                f"{describer} of {descriptions['frames']} frames a video"
                if role == "vlm"
                else "Extractor of concepts"
            )
            yield f"{job}: {_with_revision(name, descriptions['revisions'][role])}."
    yield f"fibbench {summary['fibbench']}, seed {summary['seed']}."


def _with_revision(name: str, revision: str | None) -> str:
    return f"{name} (revision {revision[:12]})" if revision else name


def _prompts(summary: Mapping[str, Any]) -> Iterator[str]:
    if "embedder" not in summary:
        return
    yield "## Prompts"
    for key, title in (("instruction", "descriptions"), ("caption_instruction", "captions")):
        said = dict.fromkeys(voter[key] for voter in summary["voters"] if key in voter)
        if any(said):
            yield f"The embedder's instructions for {title}:"
            yield _verbatim("\n".join(text or "(its own prefix alone)" for text in said))
    for concept, prompt in summary["descriptions"].get("prompts", {}).items():
        yield f"The prompt for {escape(concept)}; the splits file has any worked examples:"
        yield _verbatim(json.dumps({k: v for k, v in prompt.items() if k != "examples"}, indent=1))


def _class_counts(summary: Mapping[str, Any]) -> Iterator[str]:
    rows, has_classes = list(summary["classes"].items()), KINDS[summary["kind"]].has_classes
    if not rows:
        return
    yield "## Class counts"
    if not has_classes or len(rows) > _MOST_CLASS_ROWS:
        rows = sorted(rows, key=lambda row: row[1]["debiased"] - row[1]["full"])[:_ANSWER_ROWS]
        yield f"The {len(rows)} that lost most. The votes file has them all."
    heads = ["class" if has_classes else "answer", *summary["sizes"]]
    yield _table(heads, ([name, *map(str, counts.values())] for name, counts in rows))


def _balance_tables(summary: Mapping[str, Any]) -> Iterator[str]:
    if "balance" not in summary:
        return
    balance = summary["balance"]
    yield "## Cues"
    yield _table(
        ["% right", "full", "debiased", "chance on debiased"],
        (
            [cue["name"], *(number(cue[key]) for key in ("full", "value", "chance"))]
            for cue in [*balance["cues"], *balance["probes"]]
        ),
    )
    if balance["categories"]:
        yield "## Category counts"
        rows = ([name, *map(str, counts.values())] for name, counts in balance["categories"].items())
        yield _table(["category", *summary["sizes"]], rows)


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Lay out names in the first column, and numbers in the others."""
    table = [heads, ["---", *["---:"] * (len(heads) - 1)]]
    table += [[escape(name), *numbers] for name, *numbers in rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in table)
