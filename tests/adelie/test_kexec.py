# SPDX-License-Identifier: GPL-2.0-only
"""`kexec_file_load`, whose purgatory cannot have a section for each function."""

import pytest

from adelie.experiments.programs import compile_static
from adelie.testbed import open_testbed

from .server import HERE, Server, eventually
from .tracing import KERNEL

pytestmark = [pytest.mark.vm, pytest.mark.slow]


def test_a_kernel_with_every_defence_starts_another(settings, tmp_path):
    console = tmp_path / "second-console"
    with open_testbed(settings) as testbed:
        qemu = ["-serial", f"file:{console}"]
        server = Server(
            testbed, KERNEL, "adelie.move=all:1 flare=on", qemu=qemu, boot="monitor-fgkaslr"
        )
        kexec = server.guest.put(compile_static(HERE / "kexec.c", tmp_path))
        image = server.guest.put(testbed.built(KERNEL).folder / "bzImage")
        server.sh(f"{kexec} {image} 'console=ttyS1 second'")
        testbed.check_kernel_log()
        server.sh(f"sh -c 'sleep 1; {kexec}' >/dev/null 2>&1 &")
        # It has been given no root, so that is as far as it gets.
        eventually(lambda: b"Unable to mount root fs" in console.read_bytes(), 300)
    assert b"Kernel command line: console=ttyS1 second" in console.read_bytes()
