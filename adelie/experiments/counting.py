# SPDX-License-Identifier: GPL-2.0-only
"""The `events` clock: what a request, a round of moves and a timer tick are each made of."""

import math
from typing import NamedTuple

from adelie.experiments.base import Experiment, SampleError, Started
from adelie.results.schema import Metric, Point, Variant
from adelie.testbed import Testbed
from adelie.testbed.counter import MOVER_CPU, SERVING_CPU, Counts, Mode, settle
from adelie.testbed.moving import MAX_PERIOD_MS

METRICS = [
    Metric(name="instructions", label="A request", unit="instructions", compare="ratio"),
    Metric(name="kernel", label="In the kernel", unit="instructions", compare="ratio"),
    *(
        Metric(name=name, label=label, unit=unit, compare="difference")
        for name, label, unit in [
            ("wrapped", "Wrapped calls", "per request"),
            ("switches", "Stack switches", "per request"),
            ("stubs", "PLT calls", "per request"),
            ("clearings", "Large frames cleared", "per request"),
            ("interrupts", "Interrupts", "per request"),
            ("wakings", "Wakings from idle", "per request"),
            ("reads", "Disk reads", "per request"),
            ("sent", "Sent", "B per request"),
            ("pages", "Refilled after a flush", "pages"),
            ("blocks", "Cold after a move", "blocks"),
            ("tick", "A tick", "instructions"),
            ("round", "A round", "instructions"),
            ("flushes", "TLB flushes", "per round"),
            ("barriers", "Barriers", "per round"),
        ]
    ),
]

# A count is over before a longer one would be. The model scales a round to any period.
_LONGEST_PERIOD_MS = 5
_LEAD_SHARE = 20
_WARM_UP_SHARE = 3
_EVENTS = ("wrapped", "switches", "stubs", "clearings", "interrupts", "wakings")
_FEWEST_EPOCHS = 6

_SET_PERIOD = f"""
taskset --pid --cpu-list {MOVER_CPU} "$(pgrep -x randmod)"
echo "$1" >/sys/module/randmod/parameters/rand_period
"""
# The pause lets the server finish, and go idle.
_DEVICES = """
sleep 0.001
read -r reads _ </sys/block/nvme0n1/stat
read -r sent <"$(echo /sys/bus/pci/drivers/e1000e/*/net/*/statistics/tx_bytes)"
echo "$reads $sent"
"""


class _Window(NamedTuple):
    server: Counts
    mover: Counts
    reads: int
    sent: int

    def since(self, other: "_Window") -> "_Window":
        cpus = self.server.since(other.server), self.mover.since(other.mover)
        return _Window(*cpus, self.reads - other.reads, self.sent - other.sent)

    def totals(self) -> dict[str, int]:
        """What follows the number of requests."""
        counts = self.server._asdict()
        events = {name: counts[name] for name in _EVENTS}
        work = {"instructions": self.server.user + self.server.kernel, "kernel": self.server.kernel}
        return work | events | {"reads": self.reads, "sent": self.sent}

    def by_time(self) -> dict[str, float]:
        server, mover = self.server, self.mover
        waking = mover.in_ticks / max(mover.ticks, 1)
        return {
            "tick": server.in_ticks / max(server.ticks, 1),
            "round": waking + mover.kernel / mover.rounds if mover.rounds else 0,
            "flushes": mover.flushes / mover.rounds if mover.rounds else 0,
            "barriers": mover.barriers / mover.rounds if mover.rounds else 0,
        }


class Tally:
    """Counts an experiment's requests, for as long as one boot lasts."""

    def __init__(self, testbed: Testbed, experiment: Experiment) -> None:
        self._server, self._counter = testbed.server, testbed.counter()
        self._experiment = experiment
        self._in_use: dict[str, dict[str, float]] = {}
        self._between_rounds: dict[str, dict[str, float]] = {}
        settle(self._server, experiment.plan.client)
        self._counter.set_mode(Mode.COUNT)

    def _read(self) -> _Window:
        reads, sent = self._server.run(_DEVICES, check=True).stdout.split()
        cpus = self._counter.read()
        return _Window(cpus[SERVING_CPU], cpus[MOVER_CPU], int(reads), int(sent))

    def _run(self, point: Point, requests: int) -> _Window:
        before = self._read()
        self._experiment.make_requests(point, requests)
        return self._read().since(before)

    def _watch(self, point: Point, requests: int) -> dict[str, float]:
        self._counter.set_mode(Mode.WATCH)
        try:
            while (seen := self._run(point, requests).server).epochs < _FEWEST_EPOCHS:
                if not seen.kernel:
                    raise SampleError("the plugin counted nothing")
                requests *= 2
        finally:
            self._counter.set_mode(Mode.COUNT)
        return {"pages": seen.pages / seen.epochs, "blocks": seen.blocks / seen.epochs}

    def _count(self, point: Point, requests: int, waste: int) -> dict[str, float]:
        """A long run less a short one, which leaves out what starting and ending one cost."""
        lead = math.ceil(requests / _LEAD_SHARE)
        short = self._run(point, lead)
        long = self._run(point, lead + round(requests * 100 / (100 - waste)))
        more = long.since(short).totals()
        if more["kernel"] <= 0:
            raise SampleError("more requests took no more instructions")
        return {name: max(total, 0) / requests for name, total in more.items()} | long.by_time()

    def _set_period(self, period_ms: int) -> None:
        self._server.run(["sh", "-ec", _SET_PERIOD, "sh", str(period_ms)], check=True)

    def measure(self, variant: Variant, point: Point, started: Started) -> dict[str, float]:
        """Requests are counted between two rounds, and then rounds among requests."""
        requests, where = self._experiment.counted_requests(point), str(point)
        few = math.ceil(requests / _WARM_UP_SHARE)
        if variant.period_ms:
            self._set_period(MAX_PERIOD_MS)
        # Variants that differ only in their period do the same between two rounds.
        alike = str((where, bool(variant.period_ms), variant.stacks, variant.options))
        if alike not in self._between_rounds:
            self._run(point, few)
            waste = int(variant.options.get("waste", 0))
            self._between_rounds[alike] = self._count(point, requests, waste)
        if not variant.period_ms:
            started()
            return self._between_rounds[alike] | {"pages": 0, "blocks": 0}

        if where not in self._in_use:
            self._in_use[where] = self._watch(point, few)
        self._set_period(min(variant.period_ms, _LONGEST_PERIOD_MS))
        started()
        rounds = self._run(point, few).by_time()
        return self._between_rounds[alike] | self._in_use[where] | rounds
