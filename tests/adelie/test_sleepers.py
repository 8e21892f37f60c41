# SPDX-License-Identifier: GPL-2.0-only
"""Tasks that sleep in a module are taken along when it moves."""

import re

import pytest

from .server import PROBE, Server, eventually

pytestmark = pytest.mark.vm


def start_sleeper(server):
    script = f"trap : USR1; echo 600000 > {PROBE}/nest && touch woke"
    pid = int(server.sh(f"rm -f woke; sh -c '{script}' > /dev/null 2>&1 & echo $!"))
    eventually(lambda: "descend" in server.sh(f"cat /proc/{pid}/stack"))
    return pid


def assert_wakes_up_sound(server, pid):
    server.sh(f"kill -USR1 {pid}")
    eventually(lambda: server.guest.run("test -e woke").status == 0)


def test_a_sleeper_does_not_keep_its_old_mapping(server):
    old, before = server.where(), server.stats()
    pid = start_sleeper(server)
    with server.moving():
        eventually(lambda: not server.is_mapped(old))
        eventually(lambda: server.stats()["migrations"] > before["migrations"] + 100)
        assert_wakes_up_sound(server, pid)


def test_a_sleeper_on_a_pooled_stack_has_its_whole_backtrace(server):
    with server.moving():
        pid = start_sleeper(server)
        moves = server.randmod("moves")
        eventually(lambda: server.randmod("moves") > moves + 100)

    stats = server.stats()
    assert stats["retired"] == stats["freed"]
    assert stats["stacks_mapped"] - stats["stacks_unmapped"] == 1
    frames = re.findall(r"\] (\w+)[\w.]*\+0x", server.sh(f"cat /proc/{pid}/stack"))
    ours = [name for name in frames if not name.endswith("_trampoline")]
    assert ours[1:9] == [*["descend"] * 5, "called_back", "peer_call_with_nine", "nest_set"]
    assert frames[-1] == "entry_SYSCALL_64_after_hwframe"
    assert_wakes_up_sound(server, pid)


def test_sleepers_that_keep_waking_are_not_harmed(server):
    with server.moving():
        loop = f"for i in $(seq 30); do echo 25 > {PROBE}/nest || touch failed; done"
        server.sh(f"for j in 1 2 3 4; do ({loop}) & done; wait; test ! -e failed")


def test_the_journal_and_an_idle_fuse_daemon_do_not_hold_mappings(testbed):
    """By the instruction clock, which the host's load does not affect."""
    server = Server(testbed, icount=True)
    server.sh("modprobe fuse && mkdir a b && bindfs a b && touch b/file && sync")
    sleepers = server.sh("cat /proc/[0-9]*/task/*/stack 2>/dev/null || true")
    assert "kjournald2" in sleepers
    assert "fuse_dev_do_read" in sleepers

    # The pause is no multiple of the period, so the samples fall all over it.
    read = "cat /sys/module/jbd2/randmod/oldest_ms /sys/module/fuse/randmod/oldest_ms"
    with server.moving(20, "ext4,jbd2,fuse"):
        ages = server.sh(f"for i in $(seq 150); do {read}; sleep 0.013; done", 600).split()
    assert sum(int(age) < 60 for age in ages) >= 0.99 * len(ages)
    assert server.stats()["migrations"] > 100
    assert server.sh(read).split() == ["0", "0"]
    testbed.check_kernel_log()
