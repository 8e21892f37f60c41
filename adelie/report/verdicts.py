# SPDX-License-Identifier: GPL-2.0-only
"""What a run says about each claim. docs/report.md gives the rules."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from adelie.figures.summary import Cell, Summary
from adelie.report.claims import Claim, Margin
from adelie.results import statistics
from adelie.results.margins import Standing, judge
from adelie.results.schema import COUNTING, Metric
from adelie.results.statistics import Estimate


class Verdict(StrEnum):
    HOLDS = "holds"
    FAILS = "does not hold"
    INCONCLUSIVE = "inconclusive"
    DIFFERS = "differs by design"
    NOT_TESTED = "not tested"


class Basis(StrEnum):
    """The strongest is first."""

    MEASURED = "measured"
    MODELLED = "modelled"
    COUNTED = "counted"


ABOUT = 1.5
"""A cost of about x is one of x / ABOUT to x * ABOUT."""

_WORST_FIRST = [Verdict.FAILS, Verdict.INCONCLUSIVE, Verdict.HOLDS]
_VERDICTS = {Standing.WITHIN: Verdict.HOLDS, Standing.OUTSIDE: Verdict.FAILS}
_NEEDS_TIMINGS = "Timings under KVM or on hardware would decide it."
_MOST_REPEATS = 200
_PARTS_NAMED = 3


@dataclass(frozen=True)
class Evidence:
    """One margin, applied to the case that does worst by it."""

    margin: Margin
    summary: Summary
    metric: Metric
    cell: Cell
    estimate: Estimate
    basis: Basis
    cases: int
    verdict: Verdict = Verdict.INCONCLUSIVE
    reason: str = ""

    @property
    def slack(self) -> float:
        """A range's middle is no estimate, so there it is that of the worse end."""
        ends = self.estimate.bounds if self.basis is Basis.MODELLED else [self.estimate.value]
        return min(min(end - self.margin.at_least, self.margin.at_most - end) for end in ends)

    @property
    def against_paper(self) -> str:
        """Where the paper gives a cost, whether ours is smaller or the same."""
        if self.margin.about is None or self.verdict is not Verdict.HOLDS:
            return ""
        free = 1 if self.margin.of == "ratio" else 0
        shares = [(end - free) / (self.margin.about - free) for end in self.estimate.bounds]
        if max(shares) < 1 / ABOUT:
            return "better"
        return "matches" if min(shares) >= 1 / ABOUT else "matches or better"


@dataclass(frozen=True)
class Finding:
    claim: Claim
    verdict: Verdict
    reason: str = ""
    evidence: list[Evidence] = field(default_factory=list)
    decisive: Evidence | None = None
    """The first of the evidence, unless that is only a count for a claim about time."""


def _basis(claim: Claim, summary: Summary) -> Basis | None:
    """None for an emulator's timings, which are no evidence."""
    clock = summary.series.clock
    if clock == "model":
        return Basis.MODELLED
    if clock in COUNTING or (claim.timeless and (clock != "host" or summary.series.exact)):
        return Basis.COUNTED
    return None if summary.emulated else Basis.MEASURED


def _estimate(cell: Cell, margin: Margin, cases: int) -> Estimate | None:
    if margin.clock == "model":
        return (cell.means if margin.of == "mean" else cell.comparisons).get(margin.metric)
    if margin.of == "mean":
        return statistics.mean_of_amounts(cell.values[margin.metric], cases)
    pairs = cell.pairs[margin.metric]
    if not pairs or (margin.of == "ratio" and min(map(min, pairs)) <= 0):
        return None
    return statistics.PAIRED[margin.of](pairs, cases)


def _where_the_cost_is(cell: Cell) -> str:
    parts = {name: part for name, part in cell.breakdown.get("high", {}).items() if part >= 0.1}
    if not parts:
        return ""
    largest = sorted(parts, key=lambda name: -parts[name])[:_PARTS_NAMED]
    named = (f"{n} {cell.breakdown['low'][n]:.1f} to {parts[n]:.1f}%" for n in largest)
    return f" The most is added to a request's CPU time by: {', '.join(named)}."


