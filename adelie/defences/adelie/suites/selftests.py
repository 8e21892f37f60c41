# SPDX-License-Identifier: GPL-2.0-only
"""The kernel's selftests, built by their own Makefiles."""

import re
import shlex
import shutil
from pathlib import Path

from adelie.build.image import image_key
from adelie.core import cache, process, progress
from adelie.core.errors import AdelieError
from adelie.defences.adelie.suites import suite
from adelie.defences.adelie.suites.suite import FAIL, PASS, SKIP, Suite
from adelie.tools import tools

COLLECTIONS = {
    "net": ("net",),
    "netfilter": ("net/netfilter",),
    "filesystems": (
        *("filesystems", "filesystems/epoll", "filesystems/eventfd", "filesystems/fat"),
        *("filesystems/overlayfs", "filesystems/statmount", "mount", "mount_setattr"),
    ),
    "modules": ("kmod",),
}
_TOP = Path("tools/testing/selftests")
_COPIED = ("tools/arch/x86", "tools/include", "tools/scripts", "tools/build", "scripts", _TOP)
_SKIPPED = 4  # KSFT_SKIP
_FAILED_CHECK = re.compile(r"^\s*not ok \d+|\[ ?FAIL ?\]|^FAIL\b", re.MULTILINE)

# kmod.sh loads two modules that no distribution builds. Its first test is the first number.
_TEST_MODULES = ("test_kmod", "test_module")
_KMOD_TEST = re.compile(r'^ALL_TESTS="(?:\$ALL_TESTS )?(\d{4}):', re.MULTILINE)
_BUILD_MODULES = """set -e
release=$(uname -r)
make -C /usr/src/linux-headers-$release CC=gcc CONFIG_DEBUG_INFO_BTF_MODULES= M=$PWD/modules
install -D -t /lib/modules/$release/extra modules/*.ko
depmod"""


def judge(status: int, output: str) -> str:
    """A program that fails on vanilla too may still fail more of its checks here."""
    if status in (0, _SKIPPED):
        return SKIP if status else PASS
    return f"{FAIL}, in {len(_FAILED_CHECK.findall(output))} checks"


def _build(source: Path, name: str, folder: Path) -> None:
    for part in _COPIED:
        shutil.copytree(source / part, folder / part, symlinks=True)
    (folder / "modules").mkdir()
    for module in _TEST_MODULES:
        shutil.copy(source / f"lib/{module}.c", folder / "modules")
    (folder / "modules/Kbuild").write_text("".join(f"obj-m += {m}.o\n" for m in _TEST_MODULES))

    compiler = shlex.join([*suite.guest_compiler(), "-w", "-s"])
    make = [tools().program("make"), "-sk", f"CC={compiler}", "ARCH=x86", "KHDR_INCLUDES="]
    listed = []
    for collection in COLLECTIONS[name]:
        here = folder / _TOP / collection
        suite.attempt([*make, f"-j{process.cores()}"], here)
        lines = suite.attempt([*make, "COLLECTION=", "emit_tests"], here).stdout.split()
        listed += [f"{collection}/{line[1:]}" for line in lines if (here / line[1:]).is_file()]
    if not listed:
        raise AdelieError(
            f"None of the kernel's selftests for {name} could be built.",
            "Unset KERNEL_SOURCE, to take them from Debian's source.",
        )
    (folder / "list").write_text("\n".join(listed))


def make(name: str, source: Path, fingerprint: str) -> Suite:
    def fill(folder: Path) -> None:
        with progress.task(f"Building the selftests for {name}"):
            _build(source, name, folder)

    key = cache.digest(fingerprint, image_key(suite.PACKAGES), *COLLECTIONS[name])
    files = cache.entry(f"suites/{name}", key, fill, keep=1)
    if name == "modules":
        numbers = _KMOD_TEST.findall((files / _TOP / "kmod/kmod.sh").read_text())
        tests = {f"kmod/{n}": f"bash {_TOP}/kmod/kmod.sh -c {n} 1" for n in numbers}
        return Suite(name, files, tests, judge, _BUILD_MODULES, needs_headers=True)

    programs = map(Path, (files / "list").read_text().split())
    tests = {
        str(each): f"cd {_TOP / each.parent} && chmod +x {each.name} && ./{each.name}"
        for each in programs
    }
    return Suite(name, files, tests, judge)
