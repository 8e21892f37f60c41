# SPDX-License-Identifier: GPL-2.0-only
"""SELFTESTS: whether Linux's own tests find a fault that only the split kernel has."""

import re
from collections.abc import Sequence

from adelie.core import process
from adelie.defences.split.experiments.split import AS_BOUND
from adelie.experiments.base import Experiment, Started
from adelie.results.schema import Clock, Point, Variant
from adelie.tools import tools

_SKIPPED = 4  # KSFT_SKIP
# Lines of TAP, and of the x86 tests' own format
_PASSED = re.compile(r"^(?:ok \d+\b(?!.*# (?:SKIP|XFAIL))|\[OK\])", re.MULTILINE)
_FAILED = re.compile(r"^(?:not ok \d+|\[FAIL\])", re.MULTILINE)


def count_checks(output: str, status: int) -> dict[str, float]:
    """The exit status is one more, since some tests print nothing."""
    return {
        "passed": len(_PASSED.findall(output)) + (status == 0),
        "failed": len(_FAILED.findall(output)) + (status not in (0, _SKIPPED)),
    }


def _program(point: Point) -> str:
    return str(point["test"]).replace("/", "-")


class Selftests(Experiment):
    def build(self, kernels: Sequence[str]) -> None:
        self._programs = self.scratch / "selftests"
        self._programs.mkdir()
        with self.testbed.built("unsplit").recipe.source.unpacked() as tree:
            sources = tree / "tools/testing/selftests"
            flags = ["-O2", "-w", "-D_GNU_SOURCE=", "-static", "-s", "-pthread", f"-I{sources}"]

            def compile_one(point: Point) -> None:
                source, program = sources / f"{point['test']}.c", self._programs / _program(point)
                command = ["gcc", *flags, str(source), "-o", str(program)]
                tools().run(command, failure=f"Cannot compile the selftest {point['test']}.")

            list(process.in_threads(compile_one, self.plan.points(), process.cores()))

    def set_up(self, kernel: str, clock: Clock) -> None:
        self._in_guest = self.testbed.server.put(self._programs)

    def select(self, variant: Variant) -> None:
        self._through = AS_BOUND if variant.options.get("bound") else []

    def measure(self, clock: Clock, point: Point, started: Started) -> dict[str, float]:
        started()
        command = [*self._through, f"{self._in_guest}/{_program(point)}"]
        done = self.testbed.server.run(command, timeout=200)
        return count_checks(done.stdout, done.status)

    def expected_seconds(self, clock: Clock, point: Point) -> float:
        return 0.5


EXPERIMENT = Selftests
