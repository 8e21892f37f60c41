# SPDX-License-Identifier: GPL-2.0-only
"""What an experiment provides. Boots, order, moving modules and storage are not its concern."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path

from adelie.core.paths import data_dir
from adelie.results.schema import Breakdown, Clock, Plan, Point, Variant
from adelie.testbed import Testbed

Started = Callable[[], None]


class SampleError(Exception):
    """A measurement cannot be trusted. It is recorded as failed, and the run goes on."""


class Experiment(ABC):
    def __init__(self, plan: Plan, testbed: Testbed, scratch: Path) -> None:
        """Raise AdelieError here for settings that cannot work. Nothing is built or booted yet."""
        self.plan = plan
        self.testbed = testbed
        self.folder = data_dir("benchmark") / plan.name.lower()
        self.scratch = scratch

    def build(self, kernels: Sequence[str]) -> None:  # noqa: B027 (optional)
        """Make on the host, once a run, what `set_up` will copy to the guests."""

    @abstractmethod
    def set_up(self, kernel: str, clock: Clock) -> None:
        """Make a fresh boot ready to be measured, with the plan's modules loaded.

        This includes a warm-up: an emulator translates code when it first runs it.
        """

    def measure_together(self, variants: Sequence[Variant]) -> None:  # noqa: B027 (optional)
        """On the host, before one repeat's samples. If this fails, they all do."""

    def select(self, variant: Variant) -> None:  # noqa: B027 (optional)
        """Act on the variant's options, before its modules start to move."""

    def modules(self, point: Point) -> Sequence[str]:
        """What randmod moves."""
        return self.plan.modules

    @abstractmethod
    def measure(self, clock: Clock, point: Point, started: Started) -> dict[str, float]:
        """Run the load once, and return each metric but `cpu`.

        Call `started` as the load begins. CPU use and moves are counted from then on.
        """

    def make_requests(self, point: Point, count: int) -> None:
        """For the `events` clock: exactly so many, one at a time, and the same ones each time."""
        raise NotImplementedError(f"{self.plan.name} has an events series, and no make_requests")

    def counted_requests(self, point: Point) -> int:
        return self.option("counted_requests")

    def break_down(self, clock: Clock, variant: Variant, point: Point) -> Breakdown:
        """What else to store with the sample that was just taken. The modules still move."""
        return {}

    @abstractmethod
    def expected_seconds(self, clock: Clock, point: Point) -> float:
        """Roughly how long `measure` takes under emulation."""

    def set_up_seconds(self) -> float:
        """The same for `set_up`."""
        return 1.5

    def disk_bytes(self) -> int:
        """Roughly how much of the host's disk it takes, by builds and by a guest's writes."""
        return 0

    def option(self, name: str) -> int:
        """A whole-number option of the definition, or 0 if it has no value."""
        return int(self.plan.options[name] or 0)
