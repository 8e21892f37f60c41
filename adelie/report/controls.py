# SPDX-License-Identifier: GPL-2.0-only
"""Whether a run's methods can be trusted: each finds no change where there is none and a planted
one where there is, and the model agrees with what can be timed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from adelie.figures import wording
from adelie.figures.modelled import workload_at
from adelie.figures.projection import project
from adelie.figures.summary import Cell, Summary
from adelie.model import prices, workload
from adelie.results.schema import COUNTING, Run

SAME_WITHIN = 0.005
"""Of vanilla against itself, and of a planted slowdown against its size, by the model."""


@dataclass(frozen=True)
class Control:
    label: str
    conditions: str
    found: str
    outcome: str
    passed: bool


def _label(summary: Summary, cell: Cell) -> str:
    where = workload_at(summary, cell.point)
    return "; ".join(filter(None, [summary.plan.name, where, cell.variant.label]))


def _null_ioctl(summary: Summary) -> Iterator[Control]:
    for cell in summary.cells:
        for estimate in (e for e in cell.comparisons.values() if e.interval):
            significant = estimate.excludes(1)
            if "waste" in cell.variant.options:
                slower = (estimate.value > 1) == (summary.series.clock == "icount")
                passed = significant and slower
                outcome = "detected" if passed else "not detected"
            else:
                passed = not significant
                outcome = "no significant difference" if passed else "a false difference"
            ratio = wording.comparison(estimate, "ratio")[:-1]
            yield Control(
                _label(summary, cell), wording.conditions(summary), ratio, outcome, passed
            )


def _vanilla_by_model(summary: Summary) -> Iterator[Control]:
    """A request's CPU time, which no wait for a device dilutes."""
    plain = (cell for cell in summary.cells if cell.variant.kernel == "vanilla")
    for label, cell in {_label(summary, c): c for c in plain if c.comparisons}.items():
        low, high = cell.comparisons["cost"].bounds
        if waste := float(cell.variant.options.get("waste", 0)):
            planted = 100 / (100 - waste)
            passed = low > 1 and low - SAME_WITHIN <= planted <= high + SAME_WITHIN
            outcome = "detected" if passed else "not detected"
        else:
            passed = low >= 1 - SAME_WITHIN and high <= 1 + SAME_WITHIN
            outcome = f"{'within' if passed else 'not within'} {SAME_WITHIN:.1%}"
        found = f"{low:.4f} to {high:.4f} times"
        yield Control(label, "CPU time of a request, by the model", found, outcome, passed)


def _native_workload(measured: Summary, modelled: Summary) -> Iterator[Control]:
    for timed, predicted in zip(measured.cells, modelled.cells, strict=True):
        added, (low, high) = timed.means["added"].value, predicted.means["added"].bounds
        inside, narrow = low <= added <= high, high <= workload.WIDEST * low
        outcome = "outside the model's range" if not inside else "within the model's range"
        outcome += f", which is over {workload.WIDEST} times as high as low" * (not narrow)
        found = f"{wording.number(added)} ns, in {wording.number(low)} to {wording.number(high)}"
        label = f"{measured.plan.name}; {wording.point(measured.plan.axes, timed.point)}"
        yield Control(label, wording.conditions(measured), found, outcome, inside and narrow)


def _real_timings(run: Run, timed: Summary, counted: Summary) -> Iterator[Control]:
    """What limits this machine is not known, so the model allows from a busy CPU's loss to none."""
    if not ((model := counted.plan.model_of(counted.series)) and (corners := prices.corners(run))):
        return
    here = model.model_copy(update={"cores": timed.boot.cpus, "clients": [1]})
    for modelled in project(counted, here, corners).cells:
        for cell in timed.cells:
            same = cell.variant == modelled.variant and modelled.point.items() <= cell.point.items()
            if same and (ratio := cell.comparisons.get("throughput")):
                least = 1 / modelled.comparisons["cost"].bounds[1]
                passed = ratio.bounds[1] >= least and ratio.bounds[0] <= 1
                found = f"{wording.comparison(ratio, 'ratio')[:-1]}, in {least:.3f} to 1"
                outcome = f"{'within' if passed else 'outside'} the model's range"
                how = f"Throughput, {wording.conditions(timed)}"
                yield Control(_label(timed, cell), how, found, outcome, passed)


def controls(run: Run, summaries: Sequence[Summary]) -> Iterator[Control]:
    by_clock = {(summary.plan.name, summary.series.clock): summary for summary in summaries}
    for (name, clock), summary in by_clock.items():
        if name == "CONTROL" and not summary.emulated:
            yield from _null_ioctl(summary)
        elif name == workload.EXPERIMENT and clock == "model":
            yield from _native_workload(by_clock[name, "host"], summary)
        elif clock == "model":
            yield from _vanilla_by_model(summary)
        elif clock in COUNTING and (timed := by_clock.get((name, "wall"))) and not timed.emulated:
            yield from _real_timings(run, timed, summary)
