# SPDX-License-Identifier: GPL-2.0-only
"""Means and paired comparisons, with Student's t intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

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

    def excludes(self, value: float) -> bool:
        return self.interval is not None and not self.interval[0] <= value <= self.interval[1]


def mean(values: Sequence[float], comparisons: int = 1) -> Estimate:
    """The mean. The intervals of `comparisons` such estimates hold jointly (Bonferroni)."""
    centre, count = fmean(values), len(values)
    if count == 1:
        return Estimate(centre, None, count)
    quantile = float(stdtrit(count - 1, 1 - (1 - CONFIDENCE) / (2 * comparisons)))
    margin = quantile * stdev(values) / math.sqrt(count)
    return Estimate(centre, (centre - margin, centre + margin), count)


def paired_difference(pairs: Pairs, comparisons: int = 1) -> Estimate:
    return mean([value - baseline for value, baseline in pairs], comparisons)


def paired_ratio(pairs: Pairs, comparisons: int = 1) -> Estimate:
    """The geometric mean of the ratios, so that halving and doubling cancel out."""
    logs = mean([math.log(value / baseline) for value, baseline in pairs], comparisons)
    interval = logs.interval and (_exp(logs.interval[0]), _exp(logs.interval[1]))
    return Estimate(_exp(logs.value), interval, logs.count)


def _exp(power: float) -> float:
    # Two noisy repeats in a large family of comparisons do give such an interval.
    try:
        return math.exp(power)
    except OverflowError:
        return math.inf
