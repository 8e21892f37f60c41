# SPDX-License-Identifier: GPL-2.0-only
"""One counted workload on the modelled server, at one corner of the prices."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from adelie.model.prices import Prices
from adelie.results.schema import Model

Counted = Mapping[str, float]
"""A sample's values. An event that it lacks did not happen."""

PER_REQUEST = ("Wrapped calls", "PLT calls", "Other instructions")
PER_ROUND = ("The mover", "Shootdowns", "TLB refills", "Cold branches")
"""The parts of the cost."""

_NS_PER_MS = 1e6


@dataclass(frozen=True)
class Server:
    model: Model
    prices: Prices
    counted: Counted
    baseline: Counted
    period_ms: int | None

    def _count(self, name: str) -> float:
        return self.counted.get(name, 0)

    @property
    def _plain_ns(self) -> float:
        if self.model.request_price:
            return self.prices.of_ordinary(self.model.request_price)
        interrupts = self.baseline.get("interrupts", 0) * self.prices.found["receive_low"]
        return self.baseline[self.model.counts] * self.prices.of_ordinary() + interrupts

    @property
    def _added_ns(self) -> dict[str, float]:
        events = [self._count(name) for name in ("wrapped", "switches", "stubs")]
        more = self.counted[self.model.counts] - self.baseline[self.model.counts]
        other = more - self.prices.instructions_in_calls(*events)
        each = self._plain_ns / self.baseline[self.model.counts]
        if self.model.request_price:
            each = self.prices.of_ordinary()
        added = other * each
        if self.model.hardening:
            cleared = self._count("clearings") - self.baseline["clearings"]
            added = other * self.prices.of("instruction") + cleared * self.prices.of("clearing")
        return self.prices.calls(*events) | {PER_REQUEST[2]: added}

    def _shares(self, awake: float) -> tuple[float, float, float, float]:
        """Of one core's time: the mover's, and three that a serving core pays."""
        rounds = 1 / (self.period_ms * _NS_PER_MS) if self.period_ms else 0
        prices, flushes, barriers = self.prices, self._count("flushes"), self._count("barriers")
        # It runs seldom, so its code is as cold as an event is dear.
        mover = self._count("round") * prices.of("instruction")
        return (
            rounds * (mover + prices.sending(math.ceil(awake), flushes, barriers)),
            rounds * prices.receiving(flushes, barriers),
            rounds * flushes * self._count("pages") * prices.of("refill"),
            rounds * self._count("blocks") * prices.of("block"),
        )

    def parts(self) -> dict[str, float]:
        """What each adds to a request's CPU time, in %, when every core is busy."""
        mover, *each_core = self._shares(self.model.cores)
        shares = dict(zip(PER_ROUND, [mover / self.model.cores, *each_core], strict=True))
        added = {name: ns / self._plain_ns for name, ns in self._added_ns.items()}
        return {name: 100 * share for name, share in (added | shares).items()}

    def under_load(self, clients: int) -> dict[str, float]:
        """Requests a second, the % of all cores that is busy, and a request's CPU time in µs."""
        model, harsh = self.model, self.prices.level == "high"
        # A kernel that has barriers leaves idle cores alone.
        awake = min(clients + 1, model.cores) if self._count("barriers") else model.cores
        mover, interrupted, *others = self._shares(awake)
        cold = sum(others)
        left = max(1 - interrupted - cold, 1e-3)
        service = self._plain_ns + sum(self._added_ns.values())

        # The longer that a request waits for a device, the less its CPU time matters.
        link = self.baseline.get("sent", 0) * 1e9 / (model.link_bytes_per_second or math.inf)
        wait = link + model.round_trips * model.round_trip_ns[not harsh]
        wait += self.baseline.get("reads", 0) * model.disk_ns[not harsh]
        latency = (wait + service) / left if harsh else wait + service / left
        capacity = max(model.cores * left - mover, 1e-3) / service
        rate = min(clients / latency, capacity, 1 / link if link else math.inf)

        serving = min(clients, model.cores) if harsh else rate * service
        busy = rate * service + mover + awake * interrupted + serving * cold
        return {
            "throughput": 1e9 * rate,
            "cpu": 100 * min(busy / model.cores, 1),
            "cost": self._plain_ns * (1 + sum(self.parts().values()) / 100) / 1000,
        }


def period_for(parts: Mapping[str, float], period_ms: int, percent: float) -> float:
    """The period at which the parts of a cost would add up to `percent`, or infinity."""
    room = percent - sum(parts[name] for name in PER_REQUEST)
    return period_ms * sum(parts[name] for name in PER_ROUND) / room if room > 0 else math.inf


def randomizer_percent(model: Model, prices: Prices, counted: float, period_ms: int) -> float:
    """Of one core, from the % of 10⁹ instructions a second, with every core of the server busy."""
    barriers = float("barrier_send_low" in prices.found)
    sending = 100 * prices.sending(model.cores, 1, barriers) / (period_ms * _NS_PER_MS)
    return counted * prices.of("instruction") + sending
