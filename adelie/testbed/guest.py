# SPDX-License-Identifier: GPL-2.0-only
"""One running QEMU guest: its process, and the sockets and console that lead to it."""

import os
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, suppress

from adelie.core import cache, process
from adelie.core.errors import AdelieError, GuestError
from adelie.testbed.agent import HANG_SECONDS, Agent, LostError
from adelie.testbed.agent_guest import AgentGuest
from adelie.testbed.interface import FrozenMemory
from adelie.testbed.machine import MAX_COMMAND_LINE, Machine
from adelie.testbed.qmp import Monitor

_NMI_SECONDS = 5
_INJECT_NMI = b'{"execute": "qmp_capabilities"}\n{"execute": "inject-nmi"}\n'


class QemuGuest(AgentGuest):
    """Stopping it pulls the plug. The disk is a throwaway overlay, so there is nothing to save."""

    def __init__(self, machine: Machine) -> None:
        if len(os.fsencode(machine.command_line)) > MAX_COMMAND_LINE:
            raise AdelieError(
                f"The kernel's command line would be longer than {MAX_COMMAND_LINE} bytes.",
                "Pass less to --append.",
            )
        self.machine = machine
        self._qmp: Monitor | None = None
        super().__init__(machine.name)

    def _start(self, stack: ExitStack) -> None:
        folder = stack.enter_context(cache.scratch())
        self._console, self._qemu_log = folder / "console", folder / "qemu.log"
        self._console.touch()
        control, their_control = socket.socketpair()
        self._monitor, their_monitor = socket.socketpair()
        stack.enter_context(self._monitor)
        self.agent = Agent(control, self.machine.patience(HANG_SECONDS))
        stack.callback(self.agent.close)

        # QEMU is killed when the thread that started it ends, so give it one that lasts.
        parent = stack.enter_context(ThreadPoolExecutor(1))
        with their_control, their_monitor, self._qemu_log.open("wb") as log:
            descriptors = [their_control.fileno(), their_monitor.fileno()]
            arguments = self.machine.arguments(self._console, *descriptors)
            sockets = [self.machine.disk, *(link.socket for link in self.machine.links)]
            descriptors += [each for each in sockets if each is not None]
            self._qemu = parent.submit(
                subprocess.Popen,
                process.tied_to_thread(arguments, "KILL"),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={**os.environ, "TMPDIR": str(folder)},
                pass_fds=descriptors,
                start_new_session=True,
            ).result()
        stack.callback(self._qemu.wait)
        stack.callback(self._qemu.kill)
        stack.callback(lambda: self._qmp.close() if self._qmp else None)

    def wait_for_stub(self) -> None:
        """Until a debugger can connect, if it is to have one."""
        while self.machine.debugger and not self.machine.debugger.socket.exists():
            if self.agent.lost:
                raise self._obituary(self.agent.lost)
            time.sleep(0.01)

    def frozen(self) -> AbstractContextManager[FrozenMemory]:
        self._qmp = self._qmp or Monitor(self._monitor, self._console.with_name("memory"))
        return self._qmp.frozen()

    def _obituary(self, lost: LostError) -> GuestError:
        """Make sure that the guest has ended, and explain how."""
        if not self._death:
            if lost.hung:
                with suppress(OSError):
                    self._monitor.sendall(_INJECT_NMI)
            with suppress(subprocess.TimeoutExpired):
                self._qemu.wait(_NMI_SECONDS if self._console.stat().st_size else 0.5)
            self._qemu.kill()
            self._qemu.wait()
            self._death = (lost, self._console.read_bytes())

        lost, log = self._death
        if self._qemu.returncode > 0:
            return GuestError(
                f"QEMU could not run the {self.name}.",
                "Check any --qemu arguments, and run `adelie doctor`.",
                excerpt=self._qemu_log.read_text(errors="replace"),
            )
        if self._qemu.returncode not in (0, -signal.SIGKILL):
            how = signal.strsignal(-self._qemu.returncode)
            return GuestError(
                f"QEMU itself crashed under the {self.name}: {how}.",
                "Try again. If it recurs, --cpus 1 avoids the emulator's own races.",
                excerpt=self._qemu_log.read_text(errors="replace"),
            )
        return self._explain_death(lost, log)