def _what_would_narrow(found: Evidence) -> str:
    low, high = found.estimate.bounds
    needed = (
        found.estimate.count * ((high - low) / 2 / found.slack) ** 2 if found.slack else math.inf
    )
    if needed > _MOST_REPEATS:
        return f"It is too near for {_MOST_REPEATS} repeats: a quieter machine would decide it."
    where = f"benchmark/{found.summary.plan.name.lower()}/experiment.toml"
    return f"About {math.ceil(needed) + 1} repeats would decide it: raise `repeats` in {where}."


def _judged(found: Evidence) -> Evidence:
    margin, cell, exact = found.margin, found.cell, found.summary.series.exact
    standing = judge(found.estimate, margin.at_least, margin.at_most, exact, cell.saturated > 0)
    reason = ""
    if standing is Standing.NO_INTERVAL or (cell.repeats == 1 and not exact):
        return replace(found, reason="One repeat gives no interval. More would decide it.")
    if standing is Standing.SATURATED:
        reason = "The modules did not move as often as the claim has it. A faster CPU would decide."
    elif standing is Standing.STRADDLES and found.basis is Basis.MODELLED:
        reason = f"The model's range straddles the margin. {_NEEDS_TIMINGS}"
    elif standing is Standing.STRADDLES:
        reason = f"The interval straddles the margin. {_what_would_narrow(found)}"
    if found.basis is Basis.MODELLED and standing is not Standing.WITHIN:
        reason = f"{reason}{_where_the_cost_is(cell)}".strip()
    return replace(found, verdict=_VERDICTS.get(standing, Verdict.INCONCLUSIVE), reason=reason)


def _weigh(claim: Claim, margin: Margin, summary: Summary) -> Evidence | None:
    series, basis = summary.series, _basis(claim, summary)
    metric = next((metric for metric in series.metrics if metric.name == margin.metric), None)
    if metric is None or basis is None:
        return None
    names = claim.variants or [v.name for v in series.variants if v.baseline or margin.of == "mean"]
    points = [p for p in summary.plan.points() if all(p[k] == claim.point.get(k, p[k]) for k in p)]
    planned = len(names) * len(points)
    found = [
        _judged(Evidence(margin, summary, metric, cell, estimate, basis, planned))
        for cell in summary.cells
        if cell.variant.name in names and cell.point in points
        if (estimate := _estimate(cell, margin, planned))
    ]
    if not found:
        return None
    worst = min(found, key=lambda each: (_WORST_FIRST.index(each.verdict), each.slack))
    if worst.verdict is Verdict.HOLDS and len(found) < planned:
        reason = f"Only {len(found)} of its {planned} cases were measured. The rest would decide."
        return replace(worst, verdict=Verdict.INCONCLUSIVE, reason=reason)
    return worst


def _undecided(claim: Claim, own: Sequence[Summary], evidence: list[Evidence]) -> Finding:
    clocks = {margin.clock for margin in claim.margins}
    if not evidence and not any(s.emulated and s.series.clock in clocks for s in own):
        lacking = "the cases that it is about" if own else claim.experiment
        return Finding(claim, Verdict.NOT_TESTED, f"This run has no samples of {lacking}.")
    reason = "A count is not a time." if evidence else "The timings were emulated."
    if "model" in clocks and all(summary.series.clock != "model" for summary in own):
        reason += f" `adelie bench --counted {claim.experiment}` would give the model's verdict."
    return Finding(claim, Verdict.INCONCLUSIVE, f"{reason} {_NEEDS_TIMINGS}", evidence)


def find(claim: Claim, summaries: Sequence[Summary]) -> Finding:
    own = {s.series.clock: s for s in summaries if s.plan.name == claim.experiment}
    weighed = (_weigh(claim, m, own[m.clock]) for m in claim.margins if m.clock in own)
    evidence = sorted(filter(None, weighed), key=lambda each: list(Basis).index(each.basis))

    if claim.differs_by_design:
        return Finding(claim, Verdict.DIFFERS, evidence=evidence)
    if not claim.experiment:
        return Finding(claim, Verdict.NOT_TESTED, f"It needs {claim.needs}.")
    if not evidence or (evidence[0].basis is Basis.COUNTED and not claim.timeless):
        return _undecided(claim, list(own.values()), evidence)
    if claim.needs_option and not evidence[0].summary.plan.options.get(claim.needs_option):
        reason = f"{claim.experiment} ran without a {claim.needs_option}."
        return Finding(claim, Verdict.NOT_TESTED, reason)
    return Finding(claim, evidence[0].verdict, evidence[0].reason, evidence, evidence[0])
