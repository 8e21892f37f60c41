# SPDX-License-Identifier: GPL-2.0-only
"""What a run says about each claim. docs/report.md gives the rules."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from adelie.figures import wording
from adelie.figures.summary import Cell, Summary
from adelie.report.claims import Claim, Margin
from adelie.results import statistics
from adelie.results.margins import Standing, judge
from adelie.results.schema import Metric, Run
from adelie.results.statistics import Estimate


class Verdict(StrEnum):
    HOLDS = "holds"
    FAILS = "does not hold"
    INCONCLUSIVE = "inconclusive"
    DIFFERS = "differs by design"
    NOT_TESTED = "not tested"


_WORST_FIRST = [Verdict.FAILS, Verdict.INCONCLUSIVE, Verdict.HOLDS]
_VERDICTS = {
    Standing.WITHIN: (Verdict.HOLDS, ""),
    Standing.OUTSIDE: (Verdict.FAILS, ""),
    Standing.STRADDLES: (Verdict.INCONCLUSIVE, "The interval straddles the margin."),
    Standing.NO_INTERVAL: (Verdict.INCONCLUSIVE, "One repeat gives no interval."),
    Standing.SATURATED: (
        Verdict.INCONCLUSIVE,
        "The modules did not move as often as the claim has it.",
    ),
}


@dataclass(frozen=True)
class Evidence:
    """One margin, applied to the case that does worst by it."""

    margin: Margin
    summary: Summary
    metric: Metric
    cell: Cell
    estimate: Estimate
    verdict: Verdict
    reason: str = ""
    cases: int = 1

    @property
    def slack(self) -> float:
        value = self.estimate.value
        return min(value - self.margin.at_least, self.margin.at_most - value)


@dataclass(frozen=True)
class Finding:
    claim: Claim
    verdict: Verdict
    reason: str = ""
    evidence: list[Evidence] = field(default_factory=list)
    """The first decides."""


def _estimate(cell: Cell, margin: Margin, metric: Metric, cases: int) -> Estimate | None:
    if margin.of == "mean":
        return statistics.mean(cell.values[margin.metric], cases, metric.floor)
    pairs = cell.pairs[margin.metric]
    if not pairs or (margin.of == "ratio" and min(map(min, pairs)) <= 0):
        return None
    return statistics.PAIRED[margin.of](pairs, cases)


def _weigh(claim: Claim, margin: Margin, summary: Summary) -> Evidence | None:
    series = summary.series
    metric = next((metric for metric in series.metrics if metric.name == margin.metric), None)
    if metric is None:
        return None
    names = claim.variants or [v.name for v in series.variants if v.baseline or margin.of == "mean"]
    points = [point for point in summary.plan.points() if claim.point.items() <= point.items()]
    planned = len(names) * len(points)
    found = []
    for cell in (c for c in summary.cells if c.variant.name in names and c.point in points):
        if estimate := _estimate(cell, margin, metric, planned):
            bounds = margin.at_least, margin.at_most
            verdict, reason = _VERDICTS[judge(estimate, *bounds, series.exact, cell.saturated > 0)]
            found.append(
                Evidence(margin, summary, metric, cell, estimate, verdict, reason, planned)
            )
    if not found:
        return None
    worst = min(found, key=lambda each: (_WORST_FIRST.index(each.verdict), each.slack))
    if worst.verdict is Verdict.HOLDS and len(found) < planned:
        reason = f"Only {len(found)} of its {planned} cases were measured."
        return replace(worst, verdict=Verdict.INCONCLUSIVE, reason=reason)
    return worst


def _rank(run: Run, evidence: Evidence) -> int:
    """Hardware timings decide if they can. Emulated ones do only for lack of a count."""
    if evidence.margin.clock == "icount":
        return 1
    real = wording.accelerator(run, evidence.margin.clock) != "emulated"
    return 0 if real and evidence.verdict is not Verdict.INCONCLUSIVE else 2


def find(claim: Claim, run: Run, summaries: Sequence[Summary]) -> Finding:
    own = {s.series.clock: s for s in summaries if s.plan.name == claim.experiment}
    weighed = (_weigh(claim, m, own[m.clock]) for m in claim.margins if m.clock in own)
    evidence = sorted(filter(None, weighed), key=lambda each: _rank(run, each))

    if claim.differs_by_design:
        return Finding(claim, Verdict.DIFFERS, evidence=evidence)
    if not claim.experiment:
        return Finding(claim, Verdict.NOT_TESTED)
    if not evidence:
        lacking = "the cases that it is about" if own else claim.experiment
        return Finding(claim, Verdict.NOT_TESTED, f"This run has no samples of {lacking}.")
    if claim.needs_option and not evidence[0].summary.plan.options.get(claim.needs_option):
        reason = f"{claim.experiment} ran without a {claim.needs_option}."
        return Finding(claim, Verdict.NOT_TESTED, reason)
    return Finding(claim, evidence[0].verdict, evidence[0].reason, evidence)
