"""`--dry-run`: what a run would cost, and how sure its score would be."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fibbench.engine import Engine, Model, Request
from fibbench.engine.budget import Cost, is_counted_here
from fibbench.engine.identity import model_identity
from fibbench.engine.models import input_requests, shown_order
from fibbench.engine.requests import as_computed
from fibbench.protocols import Job
from fibbench.run.against import FIRST_LOOK
from fibbench.run.plan import Plan
from fibbench.scoring.intervals import wilson

_CRITICAL = 1.96


@dataclass(frozen=True)
class Forecast:
    """What a run and its ablations would ask that is not cached."""

    model: str
    task: str
    cost: Cost
    items: int
    """The test items that would be scored. Under a budget, it is an estimate."""
    groups: int
    remarks: Sequence[str]
    """Sentences on what may stop it early."""

    @property
    def widths(self) -> tuple[float, float]:
        """The 95 % interval's width at a score of 50 %: if items are independent, and if groups are alike."""
        return _width(self.items), _width(min(self.groups, self.items))

    @property
    def summary(self) -> dict[str, Any]:
        """What `--json` prints."""
        names = {"schema": 1, "dry_run": True, "model": self.model, "task": self.task}
        widths = dict(zip(("interval_width", "widest_interval"), self.widths, strict=True))
        return names | vars(self.cost) | {"items": self.items} | widths

    def __str__(self) -> str:
        cost = self.cost
        tokens = f" and about {cost.tokens:,} prompt tokens" if cost.tokens else ""
        size = f", with {cost.frames:,} frames{tokens}" if cost.requests else " beyond what is cached"
        lines = [f"{self.model} on {self.task}: {cost.requests:,} requests{size}.", *self.remarks]
        least, most = self.widths
        width = f"about {least:.1f}" if least == most else f"{least:.1f} to {most:.1f}"
        if self.items:
            lines.append(
                f"On {self.items:,} items, the interval of a 50 % score would be {width} points wide."
            )
        return " ".join(lines)


def forecast(plan: Plan, engine: Engine) -> Forecast:
    """Count the plan's uncached requests. No weights are loaded, and a server is asked no question."""
    budget = engine.budget
    with budget.dry_run() as cost:
        intact = plan.job(engine)
        _foresee(plan, intact)
        for_intact = cost.requests
        for ablation in plan.ablations:
            _foresee(plan, plan.job(engine, ablation))
    allowed = budget.take(cost.requests)  # the command's later runs get what is left
    items = len(intact.test)
    remarks = []
    if allowed < for_intact:
        items = _items_reached(plan, intact, for_intact - allowed)
        when = f"after about {items:,} items" if items else "with nothing to score"
        remarks.append(f"The budget would stop it {when}.")
    elif allowed < cost.requests:
        remarks.append("The budget would run out in its ablations.")
    if plan.rival and items > FIRST_LOOK:
        remarks.append("--against may stop it sooner.")
    by_group = plan.dataset.kind.resampled(intact.test) == "groups"
    groups = len({sample.group for sample in intact.test}) if by_group else items
    return Forecast(plan.model.name, plan.dataset.name, cost, items, groups, remarks)


def _items_reached(plan: Plan, job: Job, unsent: int) -> int:
    """Estimate how many test items are scored if the job's last `unsent` requests are not made."""
    if job.kind.has_gallery or len(job.test) == 1:
        return 0

    def size(job: Job) -> int:
        return sum(len(requests) for _, requests in _counted_work(plan, job))

    # Training comes first, and takes as much for one item as for all.
    for_each = (size(job) - size(replace(job, test=job.test[:1]))) / (len(job.test) - 1)
    return max(0, int(len(job.test) - unsent / for_each)) if for_each else 0


def _foresee(plan: Plan, job: Job) -> None:
    for model, requests in _counted_work(plan, job):
        _foresee_requests(job.engine, model, requests)


def _counted_work(plan: Plan, job: Job) -> Iterator[tuple[Model, Sequence[Request]]]:
    """List the requests that a budget counts, of the job's model and of those that feed it."""

    def counted(model: Model, requests: Sequence[Request]) -> Iterator[tuple[Model, Sequence[Request]]]:
        views = [request.view for request in requests if request.view]
        for source in model.inputs.values():
            yield from counted(source, [each for view in views for each in input_requests(source, view)])
        if requests and (model.can("use_budget") or is_counted_here(model, requests[0])):
            yield model, requests

    for requests in _work(plan, job):
        yield from counted(job.model, requests)


def _foresee_requests(engine: Engine, model: Model, requests: Sequence[Request]) -> None:
    outputs = engine.locate(model, requests)
    readable = {outputs.keys[index]: as_computed(requests[index]) for index in outputs.done}
    absent = outputs.namespace.absent(readable)
    work = [(key, request) for key, request in readable.items() if key in absent]
    if model.can("use_budget"):
        engine.find_kept_replies(model, work)
        return
    for key, request in work:
        shown = shown_order(request, model) if request.view else None
        engine.budget.foresee(model_identity(model) + key, len(shown or ()), None)


def _work(plan: Plan, job: Job) -> Iterator[Sequence[Request]]:
    """List the job's requests, without those of calibration, which no budget counts."""
    if job.can("fit"):
        for part in (job.train, job.validation):
            yield [Request("rank_answers", view) for view in job.views(part)]
    is_blind = bool(job.ablation and job.ablation.plugin.hides_video)
    for requests in plan.protocol.instance.work(job):
        yield [each for each in requests if is_blind or not (each.view and each.view.is_blind)]


def _width(size: int) -> float:
    low, high = wilson(0.5, size, _CRITICAL) if size else (0, 1)
    return round(100 * (high - low), 1)
