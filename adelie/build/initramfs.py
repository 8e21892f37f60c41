# SPDX-License-Identifier: GPL-2.0-only
"""The initramfs: busybox, our init, the agent, and one kernel's modules."""

import shutil
from pathlib import Path

from adelie.build import files
from adelie.build.files import File
from adelie.build.kernel import Kernel
from adelie.core import cache
from adelie.core.paths import data_dir
from adelie.tools import tools

# Uncompressed: under emulation, unpacking would cost more than the copying that it saves.
_ARCHIVE = 'find . -print0 | sort -z | cpio --create --null --quiet -H newc -R 0:0 -O "$1"'


def busybox() -> Path:
    """A static one."""
    return Path(tools().program("busybox"))


def build_program(name: str) -> Path:
    """vms/NAME.c, as a static program."""
    source = File.read(data_dir("vms") / f"{name}.c")

    def fill(folder: Path) -> None:
        source.write(folder / f"{name}.c")
        tools().run(
            ["gcc", "-O2", "-Wall", "-static", "-s", "-o", name, f"{name}.c"],
            cwd=folder,
            failure=f"The guests' program vms/{name}.c does not compile.",
        )

    return (
        cache.entry("agents", cache.digest(source.content, tools().root.name), fill, keep=4) / name
    )


def pack(root: Path, archive: Path) -> Path:
    tools().run(
        ["sh", "-ec", _ARCHIVE, "sh", archive.absolute()],
        cwd=root,
        failure="Cannot pack the initramfs.",
    )
    return archive


def build_initramfs(kernel: Kernel) -> Path:
    agent, init = build_program("agent"), File.read(data_dir("vms") / "init")
    scripts = files.snapshot(data_dir("vms") / "host")

    def fill(folder: Path) -> None:
        with cache.scratch() as work:
            root = work / "root"
            shutil.copytree(kernel.folder / "lib", root / "lib")
            shutil.copy(agent, root)
            File(init.content, executable=True).write(root / "init")
            for name, script in scripts.items():
                File(script.content, executable=True).write(root / "host" / name)
            File.read(busybox()).write(root / "bin/busybox")
            pack(root, folder / "initramfs.cpio")

    key = cache.digest(str(kernel.folder), str(agent), init.content, files.digest(scripts))
    return cache.entry("initramfs", key, fill, keep=8) / "initramfs.cpio"
