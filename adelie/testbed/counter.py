# SPDX-License-Identifier: GPL-2.0-only
"""A guest in which whole workloads are counted, by the QEMU plugin in vms/counter/.

It is server and client at once, so that one count of instructions is the clock of both, and what
they do in what order does not depend on the host. Each has a CPU of its own, and so has the mover.
"""

import mmap
import struct
import time
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from adelie.build import files
from adelie.build.initramfs import build_program
from adelie.build.kernel import Kernel
from adelie.core import cache
from adelie.core.errors import AdelieError
from adelie.core.paths import data_dir
from adelie.testbed.interface import WORK_DIR, Command, Guest, Sink
from adelie.tools import tools

CPUS = 3
SERVING_CPU, CLIENT_CPU, MOVER_CPU = range(CPUS)
# The plugin is told its addresses before the kernel boots. What it takes to stop the tick depends
# on whatever timers there are, and what mmap takes on the layout of a process.
BOOT_OPTIONS = (
    f"nokaslr nohz=off norandmaps isolcpus={CLIENT_CPU},{MOVER_CPU} irqaffinity={SERVING_CPU}"
)

_TO_GO_TO_SLEEP = 20_000  # Instructions, with much to spare
_LONGEST_READ_SECONDS = 1

_MARKS = """sysvec_apic_timer_interrupt sysvec_call_function sysvec_call_function_single
    common_interrupt irqentry_exit tick_nohz_idle_enter schedule_idle
    io_schedule io_schedule_timeout"""
_ADELIE_MARKS = """adelie_move adelie_flush adelie_barrier adelie_jump adelie_trampoline
    adelie_copying_trampoline adelie_chaining_trampoline"""

_ARRANGE = f"""
nic=$(basename /sys/bus/pci/drivers/e1000/*/net/*)
irq=$(cat "/sys/class/net/$nic/device/irq")
ip netns add client
ip link set "$nic" netns client
ip -n client address add "$1/24" dev "$nic"
ip -n client link set "$nic" up
echo {CLIENT_CPU} >"/proc/irq/$irq/smp_affinity_list"
while {{ ip link show up; ip -n client link show up; }} | grep -q NO-CARRIER; do sleep 0.1; done
"""
# The journal and writeback take a million instructions now and then.
_MOVE_CHORES = f"""set -e
sync
echo {1 << CLIENT_CPU} >/sys/devices/virtual/workqueue/cpumask
for thread in $(pgrep 'jbd2|ext4lazyinit|kswapd|rcu_sched'); do
    taskset --pid --cpu-list {CLIENT_CPU} "$thread" || [ ! -e "/proc/$thread" ]
done
"""
_MOVE_AGENT = f"""
taskset --pid --cpu-list {CLIENT_CPU} 1
for irq in $(grep virtio /proc/interrupts | cut -d: -f1); do
    echo {CLIENT_CPU} >"/proc/irq/$irq/smp_affinity_list"
done
"""
AS_SERVER = ("taskset", "--cpu-list", str(SERVING_CPU))
"""For a server that is started after `settle`."""
_AS_CLIENT = ("taskset", "--cpu-list", str(CLIENT_CPU), "nsenter", "--net=/run/netns/client")


class Mode(IntEnum):
    OFF = 0
    COUNT = 1
    WATCH = 2
    """Also see which pages and blocks are in use."""


class Counts(NamedTuple):
    """Of one CPU, as struct totals in counter.c. The first five are instructions."""

    user: int
    kernel: int
    in_ticks: int
    in_shootdowns: int
    idle: int
    ticks: int
    interrupts: int
    wakings: int
    flushes: int
    barriers: int
    rounds: int
    wrapped: int
    switches: int
    stubs: int
    clearings: int
    epochs: int
    pages: int
    blocks: int

    def since(self, earlier: "Counts") -> "Counts":
        return Counts(*(now - then for now, then in zip(self, earlier, strict=True)))


_HEADER, _COUNTS = struct.Struct("2Q"), struct.Struct(f"{len(Counts._fields)}Q")


