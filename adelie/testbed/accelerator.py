# SPDX-License-Identifier: GPL-2.0-only
"""KVM or emulation. /dev/kvm can open and a guest still hang, so only a trial boot counts."""

import os
import platform
from dataclasses import replace
from pathlib import Path

from adelie.core import cache, process, progress
from adelie.core.errors import AdelieError, GuestError
from adelie.core.paths import cache_dir
from adelie.testbed.agent_guest import BOOT_SECONDS
from adelie.testbed.guest import QemuGuest
from adelie.testbed.machine import Machine, qemu

_TRIAL_SECONDS = 15


def qemu_version() -> str:
    return process.output(qemu(), "--version").partition("\n")[0]


def cpu_model(cpuinfo: str) -> str:
    names = (line for line in cpuinfo.splitlines() if line.startswith("model name"))
    return next(names, ": unknown").partition(":")[2].strip()


def host_cpu() -> str:
    return cpu_model(Path("/proc/cpuinfo").read_text())


def kvm_opens() -> bool:
    return os.access("/dev/kvm", os.R_OK | os.W_OK)


def _memo() -> Path:
    return (
        cache_dir() / "accelerator" / cache.digest(host_cpu(), platform.release(), qemu_version())
    )


def remembered() -> str | None:
    """What works on this host. None if that is still to be tried."""
    return cache.read_stamp(_memo()) if kvm_opens() else "tcg"


def _boot(machine: Machine, seconds: float) -> None:
    guest = QemuGuest(machine)
    try:
        guest.wait_until_ready(seconds)
    finally:
        guest.stop()


def try_kvm(machine: Machine) -> str:
    """Boot `machine` to see which accelerator works, and remember the answer."""
    with progress.task("Trying a boot with KVM", seconds=_TRIAL_SECONDS):
        try:
            _boot(replace(machine, accelerator="kvm"), _TRIAL_SECONDS)
            answer = "kvm"
        except GuestError:
            # A kernel that boots neither way says nothing about KVM, so let that error through.
            _boot(replace(machine, accelerator="tcg"), BOOT_SECONDS)
            progress.note("KVM does not boot guests on this host. They will be emulated.")
            answer = "tcg"
    cache.write_atomically(_memo(), answer.encode())
    return answer


def forced(setting: str) -> str | None:
    """The accelerator that ACCELERATOR insists on, if it does."""
    if setting == "kvm" and not kvm_opens():
        raise AdelieError(
            'ACCELERATOR is "kvm", but /dev/kvm is missing or not open to you.',
            'Join the kvm group and log in again, or set ACCELERATOR = "auto" in config.py.',
        )
    return None if setting == "auto" else setting
