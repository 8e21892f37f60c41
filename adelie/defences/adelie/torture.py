# SPDX-License-Identifier: GPL-2.0-only
"""`adelie torture`: every kind of load at once, while every driver moves each millisecond."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path

from adelie.build.recipe import KERNELS, check_kernel_name
from adelie.core import cache, progress
from adelie.core.errors import AdelieError, GuestError
from adelie.core.paths import data_dir
from adelie.experiments import httpd
from adelie.experiments.ab import run_ab
from adelie.experiments.base import SampleError
from adelie.settings import Settings
from adelie.testbed import Nic
from adelie.testbed.loader import BZIMAGE
from adelie.testbed.moving import moving, read_memory, read_stats
from adelie.testbed.qemu import QemuTestbed

MAX_MINUTES = 7 * 24 * 60

# ena has no device. It comes and goes in the `modules` rounds.
_MOVING = ("e1000", "e1000e", "nvme", "nvme_core", "xhci_hcd", "xhci_pci", "fuse", "ext4", "jbd2")
_SCRIPTED = ("nvme", "usb", "ext4", "fuse", "modules", "hotplug", "memory", "allocations")
_NICS: tuple[Nic, ...] = ("e1000e", "e1000")

_PAGE_BYTES, _DOWNLOAD_BYTES = 8192, 2 << 20
_DISK_BYTES = 16 << 20
_ROUND_SECONDS = 1200
_WATCH_SECONDS = 2
_FAILURES_LEFT = "/sys/kernel/debug/adelie/fail_alloc/times"
_MOST_FAILURES = 2**31 - 1
_NEXT_STEP = (
    "docs/adelie/stress.md describes the rounds. A timeout can also mean that the host is busy."
)

# In kB. A few times what caches and pools keep after the load, and far below any leak of a move.
_ALLOWED_GROWTH = {"SUnreclaim": 4096, "VmallocUsed": 1024, "Percpu": 512, "used": 16384}


def _disks(folder: Path) -> Iterator[str]:
    """QEMU's arguments for a second NVMe disk and a USB one."""
    yield from ("-device", "qemu-xhci")
    for name, device in (("scratch", "nvme,serial=scratch"), ("stick", "usb-storage")):
        with (folder / name).open("wb") as disk:
            disk.truncate(_DISK_BYTES)
        yield from ("-drive", f"file={folder / name},format=raw,if=none,id={name},cache=unsafe")
        yield from ("-device", f"{device},drive={name}")


def leaks(before: Mapping[str, int], after: Mapping[str, int]) -> list[str]:
    """What is left over, from two results of `read_memory` with randmod unloaded."""
    left = {
        "retired mappings": after["retired"] - after["freed"],
        "mappings": after["mappings"] - before["mappings"],
        "stacks": after["stacks_mapped"] - after["stacks_unmapped"],
    }
    growth = {name: after[name] - before[name] for name in _ALLOWED_GROWTH}
    return [f"{count} {what} are left" for what, count in left.items() if count] + [
        f"{name} grew by {grown} kB, and {_ALLOWED_GROWTH[name]} are allowed"
        for name, grown in growth.items()
        if grown > _ALLOWED_GROWTH[name]
    ]


