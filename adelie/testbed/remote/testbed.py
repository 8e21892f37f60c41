# SPDX-License-Identifier: GPL-2.0-only
"""A server and a client that are reached by SSH. Subclasses say where they are."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from adelie.build.initramfs import build_program
from adelie.build.kernel import Kernel
from adelie.core import cache
from adelie.settings import Settings
from adelie.testbed.counter import Counter
from adelie.testbed.interface import Guest, Nic, Provenance, Testbed
from adelie.testbed.provenance import describe
from adelie.testbed.qemu import QemuTestbed
from adelie.testbed.remote.guest import SshGuest
from adelie.testbed.remote.server import Server
from adelie.testbed.remote.site import Site

AGENT = "/run/adelie-agent"

_HYPERVISORS = {
    "": "hardware",
    "signature TCGTCGTCGTCG": "tcg",
    "signature KVMKVMKVM": "kvm",
    "signature VBoxVBoxVBox": "virtualbox",
}
_WAIT_FOR_LINK = """
nic=$(grep -l "$1" /sys/class/net/*/address)
while grep -q down "${nic%/*}/operstate"; do sleep 0.1; done
"""


class RemoteTestbed(Testbed):
    """Builds happen here. So do the boots that need QEMU: to count, or to choose a loader."""

    def __init__(self, settings: Settings, machine: Server) -> None:
        self._machine = machine
        self._local = QemuTestbed(settings)
        self._is_local = False
        self._booted: Kernel | None = None
        self._guests: dict[str, SshGuest] = {}

    @abstractmethod
    def _inspect(self) -> Site:
        """Check the machines before anything is built. The server runs its default kernel."""

    @abstractmethod
    def _install(self) -> None:
        """Put on the server, once, what every kernel needs."""

    @abstractmethod
    def _connect_client(self) -> SshGuest: ...

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            name = cache.digest(self._machine.ours.destination)
            stack.enter_context(cache.lock(f"server-{name}", "using the server"))
            self._machine.go_home()
            self._site = self._inspect()
            stack.callback(self._machine.leave)
            stack.callback(self._disconnect)
            self._resources = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def _disconnect(self) -> None:
        self._local.stop()
        while self._guests:
            self._guests.popitem()[1].stop()

    def prepare(self, kernels: Sequence[str]) -> None:
        self._local.prepare(kernels)

    def built(self, kernel: str) -> Kernel:
        return self._local.built(kernel)

    def build_module(self, folder: Path, kernel: str, variables: Sequence[str] = ()) -> list[Path]:
        return self._local.build_module(folder, kernel, variables)

    def boot(
        self,
        kernel: str,
        *,
        cpus: int | None = None,
        icount: bool = False,
        append: str = "",
        client: bool = False,
    ) -> None:
        """See Testbed.boot. `cpus` defaults to all that the server has."""
        self._disconnect()
        self._is_local = icount
        if icount:
            self._local.boot(kernel, cpus=cpus, icount=True, append=append, client=client)
            return

        built = self.built(kernel)
        if not self._booted:
            self._install()
        self._booted = built
        self._machine.boot(built, self._site, f"{append} nr_cpus={cpus}" if cpus else append)
        server = self._guests["server"] = SshGuest(self._machine.ours, [AGENT])
        server.wait_until_ready()
        server.follow_kernel_log()
        if client:
            self._guests["client"] = self._connect_client()
            self._guests["client"].wait_until_ready()
            server.run(["sh", "-ec", _WAIT_FOR_LINK, "sh", self._site.measured.mac], check=True)

    def boot_by(self, method: str, kernel: str, *, icount: bool, append: str) -> None:
        self._disconnect()
        self._is_local = True
        self._local.boot_by(method, kernel, icount=icount, append=append)

    def boot_counting(self, kernel: str, *, append: str, client: bool) -> None:
        self._disconnect()
        self._is_local = True
        self._local.boot_counting(kernel, append=append, client=client)

    def counter(self) -> Counter:
        return self._local.counter()

    @property
    def server(self) -> Guest:
        return self._local.server if self._is_local else self._guests["server"]

    @property
    def client(self) -> Guest:
        return self._local.client if self._is_local else self._guests["client"]

    def server_address(self, nic: Nic = "e1000e") -> str:
        """There is one measured NIC, whichever is asked for."""
        return self._local.server_address(nic) if self._is_local else self._site.measured.address

    def nic_driver(self) -> str:
        return self._site.measured.driver

    def check_kernel_log(self, expect: Sequence[str] = ()) -> None:
        """The server's alone: the client may run its own kernel."""
        (self._local if self._is_local else self._guests["server"]).check_kernel_log(expect)

    def accelerator(self) -> str:
        """This needs a boot."""
        server = self._guests["server"]
        signature = server.run([server.put(build_program("hypervisor"))], check=True).stdout
        return _HYPERVISORS.get(signature.strip(), "hypervisor")

    def provenance(self) -> Provenance:
        if self._is_local or not self._booted:
            return self._local.provenance()
        return describe(self.server, self._booted, accelerator=self.accelerator())
