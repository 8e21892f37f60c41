# SPDX-License-Identifier: GPL-2.0-only
"""KERNBENCH: the time that the kernel spends serving a compile of its own source."""

import re
from collections.abc import Sequence

from adelie.core.cache import MIB
from adelie.defences.adelie.replay import pack_build
from adelie.experiments.base import Experiment, SampleError, Started
from adelie.experiments.programs import parse_counters
from adelie.results.schema import Clock, Point

_AGAIN = """
cd kernbench/obj
first=$(sed -n 's/^all: *//p' ../Makefile | cut -d' ' -f1)
for _ in $(seq "$1"); do make --silent --always-make --file=../Makefile "$first"; done
"""

# Under emulation, for the estimate and the time limit
_SECONDS_PER_SMALL_FILE = 0.6
_SECONDS_FOR_ALL = 15_000


def parse_system_seconds(output: str, files: int) -> float:
    objects = parse_counters(output, ["objects"], "the compile")["objects"]
    if objects != files:
        raise SampleError(f"the compile made {objects} objects from {files} files")
    match = re.search(r"^system_seconds (\d+\.\d{3})\n", output, re.MULTILINE | re.ASCII)
    if not match or not float(match[1]):
        raise SampleError("the compile reported no system time")
    return float(match[1])


class KernelCompile(Experiment):
    def build(self, kernels: Sequence[str]) -> None:
        self._archive = self.scratch / "kernbench.tar"
        recipe = self.testbed.built("vanilla").recipe
        self._files = pack_build(recipe, self.option("files"), "kernbench", self._archive)

    def set_up(self, kernel: str, clock: Clock) -> None:
        server = self.testbed.server
        self._script = server.put(self.folder / "compile.sh")
        server.run(["tar", "-xmf", server.put(self._archive)], timeout=600, check=True)
        # The first few files are enough to get the compiler read and translated.
        warm_up = "make -s -f ../Makefile $(sed -n 's/^all://p' ../Makefile | cut -d' ' -f-5)"
        server.run(f"cd kernbench/obj && {warm_up}", timeout=600, check=True)

    def measure(self, clock: Clock, point: Point, started: Started) -> dict[str, float]:
        command = ["bash", self._script, str(round(2 * float(point["load"])))]
        started()
        timeout = 120 + 20 * self.expected_seconds(clock, point)
        output = self.testbed.server.run(command, timeout=timeout, check=True).stdout
        return {"system": parse_system_seconds(output, self._files)}

    def make_requests(self, point: Point, count: int) -> None:
        command = ["sh", "-ec", _AGAIN, "sh", str(count)]
        self.testbed.server.run(command, timeout=120 + 30 * count, check=True)

    def expected_seconds(self, clock: Clock, point: Point) -> float:
        alone = self.option("files") * _SECONDS_PER_SMALL_FILE or _SECONDS_FOR_ALL
        return alone / min(2 * float(point["load"]), 1.7)

    def set_up_seconds(self) -> float:
        return 6 if self.option("files") else 30

    def disk_bytes(self) -> int:
        return (10 if self.option("files") else 300) * MIB


EXPERIMENT = KernelCompile
