# SPDX-License-Identifier: GPL-2.0-only
"""What a suite of other people's tests has to tell the runner."""

import re
import subprocess
import tarfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from adelie.build.image import build_image, image_key
from adelie.core import cache
from adelie.tools import tools

PACKAGES = "suites"
PASS, FAIL, SKIP = "pass", "fail", "skip"
MOUNTED = "/suite"
"""Where the guest has a suite's files."""

_FOR_COMPILING = re.compile(r"\./(lib|usr/(include|lib64|lib/linux/|lib/x86_64-linux-gnu))")


@dataclass(frozen=True)
class Series:
    """For a runner that takes longer to start than most of its tests do."""

    command: Callable[[Sequence[str]], str]
    """It runs these tests in order, and ends a line as each one ends."""
    split: Callable[[str], dict[str, tuple[str, str]]]
    """From its output, the outcome and the text of each test that it has started."""
    marker: str
    """What it writes to the kernel's log before a test's name."""


@dataclass(frozen=True)
class Suite:
    name: str
    files: Path
    """An entry of the cache, whose name changes with its content."""
    tests: Mapping[str, str]
    """The shell command of each. It starts in `MOUNTED`."""
    judge: Callable[[int, str], str]
    """From a status and the output. An outcome starts with PASS, FAIL or SKIP."""
    set_up: str = ":"
    """After each boot."""
    needs_headers: bool = False
    series: Series | None = None


def sysroot() -> Path:
    """The headers and libraries of the guest's root, to compile against."""

    def wanted(member: tarfile.TarInfo, _: str) -> tarfile.TarInfo | None:
        return member if _FOR_COMPILING.match(member.name) else None

    def fill(folder: Path) -> None:
        with tarfile.open(build_image(PACKAGES).with_name("root.tar")) as archive:
            archive.extractall(folder, filter=wanted)

    return cache.entry("suites/sysroot", image_key(PACKAGES), fill, keep=1)


def guest_compiler() -> list[str]:
    """The tree's GCC itself: its usual command would link programs for the host."""
    root, gcc = sysroot(), tools().root / "usr/bin/x86_64-linux-gnu-gcc-14"
    return [str(gcc), f"--sysroot={root}", f"-B{root}/usr/lib/x86_64-linux-gnu"]


def attempt(command: list[str], folder: Path) -> subprocess.CompletedProcess[str]:
    """For a step of a build that may fail. The tests that need its product then do not run."""
    return subprocess.run(
        command,
        cwd=folder,
        env={"PATH": tools().path, "LC_ALL": "C"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        check=False,
    )
