# SPDX-License-Identifier: GPL-2.0-only
"""A run's samples, reduced to what the table, the figures and the CSV all show."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from adelie.results import statistics
from adelie.results.schema import (
    Boot,
    Breakdown,
    Plan,
    Point,
    Run,
    Sample,
    SampleKey,
    Series,
    Variant,
)
from adelie.results.statistics import PAIRED, Estimate, Pairs


@dataclass(frozen=True)
class Cell:
    """The repeats of one variant at one point."""

    point: Point
    variant: Variant
    repeats: int
    values: dict[str, list[float]]
    means: dict[str, Estimate]
    pairs: dict[str, Pairs]
    comparisons: dict[str, Estimate]
    """With the baseline. Empty for the baseline itself, and while no repeat has both."""
    achieved_period_ms: float | None
    saturated: int
    """How many of the repeats were."""
    breakdown: Breakdown
    """Summed over the repeats."""


@dataclass(frozen=True)
class Summary:
    plan: Plan
    """With the axes of this series."""
    series: Series
    cells: list[Cell]
    boot: Boot
    """The first. Those of one series are on one machine."""

    @property
    def emulated(self) -> bool:
        """Whether its values are an emulator's timings."""
        timed = self.series.clock in ("wall", "local") and not self.series.exact
        return timed and self.boot.accelerator == "tcg"


def family_size(plan: Plan, series: Series) -> int:
    """The comparisons planned, not those made so far: a partial run is no surer of itself."""
    compared = sum(variant.baseline is not None for variant in series.variants)
    return compared * len(plan.points()) * len(series.metrics)


def _repeats(
    measured: Mapping[SampleKey, Sample], plan: Plan, series: Series, variant: str, point: Point
) -> dict[int, Sample]:
    keys = (
        SampleKey.of(plan.name, series.clock, variant, point, repeat)
        for repeat in range(1, series.repeats + 1)
    )
    return {key.repeat: measured[key] for key in keys if key in measured}


def _summed(samples: Iterable[Sample]) -> Breakdown:
    wholes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for sample in samples:
        for whole, parts in sample.breakdown.items():
            wholes[whole].update(parts)
    return {whole: dict(parts) for whole, parts in wholes.items()}


def _cell(
    measured: Mapping[SampleKey, Sample], plan: Plan, series: Series, variant: Variant, point: Point
) -> Cell | None:
    own = _repeats(measured, plan, series, variant.name, point)
    if not own:
        return None
    baseline = _repeats(measured, plan, series, variant.baseline, point) if variant.baseline else {}
    paired = [(sample, baseline[repeat]) for repeat, sample in own.items() if repeat in baseline]

    pairs: dict[str, Pairs] = {
        metric.name: [(ours.values[metric.name], base.values[metric.name]) for ours, base in paired]
        for metric in series.metrics
    }

    moves = sum(sample.rounds_made for sample in own.values())
    seconds = sum(sample.seconds or 0 for sample in own.values())
    values = {m.name: [sample.values[m.name] for sample in own.values()] for m in series.metrics}
    return Cell(
        point=point,
        variant=variant,
        repeats=len(own),
        values=values,
        means={m.name: statistics.mean_of_amounts(values[m.name]) for m in series.metrics},
        pairs=pairs,
        comparisons={
            metric.name: PAIRED[metric.compare](pairs[metric.name], family_size(plan, series))
            for metric in series.metrics
            if paired
        },
        achieved_period_ms=1000 * seconds / moves if moves else None,
        saturated=sum(sample.saturated(variant.period_ms) for sample in own.values()),
        breakdown=_summed(own.values()),
    )


def summarize(run: Run) -> list[Summary]:
    """One summary for each series that has a sample."""
    measured = run.measured()
    summaries = []
    boots = {(s.experiment, s.clock): run.boots[s.boot] for s in reversed(run.samples)}
    for whole in run.plans:
        for series in whole.series:
            plan = whole.seen_by(series)
            cells = [
                cell
                for point in plan.points()
                for variant in series.variants
                if (cell := _cell(measured, plan, series, variant, point))
            ]
            if cells:
                summaries.append(Summary(plan, series, cells, boots[plan.name, series.clock]))
    return summaries
