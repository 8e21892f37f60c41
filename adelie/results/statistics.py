# SPDX-License-Identifier: GPL-2.0-only
"""Means and comparisons, with Student's t intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev, variance

from scipy.special import stdtrit

CONFIDENCE = 0.95

Pairs = Sequence[tuple[float, float]]
"""For each repeat, a variant's value and then its baseline's."""


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: tuple[float, float] | None
    """None when there is only one observation."""
    count: int

    @property
    def bounds(self) -> tuple[float, float]:
        """The interval, or else the value alone."""
        return self.interval or (self.value, self.value)

    @property
    def arms(self) -> list[list[float]]:
        """The lengths of its error bar, below and above, as Matplotlib takes them."""
        low, high = self.bounds
        return [[self.value - low], [high - self.value]]

    def excludes(self, value: float) -> bool:
        return self.interval is not None and not self.interval[0] <= value <= self.interval[1]


def _quantile(degrees_of_freedom: float, comparisons: int) -> float:
    return float(stdtrit(degrees_of_freedom, 1 - (1 - CONFIDENCE) / (2 * comparisons)))


def mean(values: Sequence[float], comparisons: int = 1, floor: float = -math.inf) -> Estimate:
    """The mean. The intervals of `comparisons` such estimates hold jointly (Bonferroni).

    The quantity cannot be below `floor`, so an interval loses nothing by ending there.
    """
    centre, count = fmean(values), len(values)
    if count == 1:
        return Estimate(centre, None, count)
    margin = _quantile(count - 1, comparisons) * stdev(values) / math.sqrt(count)
    return Estimate(centre, (max(centre - margin, floor), centre + margin), count)


def mean_of_amounts(values: Sequence[float], comparisons: int = 1) -> Estimate:
    """Where no value is negative, the interval ends at zero."""
    return mean(values, comparisons, 0.0 if min(values) >= 0 else -math.inf)


def paired_difference(pairs: Pairs, comparisons: int = 1) -> Estimate:
    return mean([value - baseline for value, baseline in pairs], comparisons)


def paired_ratio(pairs: Pairs, comparisons: int = 1) -> Estimate:
    """The geometric mean of the ratios, so that halving and doubling cancel out."""
    return _from_logs(mean([math.log(value / baseline) for value, baseline in pairs], comparisons))


def unpaired_difference(
    values: Sequence[float], baseline: Sequence[float], comparisons: int = 1
) -> Estimate:
    """With Welch's interval, which does not take the two variances for equal."""
    centre, count = fmean(values) - fmean(baseline), min(len(values), len(baseline))
    if count == 1:
        return Estimate(centre, None, count)
    errors = [(variance(side) / len(side), len(side) - 1) for side in (values, baseline)]
    total, margin = sum(error for error, _ in errors), 0.0
    if total:
        freedom = 1 / sum((error / total) ** 2 / degrees for error, degrees in errors)
        margin = _quantile(freedom, comparisons) * math.sqrt(total)
    return Estimate(centre, (centre - margin, centre + margin), count)


def unpaired_ratio(
    values: Sequence[float], baseline: Sequence[float], comparisons: int = 1
) -> Estimate:
    ours, theirs = ([math.log(value) for value in side] for side in (values, baseline))
    return _from_logs(unpaired_difference(ours, theirs, comparisons))


def _from_logs(logs: Estimate) -> Estimate:
    interval = logs.interval and (_exp(logs.interval[0]), _exp(logs.interval[1]))
    return Estimate(_exp(logs.value), interval, logs.count)


def _exp(power: float) -> float:
    # Two noisy repeats in a large family of comparisons do give such an interval.
    try:
        return math.exp(power)
    except OverflowError:
        return math.inf


PAIRED = {"ratio": paired_ratio, "difference": paired_difference}
UNPAIRED = {"ratio": unpaired_ratio, "difference": unpaired_difference}
