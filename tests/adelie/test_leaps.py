# SPDX-License-Identifier: GPL-2.0-only
"""A module with its own setjmp(), longjmp() and the other habits of ZFS and XFS moves."""

import pytest

from .server import HERE, eventually

pytestmark = pytest.mark.vm

RESULTS = "cat /sys/kernel/debug/leaping"
RIGHT = "7 7 5 42 1 1"
PARAMETERS = "/sys/module/leaping/parameters"


@pytest.fixture
def leaping(server):
    server.copy_modules(HERE / "leaping")
    server.sh("insmod leaping.ko")
    assert server.state("leaping").startswith("unlisted")
    yield server
    server.sh("rmmod leaping")


def assert_no_call_is_left_open(server):
    stats = server.stats()
    assert (stats["retired"], stats["stacks_mapped"]) == (stats["freed"], stats["stacks_unmapped"])


@pytest.mark.parametrize("options", ["", "randomize_stack=0"])
def test_a_leap_lands_in_the_generation_that_its_function_has_moved_to(leaping, options):
    assert leaping.sh(RESULTS) == RIGHT
    migrations = leaping.stats()["migrations"]
    with leaping.moving(names="leaping", options=options):
        for _ in range(10):
            assert leaping.sh(RESULTS) == RIGHT
    assert leaping.stats()["migrations"] > migrations
    assert_no_call_is_left_open(leaping)


def test_a_leap_from_a_pooled_stack_to_the_tasks_own_gives_it_back(leaping):
    pid = int(leaping.sh(f"echo 1 >{PARAMETERS}/waits; {RESULTS} >out 2>&1 & echo $!"))
    eventually(lambda: "msleep" in leaping.sh(f"cat /proc/{pid}/stack"))
    with leaping.moving(names="leaping"):
        eventually(lambda: leaping.randmod("moves", "leaping") > 10)
        leaping.sh(f"echo 0 >{PARAMETERS}/waits")
        eventually(lambda: leaping.sh("cat out") == RIGHT)
    assert_no_call_is_left_open(leaping)


def test_an_overwritten_buffer_leads_nowhere(server):
    """The task dies with its file open, so this is the last test of a boot."""
    server.copy_modules(HERE / "leaping")
    server.sh("insmod leaping.ko forges=1")
    assert server.guest.run(RESULTS).status != 0
    server.testbed.check_kernel_log(["no function that is running has called setjmp", "leaps.c"])
