# SPDX-License-Identifier: GPL-2.0-only
"""FLARE: what the dummy pages hide of the kernel's base, and what they cost."""

from collections.abc import Sequence
from statistics import median

from adelie.core.errors import AdelieError
from adelie.core.paths import data_dir
from adelie.defences.flare.audit.layouts import Search
from adelie.defences.flare.audit.observe import Observer
from adelie.defences.flare.audit.ranges import KERNEL_TEXT
from adelie.defences.flare.audit.tables import PAGE, Sight
from adelie.experiments.base import Experiment, Started
from adelie.experiments.busy import BusyLoop
from adelie.experiments.programs import clock_argument, compile_static, read_costs
from adelie.results.schema import Breakdown, Clock, Point, Variant

_KERNEL = "kaslr"
_COSTS = ("syscall", "process", "load", "compute")
_MEMORY = ("dummy", "split", "direct_map", "vmemmap")
_FOLDER = "/sys/kernel/flare"
_MOVE_PERIOD_MS = 20
_WARM_UP = {"wall": 3, "icount": 300}
_MIB = 1 << 20
_OFFSETS = range(-16 * _MIB, 40 * _MIB, _MIB // 2)  # As in the paper's Figure 8


class Flare(Experiment):
    def build(self, kernels: Sequence[str]) -> None:
        self._program = compile_static(self.folder / "costs.c", self.scratch)
        self._module = self.testbed.build_module(data_dir("benchmark") / "move/driver", _KERNEL)[0]
        self._loop = BusyLoop(self.testbed, self.option("milliseconds"), self.scratch)

    def set_up(self, kernel: str, clock: Clock) -> None:
        server = self.testbed.server
        self._guest_files = server.put(self._program), server.put(self._module)
        self._covered = server.run(["test", "-d", _FOLDER]).status == 0
        # The count of a load settles only after a few hundred.
        self._costs(clock, _WARM_UP[clock])
        if clock == "icount":
            self._loop.set_up()
            self._look()

    def select(self, variant: Variant) -> None:
        if self._covered != ("flare=on" in variant.append):
            raise AdelieError(
                f"The kernel did not act on `{variant.append}`.",
                "Leave CONFIG_FLARE on, or leave this test out.",
            )

    def measure(self, clock: Clock, point: Point, started: Started) -> dict[str, float]:
        started()
        values = self._costs(clock, self.option("trials"))
        if clock == "icount":
            values |= {"move": self._move(), **self._memory(), **self._shares}
        return values

    def break_down(self, clock: Clock, variant: Variant, point: Point) -> Breakdown:
        return self._profile if clock == "icount" else {}

    def expected_seconds(self, clock: Clock, point: Point) -> float:
        return self.option("trials") / 80 + (clock == "icount") * self.option("milliseconds") / 50

    def _costs(self, clock: Clock, trials: int) -> dict[str, float]:
        program, module = self._guest_files
        command = [program, clock_argument(clock), str(trials), module, self._module.stem]
        return read_costs(self.testbed.server, command, _COSTS, 60 + trials)

    def _move(self) -> float:
        """The loads leave deferred work behind, which now and then falls into a loop."""
        at_rest = min(self._loop.at_rest(_MOVE_PERIOD_MS) for _ in range(2))
        costs = (self._loop.cost(["e1000"], _MOVE_PERIOD_MS, at_rest) for _ in range(3))
        return median(cost.instructions for cost in costs)

    def _memory(self) -> dict[str, float]:
        if not self._covered:
            return dict.fromkeys(_MEMORY, 0)
        files = [f"{_FOLDER}/{name}_bytes" for name in _MEMORY]
        sizes = self.testbed.server.run(["cat", *files], check=True).stdout.split()
        return {name: int(size) / 1024 for name, size in zip(_MEMORY, sizes, strict=True)}

    def _look(self) -> None:
        """The window around the kernel does not change during a boot."""
        observer = Observer(self.testbed.server, self.testbed.built(_KERNEL))
        view = observer.look()[KERNEL_TEXT]
        left = {sight: observer.layouts(KERNEL_TEXT, view, sight)["kernel"] for sight in Sight}
        self._shares = {
            "by_size": 100 * left[Sight.PAGE_SIZE] / left[Sight.NOTHING],
            "by_execution": 100 * left[Sight.EXECUTABILITY] / left[Sight.NOTHING],
        }

        search, base = Search(view, observer.span), observer.facts.text
        looks = {
            f"{offset / _MIB:g}": run.look
            for offset in _OFFSETS
            for run in search.runs(base + offset, base + offset + PAGE)
        }
        self._profile: Breakdown = {
            "Present": {offset: look.present for offset, look in looks.items()},
            "Page size (KiB)": {offset: look.size / 1024 for offset, look in looks.items()},
            "Executable": {offset: look.executable for offset, look in looks.items()},
        }


EXPERIMENT = Flare
