# SPDX-License-Identifier: GPL-2.0-only
"""A boot is tried again for one known fault of the emulator, and for nothing else."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from adelie.build.kernel import Kernel
from adelie.errors import GuestError
from adelie.settings import Settings
from adelie.testbed.machine import Machine
from adelie.testbed.qemu import QemuTestbed

INT3 = "[    1.515] Oops: int3: 0000 [#1] SMP NOPTI"


@pytest.mark.parametrize(
    ("accelerator", "cpus", "failures", "attempts", "boots"),
    [
        ("tcg", 2, [INT3, INT3], 3, True),
        ("tcg", 2, [INT3] * 3, 3, False),
        ("tcg", 2, ["Oops: invalid opcode: 0000 [#1]"], 1, False),
        ("tcg", 1, [INT3], 1, False),
        ("kvm", 2, [INT3], 1, False),
    ],
)
def test_which_boots_are_tried_again(monkeypatch, accelerator, cpus, failures, attempts, boots):
    monkeypatch.setattr("adelie.testbed.accelerator.kvm_opens", lambda: True)
    testbed, started = QemuTestbed(Settings(accelerator=accelerator)), []

    def start(server, client):
        started.append(server)
        if len(started) <= len(failures):
            raise GuestError("The server panicked.", "", excerpt=failures[len(started) - 1])

    machine = Machine("server", Path(), Path(), Path(), "tcg", 1, 1)
    testbed.add_kernel(Kernel(SimpleNamespace(name="vanilla"), Path()))
    monkeypatch.setattr(testbed, "_emulated_server", lambda kernel: machine)
    monkeypatch.setattr(testbed, "_start", start)
    if boots:
        testbed.boot("vanilla", cpus=cpus)
    else:
        with pytest.raises(GuestError):
            testbed.boot("vanilla", cpus=cpus)
    assert len(started) == attempts
