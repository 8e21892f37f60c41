# SPDX-License-Identifier: GPL-2.0-only
"""A Debian system that runs in namespaces of its own, so the host needs none of its programs."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from adelie.core import cache, process

_ENVIRONMENT = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin", "HOME": "/root", "LANG": "C.UTF-8"}
# How this host reaches its package indexes
_NETWORK_FILES = "/etc/hosts /etc/pip.conf /etc/resolv.conf /etc/ssl/certs/ca-certificates.crt"
_NETWORK_VARIABLES = re.compile(
    r"(?i).*_proxy|(PIP|UV)_.*INDEX.*|PIP_CERT|SSL_CERT_FILE|ADELIE_.*MIRROR"
)


@dataclass
class System:
    first_process: int
    folder: str = "/"
    """Where its commands start."""
    environment: dict[str, str] = field(default_factory=_ENVIRONMENT.copy)

    def path(self, name: str | Path) -> Path:
        """One of its files, as the host reaches it."""
        return Path(f"/proc/{self.first_process}/root{Path(self.folder, name)}")

    def _lend_network(self) -> dict[str, str]:
        for name in filter(os.path.exists, _NETWORK_FILES.split()):
            self.path(name).unlink(missing_ok=True)
            self.path(name).write_bytes(Path(name).read_bytes())
        return {k: v for k, v in os.environ.items() if _NETWORK_VARIABLES.fullmatch(k)}

    def attempt(self, *words: str | Path, online: bool = False, hours: int = 1) -> tuple[int, str]:
        """A command's status and output. Unless it is `online`, its network has no way out."""
        passed = self._lend_network() if online else {}
        spaces = ["--mount", "--pid", *([] if online else ["--net"])]
        enter = [process.which("nsenter"), f"--target={self.first_process}", *spaces]
        done = subprocess.run(
            [*enter, "env", f"--chdir={self.folder}", *words],
            env=self.environment | passed,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=hours * 3600,
        )
        return done.returncode, done.stdout

    def run(self, *words: str | Path, online: bool = False, hours: int = 1) -> str:
        status, said = self.attempt(*words, online=online, hours=hours)
        assert status == 0, said
        return said

    def start(self, *words: str | Path) -> None:
        """Leave a command running. Its output goes to /var/log/started."""
        self.run("sh", "-c", '"$@" >>/var/log/started 2>&1 &', "sh", *words)


@contextmanager
def running(root: Path, folder: Path, *shared: Path) -> Iterator[System]:
    """See system.sh. Every process of the system ends with it, and what it wrote is deleted."""
    assert os.geteuid() == 0, "the system's mounts and networks need root"
    unshare = ["unshare", "--net", "--mount", "--pid", "--kill-child"]
    script = Path(__file__).with_name("system.sh")
    command = process.tied_to_thread([*unshare, script, root, folder, *shared], "KILL")
    try:
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as outer:
            assert outer.stdout
            assert outer.stdout.readline() == b"ready\n"
            yield System(int(Path(f"/proc/{outer.pid}/task/{outer.pid}/children").read_text()))
    finally:
        cache.remove(folder / "upper")
