# SPDX-License-Identifier: GPL-2.0-only
"""Calls into moving modules run on pooled stacks. randomize_stack=0 is the control."""

import pytest

from .server import HERE, PARAMETERS, PROBE, eventually

pytestmark = pytest.mark.vm

STACK = 16384


def stacks(server):
    """The base of each stack that the probe reports."""
    return {name: at - at % STACK for name, at in server.table(f"{PROBE}/stack").items()}


def test_a_call_stays_on_its_own_stack_unless_stacks_are_on(server):
    found = stacks(server)
    assert found["call"] == found["task"]
    with server.moving(options="randomize_stack=0"):
        found = stacks(server)
        assert found["call"] == found["task"]
        assert server.stats()["stacks_mapped"] == 0

        server.sh(f"echo 1 > {PARAMETERS}/randomize_stack")
        found = stacks(server)
        assert found["call"] != found["task"]

        server.sh(f"echo 0 > {PARAMETERS}/randomize_stack")
        found = stacks(server)
        assert found["call"] == found["task"]


def test_stack_addresses_change_and_the_old_ones_go(server):
    with server.moving(5):
        seen = [stacks(server) for _ in range(30)]
        calls = {found["call"] for found in seen}
        assert all(found["nested"] == found["call"] for found in seen)
        assert len(calls) > 20
        assert len({found["interrupt"] for found in seen}) > 20
        # Slots are twice the size of a stack. A fair bit is the same 21 times once in a million.
        assert sum(len({call >> bit & 1 for call in calls}) == 2 for bit in range(15, 43)) >= 27
        eventually(lambda: not any(server.is_mapped(call) for call in calls))

    stats = server.stats()
    assert stats["stacks_mapped"] == stats["stacks_unmapped"] > 0


def test_only_used_stacks_are_replaced(server):
    with server.moving(names="adelie_peer", options="dormancy=0"):
        before = server.stats()
        eventually(lambda: server.stats()["retired"] > before["retired"] + 100)
        assert server.stats()["stacks_mapped"] == before["stacks_mapped"]


def test_many_sleepers_each_get_a_stack(server):
    with server.moving(20):
        before = server.stats()
        server.sh(f"for i in $(seq 40); do echo 3000 > {PROBE}/sleep & sleep 0.02; done; wait")
        after = server.stats()
    assert after["stacks_mapped"] - before["stacks_mapped"] >= 30
    assert after["stacks_missed"] - before["stacks_missed"] < 10


def test_calls_go_on_when_there_is_no_memory_for_stacks_or_moves(server):
    fail = "/sys/kernel/debug/adelie/fail_alloc"
    with server.moving(options="dormancy=0"):
        server.sh(f"cd {fail}; echo 0 > verbose; echo -1 > times; echo 100 > probability")
        eventually(lambda: (found := stacks(server))["call"] == found["task"])
        stuck, where = server.stats(), server.where()
        assert stuck["stacks_missed"] > 0
        assert server.where() == where

        server.sh(f"echo 0 > {fail}/probability")
        eventually(lambda: (found := stacks(server))["call"] != found["task"])
        eventually(lambda: server.where() != where)


@pytest.mark.parametrize("flare", ["off", "on"])
@pytest.mark.parametrize(("option", "stack"), [(1, "ADELIE"), (0, "TASK")])
def test_an_overflow_hits_the_guard_page(adelie, testbed, option, stack, flare):
    modules = testbed.build_module(HERE / "probe", "kaslr")
    done = adelie(
        "exec",
        *(f"--copy={module}" for module in modules),
        f"--append=flare={flare}",
        rf"--expect=BUG: {stack} stack guard page was hit(.|\n)* recurse\+0x",
        "--",
        "insmod adelie_peer.ko && insmod adelie_probe.ko && "
        f"modprobe randmod module_names=adelie_probe randomize_stack={option} && "
        f"echo 1 > {PROBE}/overflow",
    )
    assert done.returncode in (0, 128 + 9, 128 + 11), done.stderr
