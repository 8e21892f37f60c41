# SPDX-License-Identifier: GPL-2.0-only
"""This installation's SSH keys, for machines that have booted one of our kernels."""

from dataclasses import dataclass
from pathlib import Path

from adelie.build.files import File
from adelie.core import cache, process

HOST_ALIAS = "adelie-lts"


@dataclass(frozen=True)
class Keys:
    folder: Path

    @property
    def login(self) -> Path:
        return self.folder / "login"

    @property
    def known_hosts(self) -> Path:
        return self.folder / "known_hosts"

    def for_machines(self) -> dict[str, File]:
        """What vms/host/sshd_config reads. The key that logs in stays here."""
        return {name: File.read(self.folder / name) for name in ("host", "login.pub")}


def installation_keys() -> Keys:
    def fill(folder: Path) -> None:
        folder.chmod(0o700)
        for name in ("host", "login"):
            process.run(
                ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", HOST_ALIAS, "-f", name],
                cwd=folder,
                failure="Cannot make an SSH key.",
                next_step="Fix the error above and run the command again.",
            )
        Keys(folder).known_hosts.write_text(f"{HOST_ALIAS} {(folder / 'host.pub').read_text()}")

    return Keys(cache.entry("keys", "ssh", fill, keep=1))
