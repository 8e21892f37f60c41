# SPDX-License-Identifier: GPL-2.0-only
"""EXPOSURE: how many bits of an address vary, and for how long one stays mapped under load."""

import re
import statistics
from collections.abc import Sequence

from adelie.defences.adelie.fillers import Fillers
from adelie.experiments.base import Experiment, SampleError, Started
from adelie.experiments.entropy import entropy
from adelie.experiments.programs import compile_static, parse_counters
from adelie.results.schema import Clock, Point

_KERNEL = "kaslr"
_FEWEST_ADDRESSES = 20


def parse_lives(output: str) -> list[tuple[int, float]]:
    """Each address, with the milliseconds for which it was mapped."""
    totals = parse_counters(output, ["addresses", "seen_mapped"], "the watcher")
    rows = re.findall(r"^0x([0-9a-f]{16}) ([1-9]\d*)\n", output, re.MULTILINE | re.ASCII)
    if len(rows) != totals["addresses"]:
        raise SampleError(f"the watcher listed {len(rows)} of its {totals['addresses']} addresses")
    if len(rows) < _FEWEST_ADDRESSES:
        raise SampleError(f"the modules had only {len(rows)} addresses: the period is too long")
    if totals["seen_mapped"] < len(rows) / 2:
        raise SampleError("most addresses were gone before the watcher could look at them")
    return [(int(address, 16), int(life) / 1e6) for address, life in rows]


def parse_homes(proc_modules: str, names: Sequence[str]) -> list[int]:
    homes = dict(re.findall(r"^(\S+) .* 0x(f[0-9a-f]{15})\b.*\n", proc_modules, re.MULTILINE))
    if lacking := [name for name in names if name not in homes]:
        raise SampleError(f"/proc/modules has no address for {lacking[0]}")
    return [int(homes[name], 16) for name in names]


class Exposure(Experiment):
    def build(self, kernels: Sequence[str]) -> None:
        self._program = compile_static(self.folder / "watch.c", self.scratch)
        self._driver = self.testbed.build_module(self.folder / "driver", _KERNEL)[0]
        self._fillers = Fillers(self.testbed, self.option("homes"), self.scratch / "exposure")

    def set_up(self, kernel: str, clock: Clock) -> None:
        server = self.testbed.server
        server.run(["insmod", server.put(self._driver)], check=True)
        self._guest_program = server.put(self._program)
        self._watch(300)

    def measure(self, clock: Clock, point: Point, started: Started) -> dict[str, float]:
        self._fillers.load()
        listing = self.testbed.server.run(["cat", "/proc/modules"], check=True).stdout
        self._fillers.unload()

        started()
        found = parse_lives(self._watch(self.option("milliseconds")))
        lives = [life for _, life in found]
        return {
            "code_bits": entropy([address for address, _ in found]),
            "home_bits": entropy(parse_homes(listing, self._fillers.names)),
            "median": statistics.median(lives),
            "p99": statistics.quantiles(lives, n=100, method="inclusive")[-1],
            "p999": statistics.quantiles(lives, n=1000, method="inclusive")[-1],
            "longest": max(lives),
        }

    def expected_seconds(self, clock: Clock, point: Point) -> float:
        return self.option("milliseconds") / 1000 + self.option("homes") / 30

    def _watch(self, milliseconds: int) -> str:
        command = [self._guest_program, str(milliseconds), *self.plan.modules]
        return self.testbed.server.run(command, timeout=120, check=True).stdout


EXPERIMENT = Exposure
