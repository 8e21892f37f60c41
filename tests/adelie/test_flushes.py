# SPDX-License-Identifier: GPL-2.0-only
"""The period sets the rate of TLB flushes, and no user can raise it."""

import pytest

from .server import PROBE, Server, eventually

pytestmark = [pytest.mark.vm, pytest.mark.alone]

CALLS = 100


@pytest.fixture(scope="module", params=["flare=off", "flare=on"])
def booted(request, testbed):
    return Server(testbed, append=request.param)


def assert_flushes_follow_the_rounds(server, period_ms, script):
    """Returns how the totals changed. Each end of the script may have a part of a period."""
    each = 3 if "flare=on" in server.sh("cat /proc/cmdline") else 2
    with server.moving(period_ms, "adelie_probe"):
        before = server.stats()
        server.sh(script, 300)
        change = {name: value - before[name] for name, value in server.stats().items()}
    assert change["flushes"] <= each * change["retired"] + 1, change
    return change


def test_calls_that_end_on_another_cpu_cause_no_flush_and_pile_up_no_stacks(server):
    hop = f"taskset -pc 0 $$ > /dev/null; echo 1 > {PROBE}/hop"
    script = f"set -e; for i in $(seq {CALLS}); do {hop}; done"
    change = assert_flushes_follow_the_rounds(server, 60000, script)
    assert change["stacks_mapped"] < CALLS / 2 * (1 + change["retired"])
    assert change["stacks_missed"] < CALLS / 10


def test_calls_that_leave_old_mappings_one_by_one_share_flushes(server):
    sleepers = f"for i in $(seq 30); do echo $((1500 + 60 * i)) > {PROBE}/sleep & done; wait"
    assert assert_flushes_follow_the_rounds(server, 2000, sleepers)["retired"] > 0


def test_an_old_mapping_does_not_wait_for_the_next_move(server):
    old = server.where()
    pid = server.sh(f"sh -c 'echo 600000 > {PROBE}/sleep' > /dev/null 2>&1 & echo $!").strip()
    eventually(lambda: "sleep_set" in server.sh(f"cat /proc/{pid}/stack"))
    moves = server.randmod("moves")
    with server.moving(8000, "adelie_probe"):
        eventually(lambda: server.randmod("moves") > moves)
        assert server.is_mapped(old)
        server.sh(f"kill {pid}")
        eventually(lambda: not server.is_mapped(old))
        assert server.randmod("moves") == moves + 1
