# SPDX-License-Identifier: GPL-2.0-only
"""The initramfs: busybox, our init, the agent, and one kernel's modules."""

import shutil
from pathlib import Path

from adelie.build import files
from adelie.build.files import File
from adelie.build.kernel import Kernel
from adelie.core import cache, process
from adelie.core.errors import AdelieError
from adelie.core.paths import data_dir

# Uncompressed: under emulation, unpacking would cost more than the copying that it saves.
_ARCHIVE = 'find . -print0 | sort -z | cpio --create --null --quiet -H newc -R 0:0 -O "$1"'


def is_static(program: Path) -> bool:
    headers = process.output("readelf", "--program-headers", program)
    return "LOAD" in headers and "INTERP" not in headers


def build_program(name: str) -> Path:
    """vms/NAME.c, as a static program."""
    source = File.read(data_dir("vms") / f"{name}.c")

    def fill(folder: Path) -> None:
        source.write(folder / f"{name}.c")
        process.run(
            ["gcc", "-O2", "-Wall", "-static", "-s", "-o", name, f"{name}.c"],
            cwd=folder,
            failure=f"The guests' program vms/{name}.c does not compile.",
            next_step="`adelie doctor` checks for the static C library that it needs.",
        )

    return cache.entry("agents", cache.digest(source.content), fill, keep=4) / name


def pack(root: Path, archive: Path) -> Path:
    process.run(
        ["sh", "-ec", _ARCHIVE, "sh", archive.absolute()],
        cwd=root,
        failure="Cannot pack the initramfs.",
        next_step="Fix the error above and run the command again.",
    )
    return archive


def build_initramfs(kernel: Kernel) -> Path:
    agent, init = build_program("agent"), File.read(data_dir("vms") / "init")
    scripts = files.snapshot(data_dir("vms") / "host")
    busybox = Path(process.which("busybox"))

    def fill(folder: Path) -> None:
        if not is_static(busybox):
            raise AdelieError(
                f"{busybox} needs shared libraries, so it cannot run in an initramfs.",
                "Install busybox-static; `make setup` does.",
            )
        with cache.scratch() as work:
            root = work / "root"
            shutil.copytree(kernel.folder / "lib", root / "lib")
            shutil.copy(agent, root)
            File(init.content, executable=True).write(root / "init")
            for name, script in scripts.items():
                File(script.content, executable=True).write(root / "host" / name)
            File.read(busybox).write(root / "bin/busybox")
            pack(root, folder / "initramfs.cpio")

    key = cache.digest(
        kernel.recipe.key, str(agent), init.content, files.digest(scripts), busybox.read_bytes()
    )
    return cache.entry("initramfs", key, fill, keep=8) / "initramfs.cpio"
