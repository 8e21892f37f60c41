# SPDX-License-Identifier: GPL-2.0-only
"""The order of a run's samples, and the boots that they need.

Each experiment has boots of its own, so that none meets another's daemons or files. Timings drift,
and differ from boot to boot. So the kernels take turns to go first, the variants that share a boot
rotate, and each repeat boots afresh. Only exact values take one boot for each kernel.
"""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import TypeVar

from adelie.results.schema import COUNTING, Clock, Plan, Point, Run, SampleKey, Series, Variant

_T = TypeVar("_T")


@dataclass(frozen=True)
class Batch:
    """The samples that one experiment takes of one variant in one repeat."""

    plan: Plan
    series: Series
    variant: Variant
    repeat: int
    points: list[Point]

    def key(self, point: Point) -> SampleKey:
        return SampleKey.of(
            self.plan.name, self.series.clock, self.variant.name, point, self.repeat
        )


@dataclass(frozen=True)
class Session:
    """One boot of the server, and what is measured in it."""

    clock: Clock
    kernel: str
    append: str
    batches: list[Batch] = field(default_factory=list)
    method: str | None = None

    @property
    def client(self) -> bool:
        """A server that counts instructions keeps a time of its own, and serves no client."""
        return self.clock != "icount" and any(batch.plan.client for batch in self.batches)

    @property
    def experiment(self) -> str:
        return self.batches[0].plan.name


def _rotated(items: Sequence[_T], steps: int) -> list[_T]:
    return [items[(index + steps) % len(items)] for index in range(len(items))]


def _boot(variant: Variant) -> tuple[str, str, str | None]:
    return variant.kernel, variant.append, variant.boot


def _round(plan: Plan, series: Series, repeats: Sequence[int]) -> Iterator[Session]:
    """One boot of each kernel, with everything that these repeats measure."""
    for kernel, append, method in dict.fromkeys(map(_boot, series.variants)):
        sharing = [v for v in series.variants if _boot(v) == (kernel, append, method)]
        batches = [
            Batch(plan, series, variant, repeat, plan.seen_by(series).points())
            for repeat in repeats
            for variant in _rotated(sharing, repeat - 1)
        ]
        yield Session(series.clock, kernel, append, batches, method)


def _all_sessions(plan: Plan) -> Iterator[Session]:
    for series in sorted(plan.series, key=lambda series: series.clock not in COUNTING):
        repeats = range(1, series.repeats + 1)
        if series.exact:
            yield from _round(plan, series, repeats)
            continue
        for repeat in repeats:
            sessions = list(_round(plan, series, [repeat]))
            yield from sessions if repeat % 2 else reversed(sessions)


def _lacking(plan: Plan, missing: Set[SampleKey]) -> list[Session]:
    sessions: list[Session] = []
    for whole in _all_sessions(plan):
        batches = [
            Batch(batch.plan, batch.series, batch.variant, batch.repeat, points)
            for batch in whole.batches
            if (points := [point for point in batch.points if batch.key(point) in missing])
        ]
        if whole.clock == "host" and sessions and sessions[-1].clock == "host":
            sessions[-1].batches.extend(batches)
        elif batches:
            sessions.append(replace(whole, batches=batches))
    return sessions


def schedule(run: Run) -> list[Session]:
    """What the run still lacks, in the order in which to take it."""
    missing = run.missing()
    sessions = [s for plan in run.plans for s in _lacking(plan, missing)]
    # An idle guest still takes CPU, so the host is measured before there is one.
    return sorted(sessions, key=lambda session: session.clock != "host")
