# SPDX-License-Identifier: GPL-2.0-only
"""Our small C programs for the guests: compiling them, and reading what they print."""

import re
import subprocess
from collections.abc import Iterable
from pathlib import Path

from adelie.errors import AdelieError
from adelie.experiments.base import SampleError

_COUNTER = re.compile(r"^(\S+) (\d+)\n", re.MULTILINE | re.ASCII)


def compile_static(source: Path, folder: Path) -> Path:
    """Compile one C file into `folder`. The result needs none of the guest's libraries."""
    program = folder / source.stem
    command = ["gcc", "-O2", "-Wall", "-static", "-s", "-o", str(program), str(source)]
    try:
        subprocess.run(command, check=True, capture_output=True, text=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise AdelieError(
            f"Cannot compile {source}.",
            "Install gcc and the static C library (libc6-dev, or glibc-static).",
            excerpt=getattr(error, "stderr", str(error)),
        ) from error
    return program


def parse_counters(output: str, required: Iterable[str], program: str) -> dict[str, int]:
    """Read lines of 'name number'. A line without its newline may be cut, and does not count."""
    counters = {name: int(number) for name, number in _COUNTER.findall(output)}
    for name in required:
        if name not in counters:
            raise SampleError(f"the output of {program} is empty or cut: it has no '{name}'")
    return counters
