# SPDX-License-Identifier: GPL-2.0-only
"""ENTROPY: how many bits of a shuffled instruction's address vary, as seen from outside."""

import os
import signal
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from adelie.core import process
from adelie.defences.shuffler.build import build_shuffler
from adelie.defences.shuffler.launch import Shuffling
from adelie.defences.shuffler.native import command_for
from adelie.experiments.base import Experiment, SampleError, Started
from adelie.experiments.entropy import entropy
from adelie.results.schema import Clock, Point, Variant
from adelie.tools import tools

_PAUSE_SECONDS = 0.003
_LOOP = b"\xeb\xfe"  # A jump to itself
_TRIES = 10


def _loop_address(child: subprocess.Popen[bytes]) -> int | None:
    """Where the child's first thread is, if that is its loop."""
    child.send_signal(signal.SIGSTOP)
    try:
        os.waitid(os.P_PID, child.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        address = int(Path(f"/proc/{child.pid}/syscall").read_text().split()[-1], 16)
        with Path(f"/proc/{child.pid}/mem").open("rb", buffering=0) as memory:
            code = os.pread(memory.fileno(), 5, address)
        return address if code.startswith((_LOOP, b"\xe9\xfb\xff\xff\xff")) else None
    except (OSError, ValueError) as error:
        raise SampleError(f"cannot see where the program is: {error}") from error
    finally:
        child.send_signal(signal.SIGCONT)


def sample_addresses(program: Path, how: Shuffling | None, count: int) -> list[int]:
    """One for each generation that is seen, or `count` times the same if there is no other."""
    command, found = process.tied_to_thread(command_for([program], how), "KILL"), [0]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as child:
        try:
            if not (child.stdout and child.stdout.readline()):
                raise SampleError("the program did not start")
            for _ in range(_TRIES * count):
                time.sleep(_PAUSE_SECONDS)
                address = _loop_address(child)
                if address and not (how and address == found[-1]):
                    found.append(address)
                if len(found) > count:
                    return found[1:]
        finally:
            child.kill()
    raise SampleError(f"the program was seen at only {len(found) - 1} addresses")


class Entropy(Experiment):
    def build(self, kernels: Sequence[str]) -> None:
        build_shuffler()
        source, self._program = self.folder / "spin.c", self.scratch / "spin"
        tools().run(
            ["gcc", "-O2", "-Wall", "-static-pie", "-Wl,-q", "-o", self._program, source],
            failure=f"Cannot compile {source}.",
        )

    def set_up(self, kernel: str, clock: Clock) -> None:
        """Each sample has a process of its own."""

    def select(self, variant: Variant) -> None:
        period = variant.options.get("period")
        self._how = Shuffling(int(period)) if period else None

    def measure(self, clock: Clock, point: Point, started: Started) -> dict[str, float]:
        addresses = sample_addresses(self._program, self._how, self.option("addresses"))
        return {"bits": entropy(addresses)}

    def expected_seconds(self, clock: Clock, point: Point) -> float:
        return 1.5 * _PAUSE_SECONDS * self.option("addresses")


EXPERIMENT = Entropy
