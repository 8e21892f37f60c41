# SPDX-License-Identifier: GPL-2.0-only
"""The one judge of an estimate against a margin, for the tables' targets and for the claims."""

from enum import Enum, auto

from adelie.results.statistics import Estimate


class Standing(Enum):
    WITHIN = auto()
    OUTSIDE = auto()
    STRADDLES = auto()
    NO_INTERVAL = auto()
    SATURATED = auto()
    """Within the margin, but at a lower rate of moves than was asked for."""


def judge(
    estimate: Estimate, at_least: float, at_most: float, exact: bool, saturated: bool
) -> Standing:
    """An `exact` value needs no interval."""
    if estimate.interval is None and not exact:
        return Standing.NO_INTERVAL
    low, high = estimate.bounds
    if high < at_least or low > at_most:
        return Standing.OUTSIDE
    if low < at_least or high > at_most:
        return Standing.STRADDLES
    return Standing.SATURATED if saturated else Standing.WITHIN
