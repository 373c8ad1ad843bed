"""An audit's first sentence and its tables, which its page and the terminal both show."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from fibbench.report.comparison_tables import DROP_ALONE, RANDOM_SUBSETS, controls_table
from fibbench.report.survey import Score
from fibbench.report.table import Cell, Column, Table, numeric
from fibbench.report.wording import capitalised, chance_text, counted, labelled, number, p_value
from fibbench.scoring.metrics import METRIC_NAMES
from fibbench.tools.shortcuts.audit import ladder
from fibbench.tools.shortcuts.audit.advice import INPUTS, method_of
from fibbench.tools.shortcuts.audit.cues import FAULT_WORDING, RULE_WORDING, Cue, CueScore
from fibbench.tools.shortcuts.audit.report import AuditReport, JudgedSplit
from fibbench.tools.shortcuts.audit.retest import KeptCue, KeptRule
from fibbench.tools.shortcuts.audit.text_bias import TextBias
from fibbench.tools.shortcuts.bias.heat_map import MEASURE_NAMES
from fibbench.tools.shortcuts.debias.card import evidence_table, splits_title

NO_FINDING = "No shortcut was found by the checks that ran."
LEVEL_NAMES = {
    ladder.OPTIONS: "Options alone",
    ladder.TEXT: "Text",
    ladder.ONE_FRAME: "One frame",
    ladder.ANY_ORDER: "Frames in any order",
}


def ladder_sentence(report: AuditReport) -> str:
    """Say how far the strongest method gets with less than the video, and how that compares with a run."""
    run = report.intact_run
    above = [level for level in report.levels if level.alarm]
    if above:
        # Of equals, the first needs the least input.
        best = max(above, key=lambda level: round((level.value or 0) - level.chance, 8))
        sentence = (
            f"{capitalised(INPUTS[best.name])}, a model gets {number(best.value or 0)} %, where "
            f"chance is {chance_text(best.chance)} %."
        )
        if run and best.share_of_lead:
            share = best.share_of_lead["value"]
            sentence += f" That is {share:.0f} % of the lead over chance that {run.name} has on whole videos."
    else:
        sentence = (
            f"On the whole set, no measured level of input beats chance ({chance_text(report.chance)} %)."
        )
    if run and run.reached_by:
        sentence += f" What a model gets {INPUTS[run.reached_by]} cannot be told from that run, or beats it."
    return sentence


def scored_items(report: AuditReport) -> str:
    """Say how many items there are, and what the figures measure."""
    return f"{counted(report.n, 'item')}, {METRIC_NAMES[report.metric]} in percent"


def level_remark(level: ladder.Level, *, short: bool = False) -> str:
    """Name a measured level's method, with the share of the intact run's lead over chance that it reaches.

    A `short` remark names the method only if there is nothing else to say.
    """
    share = level.share_of_lead
    if (level.value or 0) <= level.chance + 1e-9:
        return "no better than guessing"
    if not level.alarm:
        return "may be luck" if short else f"{method_of(level)}; may be luck"
    if not share:
        return method_of(level)
    reached = f"{share['value']:.0f} [{share['low']:.0f}, {share['high']:.0f}] % of the lead"
    return reached if short else f"{reached}; {method_of(level)}"


def finding_tables(report: AuditReport, categories: bool) -> Iterator[Table]:
    """Yield a table for each check that ran, and with `categories` one of the cues in each."""
    if report.cues:
        yield _cue_table(report.cues)
    if categories and any(cue.categories for cue in report.cues.values()):
        yield _category_table(report.cues)
    if report.bias:
        yield _bias_table(report.bias, report.bias_scores)
    if report.least_input:
        yield _input_table(report)


def split_tables(report: AuditReport) -> Iterator[Table]:
    """Yield the evidence on each split."""
    for split in report.splits.values():
        yield from _split_tables(split)


def _cue_cells(cue: CueScore) -> list[Cell | str]:
    # A fault of the lists is counted, and no guess is set beside it.
    chance = chance_text(cue.chance if cue.count is None else None)
    return [Cell.of(cue.score), chance, Cell("alarm" if cue.alarm else "", bold=True)]


def _meaning(name: str, cue: Cue) -> str:
    if name in FAULT_WORDING:
        return f"Items that {FAULT_WORDING[name]}"
    return RULE_WORDING[name].format(answer=cue.answer).removesuffix(",")


def _cue_table(cues: Mapping[str, Cue]) -> Table:
    table = Table([Column("cue"), *numeric("%", "chance"), Column(), Column("meaning")], title="Every cue")
    for name, cue in cues.items():
        table.add(name, *_cue_cells(cue), _meaning(name, cue))
    table.notes.append(
        "A cue raises an alarm if its interval lies above chance or, for a rule that can rule options out, "
        "below. The intervals are widened so that, with no cue, at most one audit in twenty raises one."
    )
    if "text_probe" in cues and cues["text_probe"].score["high"] < cues["text_probe"].chance:
        table.notes.append(
            "A probe below chance is no shortcut: cross-validation gives that on balanced answers."
        )
    return table


def _category_table(cues: Mapping[str, Cue]) -> Table:
    table = Table(
        [Column("category"), Column("cue"), *numeric("n", "%", "chance"), Column()],
        title="Every cue, by category",
    )
    for category in next(iter(cues.values())).categories:
        for name, cue in cues.items():
            own = cue.categories[category]
            table.add(category, name, f"{own.n:,}", *_cue_cells(own))
    return table


def _bias_table(bias: TextBias, scores: Mapping[str, Score]) -> Table:
    table = Table(
        [Column("bias"), *numeric("% right", "chance")],
        title=f"From descriptions of the frames: {bias.concept} ({bias.temporal})",
    )
    for measure, score in scores.items():
        table.add(MEASURE_NAMES[measure], Cell.of(score.figure), chance_text(score.chance))
    table.notes.append(f"Descriptions: {bias.descriptions}. Embedder: {bias.embedder}.")
    return table


def _input_table(report: AuditReport) -> Table:
    columns = [Column("input"), *numeric("runs that count", "least for", "% of items")]
    table = Table(columns, title="The least input that solves each item")
    for name, level in report.least_input.items():
        table.add(
            name,
            f"{level.runs_counted} of {level.runs}" if level.runs else "",
            f"{level.count:,}",
            Cell.of(level.score),
        )
    table.notes.append(
        "A run counts if it beats chance and the commonest class or word. An input solves an item if all "
        "its runs that count are right. A run can be right by luck, so a single label is no proof. "
        "`none of these` includes what no run solves at all."
    )
    return table


def _kept_cue_table(rows: Sequence[KeptCue]) -> Table:
    columns = [Column("cue"), *numeric("n", "%", "chance"), Column()]
    table = Table(columns, title="The cues on the kept items")
    for row in rows:
        labels = [row.answer, row.category] if isinstance(row, KeptRule) else []
        name = labelled(row.cue, [label for label in labels if label])
        chance = chance_text(row.chance if isinstance(row, KeptRule) else None)
        outcome = "left" if not row.at_chance else "too few to tell" if row.too_few else ""
        table.add(name, f"{row.n:,}", number(row.value), chance, Cell(outcome, bold=True))
    return table


def _split_tables(split: JudgedSplit) -> Iterator[Table]:
    table = evidence_table(split.voting)
    table.title = f"The split ({split.source}): {split.verdict}"
    table.lead = f"It keeps {split.sizes['debiased']:,} of {split.sizes['full']:,} items."
    if split.voting:
        table.lead += f" These are {splits_title(split.voting)}. {split.voting['rule']}"
    table.notes = list(split.reasons)
    yield table
    if split.cues:
        yield _kept_cue_table(split.cues)
    if not split.models:
        return
    models = {f"{name}, {model['role']}": model for name, model in split.models.items()}
    controls = controls_table("% right", models, split.mix)
    controls.notes = [RANDOM_SUBSETS, DROP_ALONE]
    if any(model["role"] == "circular" for model in models.values()):
        controls.notes.append("A circular model voted, intact or ablated, so its drop shows nothing.")
    yield controls
    if split.drop_differences:
        within = [f"within each {split.mix}"] if split.mix else []
        table = Table([Column("judge"), *numeric("points", "p", *within)])
        table.lead = f"The drop of {split.shortcut_model}, less each judge's, with paired 95 % intervals:"
        for judge, gap in split.drop_differences.items():
            table.add(judge, Cell.of(gap), p_value(gap["p"]), *(Cell.of(gap["within"]) for _ in within))
        yield table
