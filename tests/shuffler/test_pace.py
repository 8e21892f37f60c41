# SPDX-License-Identifier: GPL-2.0-only
"""Shuffling goes on and so does the program, or else a message says why not."""

import errno
import subprocess

import pytest

from adelie.defences.shuffler.launch import EXIT_REFUSED, Shuffling
from adelie.defences.shuffler.native import command_for, parse_stats

pytestmark = pytest.mark.shuffled

CALLS = {
    "mmap": 9,
    "mprotect": 10,
    "munmap": 11,
    "rt_sigprocmask": 14,
    "madvise": 28,
    "nanosleep": 35,
    "clone": 56,
    "exit": 60,
    "futex": 202,
    "clock_gettime": 228,
    "tgkill": 234,
    "getrandom": 318,
    "sched_yield": 24,
}
FAIL, PRETEND, TRAP, KILL_THREAD, KILL = 0x50000 | errno.EPERM, 0x50000, 0x30000, 0, 1 << 31
LATE = "adelie: shuffling is late"


@pytest.mark.parametrize(
    ("call", "answer"),
    [
        *((call, FAIL) for call in CALLS),
        *((call, PRETEND) for call in ["mmap", "munmap", "clone", "clock_gettime", "getrandom"]),
        *((call, KILL) for call in CALLS),
        *(("getrandom", answer) for answer in [TRAP, KILL_THREAD]),
    ],
)
def test_under_a_filter_code_moves_or_the_call_is_named(run, compiled, call, answer):
    done = run(compiled("burdens.c"), "filter", CALLS[call], answer, period_ms=5, timeout=120)
    if done.returncode:
        assert (done.returncode, call in done.stderr) == (EXIT_REFUSED, True), done.stderr
        assert call not in ("madvise", "nanosleep", "sched_yield")
    else:
        layouts, mappings = map(int, done.stdout.split())
        # Two layouts, the gate, and two of the kernel's. One more may come while they are read.
        assert (layouts, mappings <= 6) == (10, True)


@pytest.mark.parametrize(("depth", "period_ms"), [(50_000, 50), (1_000_000, 1)])
def test_a_deep_stack_moves_and_its_thread_gets_on(run, compiled, depth, period_ms):
    words = compiled("burdens.c"), "deep", depth
    done = run(*words, period_ms=period_ms, stats=True, timeout=120)
    assert (done.returncode, done.stdout) == (0, run(*words).stdout)
    # On a busy host, one walk may take long enough for that to be said.
    errors = done.stderr.replace("shuffling is held up", "")
    assert parse_stats(errors, Shuffling(0), "it")[0]["shuffles"] >= 1


def errors_under(burden, compiled, tmp_path):
    """The program reads them too, and ends once it is told that shuffling is late."""
    command = command_for([compiled("burdens.c"), burden], Shuffling(stats=True))
    with (tmp_path / "errors").open("w+b") as errors:
        subprocess.run(command, stderr=errors, check=True, timeout=300)
    return (tmp_path / "errors").read_text()


def test_a_crowd_of_threads_is_shuffled_in_time_or_told_of(compiled, tmp_path):
    """One long pause of the whole process goes untold, so a run may be tried again."""
    for _ in range(3):
        errors = errors_under("busy", compiled, tmp_path)
        if LATE in errors or "held up" in errors:
            return
        (stats,) = parse_stats(errors, Shuffling(0), "it")
        if stats["elapsed_us"] <= 100_000 * stats["shuffles"]:
            return
    pytest.fail(errors)


def test_a_shuffling_thread_that_is_starved_says_so(compiled, tmp_path):
    assert LATE in errors_under("starve", compiled, tmp_path)
