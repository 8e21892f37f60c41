# SPDX-License-Identifier: GPL-2.0-only
"""Run ApacheBench, and accept its report only if every reply was the file that we asked for."""

import re
from dataclasses import dataclass

from adelie.experiments.base import SampleError, Started
from adelie.experiments.programs import run_load
from adelie.testbed import Guest

MAX_CONCURRENCY = 20_000  # ab's own limit

# With a time limit ab still stops at a count, by default 50,000. This rate is out of its reach.
_CEILING_PER_SECOND = 200_000
_SLOWEST_PER_SECOND = 5
# ab flushes this just before its first request. Getting there takes an emulator a while.
_STARTING = b"(be patient)"


@dataclass(frozen=True)
class Report:
    requests: int
    per_second: float


def _field(output: str, label: str) -> float | None:
    match = re.search(rf"^{label}: +(\d+(?:\.\d+)?)(?: .*)?\n", output, re.MULTILINE)
    return float(match[1]) if match else None


def _required(output: str, label: str) -> float:
    value = _field(output, label)
    if value is None:
        raise SampleError(f"ab's output is empty or cut: it has no '{label}'")
    return value


def parse_report(output: str, file_size: int, requests: int | None = None) -> Report:
    complete = int(_required(output, "Complete requests"))
    failed = _required(output, "Failed requests") + (_field(output, "Write errors") or 0)
    body_bytes = _required(output, "HTML transferred")
    per_second = _required(output, "Requests per second")
    _required(output, "Transfer rate")  # The summary's last line.

    if not complete or not per_second:
        raise SampleError("no request was completed")
    # ab does not count an error page as a failure, and prints this line only if there was one.
    if errors := _field(output, "Non-2xx responses"):
        raise SampleError(f"{errors:.0f} replies had a status other than 2xx")
    if failed:
        raise SampleError(f"{failed:.0f} of {complete} requests failed")
    # ab compares each reply's length with the first one's, so the first is what we check.
    if (length := _required(output, "Document Length")) != file_size:
        raise SampleError(f"replies had {length:.0f} bytes, and the file has {file_size}")
    if body_bytes < complete * file_size:
        raise SampleError(f"{complete} replies brought only {body_bytes:.0f} bytes")
    if requests and complete != requests:
        raise SampleError(f"only {complete} of {requests} requests were completed")
    return Report(complete, per_second)


def run_ab(
    client: Guest,
    url: str,
    file_size: int,
    *,
    concurrency: int,
    seconds: int,
    requests: int = 0,
    started: Started = lambda: None,
) -> Report:
    """Make `requests` requests or, if that is 0, as many as fit into `seconds`."""
    if requests:
        limit, seconds = ["-n", str(requests)], requests // _SLOWEST_PER_SECOND
    else:
        limit = ["-t", str(seconds), "-n", str(seconds * _CEILING_PER_SECOND)]
    command = ["ab", "-q", "-d", "-S", "-c", str(concurrency), *limit, url]
    output = run_load(client, command, _STARTING, started, timeout=seconds + 60)
    return parse_report(output, file_size, requests)
