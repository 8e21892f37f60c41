# SPDX-License-Identifier: GPL-2.0-only
"""IMAGES: the sizes of the files that a boot reads, with and without FGKASLR."""

from collections.abc import Sequence
from pathlib import Path

from adelie.build.workspace import OBJECT_TREE_BYTES
from adelie.defences.monitor.loader import Method, loader_options
from adelie.experiments.base import Experiment, Started
from adelie.results.schema import Clock, Point, Variant


def _kernel(variant: Variant, point: Point) -> str:
    return str(variant.options[str(point["config"])])


class Images(Experiment):
    def build(self, kernels: Sequence[str]) -> None:
        variants, points = self.plan.series[0].variants, self.plan.points()
        self.testbed.prepare([_kernel(variant, point) for variant in variants for point in points])

    def set_up(self, kernel: str, clock: Clock) -> None:
        """Nothing runs."""

    def select(self, variant: Variant) -> None:
        self._variant = variant

    def measure(self, clock: Clock, point: Point, started: Started) -> dict[str, float]:
        kernel = self.testbed.built(_kernel(self._variant, point))
        method = Method.FGKASLR if self._variant.options.get("shuffled") else Method.KASLR
        vmlinux, *tables = (f for f in loader_options(kernel, method) if isinstance(f, Path))
        files = {"vmlinux": [vmlinux], "bzimage": [kernel.image], "relocations": tables}
        return {name: sum(f.stat().st_size for f in each) / 1024 for name, each in files.items()}

    def expected_seconds(self, clock: Clock, point: Point) -> float:
        return 0.5

    def disk_bytes(self) -> int:
        return OBJECT_TREE_BYTES


EXPERIMENT = Images
