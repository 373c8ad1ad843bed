"""`audit`: carrying it out, writing its files, and showing it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fibbench.records.csv_text import to_csv
from fibbench.report.display import Block, Displayed, as_html
from fibbench.report.wording import number, with_interval
from fibbench.tools.shortcuts.audit.card import figures_of, render_card
from fibbench.tools.shortcuts.audit.examples import Example
from fibbench.tools.shortcuts.audit.findings import Finding, findings_of
from fibbench.tools.shortcuts.audit.folder import CARD, ITEMS, JSON, LABELS, PAGE, SPLITS, AuditFolder
from fibbench.tools.shortcuts.audit.items import items_csv, rank_items
from fibbench.tools.shortcuts.audit.page import AuditPage
from fibbench.tools.shortcuts.audit.report import AuditReport, as_json
from fibbench.tools.shortcuts.audit.screen import Outcome, everything, first_screen
from fibbench.tools.shortcuts.audit.steps import Audit
from fibbench.tools.shortcuts.audit.verdict import Verdict
from fibbench.tools.shortcuts.debias.splits_files import SplitsFiles
from fibbench.tools.shortcuts.study import Study

if TYPE_CHECKING:
    from pandas import DataFrame

SCHEMA = 1
_CLEAN = "The benchmark is clean by every check that ran, so it needs no split and gets no verdict."
_TOO_FEW = (
    "With so few independent items, a shortcut that gets {} % could go unseen. Add items about other videos."
)
_NO_VOTERS = (
    "There is no split and so no verdict, since nothing could vote on what was found. The checks that "
    "did not run say what to add. An intact run votes only if --voter names it."
)


@dataclass(frozen=True, repr=False)
class AuditResult(Displayed):
    """An audit: what it measured, its findings with the worst first, and its files."""

    report: AuditReport
    findings: Sequence[Finding]
    examples: Sequence[Sequence[Example]]
    """Each finding's."""
    files: dict[str, str]
    digests: dict[str, Any]
    """The hashes by which a later audit knows this one."""

    @property
    def verdict(self) -> str | None:
        """`ready` or `not ready`; `None` if there is no split."""
        return self.report.split.verdict if self.report.split else None

    @property
    def path(self) -> Path | None:
        """The splits file that the audit made, if it made one. Any `splits` keyword takes it."""
        return Path(self.files["splits"]) if "splits" in self.files else None

    @property
    def notes(self) -> list[str]:
        """The warnings about the data and the descriptions."""
        return [*self.report.notes, *(self.report.bias.notes if self.report.bias else ())]

    @property
    def outcome(self) -> Outcome:
        """The verdict on the split, or why there is none."""
        split = self.report.split
        if split:
            source = f" for your {split.source}" if self.report.judged == "given" else ""
            return Outcome(f"Verdict: {split.verdict}{source}", split.summary, split.reasons)
        if self.findings or self.report.no_split:
            return Outcome("No split", self.report.no_split or _NO_VOTERS, [])
        highest = max(level.high or 0 for level in self.report.levels)
        if highest > (100 + self.report.chance) / 2:
            return Outcome("Too few to tell", _TOO_FEW.format(number(highest)), [])
        return Outcome("Clean", _CLEAN, [])

    @property
    def summary(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {
            "schema": SCHEMA,
            **as_json(self.report),
            "findings": [finding.summary for finding in self.findings],
            "verdict": self.verdict,
            "summary": self.outcome.summary,
            "reasons": list(self.outcome.reasons),
            "warnings": [*(finding.sentence for finding in self.findings), *self.notes],
            "files": self.files,
            "digests": self.digests,
        }

    def to_pandas(self) -> DataFrame:
        """Give a row for each finding, the worst first."""
        from pandas import DataFrame

        columns = ["severity", "name", "sentence", "examples", "advice", "value", "low", "high", "chance"]
        return DataFrame([finding.summary for finding in self.findings], columns=columns)

    def blocks(self, verbose: bool = False) -> Sequence[Block]:
        """List what fits one screen or, with `verbose`, all that the audit found and its files."""
        if verbose:
            found = everything(self.report, self.findings, self.examples, self.outcome, self.notes)
            return [*found, *(f"{name}: {path}" for name, path in self.files.items())]
        return first_screen(self.report, self.findings, self.outcome, self.notes, Path(self.files["page"]))

    def _repr_html_(self) -> str:
        """Show everything, since a notebook is not bound to one screen."""
        return as_html(self.blocks(verbose=True))


def write_audit(study: Study) -> AuditResult:
    """Carry out an audit, and write its page, its JSON, its card, its table of items and any splits."""
    audit = Audit(study)
    folder = AuditFolder(study)
    report = audit.carry_out(folder.path)
    findings = findings_of(report, audit.cues)
    items = rank_items(audit.cues.samples, findings)
    samples = {sample.id: sample for sample in audit.cues.samples}
    examples = [
        [Example.of(samples[key], each.picks.get(key, ()), each.rules_out) for key in each.examples]
        for each in findings
    ]
    card = render_card(figures_of(report, findings, study), _split_on_card(report))
    texts = {"items": (ITEMS, items_csv(items)), "audit_card": (CARD, card)}
    if audit.labels:
        texts["labels"] = (LABELS, to_csv([("id", "least_input"), *audit.labels.items()]))
    files = {"page": str(folder.path / PAGE), "json": str(folder.path / JSON)}
    with folder.staging() as staged:
        for key, (name, text) in texts.items():
            (staged / name).write_text(text, "utf-8", "replace")
            files[key] = str(folder.path / name)
        if audit.made:
            SplitsFiles(staged / SPLITS).write(audit.made, list(_card_lines(report.splits["made"])))
            files |= SplitsFiles(folder.path / SPLITS).paths
        result = AuditResult(report, findings, examples, files, folder.digests(staged))
        page = AuditPage(report, findings, examples, result.outcome, result.notes, items, files)
        page.write(staged / PAGE)
        folder.commit(staged, result.summary, audit.made)
    return result


def _split_on_card(report: AuditReport) -> str:
    """Give the split's size and verdict. Its reasons may quote answers, so they stay off the card."""
    split = report.split
    if split is None:
        return ""
    return f"It keeps {split.sizes['debiased']:,} of {split.sizes['full']:,} items. Verdict: {split.verdict}."


def _card_lines(split: Verdict) -> Iterator[str]:
    yield f"Verdict: {split.verdict}. {split.summary}"
    yield from split.reasons
    for name, model in split.models.items():
        yield (
            f"{name} ({model['role']}) gets {with_interval(model['full'])} % on full, and drops by "
            f"{with_interval(model['drop'])}."
        )
    for judge, gap in split.drop_differences.items():
        yield f"The drop of {split.shortcut_model} less that of {judge} is {with_interval(gap)} points."
    yield from (f"Not checked. {line}" for line in split.not_checked)
