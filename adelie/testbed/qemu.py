# SPDX-License-Identifier: GPL-2.0-only
"""The testbed as a pair of QEMU guests, joined by Unix sockets and by nothing else."""

import shlex
import socket
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from adelie.build import build_all
from adelie.build.image import build_image
from adelie.build.initramfs import build_initramfs
from adelie.build.kernel import Kernel
from adelie.build.module import ModuleSource, build_module
from adelie.build.packaged import packaged_kernel
from adelie.build.recipe import KERNELS
from adelie.core import cache, progress
from adelie.core.errors import AdelieError, GuestError
from adelie.settings import MAX_CPUS, Settings
from adelie.testbed import accelerator, console
from adelie.testbed.agent_guest import BOOT_SECONDS
from adelie.testbed.counter import BOOT_OPTIONS, CPUS, Counter, InnerClient
from adelie.testbed.debugger import debugger_files
from adelie.testbed.gated_disk import gated_disk
from adelie.testbed.guest import QemuGuest
from adelie.testbed.interface import Guest, Nic, Provenance, Testbed
from adelie.testbed.loader import BZIMAGE, KernelLoader, boot_method
from adelie.testbed.machine import Link, Machine
from adelie.testbed.provenance import describe

CLIENT_KERNEL = "vanilla"

CLIENT_MEMORY_MIB = 512
_SERVER_LINKS = {
    "e1000e": Link("e1000e", "52:54:00:ad:01:01", "10.77.1.1"),
    "e1000": Link("e1000", "52:54:00:ad:02:01", "10.77.2.1"),
}
_CLIENT_LINKS = (
    Link("virtio-net-pci", "52:54:00:ad:01:02", "10.77.1.2"),
    Link("virtio-net-pci", "52:54:00:ad:02:02", "10.77.2.2"),
)
# Even emulated NICs take a moment to negotiate.
_WAIT_FOR_LINKS = "while grep -q down /sys/class/net/eth*/operstate; do sleep 0.1; done"
_BOOT_ATTEMPTS = 3


def _emulators_fault(kernel: Kernel, machine: Machine, error: GuestError) -> str | None:
    """What went wrong, if it is one of the races of an emulator with several CPUs.

    In a kernel that we patch, the same report may be a bug of ours.
    """
    if kernel.patched or machine.accelerator != "tcg" or machine.cpus == 1:
        return None
    lines = error.excerpt.splitlines()
    if console.ran_absent_breakpoint(lines):
        return "The emulator ran a breakpoint that was gone"
    return "An emulated CPU lost its timer" if console.lost_its_timer(lines) else None


@dataclass(frozen=True)
class BootRequest:
    """The arguments of Testbed.boot, and those that only QEMU can honour."""

    kernel: str
    cpus: int | None = None
    icount: bool = False
    append: str = ""
    client: bool = False
    qemu_arguments: Sequence[str] = ()
    """These end the server's QEMU command line."""
    method: str = BZIMAGE
    seed: str | None = None
    debugged: bool = False
    """Start stopped, say how to attach a debugger, and never take the guest for hung."""

    def check(self) -> None:
        boot_method(self.method).check(self.kernel, self.seed, self.append, self.debugged)
        if self.kernel in KERNELS and not KERNELS[self.kernel].serves:
            raise AdelieError(
                f"The {self.kernel} kernel has no driver for the server's disk.",
                "It is for microVMs, such as those of `adelie bench BOOT`. Choose another kernel.",
            )
        if self.icount and self.cpus not in (None, 1):
            raise AdelieError(
                f"Instructions can be counted on one CPU only, not on {self.cpus}.",
                "Leave out --cpus, or --icount.",
            )
        if self.cpus is not None and not 1 <= self.cpus <= MAX_CPUS:
            raise AdelieError(f"A guest cannot have {self.cpus} CPUs.", f"Ask for 1 to {MAX_CPUS}.")


