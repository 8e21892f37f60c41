# SPDX-License-Identifier: GPL-2.0-only
"""Programs in the guests: compiling our own, running one as a load, and reading their output."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from adelie.experiments.base import SampleError, Started
from adelie.results.schema import Clock
from adelie.testbed import Guest
from adelie.tools import tools

_COUNTER = re.compile(r"^(\S+) (\d+)\n", re.MULTILINE | re.ASCII)


def compile_static(source: Path, folder: Path) -> Path:
    """Compile one C file into `folder`. The result needs none of the guest's libraries."""
    program = folder / source.stem
    command = ["gcc", "-O2", "-Wall", "-static", "-s", "-o", str(program), str(source)]
    tools().run(command, failure=f"Cannot compile {source}.")
    return program


def parse_counters(output: str, required: Iterable[str], program: str) -> dict[str, int]:
    """Read lines of 'name number'. A line without its newline may be cut, and does not count."""
    counters = {name: int(number) for name, number in _COUNTER.findall(output)}
    for name in required:
        if name not in counters:
            raise SampleError(f"the output of {program} is empty or cut: it has no '{name}'")
    return counters


def read_costs(
    guest: Guest, command: Sequence[str], names: Iterable[str], timeout: float
) -> dict[str, float]:
    """Run a program of ours that prints what each kind of work costs."""
    program = f"the {PurePosixPath(command[0]).name} program"
    costs = parse_counters(guest.run(command, timeout=timeout, check=True).stdout, names, program)
    if not all(costs.values()):
        raise SampleError(f"{program} measured nothing")
    return dict(costs)


def clock_argument(clock: Clock) -> str:
    """For a program that uses choose_clock() of benchmark/clock.h."""
    return "count" if clock == "icount" else "time"


def run_load(
    guest: Guest, command: Sequence[str], starting: bytes, started: Started, timeout: float
) -> str:
    """Return a program's output, and call `started` as soon as that has `starting` in it."""
    output, errors = bytearray(), bytearray()

    def watch(chunk: bytes) -> None:
        waiting = starting not in output
        output.extend(chunk)
        if waiting and starting in output:
            started()

    status = guest.stream(command, watch, errors.extend, timeout=timeout)
    text = output.decode(errors="replace")
    if status:
        complaints = errors.decode(errors="replace").strip().splitlines()
        reason = [*complaints, *re.findall(r"^FATAL: .*", text, re.MULTILINE), "no message"][0]
        raise SampleError(f"{command[0]} stopped with status {status}: {reason}")
    return text


def parse_rate(output: str, counted: str, program: str) -> float:
    """So many a second, from the counters `counted` and `elapsed_ns`."""
    counters = parse_counters(output, [counted, "elapsed_ns"], program)
    if not counters[counted] or not counters["elapsed_ns"]:
        raise SampleError(f"{program} measured nothing")
    return 1e9 * counters[counted] / counters["elapsed_ns"]
