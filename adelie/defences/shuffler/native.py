# SPDX-License-Identifier: GPL-2.0-only
"""Run and time a program on the host, as it is and shuffled."""

import os
import re
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from adelie.core import process
from adelie.defences.shuffler.launch import Shuffling
from adelie.experiments.base import SampleError

PHASES = ("layout", "code", "tables", "stacks", "erase")
TURN_SECONDS = 0.198
"""A shuffle is due as each turn starts. Just under a multiple of every period, it adds only 1%."""
Stats = dict[str, int]

_FIELDS = ("pid", "units", "code_bytes", "shuffles", "elapsed_us", "paused_us", "cpu_us")
_STATS = re.compile(
    "^adelie: "
    + " ".join(rf"{name}=(?P<{name}>\d+)" for name in (*_FIELDS, *(f"{p}_us" for p in PHASES)))
    + "\n",
    re.MULTILINE | re.ASCII,
)


@dataclass(frozen=True)
class Outcome:
    seconds: float
    output: bytes
    peak_mib: float
    stats: Stats | None


def command_for(argv: Sequence[str | Path], shuffling: Shuffling | None) -> list[str]:
    return [*(shuffling.prefix() if shuffling else []), *map(str, argv)]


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


class _Timed:
    """A program that runs only in its turns, and is stopped between them."""

    def __init__(self, argv: Sequence[str | Path], how: Shuffling | None, stack: ExitStack) -> None:
        self._name, self._how, self._stack = Path(argv[0]).name, how, stack
        self._command = process.tied_to_thread(command_for(argv, how), "KILL")
        if how:  # The first analysis is not part of the time.
            subprocess.run([*how.prefix("--check"), argv[0]], capture_output=True)
        self._out = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115 (the caller's stack)
        self._err = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._child: subprocess.Popen[bytes] | None = None
        self._seconds = self._peak = 0.0

    def _start(self) -> subprocess.Popen[bytes]:
        child = subprocess.Popen(
            self._command,
            stdin=subprocess.DEVNULL,
            stdout=self._out,
            stderr=self._err,
            start_new_session=True,  # Or the shell's `fg` would wake it out of turn.
        )
        self._stack.enter_context(child)
        self._stack.callback(child.kill)
        self._ended = os.pidfd_open(child.pid)  # Popen.wait would be up to 50 ms late.
        self._stack.callback(os.close, self._ended)
        return child

    def take_turn(self, timeout: float) -> Outcome | None:
        """None until it has ended."""
        start = time.perf_counter()
        child = self._child = self._child or self._start()
        child.send_signal(signal.SIGCONT)
        ended = select.select([self._ended], [], [], TURN_SECONDS)[0]
        child.send_signal(signal.SIGSTOP)
        self._seconds += time.perf_counter() - start
        if child.returncode is None and not ended and self._seconds < timeout:
            self._peak = peak_mib(child.pid) or self._peak
            return None
        child.kill()
        return self._outcome(child.wait())

    def _outcome(self, status: int) -> Outcome:
        self._out.seek(0)
        self._err.seek(0)
        errors, how = self._err.read().decode(errors="replace"), self._how
        if status:
            reason = next(iter(errors.splitlines()), "no message")
            raise SampleError(
                f"{self._name} ended with {status} after {self._seconds:.0f} s: {reason}"
            )
        stats = parse_stats(errors, how, self._name)[-1] if how and how.stats else None
        return Outcome(self._seconds, self._out.read(), self._peak, stats)


def run_in_turns(
    argv: Sequence[str | Path], ways: Sequence[Shuffling | None], timeout: float
) -> list[Outcome]:
    """Run it once in each way, where None is natively. One runs at a time, for a moment, so that
    all of them meet the same changes in a shared host's speed."""
    outcomes: dict[_Timed, Outcome] = {}
    with ExitStack() as stack:
        runs = [_Timed(argv, how, stack) for how in ways]
        while waiting := [run for run in runs if run not in outcomes]:
            outcomes |= {run: outcome for run in waiting if (outcome := run.take_turn(timeout))}
    return [outcomes[run] for run in runs]