class QemuTestbed(Testbed):
    """Each kernel is read from the data folders once: later edits do not change a run."""

    def __init__(self, settings: Settings, image: Path | None = None) -> None:
        """`image` is the guests' root file system, if not the usual one."""
        self._settings = settings
        self._image = image
        self._accelerator = accelerator.forced(settings.accelerator)
        self._kernels: dict[str, Kernel] = {}
        self._guests: dict[str, QemuGuest] = {}
        self._inner_client: Guest | None = None
        self._boot_files = ExitStack()
        self._booted = ""
        self.remark = ""
        """What the loader had to say of the server's boot."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        self._inner_client = None
        with self._boot_files, ExitStack() as stack:
            while self._guests:
                stack.callback(self._guests.popitem()[1].stop)

    def prepare(self, kernels: Sequence[str]) -> None:
        for name in kernels:
            if name.endswith(".deb") and name not in self._kernels:
                self._kernels[name] = packaged_kernel(Path(name))
        if missing := [name for name in kernels if name not in self._kernels]:
            self._kernels |= build_all(missing, self._settings)

    def built(self, kernel: str) -> Kernel:
        self.prepare([kernel])
        return self._kernels[kernel]

    def add_kernel(self, kernel: Kernel) -> None:
        """Let `boot` take the name of a kernel that is not one of the usual ones."""
        self._kernels[kernel.name] = kernel

    def _emulated_server(self, kernel: str) -> Machine:
        self.prepare([kernel])
        return Machine(
            name="server",
            kernel=self._kernels[kernel].image,
            initramfs=build_initramfs(self._kernels[kernel]),
            image=self._image or build_image(),
            accelerator="tcg",
            cpus=self._settings.server_cpus,
            memory_mib=self._settings.memory_mib(),
            links=tuple(_SERVER_LINKS.values()),
        )

    def accelerator(self) -> str:
        self._accelerator = self._accelerator or accelerator.remembered()
        if not self._accelerator:
            # Any kernel can try it, so do not build one for the purpose if we have one.
            servers = [k for k in self._kernels if k not in KERNELS or KERNELS[k].serves]
            kernel = min(servers, key=lambda name: name != "vanilla", default="vanilla")
            self._accelerator = accelerator.try_kvm(self._emulated_server(kernel))
        return self._accelerator

    def boot(
        self,
        kernel: str,
        *,
        cpus: int | None = None,
        icount: bool = False,
        append: str = "",
        client: bool = False,
        qemu_arguments: Sequence[str] = (),
        method: str = BZIMAGE,
        seed: str | None = None,
    ) -> None:
        self.start(BootRequest(kernel, cpus, icount, append, client, qemu_arguments, method, seed))

    def _plan(self, request: BootRequest) -> tuple[Machine, KernelLoader]:
        kernel, method = request.kernel, boot_method(request.method)
        self.prepare([kernel, CLIENT_KERNEL] if request.client else [kernel])
        append = " ".join(filter(None, [method.for_debugging * request.debugged, request.append]))
        server = replace(
            self._emulated_server(kernel),
            accelerator="tcg" if request.icount else self.accelerator(),
            cpus=1 if request.icount else request.cpus or self._settings.server_cpus,
            icount=request.icount,
            append=append,
            extra=tuple(request.qemu_arguments),
        )
        return method.machine(server), method.loader(self._kernels[kernel], append, request.seed)

    def shell_line(self, request: BootRequest) -> str:
        """What boots this server from a shell, with its console on standard output."""
        request.check()
        server, loader = self._plan(request)
        first, file = loader.by_hand(server.memory_mib, server.initramfs)
        qemu = replace(server, kernel=file).arguments(Path("/dev/stdout"), None, None)
        return " && ".join(map(shlex.join, filter(None, [first, qemu])))

    def start(self, request: BootRequest) -> None:
        request.check()
        self.stop()
        server, loader = self._plan(request)
        built = self._kernels[request.kernel]
        for attempts_left in reversed(range(_BOOT_ATTEMPTS)):
            try:
                with loader.load(server.memory_mib, server.initramfs) as loaded:
                    machine = replace(server, kernel=loaded.file)
                    if request.debugged:
                        files = debugger_files(built.folder / "vmlinux", loaded.slide)
                        machine = replace(machine, debugger=self._boot_files.enter_context(files))
                    self._start(machine, request.client)
                break
            except GuestError as error:
                if not (attempts_left and (fault := _emulators_fault(built, server, error))):
                    raise
                progress.note(
                    f"{error.excerpt}\n{fault}, in the unpatched {request.kernel} kernel. "
                    "Booting again."
                )
        self._booted, self.remark = request.kernel, loaded.remark

    def boot_by(self, method: str, kernel: str, *, icount: bool, append: str) -> None:
        self.boot(kernel, icount=icount, append=append, method=method)

    def boot_counting(self, kernel: str, *, append: str, client: bool) -> None:
        BootRequest(kernel).check()
        self.stop()
        server = self._emulated_server(kernel)
        self._counter = Counter(self.built(kernel), self._boot_files.enter_context(cache.scratch()))
        disk = self._boot_files.enter_context(
            gated_disk(server.image, self._counter.wait_for_reader)
        )
        server = replace(server, icount=True, counter=self._counter.plugin, disk=disk)
        self._start(replace(server, cpus=CPUS, append=f"{BOOT_OPTIONS} {append}"), client=False)
        self._booted, self.remark = kernel, ""
        if client:
            self._inner_client = InnerClient(self.server, _CLIENT_LINKS[0].address)

    def counter(self) -> Counter:
        return self._counter

    def _start(self, server: Machine, client: bool) -> None:
        try:
            with ExitStack() as cables:
                machines = [server]
                if client:
                    machines = self._cable(server, self._client_machine(), cables)
                for machine in machines:
                    self._guests[machine.name] = QemuGuest(machine)
            if server.debugger:
                self.server.wait_for_stub()
                progress.note(server.debugger.invitation(server.command_line))
            for guest in self._guests.values():
                guest.wait_until_ready(guest.machine.patience(BOOT_SECONDS))
            if client:
                self.server.run(_WAIT_FOR_LINKS, check=True)
        except BaseException:
            self.stop()
            raise

    def _client_machine(self) -> Machine:
        return replace(
            self._emulated_server(CLIENT_KERNEL),
            name="client",
            accelerator=self.accelerator(),
            cpus=1,
            memory_mib=CLIENT_MEMORY_MIB,
            links=_CLIENT_LINKS,
        )

    @staticmethod
    def _cable(server: Machine, client: Machine, cables: ExitStack) -> list[Machine]:
        """Join the machines' NICs in pairs. `cables` closes our copies of the sockets."""
        pairs = [[cables.enter_context(end) for end in socket.socketpair()] for _ in server.links]
        return [
            replace(
                machine,
                links=tuple(
                    replace(link, socket=pair[side].fileno())
                    for link, pair in zip(machine.links, pairs, strict=True)
                ),
            )
            for side, machine in enumerate((server, client))
        ]

    def _guest(self, name: str) -> QemuGuest:
        if name not in self._guests:
            raise RuntimeError(f"the {name} has not been booted")
        return self._guests[name]

    @property
    def server(self) -> QemuGuest:
        return self._guest("server")

    @property
    def client(self) -> Guest:
        return self._inner_client or self._guest("client")

    def server_address(self, nic: Nic = "e1000e") -> str:
        return _SERVER_LINKS[nic].address

    def build_module(self, folder: Path, kernel: str, variables: Sequence[str] = ()) -> list[Path]:
        source = ModuleSource.read(folder)
        return build_module(source, self.built(kernel), variables)

    def check_kernel_log(self, expect: Sequence[str] = ()) -> None:
        self.server.check_kernel_log(expect)
        if "client" in self._guests:
            self._guests["client"].check_kernel_log()

    def provenance(self) -> Provenance:
        machine = self.server.machine
        return describe(
            self.server,
            self._kernels[self._booted],
            accelerator=machine.accelerator,
            icount=machine.icount,
            qemu_version=accelerator.qemu_version(),
            host_cpu=accelerator.host_cpu(),
        )
