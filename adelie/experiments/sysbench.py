# SPDX-License-Identifier: GPL-2.0-only
"""Run sysbench, and accept its report only if it is whole and tells of no error."""

import re
from collections.abc import Sequence

from adelie.experiments.base import SampleError, Started
from adelie.experiments.programs import run_load
from adelie.testbed import Guest

_STARTING = b"Threads started!"
_NUMBER = r"(\d+(?:\.\d+)?)"


def _field(output: str, label: str, before: str = "") -> float:
    match = re.search(rf"^ +{re.escape(label)}: +{before}{_NUMBER}.*\n", output, re.M | re.ASCII)
    if not match:
        raise SampleError(f"sysbench's output is empty or cut: it has no '{label}'")
    return float(match[1])


def _rate(output: str, label: str, before: str = "") -> float:
    if fatal := re.search(r"^(FATAL|ALERT): .*", output, re.MULTILINE):
        raise SampleError(f"sysbench says: {fatal[0]}")
    _field(output, "execution time (avg/stddev)")  # The report's last line.
    if rate := _field(output, label, before):
        return rate
    raise SampleError(f"sysbench's '{label}' is zero")


def parse_reads(output: str) -> float:
    """Reads a second. The line in MiB/s has fewer digits."""
    return _rate(output, "reads/s")


def parse_transactions(output: str) -> float:
    """Transactions a second."""
    rate = _rate(output, "transactions", before=r"\d+ +\(")
    for label in ("ignored errors", "reconnects"):
        if count := _field(output, label):
            raise SampleError(f"sysbench had {count:.0f} {label}")
    return rate


def run_sysbench(guest: Guest, arguments: Sequence[str], started: Started, timeout: float) -> str:
    command = ["sysbench", *arguments, "--rand-seed=1", "run"]
    return run_load(guest, command, _STARTING, started, timeout)
