# SPDX-License-Identifier: GPL-2.0-only
"""A machine whose agent runs at the far end of an SSH connection."""

import socket
import subprocess
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

from adelie.core import cache, process
from adelie.core.errors import GuestError
from adelie.testbed.agent import Agent, LostError
from adelie.testbed.agent_guest import AgentGuest
from adelie.testbed.remote.ssh import Login


class SshGuest(AgentGuest):
    """Stopping it ends the connection, and the commands that still run."""

    def __init__(self, login: Login, agent: Sequence[str]) -> None:
        self._command = login.command(agent)
        super().__init__(login.role)

    def _start(self, stack: ExitStack) -> None:
        folder = stack.enter_context(cache.scratch())
        self._console, self._ssh_log = folder / "console", folder / "ssh.log"
        self._console.touch()
        channel, their_channel = socket.socketpair()
        self.agent = Agent(channel)

        # ssh is killed when the thread that started it ends, so give it one that lasts.
        parent = stack.enter_context(ThreadPoolExecutor(1))
        with their_channel, self._ssh_log.open("wb") as log:
            ssh = parent.submit(
                subprocess.Popen,
                process.tied_to_thread(self._command, "KILL"),
                stdin=their_channel.fileno(),
                stdout=their_channel.fileno(),
                stderr=log,
                start_new_session=True,
            ).result()
        stack.callback(ssh.wait)
        stack.callback(ssh.kill)
        stack.callback(self.agent.close)

    def follow_kernel_log(self) -> None:
        """There is no console. This way we have at least what was logged before a crash."""
        job, file = self.start(["dmesg", "--follow"]), self._console.open("ab", buffering=0)

        def follow() -> None:
            with file, suppress(LostError):
                job.wait(file.write, file.write, None)

        threading.Thread(target=follow, daemon=True).start()

    def _obituary(self, lost: LostError) -> GuestError:
        self._death = self._death or (lost, self._console.read_bytes())
        lost, log = self._death
        return GuestError(
            f"The {self.name} {lost}. Its log, as far as it arrived:",
            "A panic shows on the machine's serial console alone, and reboots it. If it hangs, "
            "reset it. Either way it starts its default kernel.",
            excerpt=f"{self._excerpt(log)}\n{self._ssh_log.read_text(errors='replace')}",
        )
