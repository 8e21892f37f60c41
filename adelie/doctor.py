# SPDX-License-Identifier: GPL-2.0-only
"""`adelie doctor`: what the host has and lacks. It changes nothing."""

import platform
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from adelie.build import disk_needed
from adelie.build.initramfs import is_static
from adelie.build.source import find_source
from adelie.core import cache, process
from adelie.core.errors import AdelieError
from adelie.core.paths import cache_dir, data_dir
from adelie.settings import Settings
from adelie.testbed import accelerator

_DEBIAN_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


@dataclass(frozen=True)
class Requirement:
    """A line of vms/host-packages.txt."""

    package: str
    provides: str
    """A program; or, with a dot in its name, a file that the compiler can find."""
    purpose: str


def requirements() -> list[Requirement]:
    lines = (data_dir("vms") / "host-packages.txt").read_text().splitlines()
    return [Requirement(*line.split(None, 2)) for line in lines if line and line[0] != "#"]


def _install(package: str) -> str:
    if Path("/etc/debian_version").exists():
        return f"Run `make setup`, or `sudo apt-get install {package}`."
    return f"Install your distribution's equivalent of Debian's {package}."


def _locate(name: str) -> str | None:
    if "." not in name:
        return shutil.which(name, path=process.search_path())
    found = process.output("gcc", f"-print-file-name={name}") if _locate("gcc") else name
    return str(Path(found).resolve()) if Path(found).is_absolute() else None


def _check_requirement(need: Requirement) -> str:
    found = _locate(need.provides)
    if not found:
        raise AdelieError(f"No {need.provides}, needed for {need.purpose}.", _install(need.package))
    if need.provides == "busybox" and _locate("readelf") and not is_static(Path(found)):
        raise AdelieError(f"{found} is not statically linked.", _install(need.package))
    return found


def _check_processor() -> str:
    if platform.machine() != "x86_64":
        raise AdelieError(
            f"This host is {platform.machine()}, and the kernels are not cross-compiled.",
            "Use an x86-64 host.",
        )
    return accelerator.host_cpu()


def _check_keyring() -> str:
    if not _DEBIAN_KEYRING.exists():
        raise AdelieError(
            "No keys to verify the guests' packages with.", _install("debian-archive-keyring")
        )
    return str(_DEBIAN_KEYRING)


def _check_disk(settings: Settings) -> str:
    cache.require_space(disk_needed(["vanilla", "kaslr"], settings), "the first build")
    return f"{cache_dir()}, {shutil.disk_usage(cache_dir()).free / cache.GIB:.0f} GiB free"


def _check_accelerator(settings: Settings) -> str:
    if chosen := accelerator.forced(settings.accelerator):
        return f"{chosen}, as ACCELERATOR says"
    if not accelerator.kvm_opens():
        return "emulation: /dev/kvm is missing or closed to you (the kvm group can open it)"
    memo = cache_dir() / "accelerator"
    return {
        "kvm": "KVM: a trial boot worked",
        "tcg": f"emulation: a trial boot with KVM failed; delete {memo} to try again",
        None: "/dev/kvm opens; the first boot will try it",
    }[accelerator.remembered()]


def _checks(settings: Settings) -> Iterator[tuple[str, Callable[[], str]]]:
    yield "processor", _check_processor
    for need in requirements():
        yield need.package, partial(_check_requirement, need)
    yield "archive keys", _check_keyring
    yield "kernel source", lambda: str(find_source(settings.kernel_source).origin)
    yield "cache", partial(_check_disk, settings)
    yield "accelerator", partial(_check_accelerator, settings)


def run_doctor(settings: Settings) -> bool:
    """Print one line for each check, and return whether all is well."""
    healthy = True
    for subject, check in _checks(settings):
        try:
            print(f"ok       {subject:18} {check()}")
        except AdelieError as error:
            print(f"PROBLEM  {subject:18} {error.cause}\n{'':28}{error.next_step}")
            healthy = False
    return healthy
