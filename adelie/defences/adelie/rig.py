# SPDX-License-Identifier: GPL-2.0-only
"""Programs that run the kernel's trampoline on the host, from its own source."""

import re
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from adelie.core.paths import data_dir
from adelie.experiments.base import SampleError
from adelie.experiments.programs import parse_counters
from adelie.tools import tools

_IN_KERNEL = "arch/x86/adelie"
_NOTES = "adelie_notes.h"
_BRANCHES = 512


def _stand_in_for_kernel(tree: Path) -> Path:
    """The trampoline in a tree where the stock kernel's headers are empty."""
    source, folder = data_dir("kernel-src") / "overlay/adelie" / _IN_KERNEL, tree / _IN_KERNEL
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("trampoline.S", "trampoline.h"):
        for quote, header in re.findall(r'#include (["<])(.*)[">]', (source / name).read_text()):
            empty = ((folder if quote == '"' else tree) / header).resolve()
            empty.parent.mkdir(parents=True, exist_ok=True)
            empty.touch()
        shutil.copyfile(source / name, folder / name)
    shutil.copyfile(data_dir("plugin") / _NOTES, tree / "scripts/gcc-plugins" / _NOTES)
    return folder


def build_with_rig(source: Path, scratch: Path) -> Path:
    rig, tree = data_dir("benchmark") / "prices", scratch / f"{source.stem}-rig"
    folder, program = _stand_in_for_kernel(tree), scratch / source.stem
    assembled, failure = tree / "trampoline.o", f"Cannot compile {source} with the trampoline."
    stand_ins = ["-D__ASSEMBLY__", f"-I{tree}", "-include", f"{rig}/kernel.h", "-Wa,--noexecstack"]
    tools().run(
        ["gcc", "-c", *stand_ins, "-o", assembled, folder / "trampoline.S"], failure=failure
    )
    options = ["-O2", "-Wall", "-static", "-fno-pie", "-mno-red-zone", f"-DBRANCHES={_BRANCHES}"]
    sources = [source, rig / "rig.c", rig / "driver.S", assembled]
    tools().run(["gcc", *options, f"-I{folder}", "-o", program, *sources], failure=failure)
    return program


def run_with_rig(
    program: Path, arguments: Iterable[object], names: Iterable[str]
) -> dict[str, int]:
    done = subprocess.run(
        [program, *map(str, arguments)], capture_output=True, errors="replace", check=False
    )
    if done.returncode:
        raise SampleError(done.stderr.strip() or f"{program.name} ended with {done.returncode}")
    return parse_counters(done.stdout, names, program.name)
