# SPDX-License-Identifier: GPL-2.0-only
"""What the model says of VALIDATE's native workload."""

from adelie.model.prices import Prices
from adelie.results.schema import Plan, Point

EXPERIMENT = "VALIDATE"
WIDEST = 3
"""The most times its low estimate that the high one may be, or it would say too little."""


def added_ns(prices: Prices, plan: Plan, point: Point, flushes: float) -> float:
    """For each request. The mover has a core of its own, which is not timed."""
    calls, options = float(point["calls"]), plan.options
    stubs, pages = calls * float(options["stubs_per_call"] or 0), float(options["pages"] or 0)
    each_flush = prices.of("receive") + pages * prices.of("refill")
    each_flush += prices.receiving(0, float(options.get("barriers_per_move") or 0))
    return sum(prices.calls(calls, calls, stubs).values()) + flushes * each_flush
