# SPDX-License-Identifier: GPL-2.0-only
"""A guest with one CPU, a serial port and an initramfs, which runs its init and ends."""

import os
import select
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from adelie.core import cache, process
from adelie.core.errors import GuestError
from adelie.defences.monitor.loader import Layout, Loader
from adelie.testbed import console
from adelie.testbed.counter import plugin_option
from adelie.testbed.machine import qemu

MEMORY_MIB = 256

# A direct boot has four levels of page tables on any CPU, so the others keep to four as well.
APPEND = "console=ttyS0,115200 loglevel=5 panic=-1 oops=panic reboot=t no_timer_check no5lvl"
# KVM tells a guest its clock's rate. An emulated one would measure it, for a time that varies.
_NO_CALIBRATION = "tsc_early_khz=2000000"
# Nor would it calibrate a timer, which a count would take for most of a boot.
_NO_WAITS = "tsc_early_khz=1000000 tsc=reliable nolapic_timer"

_SECONDS = 120


class Totals(NamedTuple):
    """A line of vms/counter/phases.c."""

    instructions: int
    steps: int
    exits: int


@dataclass(frozen=True)
class MicroBoot:
    marks: dict[str, float]
    """The letters that the guest wrote to port 0xe9, in seconds from before the loader ran."""
    console: list[str]
    layout: Layout | None
    counts: tuple[Totals, ...] = ()
    """Up to each mark, if the boot was counted."""


def _arguments(
    kernel: Path, initramfs: Path, accelerator: str, memory_mib: int, log: Path
) -> list[str]:
    options = {
        "-machine": "microvm,acpi=off,pit=on,pic=on,rtc=on",
        "-accel": accelerator,
        "-cpu": "host" if accelerator == "kvm" else "max",
        "-m": memory_mib,
        "-display": "none",
        "-kernel": kernel,
        "-initrd": initramfs,
        "-append": APPEND if accelerator == "kvm" else f"{APPEND} {_NO_CALIBRATION}",
        "-serial": f"file:{log}",
        "-debugcon": "file:/dev/stdout",
    }
    words = [str(word) for option in options.items() for word in option]
    return [qemu(), "-nodefaults", "-no-user-config", "-no-reboot", *words]


def _listen(descriptor: int, start: float) -> dict[str, float] | None:
    """Until QEMU ends. None if it does not."""
    marks: dict[str, float] = {}
    while select.select([descriptor], [], [], max(0, start + _SECONDS - time.monotonic()))[0]:
        now = time.monotonic()
        if not (letters := os.read(descriptor, 64)):
            return marks
        for letter in letters.decode("latin-1"):
            marks.setdefault(letter, now - start)
    return None


def run_microvm(
    loader: Loader,
    initramfs: Path,
    accelerator: str,
    memory_mib: int = MEMORY_MIB,
    counted: bool = False,
) -> MicroBoot:
    """Boot once. The caller judges the console, since only it knows what init should print."""
    qemu()  # Fetching it is no part of a boot.
    with cache.scratch() as folder:
        log, complaints = folder / "console", folder / "qemu.log"
        log.touch()
        (counts := folder / "counts").touch()
        counting = []
        if counted:
            plugin = plugin_option("phases", counts=counts)
            counting = ["-icount", "shift=0,sleep=off", "-plugin", plugin]
            counting += ["-append", f"{APPEND} {_NO_WAITS}"]
        start = time.monotonic()
        with loader.load(memory_mib, initramfs) as loaded, complaints.open("wb") as errors:
            arguments = _arguments(loaded.file, initramfs, accelerator, memory_mib, log)
            with subprocess.Popen(
                process.tied_to_thread([*arguments, *counting], "KILL"),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
            ) as child:
                assert child.stdout
                try:
                    marks = _listen(child.stdout.fileno(), start)
                finally:
                    child.kill()
        lines = console.clean_lines(log.read_bytes())
        if marks is None or child.returncode > 0:
            raise GuestError(
                "QEMU could not run a microVM." if marks is not None else "A microVM hung.",
                "Run `adelie doctor`, and see docs/troubleshooting.md.",
                excerpt="\n".join([*lines[-30:], complaints.read_text(errors="replace")]),
            )
        totals = tuple(Totals(*map(int, line.split())) for line in counts.read_text().splitlines())
    return MicroBoot(marks, lines, loaded.layout, totals)
