# SPDX-License-Identifier: GPL-2.0-only
"""On a CPU that needs the kernel's return thunk, drivers move in the near range, and use it.

The emulator does not speculate, so these tests decode the code that would run.
"""

import re
from collections import Counter

import pytest
from iced_x86 import FlowControl, Mnemonic

from adelie.defences.flare.audit.ranges import NEAR_RANGE
from adelie.testbed import open_testbed

from .live_code import BRANCHES, KERNEL_TEXT, UNGUARDED, code_size, live_code, symbols
from .server import (
    PROBE,
    Server,
    assert_address_bits_vary_evenly,
    assert_features_work_while_moving,
    eventually,
)
from .test_sleepers import assert_wakes_up_sound, start_sleeper

pytestmark = pytest.mark.vm

MILAN = ("-cpu", "EPYC-Milan")
MITIGATIONS = "grep -r . /sys/devices/system/cpu/vulnerabilities | sort"
# It calls the kernel, jbd2's wrappers and mbcache's.
DRIVER = "ext4"


@pytest.fixture(scope="module")
def testbed(settings):
    with open_testbed(settings.model_copy(update={"accelerator": "tcg"})) as opened:
        yield opened


@pytest.fixture(scope="module")
def booted(testbed):
    # The word is of releases that needed it.
    return Server(testbed, append="adelie.weak_returns=1", qemu=MILAN)


def test_what_drivers_do_works(server):
    assert_features_work_while_moving(server)
    assert NEAR_RANGE[0] <= server.where() < NEAR_RANGE[1]
    assert "Safe RET" in server.sh(MITIGATIONS)


def test_the_address_has_the_bits_that_sysfs_says(server):
    assert server.sh("cat /sys/module/adelie_probe/randmod/bits") == "18.0\n"
    assert_address_bits_vary_evenly(server, 18)


def test_nothing_is_both_writable_and_executable_and_nothing_is_left(server):
    def in_range():
        return [m for m in server.mappings() if NEAR_RANGE[0] <= m.start < NEAR_RANGE[1]]

    size = sum(m.end - m.start for m in in_range())
    with server.moving(1, "all"):
        pid = start_sleeper(server)
        migrations = server.stats()["migrations"]
        eventually(lambda: server.stats()["migrations"] > migrations + 50)
        assert_wakes_up_sound(server, pid)
        for _ in range(3):
            server.sh(f"modprobe fuse && sleep 0.1 && cat {PROBE}/where && rmmod fuse")
        assert not any(m.writable and m.executable for m in in_range())
    assert server.stats()["wakings"] > 0
    assert sum(m.end - m.start for m in in_range()) == size


def where_branches_end(testbed, start):
    """How many of the driver's branches end in each thunk, and how many are not guarded by one."""
    found = symbols(testbed.server, r" (__x86_indirect_thunk_r|\w*return_thunk$)")
    thunks = {at: re.sub(r"_r\w\w?\w?$", "", name) for name, at in found.items()}
    size, ends = code_size(testbed.server, DRIVER), Counter()

    def follow(code, at):
        """Through what Adelie has added, to the kernel's text or to another module."""
        if start <= at < start + size or at >= KERNEL_TEXT.start:
            return thunks.get(at)
        first, *rest = code.decode(at, 19)
        if first.flow_control in UNGUARDED:
            return "unguarded"
        if first.flow_control == FlowControl.UNCONDITIONAL_BRANCH:
            return follow(code, first.near_branch_target)
        # The driver has other sections of text.
        if first.mnemonic != Mnemonic.CALL or first.near_branch_target != at + 6:
            return None
        # The kernel's own retpoline, with its target as an immediate
        trap, store, leave = rest
        assert (trap.mnemonic, store.mnemonic) == (Mnemonic.INT3, Mnemonic.MOV)
        assert leave.flow_control == FlowControl.UNCONDITIONAL_BRANCH
        return f"stub to {follow(code, leave.near_branch_target)}"

    with live_code(testbed.server) as code:
        for each in code.decode(start, size):
            if each.flow_control in UNGUARDED:
                ends["unguarded"] += 1
            elif each.flow_control in BRANCHES and (end := follow(code, each.near_branch_target)):
                ends[end] += 1
    return ends


@pytest.mark.parametrize(
    ("cpu", "append", "thunk"),
    [
        ("EPYC-Milan", "", "srso_alias_return_thunk"),
        ("EPYC-Rome", "", "srso_return_thunk"),
        ("EPYC-Rome", "retbleed=force,unret spec_rstack_overflow=off", "retbleed_return_thunk"),
    ],
    ids=["milan", "rome", "retbleed"],
)
def test_returns_and_indirect_branches_go_where_vanillas_do(testbed, cpu, append, thunk):
    def boot(kernel):
        testbed.boot(kernel, append=f"{append} adelie.move=all:5", qemu_arguments=["-cpu", cpu])
        return testbed.server.run(MITIGATIONS, check=True).stdout

    def number(file):
        return int(testbed.server.run(f"cat /sys/module/{DRIVER}/{file}", check=True).stdout, 0)

    mitigations = boot("vanilla")
    testbed.server.run("echo 1 >/proc/sys/kernel/kptr_restrict", check=True)
    theirs = where_branches_end(testbed, number("sections/.text"))
    assert theirs.keys() == {thunk, "__x86_indirect_thunk"}

    assert boot("kaslr") == mitigations
    assert number("randmod/moves") > 2
    testbed.server.run("modprobe randmod module_names=e1000", check=True)
    ours = where_branches_end(testbed, number("randmod/base"))
    assert ours.keys() == {thunk, "__x86_indirect_thunk", f"stub to {thunk}"}
    assert ours[thunk] >= 0.9 * theirs[thunk]

    ways_in = symbols(testbed.server, r" adelie_(trampoline|resume_function)$")
    with live_code(testbed.server) as code:
        first, last = ways_in["adelie_trampoline"], ways_in["adelie_resume_function"] + 17
        assert not [
            each for each in code.decode(first, last - first) if each.flow_control in UNGUARDED
        ]
    testbed.check_kernel_log()


@pytest.mark.slow
def test_kunit(testbed):
    append = "kunit.enable=1 kunit.filter_glob=adelie_counts"
    testbed.boot("kaslr-debug", append=append, qemu_arguments=MILAN)
    results = testbed.server.run("cat /sys/kernel/debug/kunit/adelie_counts/results").stdout
    assert re.search(r"# Totals: pass:[1-9]\d* fail:0 skip:0 ", results), results
    testbed.check_kernel_log()
