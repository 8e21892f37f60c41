# SPDX-License-Identifier: GPL-2.0-only
"""SCALE: the CPU time of randmod's thread on an idle server, and where it goes."""

import re
from collections import Counter
from collections.abc import Sequence

from adelie.defences.adelie.fillers import Fillers, filler_names, most_fillers
from adelie.experiments.base import Experiment, SampleError, Started
from adelie.experiments.programs import compile_static, parse_rate
from adelie.results.schema import Breakdown, Clock, Point, Variant

_PROFILE = """
perf record --quiet --event cpu-clock --freq 997 --no-buildid --output perf.data \
    --pid "$1" -- sleep "$2"
perf report --input perf.data --stdio --fields sample,symbol --sort symbol
echo end
"""


def parse_profile(output: str) -> dict[str, float]:
    """The samples in each function."""
    if not output.endswith("\nend\n"):
        raise SampleError("perf's report is empty or cut")
    samples: Counter[str] = Counter()
    for count, name in re.findall(r"^ +(\d+) +\[k\] (\S+)", output, re.MULTILINE | re.ASCII):
        # A raw address would show where code was.
        samples["(unknown)" if name.startswith("0x") else name.partition(".")[0]] += int(count)
    if not samples:
        raise SampleError("perf took no sample of randmod")
    return dict(samples.most_common())


class Scale(Experiment):
    def build(self, kernels: Sequence[str]) -> None:
        self._program = compile_static(self.folder / "usage.c", self.scratch)
        self._fillers = Fillers(self.testbed, most_fillers(self.plan), self.scratch / "scale")

    def set_up(self, kernel: str, clock: Clock) -> None:
        self.testbed.server.run(["modprobe", "--all", *self.plan.modules], check=True)
        self._fillers.load()
        self._guest_program = self.testbed.server.put(self._program)

    def modules(self, point: Point) -> Sequence[str]:
        count = point["modules"]
        return filler_names(count) if isinstance(count, int) else self.plan.modules

    def measure(self, clock: Clock, point: Point, started: Started) -> dict[str, float]:
        command = [self._guest_program, self._thread(), str(self.option("milliseconds"))]
        started()
        output = self.testbed.server.run(command, timeout=300, check=True).stdout
        return {"randomizer": 100 * parse_rate(output, "used_ns", "the CPU meter") / 1e9}

    def break_down(self, clock: Clock, variant: Variant, point: Point) -> Breakdown:
        """A profile of the drivers at the shortest period, where there is most to sample."""
        shortest = min(v.period_ms or 0 for series in self.plan.series for v in series.variants)
        if clock != "wall" or variant.period_ms != shortest or isinstance(point["modules"], int):
            return {}
        command = ["sh", "-ec", _PROFILE, "sh", self._thread(), str(self.option("profile_seconds"))]
        output = self.testbed.server.run(command, timeout=300, check=True).stdout
        return {f"{point['modules']} at {shortest} ms": parse_profile(output)}

    def expected_seconds(self, clock: Clock, point: Point) -> float:
        seconds = self.option("milliseconds") / 1000
        if isinstance(point["modules"], int):
            return 0.5 + seconds * (1 + point["modules"] / 200)
        return 0.5 + seconds + (clock == "wall") * self.option("profile_seconds")

    def set_up_seconds(self) -> float:
        return 1.5 + most_fillers(self.plan) / 50

    def _thread(self) -> str:
        return self.testbed.server.run(["pgrep", "-x", "randmod"], check=True).stdout.strip()


EXPERIMENT = Scale
