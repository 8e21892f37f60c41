# SPDX-License-Identifier: GPL-2.0-only
"""What an experiment or a test sees of the machines, whichever back end provides them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from adelie.build.kernel import Kernel
from adelie.core.errors import CommandError

if TYPE_CHECKING:
    from adelie.testbed.counter import Counter

Nic = Literal["e1000e", "e1000"]
Command = str | Sequence[str]
"""A string is a line for /bin/sh. A sequence is a program and its arguments, passed unchanged."""
Sink = Callable[[bytes], object]

WORK_DIR = "/work"
"""Where commands start in a guest, and what relative guest paths are relative to."""


@dataclass(frozen=True)
class CommandResult:
    status: int
    """The exit status, or 128 plus the number of the signal that ended the command."""
    stdout: str
    stderr: str


@dataclass(frozen=True)
class Provenance:
    """What the running server is made of."""

    kernel: str
    kernel_release: str
    source_version: str
    config_hash: str
    compiler: str
    accelerator: str
    """'tcg' (emulation), 'kvm', 'virtualbox', 'hypervisor' (any other) or 'hardware' (none)."""
    icount: bool
    cpus: int
    command_line: str
    qemu_version: str
    guest_cpu: str
    host_cpu: str
    mitigations: dict[str, str]
    """The files of /sys/devices/system/cpu/vulnerabilities, by name."""


@dataclass(frozen=True)
class FrozenMemory:
    """A machine that has been stopped, with two registers of its first CPU."""

    cr3: int
    cr4: int
    read: Callable[[int, int], bytes]
    """So many bytes from a physical address."""


class Guest(ABC):
    """One running machine. Commands run as root, except on a real client.

    Several threads may use it at once. Every method raises GuestError if the machine dies or hangs
    meanwhile.
    """

    name: str

    @abstractmethod
    def stream(self, command: Command, stdout: Sink, stderr: Sink, *, timeout: float | None) -> int:
        """Run a command, hand over its output as it comes, and return its status.

        This returns when the command's own process ends; a daemon that it started lives on.
        After `timeout` seconds the command is killed, and GuestError is raised.
        """

    @abstractmethod
    def put(self, source: Path, folder: str = WORK_DIR) -> str:
        """Copy a file or folder into a folder of the guest, and return its path there."""

    @abstractmethod
    def get(self, source: str, destination: Path) -> None:
        """Copy a file of the guest to the file `destination`."""

    def frozen(self) -> AbstractContextManager[FrozenMemory]:
        """Stop the machine meanwhile. Only a local QEMU guest can, as one that counts always is."""
        raise NotImplementedError(f"the {self.name} cannot be stopped from outside")

    def run(self, command: Command, *, timeout: float = 60, check: bool = False) -> CommandResult:
        """Like `stream`, but collect the output. With `check`, a failure raises CommandError."""
        stdout, stderr = bytearray(), bytearray()
        status = self.stream(command, stdout.extend, stderr.extend, timeout=timeout)
        result = CommandResult(
            status, stdout.decode(errors="replace"), stderr.decode(errors="replace")
        )
        if check and status != 0:
            shown = command if isinstance(command, str) else " ".join(command)
            raise CommandError(
                f"`{shown}` failed on the {self.name} with status {status}.",
                "Try the command by hand in `adelie shell`.",
                excerpt="\n".join((result.stdout + result.stderr).splitlines()[-20:]),
            )
        return result


class Testbed(ABC):
    """A server that boots any of our kernels, and a client with a link to each of its NICs."""

    __test__ = False  # Not a test class, whatever pytest makes of the name.

    @abstractmethod
    def prepare(self, kernels: Sequence[str]) -> None:
        """Build now, side by side, what booting these kernels would build later."""

    @abstractmethod
    def built(self, kernel: str) -> Kernel:
        """The files on the host that this kernel boots from."""

    @abstractmethod
    def boot(
        self,
        kernel: str,
        *,
        cpus: int | None = None,
        icount: bool = False,
        append: str = "",
        client: bool = False,
    ) -> None:
        """Boot or reboot the server into `kernel`, and return when it takes commands.

        Nothing written to the server's working folder or /tmp survives.
        `cpus` defaults to SERVER_CPUS. With `icount` the server has one emulated CPU, on which
        a nanosecond is an instruction. `append` is added to the kernel's command line.
        """

    def boot_by(self, method: str, kernel: str, *, icount: bool, append: str) -> None:
        """Like `boot`, but always in QEMU on this host, where the loader is ours to choose."""
        raise NotImplementedError("this testbed has no QEMU")

    def boot_counting(self, kernel: str, *, append: str, client: bool) -> None:
        """Like `boot`, but in the guest that adelie.testbed.counter describes."""
        raise NotImplementedError("this testbed has no QEMU")

    def counter(self) -> "Counter":
        """That of the last `boot_counting`."""
        raise NotImplementedError("this testbed has no QEMU")

    @property
    @abstractmethod
    def server(self) -> Guest: ...

    @property
    @abstractmethod
    def client(self) -> Guest: ...

    @abstractmethod
    def server_address(self, nic: Nic = "e1000e") -> str:
        """The IPv4 address at which the client reaches the server through this NIC."""

    def nic_driver(self) -> str:
        """The module behind `server_address()`. This needs no boot."""
        return "e1000e"

    def own_mitigations(self) -> dict[str, str] | None:
        """Those of a real server's own system, as in Provenance. None for a guest of ours."""
        return None

    @abstractmethod
    def build_module(self, folder: Path, kernel: str, variables: Sequence[str] = ()) -> list[Path]:
        """Build a kbuild folder for `kernel`, with these NAME=VALUE arguments for make.

        The .ko files last until the testbed closes.
        """

    @abstractmethod
    def check_kernel_log(self, expect: Sequence[str] = ()) -> None:
        """Raise GuestError if a kernel has reported trouble since the last check.

        Each regular expression in `expect` excuses the reports that it matches, and must appear.
        """

    @abstractmethod
    def accelerator(self) -> str:
        """How the server runs when it is booted without `icount`; see Provenance."""

    @abstractmethod
    def provenance(self) -> Provenance:
        """Describe the server as it is booted now."""
