# SPDX-License-Identifier: GPL-2.0-only
"""One way of logging in to one machine."""

import shlex
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import IO

from adelie.build.keys import HOST_ALIAS, installation_keys
from adelie.core import process, progress
from adelie.core.errors import AdelieError

# ssh takes the first value that it meets, so nothing in the user's files can change these.
_ALWAYS = "BatchMode=yes ControlPath=none RequestTTY=no ClearAllForwardings=yes ForwardAgent=no"
_DEFAULTS = "ConnectTimeout=10 ServerAliveInterval=10 ServerAliveCountMax=6"
_AS_ROOT = '[ "$(id -u)" = 0 ] || set -- sudo -n -- "$@"; PATH=$PATH:/usr/sbin:/sbin exec "$@"'
_SSH_FAILED = 255


class UnreachableError(AdelieError):
    """SSH itself failed, whatever the command would have done."""


def _options(settings: str) -> list[str]:
    return [f"-o{setting}" for setting in settings.split()]


@dataclass(frozen=True)
class Login:
    role: str
    destination: str
    options: tuple[str, ...] = ()

    def ours(self) -> "Login":
        """The same machine, while it runs one of our kernels. It has our host key then."""
        keys = installation_keys()
        options = _options(
            f"User=root IdentityFile={keys.login} IdentitiesOnly=yes HostKeyAlias={HOST_ALIAS} "
            f"UserKnownHostsFile={keys.known_hosts} GlobalKnownHostsFile=/dev/null "
            "StrictHostKeyChecking=yes UpdateHostKeys=no CheckHostIP=no"
        )
        return replace(self, options=(*options, *self.options))

    def command(self, words: Sequence[str], *, as_root: bool = True) -> list[str]:
        remote = ["sh", "-c", _AS_ROOT, "sh", *words] if as_root else words
        options = [*_options(_ALWAYS), *self.options, *_options(_DEFAULTS)]
        return ["ssh", *options, "--", self.destination, shlex.join(remote)]

    def run(
        self, script: str, *arguments: str, stdin: IO[bytes] | None = None, as_root: bool = True
    ) -> str:
        """A shell script's output. If it fails, its last line of errors can give the next step."""
        command = self.command(["sh", "-ec", script, "sh", *arguments], as_root=as_root)
        done = subprocess.run(
            process.tied_to_thread(command, "TERM"),
            stdin=stdin or subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            check=False,
        )
        errors = [progress.printable(line) for line in done.stderr.splitlines()[-20:]]
        if done.returncode == _SSH_FAILED:
            raise UnreachableError(
                f"Cannot reach the {self.role}, {self.destination}, by SSH.",
                f"Check that it is up, and that `ssh {self.destination} true` works with no "
                "question asked. `adelie bench --resume` continues a run that was begun.",
                excerpt="\n".join(errors),
            )
        if done.returncode:
            next_step = "Fix the error above. The login needs root, or sudo with no password."
            if errors and errors[-1].startswith("Next: "):
                next_step = errors.pop().removeprefix("Next: ")
            raise AdelieError(
                f"Cannot set the {self.role}, {self.destination}, up.",
                next_step,
                excerpt="\n".join(errors),
            )
        return done.stdout

    def ask(self, script: str) -> str | None:
        """Like `run`, but None if the machine does not let us in."""
        try:
            return self.run(script, as_root=False)
        except UnreachableError:
            return None
