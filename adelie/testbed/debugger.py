# SPDX-License-Identifier: GPL-2.0-only
"""QEMU's debugging stub, and a script that attaches GDB to it with the kernel's symbols."""

import shlex
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Debugger:
    socket: Path
    script: Path

    def invitation(self, command_line: str) -> str:
        kaslr = ", with KASLR off" if "nokaslr" in command_line.split() else ""
        return (
            f"The server waits at its first instruction{kaslr}. In another terminal, run:\n"
            f"    {shlex.join(['gdb', '-q', '-x', str(self.script)])}"
        )


@contextmanager
def debugger_files(vmlinux: Path, slide: int) -> Iterator[Debugger]:
    """In a private folder: whoever reaches the stub has QEMU's monitor, and so this account.

    A socket's path has at most 107 bytes, which the cache's or TMPDIR's might not leave room in.
    """
    with tempfile.TemporaryDirectory(prefix="adelie-gdb-", dir="/tmp") as folder:
        debugger = Debugger(Path(folder, "socket"), Path(folder, "attach.gdb"))
        debugger.script.write_text(
            "set architecture i386:x86-64\n"
            f"symbol-file {vmlinux} -o {slide:#x}\n"
            f"target remote {debugger.socket}\n"
        )
        yield debugger
