# SPDX-License-Identifier: GPL-2.0-only
"""The compiler that a kernel is built with: the tools tree's, or one of the host's."""

import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from adelie.core import cache, process
from adelie.core.errors import AdelieError
from adelie.tools import tools

_OLDEST_GCC = 12  # The first with -mno-direct-extern-access
_DEBIAN_PACKAGES = "bc, bison, flex, g++, libelf-dev, libssl-dev, lz4 and perl"
_TRIAL_PLUGIN = """\
#include <gcc-plugin.h>
#include <tree.h>
int plugin_is_GPL_compatible;
int plugin_init(plugin_name_args *, plugin_gcc_version *) { return 0; }
"""
_TRIAL_PROGRAM = """\
#include <gelf.h>
#include <openssl/crypto.h>
int main(void) { return !elf_version(EV_CURRENT) || !OpenSSL_version_num(); }
"""
_TRIAL = """
for helper in bc bison flex lz4 perl; do "$helper" --version; done >/dev/null
g++ -shared -fPIC -fno-rtti -I"$("$@" -print-file-name=plugin)/include" -o trial.so plugin.cc
"$@" -fplugin=./trial.so -o trial program.c -lelf -lcrypto
./trial
"""


@dataclass(frozen=True)
class Compiler:
    version: str
    identity: str
    path: str
    """PATH for the build."""
    command: tuple[str, ...] = ("gcc",)

    @classmethod
    def standard(cls) -> "Compiler":
        version = tools().output("gcc", "--version").partition("\n")[0]
        return cls(version, tools().root.name, tools().path)

    @classmethod
    def named(cls, cc: str) -> "Compiler":
        """What a value of CC means on the host, such as `ccache gcc-14`. It has to load plugins."""
        next_step = f"Install GCC {_OLDEST_GCC} or later. Set CC to it, or unset it."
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
        version = process.output(*command, "--version").partition("\n")[0]
        # A plugin fits one build of cc1, which two packages of the same version need not share.
        cc1 = Path(process.output(*command, "-print-prog-name=cc1"))
        build = f"{cc1.stat().st_size} {cc1.stat().st_mtime_ns}" if cc1.is_file() else ""
        identity = cache.digest(version, build, process.output("ld", "--version"))
        return cls(version, identity, os.pathsep.join(os.get_exec_path()), command)

    def prove(self, next_step: str) -> None:
        """Build and load a plugin, and run a program that links what the kernel's helpers do."""
        with cache.scratch() as work:
            (work / "plugin.cc").write_text(_TRIAL_PLUGIN)
            (work / "program.c").write_text(_TRIAL_PROGRAM)
            tools().run(
                ["dash", "-ec", _TRIAL, "trial", *self.command],
                cwd=work,
                env={"PATH": self.path},
                failure=f"{self.version} cannot build a plugin and the kernel's helpers.",
                next_step=next_step,
            )

    @property
    def program(self) -> str:
        """Without what launches it, such as ccache."""
        return self.command[-1]

    @property
    def variables(self) -> list[str]:
        """For kbuild, which takes a HOSTCC that differs from CC for a sign of cross-compiling."""
        return [f"{name}={shlex.join(self.command)}" for name in ("CC", "HOSTCC")]


def host_compiler() -> Compiler:
    """The one that CC names, or else the host's gcc."""
    compiler = Compiler.named(os.environ.get("CC", "").strip() or "gcc")
    compiler.prove(f"Install what the host lacks. Debian's packages are {_DEBIAN_PACKAGES}.")
    return compiler
