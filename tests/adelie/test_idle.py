# SPDX-License-Identifier: GPL-2.0-only
"""Idle CPUs are left alone and catch up. Modules that nobody calls are not mapped."""

import pytest

from adelie.core.paths import data_dir
from adelie.experiments.programs import compile_static

from .server import PARAMETERS, eventually
from .tampered import TAMPER, TARGET, Tampered

pytestmark = [pytest.mark.vm, pytest.mark.alone]

NEVER = 60000


@pytest.fixture(scope="module")
def booted(testbed):
    return Tampered(testbed, append="isolcpus=1 irqaffinity=0")


def move_once(server):
    before = server.stats()["freed"]
    server.sh(f"echo 1 >{PARAMETERS}/rand_period")
    eventually(lambda: server.stats()["freed"] > before)
    server.sh(f"echo {NEVER} >{PARAMETERS}/rand_period")


@pytest.mark.parametrize("how", ["irq", "nmi"])
def test_a_cpu_that_used_an_alias_and_slept_through_a_move_faults_on_it(server, how):
    # The control makes that CPU take the flush for done. A stray timer can wake it first.
    cheat = server.address("cpus.c:last_flush"), server.address("cpus.c:announced") + 8
    with server.moving(NEVER, TARGET):
        assert not any(server.succeeds("outsleep", how, 0, 0) for _ in range(20))
        assert any(server.succeeds("outsleep", how, *cheat) for _ in range(20))


def calls_on_cpu_1(server):
    return int(server.sh("grep CAL: /proc/interrupts").split()[2])


def test_the_stack_that_an_idle_cpu_used_goes_at_the_next_move_with_no_interrupt(server):
    def goes_quietly():
        with server.moving(NEVER, TARGET):
            stack, interrupts = server.call([1])["stack1"], calls_on_cpu_1(server)
            assert server.is_mapped(stack)
            move_once(server)
            assert not server.is_mapped(stack)
            quiet = calls_on_cpu_1(server) == interrupts
            assert server.call([1])["stack1"] != stack
        return quiet

    assert any(goes_quietly() for _ in range(5))


def test_the_mover_does_not_follow_calls_to_an_isolated_cpu(server):
    with server.moving(1, TARGET, "dormancy=0"):
        for _ in range(10):
            server.call([1])
            assert server.sh("ps -o psr= -C randmod").strip() == "0"


def test_a_module_is_dormant_until_it_is_called(server):
    with server.moving(1, TARGET):
        seen = set()
        for cpus, how in [([0], "irq"), ([1], "nmi"), ([0, 1], "irq"), ([0, 1], "nmi")] * 5:
            eventually(lambda: server.stats()["dormant"] == 1)
            assert not any(map(server.is_mapped, list(seen)[-2:]))
            before = server.stats()
            assert server.stats()["barriers"] == before["barriers"]

            found = server.call(cpus, how)
            places = {found[f"where{cpu}"] for cpu in cpus}
            assert seen.isdisjoint(places)
            seen |= places
            assert server.stats()["wakings"] > before["wakings"]
    assert server.stats()["dormant"] == 0
    assert server.is_mapped(server.randmod("base", TARGET))


def test_without_dormancy_it_stays_mapped_and_keeps_moving(server):
    with server.moving(1, TARGET, "dormancy=0"):
        before = server.stats()
        eventually(lambda: server.stats()["retired"] > before["retired"] + 100)
        assert server.stats()["dormant"] == 0


def test_looking_at_a_dormant_module_wakes_it(server):
    with server.moving(1, TARGET):
        moves, bases = [], set()
        for _ in range(3):
            eventually(lambda: server.stats()["dormant"] == 1)
            moves.append(server.randmod("moves", TARGET))
            eventually(lambda: server.stats()["dormant"] == 1)
            bases.add(server.randmod("base", TARGET))
    assert moves[0] < moves[1] < moves[2]
    assert len(bases) == 3


def test_without_the_kernels_hardening_a_stack_is_neither_offset_nor_erased(server):
    """The control for test_debug_kernel.py."""
    with server.moving(NEVER, TARGET):
        seen = [server.table(f"{TAMPER}/stacks") for _ in range(10)]
    assert len({each["pointer"] % 4096 for each in seen}) == 1
    assert all(each["finds_secret"] for each in seen)


def test_the_mover_leaves_an_idle_cpu_for_the_one_that_calls(testbed, tmp_path):
    server = Tampered(testbed)
    caller = server.guest.put(compile_static(data_dir("benchmark") / "idle/caller.c", tmp_path))

    def interrupts_for_each_round(cpus):
        server.sh(
            f"taskset -pc 1 $(pgrep -x randmod); sleep 0.1; taskset -pc {cpus} $(pgrep -x randmod)"
        )
        before = server.stats()["barriers"]
        interrupts = int(server.sh(f"{caller} 2000").split()[1])
        return interrupts / (server.stats()["barriers"] - before)

    with server.moving(1, "e1000"):
        assert interrupts_for_each_round("1") > 0.5
        assert interrupts_for_each_round("0,1") < 0.1
    testbed.check_kernel_log()