class Torture:
    """The loads and checks for one booted pair of guests."""

    def __init__(self, testbed: QemuTestbed) -> None:
        self._testbed = testbed
        self._server = testbed.server
        self._scripts = self._server.put(data_dir("vms") / "torture", "/run")
        self.rounds: Counter[str] = Counter()

    def script(self, name: str, *arguments: str) -> None:
        command = ["sh", f"{self._scripts}/{name}.sh", *arguments]
        done = self._server.run(command, timeout=_ROUND_SECONDS)
        if done.status:
            raise GuestError(
                f"vms/torture/{name}.sh failed with status {done.status}.",
                _NEXT_STEP,
                excerpt=(done.stdout + done.stderr)[-2000:],
            )

    def set_up(self) -> None:
        self.script("set-up")
        httpd.serve(self._testbed, [_PAGE_BYTES, _DOWNLOAD_BYTES], concurrency=4, nics=_NICS)
        download = f"{httpd.DOCUMENT_ROOT}/{_DOWNLOAD_BYTES}"
        self._checksum = self._server.run(f"sha256sum <{download}", check=True).stdout
        self._server.run(f"echo {_MOST_FAILURES} >{_FAILURES_LEFT}", check=True)

    def _network_round(self, nic: Nic, number: int) -> None:
        client, url = self._testbed.client, partial(httpd.url, self._testbed, nic=nic)
        try:
            run_ab(client, url(_PAGE_BYTES), _PAGE_BYTES, concurrency=2, seconds=0, requests=50)
            download = f"curl --fail --silent --show-error {url(_DOWNLOAD_BYTES)} | sha256sum"
            done = client.run(download, timeout=_ROUND_SECONDS)
            if done.stdout != self._checksum:
                raise SampleError(f"a download has the wrong checksum. {done.stderr}".strip())
        except SampleError as error:
            raise GuestError(f"{error}.", _NEXT_STEP) from error

    def _scripted_round(self, kind: str, number: int) -> None:
        self.script("round", kind, str(number))

    def run(self, seconds: float) -> None:
        """Repeat each kind of round, side by side, until the time is up."""
        kinds: dict[str, Callable[[int], None]] = {
            **{nic: partial(self._network_round, nic) for nic in _NICS},
            **{kind: partial(self._scripted_round, kind) for kind in _SCRIPTED},
        }
        deadline = time.monotonic() + seconds

        def repeat(kind: str) -> None:
            while not self.rounds[kind] or time.monotonic() < deadline:
                try:
                    kinds[kind](self.rounds[kind] + 1)
                except GuestError as error:
                    cause = f"In round {self.rounds[kind] + 1} of {kind}: {error.cause}"
                    raise GuestError(cause, _NEXT_STEP, excerpt=error.excerpt) from error
                self.rounds[kind] += 1

        with (
            progress.task("Torturing", seconds=seconds) as task,
            ThreadPoolExecutor(len(kinds)) as pool,
        ):
            running = {pool.submit(repeat, kind) for kind in kinds}
            try:
                while running:
                    ended, running = wait(running, _WATCH_SECONDS, FIRST_EXCEPTION)
                    self._testbed.check_kernel_log()  # A report explains more than its effect.
                    for job in ended:
                        job.result()
                    task.describe(f"{self.rounds.copy().total()} rounds")
            except BaseException:
                self._testbed.stop()  # That ends the other rounds.
                raise

    def moves(self) -> dict[str, int]:
        files = [f"/sys/module/{name}/randmod/moves" for name in _MOVING]
        counts = self._server.run(["cat", *files], check=True).stdout.split()
        return dict(zip(_MOVING, map(int, counts), strict=True))

    def failed_allocations(self) -> int:
        return _MOST_FAILURES - int(self._server.run(["cat", _FAILURES_LEFT], check=True).stdout)


def _check_arguments(kernel: str, minutes: float) -> None:
    check_kernel_name(kernel)
    if "adelie" not in KERNELS[kernel].series:
        raise AdelieError(f"Nothing moves on the {kernel} kernel.", "Choose kaslr or kaslr-debug.")
    if not (math.isfinite(minutes) and 0 < minutes <= MAX_MINUTES):
        raise AdelieError(
            f"A torture cannot last {minutes:g} minutes.",
            f"Give --minutes a number above 0, and up to {MAX_MINUTES}.",
        )


def run_torture(
    settings: Settings,
    kernel: str,
    minutes: float,
    append: Sequence[str] = (),
    qemu: Sequence[str] = (),
    boot: str = BZIMAGE,
) -> None:
    _check_arguments(kernel, minutes)
    with cache.scratch() as scratch, QemuTestbed(settings) as testbed:
        # Hotplug needs a second CPU, and little memory is quick to fill.
        testbed.boot(
            kernel,
            cpus=max(2, settings.server_cpus),
            append=" ".join(append),
            client=True,
            qemu_arguments=["-m", "384", *_disks(scratch), *qemu],
            method=boot,
        )
        server, torture = testbed.server, Torture(testbed)
        torture.set_up()
        before, start = read_memory(server), time.monotonic()

        with moving(server, _MOVING, period_ms=1):
            torture.run(60 * minutes)
            moves, seconds = torture.moves(), time.monotonic() - start
            with progress.task("Checking the disk"):
                torture.script("check-disk", httpd.PID_FILE)
        problems = leaks(before, read_memory(server))
        stats, failures = read_stats(server), torture.failed_allocations()
        testbed.check_kernel_log()
        emulated = ", emulated" if testbed.accelerator() == "tcg" else ""

    # Reading the count wakes a module, which is one move.
    problems += [f"{name} never moved" for name, count in moves.items() if count < 2]
    problems += ["no allocation was made to fail"] * (not failures)
    if problems:
        raise GuestError(
            "The torture's last checks failed:",
            "Compare /sys/kernel/debug/adelie/stats and /proc/meminfo over a run.",
            excerpt="\n".join(problems),
        )
    period = 1000 * seconds / max(moves.values())
    print("Rounds:", ", ".join(f"{kind} {count}" for kind, count in sorted(torture.rounds.items())))
    print(f"Moves: {stats['retired']}; the busiest driver every {period:.1f} ms{emulated}")
    print(f"Dormant modules woken: {stats['wakings']}")
    print(f"Sleepers migrated: {stats['migrations']}")
    print(f"Stacks: {stats['stacks_mapped']}; calls that found none: {stats['stacks_missed']}")
    print(f"Allocations made to fail: {failures}")
    print(f"Passed on {kernel} in {progress.format_duration(seconds)}.")
