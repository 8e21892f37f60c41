# SPDX-License-Identifier: GPL-2.0-only
"""Stop a QEMU guest, and read its registers and memory from outside."""

import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from qemu.qmp import QMPError
from qemu.qmp.legacy import QEMUMonitorProtocol

from adelie.core.errors import GuestError
from adelie.testbed.interface import FrozenMemory

_SECONDS = 60


class Monitor:
    def __init__(self, connection: socket.socket, scratch_file: Path) -> None:
        """QEMU greets a connection once, so there is one of these for a guest's whole life."""
        self._qmp = QEMUMonitorProtocol(connection.dup())
        self._qmp.settimeout(_SECONDS)
        self._connected = False
        self._file = scratch_file

    def close(self) -> None:
        try:
            self._qmp.close()
        except (QMPError, OSError, EOFError):
            return  # The guest went first.

    def _command(self, name: str, arguments: dict[str, object] | None = None) -> object:
        try:
            if not self._connected:
                self._qmp.connect()
                self._connected = True
            return self._qmp.cmd(name, **arguments or {})
        except (QMPError, OSError) as error:
            raise GuestError(
                f"QEMU's monitor did not carry out `{name}`: {error or 'no answer'}.",
                "The guest may have died. Try the same boot with `adelie exec -- dmesg`.",
            ) from error

    def _read(self, address: int, size: int) -> bytes:
        self._command("pmemsave", {"val": address, "size": size, "filename": str(self._file)})
        return self._file.read_bytes()

    @contextmanager
    def frozen(self) -> Iterator[FrozenMemory]:
        self._command("stop")
        text = str(self._command("human-monitor-command", {"command-line": "info registers"}))
        control = {name: int(value, 16) for name, value in re.findall(r"(CR[34])=(\w+)", text)}
        try:
            yield FrozenMemory(control["CR3"], control["CR4"], self._read)
        finally:
            self._command("cont")