def plugin_option(name: str, **arguments: str | Path) -> str:
    """The value of QEMU's -plugin for vms/counter/NAME.c, which is built first if need be."""
    sources = files.snapshot(data_dir("vms") / "counter")

    def fill(folder: Path) -> None:
        for file, source in sources.items():
            source.write(folder / file)
        tools().run(
            ["gcc", "-O2", "-Wall", "-shared", "-fPIC", "-o", "plugin.so", f"{name}.c"],
            cwd=folder,
            failure=f"The QEMU plugin vms/counter/{name}.c does not compile.",
        )

    key = cache.digest(name, files.digest(sources), tools().root.name)
    options = {"file": cache.entry("counter", key, fill, keep=4) / "plugin.so", **arguments}
    return ",".join(f"{k}={v}".replace(",", ",,") for k, v in options.items())


def _marks(kernel: Kernel) -> dict[str, str]:
    lines = (kernel.folder / "System.map").read_text().splitlines()
    addresses = {name: address for address, _, name in map(str.split, lines)}
    has_adelie = any(name.startswith("adelie_") for name in addresses)
    wanted = [*_MARKS.split(), *_ADELIE_MARKS.split() * has_adelie]
    if missing := [name for name in wanted if name not in addresses]:
        raise AdelieError(
            f"The {kernel.recipe.name} kernel has no function {missing[0]}, which counting needs.",
            "Count on a kernel with the usual options: see EXTRA_KCONFIG in config.py.",
        )
    return {name: addresses[name] for name in wanted}


class Counter:
    def __init__(self, kernel: Kernel, folder: Path) -> None:
        path = folder / "counts"
        path.write_bytes(bytes(_HEADER.size + CPUS * _COUNTS.size))
        with path.open("r+b") as file:
            self._shared = mmap.mmap(file.fileno(), 0)
        self.plugin = plugin_option("counter", counts=path, **_marks(kernel))

    def read(self) -> list[Counts]:
        """For each CPU."""
        return [Counts(*row) for row in _COUNTS.iter_unpack(self._shared[_HEADER.size :])]

    def set_mode(self, mode: Mode) -> None:
        """From the next time that a CPU goes idle."""
        self._shared[0] = mode

    def wait_for_reader(self) -> None:
        """Until the task that asked for a read has had the time to go to sleep.

        A real disk always takes that long. Whether QEMU's does would be up to the host.
        """
        first, deadline = self.read()[SERVING_CPU], time.monotonic() + _LONGEST_READ_SECONDS
        while _HEADER.unpack_from(self._shared) == (Mode.COUNT, False):
            run = self.read()[SERVING_CPU].since(first)
            if run.user + run.kernel > _TO_GO_TO_SLEEP or time.monotonic() > deadline:
                return
            time.sleep(1e-5)


def settle(server: Guest, client: bool) -> None:
    """Leave the serving CPU to the load, and keep the guest's clock from following the host's.

    A slow pace makes a disk read last microseconds, as a real one does, which the scheduler's work
    depends on. With a client it has to be brisk, since the NICs hold their interrupts back.
    """
    idly = ["chrt", "--idle", "0", server.put(build_program("pace")), "60" if client else "1"]
    server.run(_MOVE_CHORES + _MOVE_AGENT * client, timeout=120, check=True)
    server.run(["taskset", "--cpu-list", str(CLIENT_CPU), *idly], check=True)


class InnerClient(Guest):
    """The server's other NIC, which is cabled to its first, with a network and a CPU to itself."""

    name = "client"

    def __init__(self, server: Guest, address: str) -> None:
        self._server = server
        server.run(["sh", "-ec", _ARRANGE, "sh", address], timeout=120, check=True)

    def stream(self, command: Command, stdout: Sink, stderr: Sink, *, timeout: float | None) -> int:
        words = ["/bin/sh", "-c", command] if isinstance(command, str) else command
        return self._server.stream([*_AS_CLIENT, *words], stdout, stderr, timeout=timeout)

    def put(self, source: Path, folder: str = WORK_DIR) -> str:
        return self._server.put(source, folder)

    def get(self, source: str, destination: Path) -> None:
        self._server.get(source, destination)
