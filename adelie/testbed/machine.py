# SPDX-License-Identifier: GPL-2.0-only
"""The virtual hardware of a guest, as QEMU arguments."""

import math
from dataclasses import dataclass
from pathlib import Path

from adelie.testbed.debugger import Debugger
from adelie.tools import tools

# Every message reaches the console, and a panic ends QEMU at once. A guest that hangs is sent
# an NMI, which becomes a panic with a backtrace of where it was stuck.
_COMMAND_LINE = (
    "console=ttyS0,115200 ignore_loglevel printk.devkmsg=on panic=-1 unknown_nmi_panic "
    "no_timer_check"
)
# With icount an idle guest's clock leaps ahead, so a moment's wait for the host's disk could
# pass for the 30 seconds after which the driver resets the controller.
_PATIENT_NVME = "nvme_core.io_timeout=1000000 nvme_core.admin_timeout=1000000"
# The emulator reports an RDTSCP to Xen as an RDTSC.
_XEN = "console=com1 com1=115200 loglvl=warning dom0=pvh iommu=no-sharept cpuid=no-rdtscp"
_XEN_MIB = 256
MAX_COMMAND_LINE = 2047  # COMMAND_LINE_SIZE on x86. The kernel drops the rest silently.


def qemu() -> str:
    return tools("qemu").program("qemu-system-x86_64")


def _channel(name: str, descriptor: int | None) -> str:
    return f"null,id={name}" if descriptor is None else f"socket,id={name},fd={descriptor}"


@dataclass(frozen=True)
class Link:
    """A NIC. `socket` is the descriptor of a Unix socket to its peer, if it has one."""

    model: str
    mac: str
    address: str
    socket: int | None = None


@dataclass(frozen=True)
class Machine:
    name: str
    kernel: Path
    initramfs: Path
    image: Path
    accelerator: str
    cpus: int
    memory_mib: int
    links: tuple[Link, ...] = ()
    icount: bool = False
    counter: str | None = None
    """The plugin that counts. With one, the NICs are cabled to each other."""
    disk: int | None = None
    """The descriptor of a socket on which `image` is served by NBD, if it is."""
    append: str = ""
    extra: tuple[str, ...] = ()
    debugger: Debugger | None = None
    xen: Path | None = None
    """The hypervisor, if the kernel is to be its Dom0."""

    def patience(self, seconds: float) -> float:
        """How long to wait for it. A debugger may hold it for any time."""
        return math.inf if self.debugger else seconds

    @property
    def command_line(self) -> str:
        net = ",".join(f"{link.mac}={link.address}/24" for link in self.links)
        parts = [_COMMAND_LINE, f"adelie_host={self.name}", f"adelie_net={net}"]
        return " ".join(filter(None, [*parts, _PATIENT_NVME if self.icount else "", self.append]))

    def _loading(self) -> list[tuple[str, object]]:
        if not self.xen:
            files = [("-kernel", self.kernel), ("-initrd", self.initramfs)]
            return [*files, ("-append", self.command_line)]
        modules = (f"{self.kernel} {self.command_line} console=hvc0", str(self.initramfs))
        return [
            ("-kernel", self.xen),
            ("-initrd", ",".join(module.replace(",", ",,") for module in modules)),
            ("-append", f"{_XEN} dom0_mem={self.memory_mib - _XEN_MIB}M"),
            # A PVH domain's addresses are not the machine's, so all of its devices need this.
            # With its remapping of interrupts, none of theirs arrives.
            ("-device", "intel-iommu,intremap=off"),
            ("-global", "virtio-serial-pci.disable-legacy=on"),
            ("-global", "virtio-serial-device.iommu_platform=on"),
        ]

    def arguments(self, console: Path, control: int | None, monitor: int | None) -> list[str]:
        """`control` and `monitor` are descriptors of connected sockets, if anyone listens."""
        # Writes go to a temporary overlay, which QEMU unlinks as soon as it is open.
        drive = f"file={self.image},snapshot=on"
        if self.disk is not None:
            drive = f"file.driver=nbd,file.server.type=fd,file.server.str={self.disk}"
        options = [
            ("-name", f"adelie-{self.name}"),
            ("-machine", "q35,sata=off,smbus=off,i8042=off"),
            ("-accel", self.accelerator),
            ("-cpu", "host" if self.accelerator == "kvm" else "max"),
            ("-smp", self.cpus),
            ("-m", self.memory_mib),
            ("-display", "none"),
            *self._loading(),
            ("-serial", f"file:{console}"),
            ("-chardev", _channel("monitor", monitor)),
            ("-mon", "chardev=monitor,mode=control"),
            ("-chardev", _channel("control", control)),
            ("-device", "virtio-serial-pci,max_ports=2"),
            ("-device", "virtserialport,chardev=control,name=adelie"),
            ("-drive", f"{drive},format=raw,if=none,id=root"),
            ("-device", "nvme,drive=root,serial=root"),
        ]
        for index, link in enumerate(self.links):
            # A hub with one port is a cable to nowhere: the link is up, and frames are dropped.
            hub = 0 if self.counter else index
            peer = f"hubport,hubid={hub}" if link.socket is None else f"socket,fd={link.socket}"
            options.append(("-netdev", f"{peer},id=link{index}"))
            options.append(("-device", f"{link.model},netdev=link{index},mac={link.mac},romfile="))
        if self.counter:
            # Or each wait for the host's disk would leap to the next timer, and so set it off.
            options += [("-icount", "shift=0,sleep=on"), ("-plugin", self.counter)]
        elif self.icount:
            options.append(("-icount", "shift=0,sleep=off"))
        if self.debugger:
            options.append(("-gdb", f"unix:{self.debugger.socket},server=on,wait=off"))

        words = ["-S"] if self.debugger else []
        words += [str(word) for option in options for word in option]
        # The user's come last, because QEMU takes the last -cpu, -m or -smp.
        return [qemu(), "-nodefaults", "-no-user-config", "-no-reboot", *words, *self.extra]
