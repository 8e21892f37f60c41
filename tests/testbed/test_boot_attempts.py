# SPDX-License-Identifier: GPL-2.0-only
"""A boot is tried again for two known faults of the emulator, and for nothing else."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from adelie.build.kernel import Kernel
from adelie.build.recipe import KERNELS
from adelie.build.series import read_patches
from adelie.core.errors import GuestError
from adelie.settings import Settings
from adelie.testbed.machine import Machine
from adelie.testbed.qemu import QemuTestbed

OOPS = """[    1.515] Oops: {}: 0000 [#1] SMP NOPTI
[    1.515] RIP: 0010:kmem_cache_free+0x5e/0x2f0
[    1.515] Code: 48 8b 43 08 a8 01 {} <1f> 44 00 00 cc cc
[    1.515] ---[ end trace 0000000000000000 ]---
"""
GONE, STILL_THERE = OOPS.format("int3", "0f"), OOPS.format("int3", "cc")
OTHER = OOPS.format("invalid opcode", "0f")
STALL = """[   21.828] rcu: INFO: rcu_sched detected stalls on CPUs/tasks:
[   21.829] rcu:         1-...!: (0 ticks this GP) idle=70d0/0/0x0 softirq=4/4 fqs=0
[   21.831] CPU: 1 UID: 0 PID: {} Not tainted 6.12.123-vanilla #1
[   21.839] Call Trace:
[   21.840]  kmem_cache_free+0x5e/0x2f0
[   21.840]  </TASK>
[   21.845] rcu:         Possible timer handling issue on cpu={} timer-softirq=1
"""
NO_TIMER = STALL.format("0 Comm: swapper/1", 1)


@pytest.mark.parametrize(
    ("patched", "accelerator", "cpus", "failures", "attempts", "boots"),
    [
        (False, "tcg", 2, [GONE, GONE], 3, True),
        (False, "tcg", 2, [GONE] * 3, 3, False),
        (True, "tcg", 2, [GONE], 1, False),
        (False, "tcg", 2, [STILL_THERE], 1, False),
        (False, "tcg", 2, [OTHER], 1, False),
        (False, "tcg", 2, [OTHER + GONE], 1, False),
        (False, "tcg", 1, [GONE], 1, False),
        (False, "kvm", 2, [GONE], 1, False),
        (False, "tcg", 2, [NO_TIMER], 2, True),
        (True, "tcg", 2, [NO_TIMER], 1, False),
        (False, "tcg", 2, [STALL.format("1 Comm: init", 1)], 1, False),
        (False, "tcg", 2, [STALL.format("0 Comm: swapper/1", 0)], 1, False),
    ],
)
def test_which_boots_are_tried_again(
    monkeypatch, capsys, patched, accelerator, cpus, failures, attempts, boots
):
    monkeypatch.setattr("adelie.testbed.accelerator.kvm_opens", lambda: True)
    testbed, started = QemuTestbed(Settings(accelerator=accelerator)), []

    def start(server, client):
        started.append(server)
        if len(started) <= len(failures):
            raise GuestError("The server panicked.", "", excerpt=failures[len(started) - 1])

    machine = Machine("server", Path(), Path(), Path(), "tcg", 1, 1)
    testbed.add_kernel(Kernel(SimpleNamespace(name="vanilla", patched=patched), Path()))
    monkeypatch.setattr(testbed, "_emulated_server", lambda kernel: machine)
    monkeypatch.setattr(testbed, "_start", start)
    if boots:
        testbed.boot("vanilla", cpus=cpus)
    else:
        with pytest.raises(GuestError):
            testbed.boot("vanilla", cpus=cpus)
    assert len(started) == attempts
    assert capsys.readouterr().err.count("kmem_cache_free+0x5e") == attempts - 1


@pytest.mark.parametrize("kernel", [name for name, flavour in KERNELS.items() if flavour.series])
def test_every_series_has_what_makes_a_second_attempt_needless(kernel):
    patches = read_patches(KERNELS[kernel].series)
    assert any(b"text_poke_again(" in patch.content for patch in patches.values())
