# SPDX-License-Identifier: GPL-2.0-only
"""The pages in Documentation/ABI, against the kernel's own parser and the files that exist."""

import re
import subprocess

import pytest

from adelie.build.catalogue import read_catalogue
from adelie.build.files import File
from adelie.build.series import read_overlay, read_patches
from adelie.build.source import find_source

FOLDERS = (
    "/sys/module/adelie/parameters",
    "/sys/module/randmod/parameters",
    "/sys/module/e1000/randmod",
    "/sys/kernel/debug/adelie",
    "/sys/kernel/flare",
)


def pages(*series):
    overlay = read_overlay(series)
    return {path: file for path, file in overlay.items() if path.startswith("Documentation/ABI/")}


def documented_files(*series):
    text = "".join(page.content.decode() for page in pages(*series).values())
    return set(re.findall(r"^What:\t+(/.*[^/\n])$", text, re.MULTILINE))


@pytest.mark.vm
def test_the_kernels_parser_accepts_the_pages(settings, tmp_path):
    def complaints():
        with find_source(settings.kernel_source).unpacked() as source:
            command = ["perl", source / "scripts/get_abi.pl", "validate", "--dir", tmp_path]
            return subprocess.run(command, capture_output=True, text=True, check=True).stderr

    ours = pages(*read_catalogue().series)
    for path, page in ours.items():
        page.write(tmp_path / path)
    assert ours
    assert complaints() == ""

    File(b"What:\t\t/sys/kernel/undescribed\nDate:\t\tMay 2026\n").write(tmp_path / "testing/bad")
    assert "undescribed" in complaints()


@pytest.mark.vm
def test_a_guest_has_the_files_that_are_documented_and_no_others(testbed):
    testbed.boot("kaslr", append="flare=on")
    testbed.server.run("modprobe e1000 && modprobe randmod module_names=e1000", check=True)
    found = testbed.server.run(["find", *FOLDERS, "-type", "f"], check=True).stdout
    general = re.sub(r"(?<=/fail_alloc/).*", "<setting>", found.replace("/e1000/", "/<module>/"))
    assert set(general.split()) == documented_files("adelie", "flare")


def test_the_files_that_split_kernel_creates_are_documented():
    sysfs = read_overlay(["split"])["arch/x86/split/sysfs.c"].content.decode()
    patches = b"".join(patch.content for patch in read_patches(["split"]).values()).decode()
    assert documented_files("split") == {
        *(f"/sys/kernel/split/{name}" for name in re.findall(r"\tLIST_FILE\((\w+),", sysfs)),
        *(f"/proc/<pid>/{name}" for name in re.findall(r'\n\+\tREG\("(\w+)"', patches)),
    }
