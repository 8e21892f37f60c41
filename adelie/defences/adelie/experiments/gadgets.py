# SPDX-License-Identifier: GPL-2.0-only
"""GADGETS: the census of a kernel and its modules, built both ways. It runs on the host."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from adelie.defences.adelie.distribution import debian_kernel
from adelie.defences.adelie.gadgets import CATEGORIES
from adelie.defences.adelie.gadgets.census import Count, count_categories, sum_classes, take_census
from adelie.defences.adelie.gadgets.definitions import Category
from adelie.defences.adelie.sample import build_census_sample, sample_bytes
from adelie.experiments.base import Experiment, SampleError, Started
from adelie.results.schema import Breakdown, Clock, Point, Variant


@dataclass(frozen=True)
class Subject:
    kernel: Path
    modules: dict[str, Path]
    weight: float
    """How many of the configuration's modules each one stands for."""


def tally(
    kernel: Count, modules: Sequence[Count], weight: float
) -> tuple[dict[str, float], Breakdown]:
    fixed = sum_classes(count.fixed_classes for count in modules)
    in_modules = sum(count.gadgets for count in modules) + sum(fixed.values())
    checks = [count.cross_check for count in [kernel, *modules] if count.cross_check]
    comparable = sum(check.comparable for check in checks)
    if not (kernel.gadgets and in_modules and comparable):
        raise SampleError("the census found no gadget in the kernel, or none in its modules")
    rows = count_categories(modules)
    values = {
        "modules": len(modules),
        "in_kernel": kernel.gadgets,
        "in_modules": in_modules,
        "fixed_share": 100 * sum(fixed.values()) / in_modules,
        "kernel_share": 100 * kernel.gadgets / (kernel.gadgets + weight * in_modules),
        "every_kind": 100 * (1 - rows[Category.LACKING] / len(modules)),
        "confirmed": 100 * sum(check.confirmed for check in checks) / comparable,
    }
    parts = {"core kernel": kernel.classes}
    if any(count.fixed_bytes for count in modules):
        parts["modules, movable part"] = sum_classes(count.classes for count in modules)
        parts["modules, immovable part"] = fixed
    else:
        parts["modules"] = sum_classes(count.classes for count in modules)
    parts[CATEGORIES] = rows
    return values, {name: dict(part) for name, part in parts.items()}


class Gadgets(Experiment):
    def build(self, kernels: Sequence[str]) -> None:
        variants = self.plan.series[0].variants
        self._subjects = {v.kernel: self._subject(v.kernel) for v in variants}
        # Only what both builds have can be compared.
        self._names = sorted(set.intersection(*(set(s.modules) for s in self._subjects.values())))

    def set_up(self, kernel: str, clock: Clock) -> None:
        self._booted = self._subjects[kernel]

    def measure(self, clock: Clock, point: Point, started: Started) -> dict[str, float]:
        started()
        subject = self._booted
        paths = [subject.kernel, *(subject.modules[name] for name in self._names)]
        census = take_census(paths, cross_check=True)
        for path, reason in census.skipped.items():
            raise SampleError(f"{path.name} {reason}")
        kernel, *modules = census.counts.values()
        values, self._breakdown = tally(kernel, modules, subject.weight)
        return values

    def break_down(self, clock: Clock, variant: Variant, point: Point) -> Breakdown:
        return self._breakdown

    def expected_seconds(self, clock: Clock, point: Point) -> float:
        return 120 + self.option("sample") / 3 if self.option("sample") else 60

    def disk_bytes(self) -> int:
        return 2 * sample_bytes(self.option("sample")) if self.option("sample") else 0

    def _subject(self, name: str) -> Subject:
        built = self.testbed.built(name)
        kernel, folder, weight = built.folder / "vmlinux", built.folder, 1.0
        if size := self.option("sample"):
            # Adelie does not change how the core is compiled, so one kernel serves both builds.
            kernel = debian_kernel()
            sample = build_census_sample(built.recipe, size, self.option("seed"))
            folder, weight = sample.folder, sample.weight
        return Subject(kernel, {file.stem: file for file in folder.rglob("*.ko")}, weight)


EXPERIMENT = Gadgets
