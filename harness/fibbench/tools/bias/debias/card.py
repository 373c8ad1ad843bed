"""The data card of a splits file. It holds no dataset sentence and no folder, so it can be published."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from fibbench.report.markdown import escape
from fibbench.report.wording import LABEL_MEANINGS, coverage_text
from fibbench.tools.bias.debias.findings import evidence_lines, outcome_lines

_MOST_CLASS_ROWS = 1_000
_ANSWER_ROWS = 30
_CREDIT = (
    'The method follows Shvetsova et al., "Unbiasing through Textual Descriptions", CVPR 2025. '
    "The ids and labels are those of the dataset's authors, under its licence."
)


def render_card(summary: Mapping[str, Any], splits_name: str, votes_name: str) -> str:
    blocks = [
        f"# UTD-style splits of {escape(summary['task'])}",
        escape(f"{splits_name} lists the ids of each split, and {votes_name} each sample's votes."),
        *(f"> **Warning:** {escape(warning)}" for warning in summary["warnings"]),
        *(f"> **{label.capitalize()}:** {LABEL_MEANINGS[label]}." for label in summary["labels"]),
        _bullets(outcome_lines(summary)),
        "## Evidence",
        _bullets(f"{heading}: {text}" for heading, text in evidence_lines(summary)),
        "Brackets are 95 % intervals. An overlap is what both splits have, as a share of what either has.",
        "## How it was made",
        _bullets(_making(summary)),
        "The command:",
        _verbatim(summary["command"]),
        *_prompts(summary),
        *_class_counts(summary),
        _CREDIT,
    ]
    return "\n\n".join(blocks) + "\n"


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {escape(line)}" for line in lines)


def _verbatim(text: str) -> str:
    return "\n".join(f"    {line}" for line in text.splitlines())


def _making(summary: Mapping[str, Any]) -> Iterator[str]:
    yield f"Method: {summary['method']}"
    yield f"Rule: {summary['rule']}"
    for title, key in (("Test samples", "coverage"), ("Training samples", "train_coverage")):
        if summary[key]:
            yield f"{title}: {coverage_text(summary[key])}."
    if embedder := summary.get("embedder"):
        descriptions = summary["descriptions"]
        yield f"Shortcut: {summary['concept']}, in the temporal set-up {summary['temporal']}."
        yield f"Embedder: {_with_revision(embedder['name'], embedder['revision'])}, in {embedder['dtype']}."
        if "models" not in descriptions:
            yield f"Descriptions: {descriptions['source']}. Their models and prompts are not on record."
        for role, name in descriptions.get("models", {}).items():
            job = (
                f"Describer of {descriptions['frames']} frames a video"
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
    rows, noun = list(summary["classes"].items()), "class"
    if not rows:
        return
    yield "## Class counts"
    if summary["kind"] == "fill-in" or len(rows) > _MOST_CLASS_ROWS:
        noun = "answer" if summary["kind"] == "fill-in" else noun
        rows = sorted(rows, key=lambda row: row[1]["debiased"] - row[1]["full"])[:_ANSWER_ROWS]
        yield f"The {len(rows)} that lost most. The votes file has them all."
    table = [[noun, *summary["sizes"]], ["---", *["---:"] * len(summary["sizes"])]]
    table += [[escape(name), *map(str, counts.values())] for name, counts in rows]
    yield "\n".join(f"| {' | '.join(cells)} |" for cells in table)
