# SPDX-License-Identifier: GPL-2.0-only
"""The compiler that a kernel is built with."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from adelie.core import cache, process
from adelie.core.errors import AdelieError

_OLDEST_GCC = 12  # The first with -mno-direct-extern-access


@dataclass(frozen=True)
class Compiler:
    version: str
    identity: str
    command: tuple[str, ...] = ("gcc",)

    @classmethod
    def installed(cls, command: tuple[str, ...] = ("gcc",)) -> "Compiler":
        version = process.output(*command, "--version").partition("\n")[0]
        # A plugin fits one build of cc1, which two packages of the same version need not share.
        cc1 = Path(process.output(*command, "-print-prog-name=cc1"))
        build = f"{cc1.stat().st_size} {cc1.stat().st_mtime_ns}" if cc1.is_file() else ""
        identity = cache.digest(version, build, process.output("ld", "--version"))
        return cls(version, identity, command)

    @classmethod
    def named(cls, cc: str) -> "Compiler":
        """What a value of CC means, such as `ccache gcc-14`. It has to be able to load a plugin."""
        next_step = f"Set CC to GCC {_OLDEST_GCC} or later, as in CC=gcc-14, or unset it."
        try:
            command = tuple(shlex.split(cc))
            if any(word.startswith("-") for word in command):
                raise ValueError("It holds options, which would not reach other people's modules")
            macros = process.output(*command, "-dM", "-E", "-xc", "/dev/null")
        except (ValueError, AdelieError) as error:
            reason = str(error.cause if isinstance(error, AdelieError) else error).rstrip(".")
            raise AdelieError(f"CC={cc} cannot be used. {reason}.", next_step) from error
        defined = dict(re.findall(r"^#define (__GNUC__|__clang__) (\d+)$", macros, re.MULTILINE))
        if "__clang__" in defined or "__GNUC__" not in defined:
            raise AdelieError(f"CC={cc} is not GCC, which the plugin needs.", next_step)
        if int(major := defined["__GNUC__"]) < _OLDEST_GCC:
            raise AdelieError(f"CC={cc} is GCC {major}, which is too old.", next_step)
        header = process.output(*command, "-print-file-name=plugin/include/plugin-version.h")
        if not Path(header).is_absolute():
            raise AdelieError(
                f"CC={cc} has no headers for plugins.",
                f"Install them: Debian's package is gcc-{major}-plugin-dev.",
            )
        return cls.installed(command)

    @property
    def program(self) -> str:
        """Without what launches it, such as ccache."""
        return self.command[-1]

    @property
    def variables(self) -> list[str]:
        """For kbuild, which takes a HOSTCC that differs from CC for a sign of cross-compiling."""
        return [f"{name}={shlex.join(self.command)}" for name in ("CC", "HOSTCC")]
