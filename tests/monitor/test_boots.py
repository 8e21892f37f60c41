# SPDX-License-Identifier: GPL-2.0-only
"""Kernels that the monitor loaded run where it says, and all that knows an address still works."""

import errno
import re

import pytest

from adelie.defences.monitor.loader import Method
from adelie.testbed import console

pytestmark = pytest.mark.vm

SMALL = "fgkaslr-small"
KERNELS = [SMALL, pytest.param("fgkaslr", marks=pytest.mark.slow)]
LINKED_DIRECT_MAP = 0xFFFF888000000000
LINKED_PHYSICAL = 16 << 20
FUNCTIONS = ("kfree", "vfree", "schedule")


@pytest.mark.parametrize("boots", [3, pytest.param(100, marks=pytest.mark.slow)])
@pytest.mark.parametrize("method", Method)
def test_each_boot_reports_the_layout_that_the_host_chose(
    method, boots, testbed, initramfs, microvm, reported, linked
):
    archive = initramfs(SMALL, "/busybox insmod /witness.ko")
    link = linked(testbed.built(SMALL))
    seen = []
    for _ in range(boots):
        # With this much memory, half of the physical bases are above 1 GiB.
        boot, functions = microvm(SMALL, method, archive, memory_mib=2048)
        assert not console.find_reports(boot.console)
        guest = reported("\n".join(boot.console))
        # The scheduler's text is never shuffled.
        distance = link["schedule"] - link["_text"]
        bases = guest["schedule"] - distance, guest["physical_schedule"] - distance
        if method.in_monitor:
            assert bases == (boot.layout.virtual_base, boot.layout.physical_base)
            assert {(guest[name], name) for name in FUNCTIONS} <= set(functions)
        elif method is Method.DIRECT:
            assert bases == (link["_text"], LINKED_PHYSICAL)
            assert guest["direct_map"] == LINKED_DIRECT_MAP
        apart = guest["kfree"] - guest["vfree"]
        seen.append((*bases, guest["direct_map"], guest["module"], apart))

    *places, apart = (len(set(column)) for column in zip(*seen, strict=True))
    if method is Method.DIRECT:
        assert places[:3] == [1, 1, 1]
    else:
        assert min(places) > boots // 2
    assert apart > 0.9 * boots if method is Method.FGKASLR else apart == 1


@pytest.mark.parametrize("method", [Method.KASLR, Method.FGKASLR])
def test_the_same_seed_gives_the_same_layout(method, initramfs, microvm, reported):
    archive = initramfs(SMALL, "/busybox insmod /witness.ko")

    def places(seed):
        boot, _ = microvm(SMALL, method, archive, seed)
        guest = reported("\n".join(boot.console))
        return boot.layout.seed, [guest[name] for name in (*FUNCTIONS, "physical_schedule")]

    seed, first = places(None)
    assert places(seed) == (seed, first)


@pytest.fixture(scope="module", params=KERNELS)
def shuffled(request, initramfs, microvm):
    # A message of the kernel's would land in the middle of a line of the list.
    script = """/busybox insmod /witness.ko warn=1
    /busybox dmesg -n 1
    /busybox grep -v '\\[' /proc/kallsyms
    /busybox stat -c 'mode %a' /proc/kallsyms"""
    boot, functions = microvm(request.param, Method.FGKASLR, initramfs(request.param, script))
    return request.param, boot, functions


def test_nearly_all_functions_are_shuffled(shuffled):
    _, boot, functions = shuffled
    starts = {address for address, name in functions if name.startswith("__pfx_")}
    # The rest are mostly init code.
    assert boot.layout.pieces > 0.75 * len(starts)


def test_exception_fixups_work(shuffled, reported):
    guest = reported("\n".join(shuffled[1].console))
    assert (guest["read_mapped"], guest["read_guard"]) == (0, errno.EFAULT)


def test_static_keys_work(shuffled, reported):
    guest = reported("\n".join(shuffled[1].console))
    assert (guest["key_off"], guest["key_on"]) == (0x5CA1AB1E, 0)


def test_a_warning_has_its_true_backtrace(shuffled):
    (report,) = console.find_reports(shuffled[1].console)
    assert "witness_init" in report.headline
    # A frame that the unwinder only guessed has a question mark before its name.
    frames = re.findall(r"^\[[ \d.]+\]  (\w+)[\w.]*\+0x", "\n".join(report.lines), re.MULTILINE)
    assert frames[:2] == ["do_one_initcall", "do_init_module"]
    assert frames[-2:] == ["do_syscall_64", "entry_SYSCALL_64_after_hwframe"]


def test_kallsyms_is_whole_in_order_and_agrees_with_the_host(shuffled, testbed, linked):
    kernel, boot, functions = shuffled
    lines = (re.fullmatch(r"(f[0-9a-f]{15}) [TtWw] (\S+)", line) for line in boot.console)
    listed = [(int(line[1], 16), line[2]) for line in lines if line]
    addresses = [address for address, _ in listed]
    assert addresses == sorted(addresses)

    built = testbed.built(kernel)
    mapped, link = set((built.folder / "System.map").read_text().split()), linked(built)
    end = boot.layout.virtual_base + link["_einittext"] - link["_text"]
    expected = {(at, name) for at, name in functions if name in mapped and at < end}
    assert len(expected) > 20_000
    assert expected - set(listed) == set()


def test_only_root_can_read_the_order_from_kallsyms(shuffled):
    assert "mode 400" in shuffled[1].console


def test_anyone_can_read_kallsyms_while_it_has_the_linked_order(initramfs, microvm):
    archive = initramfs(SMALL, "/busybox stat -c 'mode %a' /proc/kallsyms")
    assert "mode 444" in microvm(SMALL, Method.KASLR, archive)[0].console
