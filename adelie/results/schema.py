# SPDX-License-Identifier: GPL-2.0-only
"""The stored form of a run, which docs/results.md describes.

A run describes its own experiments, so it can be drawn without their definitions. Within one
format, fields may be added with a default, and none may change its meaning.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, model_validator

from adelie.core.inputs import Input

FORMAT = 2
SATURATED_BELOW = 0.8
"""The share of the nominal moves under which the randomizer counts as not keeping up."""

Clock = Literal["wall", "icount", "events", "local", "native", "host", "model"]
"""The server's time; its instructions; those and the events among them, for a whole workload; a
guest's time in QEMU on the host; the host's own time, beside a server; the same with no guest at
all; and the model's estimates, which are derived and never stored."""
COUNTING: tuple[Clock, ...] = ("icount", "events")
Size = Literal["quick", "full"]
Value = int | float | str
Point = dict[str, Value]
Breakdown = dict[str, dict[str, Annotated[float, Field(ge=0)]]]
"""Wholes by name, each with its parts: gadgets by class, or a profile by function."""
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$")]


class Record(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Variant(Record):
    """One set-up of the server: a bar in a figure."""

    name: Name
    label: str
    kernel: str
    append: str = ""
    boot: str | None = None
    """A method of `adelie exec --boot`. With one, the server is a QEMU guest on this host."""
    retpolines: bool | None = None
    """What the booted kernel has to report, if it matters."""
    far: bool = False
    """The experiment's modules have to run away from home, though they cannot move."""
    movable: bool = False
    period_ms: Annotated[int, Field(gt=0)] | None = None
    stacks: bool = True
    baseline: Name | None = None
    options: dict[str, Value] = {}


class Target(Record):
    """A bound on a metric's comparison with the baseline, or on its mean if there is none."""

    label: str
    at_most: float
    variant: Name | None = None
    point: Point = {}

    def covers(self, variant: Variant, point: Point) -> bool:
        return self.variant in (None, variant.name) and self.point.items() <= point.items()


class Metric(Record):
    name: Name
    label: str
    unit: str
    compare: Literal["ratio", "difference"]
    targets: list[Target] = []
    logarithmic: bool = False


class Axis(Record):
    name: Name
    label: str
    unit: str = ""
    values: list[Value] = Field(min_length=1)


class Series(Record):
    """What an experiment measures by one clock."""

    clock: Clock
    repeats: int = Field(gt=0)
    exact: bool = False
    """The values are sizes or counts, which a repeat would not change."""
    counts: bool = False
    """It runs by a guest's time, but also counts something that no other series does."""
    without: list[Name] = []
    """The plan's axes that do not apply to it."""
    variants: list[Variant] = Field(min_length=1)
    metrics: list[Metric] = Field(min_length=1)

    @property
    def times_a_guest(self) -> bool:
        """Whether that is all that it does. Under emulation it then decides nothing."""
        return self.clock in ("wall", "local") and not (self.exact or self.counts)


Range = tuple[Annotated[float, Field(ge=0)], Annotated[float, Field(ge=0)]]


class Model(Record):
    """The server that a counted series is projected onto. docs/model.md has the formulas."""

    cores: int = Field(default=20, gt=0)
    clients: list[Annotated[int, Field(gt=0)]] = Field(default=[1], min_length=1)
    counts: Literal["instructions", "kernel", "randomizer"] = "instructions"
    """The metric that the time follows from. The last is of randmod, and not of a request."""
    calls: int = 0
    """The wrapped calls of a request, for an `icount` series, which cannot see them."""
    request_price: Name | None = None
    """The price that stands for a request on the baseline, in place of its count."""
    hardening: bool = False
    """What a variant adds is unlike the baseline's code, so it has the events' range of prices."""
    link_bytes_per_second: Annotated[float, Field(gt=0)] | None = None
    round_trips: int = 0
    round_trip_ns: Range = (0, 0)
    disk_ns: Range = (0, 0)
    stated: dict[Literal["throughput", "cpu"], float] = {}
    """The paper's own values, in %, for the figure."""


class SampleKey(NamedTuple):
    experiment: str
    clock: Clock
    variant: str
    point: tuple[tuple[str, Value], ...]
    repeat: int

    @classmethod
    def of(cls, experiment: str, clock: Clock, variant: str, point: Point, repeat: int) -> Self:
        return cls(experiment, clock, variant, tuple(sorted(point.items())), repeat)

    def __str__(self) -> str:
        where = [f"{name}={value}" for name, value in self.point]
        clock = [] if self.clock == "wall" else [self.clock]
        return " ".join([self.experiment, *clock, self.variant, *where, f"repeat {self.repeat}"])


class Plan(Record):
    """An experiment's definition, with its sizes and the user's settings filled in."""

    name: Name
    size: Size | None = None
    """Without one, it has the run's."""
    title: str
    figure: Name
    caption: str = ""
    layout: Name = "bars"
    modules: list[Name] = []
    client: bool = False
    axes: list[Axis] = []
    options: dict[str, Value | None] = {}
    series: list[Series] = Field(min_length=1)
    model: Model | None = None

    def seen_by(self, series: Series) -> Self:
        """With only the axes of that series."""
        axes = [axis for axis in self.axes if axis.name not in series.without]
        return self.model_copy(update={"axes": axes})

    def model_of(self, series: Series) -> Model | None:
        """Only one series is modelled: the one that counts the most."""
        clocks = [each.clock for each in self.series]
        best = "events" if "events" in clocks else "icount"
        return self.model if series.clock == best else None

    def points(self) -> list[Point]:
        """Every combination of the axes' values. With no axes, that is one empty point."""
        names = [axis.name for axis in self.axes]
        combinations = itertools.product(*(axis.values for axis in self.axes))
        return [dict(zip(names, values, strict=True)) for values in combinations]

    def keys(self, series: Series) -> Iterator[SampleKey]:
        for repeat, variant, point in itertools.product(
            range(1, series.repeats + 1), series.variants, self.seen_by(series).points()
        ):
            yield SampleKey.of(self.name, series.clock, variant.name, point, repeat)


class Boot(Record):
    """What the server was made of during one boot."""

    kernel: str
    kernel_release: str
    kernel_build: str
    source_version: str
    config_hash: str
    compiler: str
    clock: Clock
    accelerator: str
    qemu_version: str
    host_cpu: str
    guest_cpu: str
    cpus: int
    command_line: str
    append: str = ""
    method: str | None = None
    thunks_off: bool = False
    """Only in runs of releases that turned the return thunks off."""
    mitigations: dict[str, str]
    commit: str = ""
    """The project's own, as `adelie.core.commit` gives it."""


class Sample(Record):
    """One measurement: either `values` or an `error`."""

    experiment: Name
    clock: Clock
    variant: Name
    point: Point = {}
    repeat: int
    boot: int = Field(ge=0)
    taken: AwareDatetime
    seconds: Annotated[float, Field(gt=0)] | None = None
    moves: dict[str, Annotated[int, Field(ge=0)]] = {}
    rounds: Annotated[int, Field(ge=0)] | None = None
    """The moves of the module that was dormant least. Without it, each moved in every round."""
    values: dict[str, float] = {}
    breakdown: Breakdown = {}
    error: str | None = None

    @model_validator(mode="after")
    def _values_or_error(self) -> Self:
        if bool(self.values) == (self.error is not None):
            raise ValueError("a sample has either values or an error")
        return self

    @property
    def key(self) -> SampleKey:
        return SampleKey.of(self.experiment, self.clock, self.variant, self.point, self.repeat)

    @property
    def rounds_made(self) -> int:
        return min(self.moves.values(), default=0) if self.rounds is None else self.rounds

    @property
    def achieved_period_ms(self) -> float | None:
        """The mean time between rounds."""
        if not self.seconds or not self.rounds_made:
            return None
        return 1000 * self.seconds / self.rounds_made

    def saturated(self, period_ms: int | None) -> bool:
        if period_ms is None or self.seconds is None:
            return False
        return self.rounds_made < SATURATED_BELOW * math.floor(1000 * self.seconds / period_ms)


class Run(Record):
    format: Literal[1, 2]
    tool_version: str
    started: AwareDatetime
    size: Size
    note: str = ""
    plans: list[Plan]
    boots: list[Boot] = []
    samples: list[Sample] = []
    inputs: list[Input] = []
    """Every package that the run rested on."""

    @model_validator(mode="after")
    def _samples_follow_the_plans(self) -> Self:
        planned = {
            key: series.metrics
            for plan in self.plans
            for series in plan.series
            for key in plan.keys(series)
        }
        measured: set[SampleKey] = set()
        for sample in self.samples:
            if sample.key not in planned or sample.boot >= len(self.boots):
                raise ValueError(f"sample '{sample.key}' belongs to no plan or to no boot")
            if sample.error is not None:
                continue
            if sample.key in measured:
                raise ValueError(f"sample '{sample.key}' appears twice")
            measured.add(sample.key)
            for metric in planned[sample.key]:
                value = sample.values.get(metric.name)
                if value is None or (metric.compare == "ratio" and value <= 0):
                    raise ValueError(f"sample '{sample.key}' has no usable {metric.name}")
        return self

    def size_of(self, plan: Plan) -> Size:
        return plan.size or self.size

    def planned(self) -> list[SampleKey]:
        return [key for plan in self.plans for series in plan.series for key in plan.keys(series)]

    def measured(self) -> dict[SampleKey, Sample]:
        return {sample.key: sample for sample in self.samples if sample.error is None}

    def missing(self) -> set[SampleKey]:
        return set(self.planned()) - self.measured().keys()

    def failures(self) -> list[Sample]:
        """The latest attempt at each sample that has been tried and has never succeeded."""
        measured = self.measured()
        return list({s.key: s for s in self.samples if s.key not in measured}.values())
