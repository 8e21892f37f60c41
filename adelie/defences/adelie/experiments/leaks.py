# SPDX-License-Identifier: GPL-2.0-only
"""LEAKS: what one address gives away under each defence. It counts gadgets, and lists none."""

import re
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass

from adelie.defences.adelie.gadgets.leaks import (
    CORE,
    Guess,
    Layout,
    Name,
    gadgets_by_function,
    parse_kallsyms,
)
from adelie.experiments.base import Experiment, SampleError, Started
from adelie.results.schema import Clock, Point, Variant

_BASE = (CORE, "_stext", 0)
_PLACES = "cat /proc/modules; grep -Hs 0x /sys/module/*/randmod/base; true"


@dataclass(frozen=True)
class _Boot:
    homes: Layout
    pointers: dict[tuple[str, str], list[int]]
    """By the source and the kind of leak"""


def parse_deltas(output: str) -> dict[str, int]:
    """How far from its home each module runs, if it does."""
    homes = dict(re.findall(r"^(\w+) .* 0x(f[0-9a-f]{15})\b", output, re.MULTILINE))
    bases = re.findall(r"^/sys/module/(\w+)/randmod/base:0x([0-9a-f]+)$", output, re.MULTILINE)
    return {name: int(base, 16) - int(homes[name], 16) for name, base in bases if name in homes}


class Leaks(Experiment):
    def build(self, kernels: Sequence[str]) -> None:
        self._drivers = {
            k: self.testbed.build_module(self.folder / "driver", k)[0] for k in kernels
        }
        self._gadgets = {kernel: self._census(kernel) for kernel in kernels}
        self._references: dict[str, tuple[_Boot, Layout]] = {}
        for variant in self.plan.series[0].variants:
            assert variant.boot
            self.testbed.boot_by(variant.boot, variant.kernel, icount=False, append=variant.append)
            self.set_up(variant.kernel, "local")
            self._references[variant.name] = self._boot, self._running()

    def _census(self, kernel: str) -> dict[Name, int]:
        folder = self.testbed.built(kernel).folder
        modules = {path.stem.replace("-", "_"): path for path in folder.rglob("*.ko")}
        gadgets = gadgets_by_function(CORE, folder / "vmlinux")
        for name in self.plan.modules:
            gadgets |= gadgets_by_function(name, modules[name])
        return gadgets

    def _read(self, command: str) -> str:
        return self.testbed.server.run(command, timeout=300, check=True).stdout

    def set_up(self, kernel: str, clock: Clock) -> None:
        server, pointers = self.testbed.server, {}
        server.run(["insmod", server.put(self._drivers[kernel])], check=True)
        for source in ("ext4", CORE):
            lines = self._read(f"cat /sys/module/pointers/parameters/{source}").splitlines()
            for leak, line in zip(("function pointer", "data pointer"), lines, strict=True):
                pointers[source, leak] = [int(word, 16) for word in line.split()]
        listed = self._read("echo 1 >/proc/sys/kernel/kptr_restrict; grep -v __pfx_ /proc/kallsyms")
        self._boot = _Boot(parse_kallsyms(listed), pointers)

    def _running(self) -> Layout:
        deltas = parse_deltas(self._read(_PLACES))
        return {name: home + deltas.get(name[0], 0) for name, home in self._boot.homes.items()}

    def select(self, variant: Variant) -> None:
        self._variant = variant

    def measure(self, clock: Clock, point: Point, started: Started) -> dict[str, float]:
        started()
        source, leak = str(point["source"]), str(point["leak"])
        gadgets = self._gadgets[self._variant.kernel]
        known_boot, reference = self._references[self._variant.name]
        now = self._running()
        time.sleep(self.option("later_ms") / 1000)
        at_once, later = (Guess(gadgets, reference, each) for each in (now, self._running()))
        if len(at_once.shifts) < 0.99 * len(gadgets):
            raise SampleError("/proc/kallsyms lacks many of the functions of the kernel's files")

        if leak == "return address":
            shifts = [shift for name, shift in at_once.shifts.items() if name[0] == source]
        else:
            pairs = zip(*(b.pointers[source, leak] for b in (self._boot, known_boot)), strict=True)
            shifts = [ours - theirs for ours, theirs in pairs]
        # The kernel's base is aligned, and so a few guesses from any of its addresses.
        base = [now[_BASE] - reference[_BASE]] * (source == CORE)
        found = [at_once.right([shift, *base]) for shift in shifts]
        total = sum(count for name, count in gadgets.items() if name[0] == source)
        return {
            "known": statistics.fmean(each.total() for each in found),
            "later": statistics.fmean(later.right([shift, *base]).total() for shift in shifts),
            "share": 100 * statistics.fmean(each[source] for each in found) / total,
            "worst": 100 * max(each[source] for each in found) / total,
        }

    def expected_seconds(self, clock: Clock, point: Point) -> float:
        return 1


EXPERIMENT = Leaks
