# SPDX-License-Identifier: GPL-2.0-only
"""MicroVMs that load the witness module, and what it reports."""

import re
import shutil
from pathlib import Path

import pytest

from adelie.build.initramfs import busybox, pack
from adelie.defences.monitor.loader import Loader
from adelie.defences.monitor.microvm import run_microvm

WITNESS = Path(__file__).with_name("witness")
INIT = """#!/busybox sh
/busybox mount -t proc proc /proc
{script}
/busybox reboot -f
"""


@pytest.fixture(scope="session")
def reported():
    def parse(text):
        found = re.findall(r"witness (\w+) ([0-9a-f]+)$", text, re.MULTILINE)
        return {name: int(value, 16) for name, value in found}

    return parse


@pytest.fixture(scope="session")
def linked():
    """A kernel's global symbols, as it was linked."""

    def read(kernel):
        lines = map(str.split, (kernel.folder / "System.map").read_text().splitlines())
        return {name: int(address, 16) for address, kind, name in lines if kind.isupper()}

    return read


@pytest.fixture(scope="module")
def witness(testbed):
    return lambda kernel: testbed.build_module(WITNESS, kernel)[0]


@pytest.fixture(scope="module")
def initramfs(witness, tmp_path_factory):
    def make(kernel, script):
        root = tmp_path_factory.mktemp("microvm") / "root"
        (root / "proc").mkdir(parents=True)
        shutil.copy(busybox(), root)
        shutil.copy(witness(kernel), root)
        (root / "init").write_text(INIT.format(script=script))
        (root / "init").chmod(0o755)
        return pack(root, root.with_suffix(".cpio"))

    return make


@pytest.fixture(scope="module")
def microvm(testbed, tmp_path_factory):
    """One boot, and the addresses at which the host says that it put each function."""

    def boot(kernel, method, archive, seed=None, **options):
        loader = Loader(testbed.built(kernel), method, "no5lvl", seed)
        symbols = tmp_path_factory.mktemp("layout") / "symbols"
        symbols.touch()
        loader.options += ["--symbols", symbols]
        booted = run_microvm(loader, archive, testbed.accelerator(), **options)
        lines = map(str.split, symbols.read_text().splitlines())
        return booted, [(int(address, 16), name) for address, name in lines]

    return boot
