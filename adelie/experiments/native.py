# SPDX-License-Identifier: GPL-2.0-only
"""Run and time a program on the host, as it is or shuffled."""

import os
import re
import select
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from adelie import process
from adelie.experiments.base import SampleError
from adelie.shuffle import Shuffling

PHASES = ("layout", "code", "tables", "stacks", "erase")
Stats = dict[str, int]

_FIELDS = ("pid", "units", "code_bytes", "shuffles", "elapsed_us", "paused_us", "cpu_us")
_STATS = re.compile(
    "^adelie: "
    + " ".join(rf"{name}=(?P<{name}>\d+)" for name in (*_FIELDS, *(f"{p}_us" for p in PHASES)))
    + "\n",
    re.MULTILINE | re.ASCII,
)
_LOOK_SECONDS = 0.2


@dataclass(frozen=True)
class Outcome:
    seconds: float
    output: bytes
    peak_mib: float
    stats: Stats | None


def command_for(argv: Sequence[str | Path], shuffling: Shuffling | None) -> list[str]:
    return [*(shuffling.prefix(argv[0]) if shuffling else []), *map(str, argv)]


def parse_stats(errors: str, shuffling: Shuffling, program: str) -> list[Stats]:
    """One for each process. A process that did not keep moving is an error."""
    found = [{k: int(v) for k, v in line.groupdict().items()} for line in _STATS.finditer(errors)]
    if not found:
        raise SampleError(f"the statistics of {program} are missing or cut")
    if "shuffling is held up" in errors or (
        shuffling.period_ms and not all(stats["shuffles"] for stats in found)
    ):
        raise SampleError(f"{program} did not keep moving")
    return found


def peak_mib(pid: int) -> float:
    """0 once it has ended. wait4's figure would include the programs before an exec."""
    with suppress(OSError):
        if found := re.search(r"^VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text(), re.M):
            return int(found[1]) / 1024
    return 0


def _watch(child: subprocess.Popen[bytes], timeout: float) -> float:
    """Return its peak memory as soon as it ends. Popen.wait would be up to 50 ms late."""
    ended, deadline, peak = os.pidfd_open(child.pid), time.monotonic() + timeout, 0.0
    try:
        while not select.select([ended], [], [], _LOOK_SECONDS)[0] and time.monotonic() < deadline:
            peak = peak_mib(child.pid) or peak
    finally:
        os.close(ended)
        child.kill()
        child.wait()
    return peak


def run_timed(argv: Sequence[str | Path], shuffling: Shuffling | None, timeout: float) -> Outcome:
    command, name = process.tied_to_thread(command_for(argv, shuffling), "KILL"), Path(argv[0]).name
    if shuffling:  # The first analysis is not part of the time.
        subprocess.run([*shuffling.prefix(argv[0], check=True), name], capture_output=True)
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile("w+", errors="replace") as err:
        start = time.perf_counter()
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=err)
        peak = _watch(child, timeout)
        seconds = time.perf_counter() - start
        out.seek(0)
        err.seek(0)
        output, errors = out.read(), err.read()
    if child.returncode:
        reason = next(iter(errors.splitlines()), "no message")
        raise SampleError(f"{name} ended with {child.returncode} after {seconds:.0f} s: {reason}")
    stats = parse_stats(errors, shuffling, name)[-1] if shuffling and shuffling.stats else None
    return Outcome(seconds, output, peak, stats)
