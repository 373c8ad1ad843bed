"""Sentences that say what a result means: who leads, by how much, and whether the test can tell."""

from __future__ import annotations

from collections.abc import Sequence

from fibbench.records import Run, Setup
from fibbench.records.setup import Verdict
from fibbench.report.board import Ranking, main_split
from fibbench.report.rows import BoardRow
from fibbench.report.table import Figure
from fibbench.report.wording import chance_text, labelled, listed, number, with_interval
from fibbench.scoring.metrics import METRIC_NAMES

_TIE = 1e-6


def of_ranking(ranking: Ranking) -> str:
    """Say who leads before and after debiasing, by how much, and whether the test can tell."""
    metric = ranking.samples.metric
    split = ranking.samples.main_split
    before = ranking.contenders("full", metric)
    after = ranking.contenders(split or "", metric)
    if not before:
        return "No model takes a rank here; the notes say why."
    if len(before) == 1:
        (row,) = before
        score = f"{number(row.score('full', metric))} % {METRIC_NAMES[metric]}"
        sentences = [f"{row.name} is the only model ranked here, with {score}."]
        drop = row.estimate("drop", split or "", metric)
        if split and after and drop:
            sentences.append(_of_drop(split, row.score(split, metric), drop))
        return " ".join(sentences)
    sentences = [f"{'On the full set, ' if after else ''}{_lead(ranking, 'full', 'leads')}"]
    if split and after:
        stays = (
            after[0] is before[0] and before[0].score("full", metric) - before[1].score("full", metric) > _TIE
        )
        sentences.append(f"{_when(split)}, {_lead(ranking, split, 'still leads' if stays else 'leads')}")
        if unranked := [row.name for row in before if row not in after]:
            sentences.append(f"That leaves out {listed(unranked)}; the notes say why.")
    return " ".join(sentences)


def _lead(ranking: Ranking, split: str, verb: str) -> str:
    metric = ranking.samples.metric
    ranked = ranking.contenders(split, metric)
    leaders = ranking.leaders(split, metric)
    best = ranked[0].score(split, metric)
    score = f"{number(best)} %" + (f" {METRIC_NAMES[metric]}" if split == "full" else "")
    if len(ranked) == 1:
        return f"{ranked[0].name} is the only model ranked, with {score}."
    tied = [row for row in ranked if best - row.score(split, metric) < _TIE]
    close = [row.name for row in leaders if row not in tied]
    if len(tied) > 1:
        also = f", and the paired test cannot tell {listed(close)} from them" if close else ""
        return f"{listed([row.name for row in tied])} tie for the lead with {score}{also}."
    gap = f"{with_interval(ranked[0].leads[split, metric])} points ahead of {ranked[1].name}"
    others = "the two apart" if close == [ranked[1].name] else f"it from {listed(close)}"
    doubt = f"; the paired test cannot tell {others}" if close else ""
    return f"{ranked[0].name} {verb} with {score}, {'' if close else 'a clear '}{gap}{doubt}."


def of_ablations(rows: Sequence[BoardRow], metric: str) -> str:
    """Give the losses beyond a control, or else say which ablation costs most, and which cost nothing."""
    findings = [
        _beyond_control(row.name, row.setup, loss)
        for row in rows
        if (loss := row.estimate("loss_beyond_control", "full", metric))
    ]
    if findings:
        return " ".join(findings)
    losses = [(row, loss) for row in rows if (loss := row.estimate("ablation_drop", "full", metric))]
    clear = [(row, loss) for row, loss in losses if loss["low"] > 0]
    if not clear:
        return "No ablation costs a clear loss: no interval on the full set lies above zero."
    # Nearly every model loses most with no video, so another ablation's loss says more.
    sighted = [(row, loss) for row, loss in clear if row.setup.ablation != "blind"]
    row, loss = max(sighted or clear, key=lambda pair: pair[1]["value"])
    opening = "Apart from blind, the" if any(each["value"] > loss["value"] for _, each in clear) else "The"
    sentence = (
        f"{opening} largest clear loss is {number(loss['value'])} points, "
        f"for {row.name} with the {row.setup.ablation} ablation."
    )
    harmless = {row.setup.ablation or "" for row, _ in losses} - {row.setup.ablation for row, _ in clear}
    return sentence + (f" There is no clear loss from {listed(sorted(harmless))}." if harmless else "")


def of_control(run: Run) -> list[str]:
    """Say what an ablation costs beyond its control, if it has one."""
    loss = _loss(run, "loss_beyond_control")
    return [_beyond_control(run.model, run.setup, loss)] if loss else []


def _loss(run: Run, section: str) -> Figure | None:
    return run.document.get(section, {}).get("full", {}).get(run.headline)


def _beyond_control(model: str, setup: Setup, loss: Figure) -> str:
    interval = f"[{number(loss['low'])}, {number(loss['high'])}]"
    sentence = (
        f"{setup.ablation} costs {model} {number(loss['value'])} points {interval} beyond its control, "
        f"{setup.control}"
    )
    if loss["low"] > 0:
        return f"{sentence}."
    return f"{sentence}: {'the control costs more' if loss['high'] < 0 else 'no clear difference'}."


def of_run(run: Run) -> str:
    """Say what one run's headline means: against chance, and after debiasing or against the intact run."""
    metric = run.headline
    split = main_split(run.scores)
    score = run.scores["full"][metric]
    chance = run.chances(metric)["full"]
    name = labelled(run.model, [run.setup.ablation] if run.setup.ablation else [])
    sentence = f"{name} scores {number(score['value'])} % {METRIC_NAMES[metric]}"
    if chance is not None:
        side = (
            "above" if score["low"] > chance else "below" if score["high"] < chance else "not clearly above"
        )
        sentence += f", which is {side} chance ({chance_text(chance)} %)"
    sentences = [f"{sentence}."]
    loss = _loss(run, "ablation_drop")
    if loss:
        sentences.append(f"Against the intact run, that is {_change(loss, 'loss')}.")
        sentences += of_control(run)
    elif split and metric in run.drop[split]:
        sentences.append(_of_drop(split, run.scores[split][metric]["value"], run.drop[split][metric]))
    if stop := run.setup.stop:
        sentences.append(f"That is on {run.coverage['scored']:,} of {stop.planned:,} items.")
    if run.setup.against:
        sentences.insert(0, _of_verdict(name, run.setup.against))
    if labels := [label for label in run.exclusion_labels if label != "stopped"]:
        sentences.append(f"But the run is {listed(labels)}, so those scores say little about the model.")
    return " ".join(sentences)


def _of_verdict(name: str, verdict: Verdict) -> str:
    sides = {"ahead": "is ahead of", "behind": "is behind", "undecided": "cannot be told from"}
    return (
        f"{name} {sides[verdict.decision]} {verdict.model} on {verdict.n:,} items: the difference in "
        f"{METRIC_NAMES[verdict.metric]} is {with_interval(verdict.model_dump())} points."
    )


def _of_drop(split: str, score: float, drop: Figure) -> str:
    return f"{_when(split)} it scores {number(score)} %: {_change(drop, 'drop')}."


def _change(drop: Figure, noun: str) -> str:
    size = number(abs(drop["value"]))
    if drop["low"] > 0 or drop["high"] < 0:
        return f"a clear {noun if drop['low'] > 0 else 'gain'} of {size} points"
    if size == number(0):
        return "no change"
    return f"a {noun if drop['value'] > 0 else 'gain'} of {size} points, which the test cannot tell from zero"


def _when(split: str) -> str:
    return "After debiasing" if split == "debiased" else f"On the split {split}"
