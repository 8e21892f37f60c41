# SPDX-License-Identifier: GPL-2.0-only
"""Debian's own kernels, from the oldest that the monitor takes to the newest."""

import json
import lzma
import re

import pytest
from debian.deb822 import Packages
from debian.debian_support import Version

from adelie.defences.adelie.gadgets.unpack import open_elf
from adelie.defences.monitor.loader import Loader, Method
from adelie.defences.monitor.microvm import run_microvm
from adelie.testbed import console
from adelie.tools import mirror
from adelie.tools.download import get, get_checked
from adelie.tools.unpack import unpack

pytestmark = [pytest.mark.vm, pytest.mark.slow]

SCRIPT = """echo 1 >/proc/sys/kernel/kptr_restrict
/busybox grep -m1 -w _stext /proc/kallsyms
/busybox grep -m1 'Kernel code' /proc/iomem
/busybox head -1 /proc/vmallocinfo
/busybox uname -r"""


def newest_kernel(suite, folder):
    """The tool has no keys for these suites. The kernel only runs in a guest with no devices."""
    index = lzma.decompress(get(mirror.address("main", f"dists/{suite}/{mirror.BINARIES}")))
    wanted = r"(?ms)^Package: linux-(?:image|binary)-\d\S*-cloud-amd64$.*?\n\n"
    found = [Packages(text) for text in re.findall(wanted, index.decode())]
    chosen = max(found, key=lambda each: (Version(each["Version"]), int(each["Size"])))
    package = folder / "kernel.deb"
    package.write_bytes(get_checked(mirror.address("main", chosen["Filename"]), chosen["SHA256"]))
    unpack([package], folder / "root")
    image = next(path for path in folder.rglob("vmlinuz*") if path.stat().st_size > 1 << 20)
    with open_elf(image) as unpacked:
        (folder / "vmlinux").write_bytes(unpacked.read())
    return folder / "vmlinux"


@pytest.mark.parametrize("suite", ["bullseye", "bookworm", "trixie", "sid"])
def test_it_runs_where_the_host_says(suite, adelie, testbed, initramfs, tmp_path):
    kernel, archive = newest_kernel(suite, tmp_path), initramfs("fgkaslr-small", SCRIPT)
    loader = Loader(testbed.built("fgkaslr-small"), Method.DIRECT)
    loader.file = tmp_path / "guest"
    vmalloc = set()
    for _ in range(3):
        options = ["--memory=2048", "--initrd", archive, "--out", loader.file]
        done = adelie("monitor", "load", kernel, *options)
        assert done.returncode == 0, done.stderr
        lines = run_microvm(loader, archive, testbed.accelerator(), memory_mib=2048).console
        text, layout = "\n".join(lines), json.loads(done.stdout)
        assert not console.find_reports(lines)
        assert f"{layout['virtual_base'][2:]} T _stext" in text
        assert re.search(rf"\b0*{layout['physical_base'][2:]}-\w+ : Kernel code", text)
        vmalloc.add(re.search(r"^0x(\w{16})-", text, re.MULTILINE)[1])
    print(re.search(r"^\S+-cloud-amd64$", text, re.MULTILINE)[0])
    assert len(vmalloc) > 1
