# SPDX-License-Identifier: GPL-2.0-only
"""The tools tree: Debian 13's compiler, QEMU and Rust, kept in the cache, for every host alike."""

import functools
import os
import platform
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from adelie.core import cache, process, progress
from adelie.core.errors import AdelieError
from adelie.core.paths import cache_dir
from adelie.tools.packages import package_set
from adelie.tools.relocate import PROGRAM_FOLDERS, relocate
from adelie.tools.unpack import unpack

Part = Literal["build", "qemu", "box", "rust", "cpython", "checks"]
"""Each is complete by itself, and is fetched when it is first needed."""

PART_BYTES = cache.GIB * 3 // 4
_LAYOUT = "1"  # Of a finished part


@dataclass(frozen=True)
class Tools:
    root: Path

    @property
    def path(self) -> str:
        """A value for PATH."""
        return os.pathsep.join(str(self.root / folder) for folder in PROGRAM_FOLDERS)

    def program(self, name: str) -> str:
        if found := shutil.which(name, path=self.path):
            return found
        raise AdelieError(
            f"The tools tree has no {name}.", f"Delete {self.root}, and it will be made again."
        )

    def output(self, program: str, *arguments: str | Path) -> str:
        return process.output(self.program(program), *arguments, env={"PATH": self.path})

    def run(
        self,
        command: process.Arguments,
        *,
        failure: str,
        next_step: str = "Fix the error above and run the command again.",
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        on_line: Callable[[str], str | None] = lambda line: line,
    ) -> None:
        """As process.run. The program gets nothing of the user's environment."""
        process.run(
            [self.program(str(command[0])), *command[1:]],
            failure=failure,
            next_step=next_step,
            cwd=cwd,
            env={"PATH": self.path, **(env or {})},
            on_line=on_line,
        )


def check_processor() -> None:
    if platform.machine() != "x86_64":
        raise AdelieError(
            f"This host is {platform.machine()}, and the kernels are not cross-compiled.",
            "Use an x86-64 host.",
        )


def tools(part: Part = "build") -> Tools:
    """The part, made first if need be. A process keeps the one that it got first."""
    return _make(part)


@functools.cache
def _make(part: Part) -> Tools:
    check_processor()
    packages, shelf = package_set(part), cache_dir() / "tools" / part
    key = cache.digest(_LAYOUT, packages.key, str(shelf), repr(packages.wanted.commands))

    def fill(folder: Path) -> None:
        if os.statvfs(folder).f_flag & os.ST_NOEXEC:
            raise AdelieError(
                f"Programs cannot run from {cache_dir()}, which is mounted with noexec.",
                "Set ADELIE_CACHE to a folder on another file system.",
            )
        cache.require_space(PART_BYTES, "the tools tree")
        files = packages.files()
        with progress.task(f"Unpacking the tools for '{part}'", seconds=20):
            unpack(files, folder)
            relocate(folder, shelf / key, packages.wanted.commands)

    return Tools(cache.entry(f"tools/{part}", key, fill, keep=2))
