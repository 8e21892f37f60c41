# SPDX-License-Identifier: GPL-2.0-only
"""`adelie doctor`: try what a run will do, and say what fails. It writes only to the cache."""

import platform
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from adelie.build import disk_needed
from adelie.build.compiler import Compiler
from adelie.build.crate import run_cargo
from adelie.build.source import find_source
from adelie.core import cache, process
from adelie.core.errors import AdelieError
from adelie.core.paths import cache_dir, data_dir
from adelie.settings import Settings
from adelie.testbed import accelerator
from adelie.testbed.machine import qemu
from adelie.tools import check_processor, tools

_INSTALLERS = {"debian": "apt-get install", "fedora": "dnf install", "arch": "pacman -S"}
"""In the order of the columns of vms/host-packages.txt."""
_QEMU_SECONDS = 60


def install_advice(need: str, os_release: dict[str, str]) -> str:
    lines = (data_dir("vms") / "host-packages.txt").read_text().splitlines()
    packages = next(words[1:] for words in map(str.split, lines) if words[0] == need)
    families = f"{os_release.get('ID', '')} {os_release.get('ID_LIKE', '')}".split()
    for (family, installer), package in zip(_INSTALLERS.items(), packages, strict=True):
        if family in families:
            return f"As root, run `{installer} {package}`."
    return f"Install it. Debian's package is {packages[0]}."


def _advice(need: str) -> str:
    try:
        return install_advice(need, platform.freedesktop_os_release())
    except OSError:
        return install_advice(need, {})


def _check_processor() -> str:
    check_processor()
    return accelerator.host_cpu()


def _check_setpriv() -> str:
    try:
        process.run(["true"], failure="", next_step="")
    except AdelieError as error:
        cause = "No setpriv that has --pdeathsig, which ends programs when adelie does."
        raise AdelieError(cause, _advice("setpriv")) from error
    return process.which("setpriv")


def _check_ssh() -> str:
    return shutil.which("ssh") or f"none, and only Vagrant and real hosts need it. {_advice('ssh')}"


def _check_disk(settings: Settings) -> str:
    cache.require_space(disk_needed(["vanilla", "kaslr"], settings), "the first build")
    return f"{cache_dir()}, {shutil.disk_usage(cache_dir()).free / cache.GIB:.0f} GiB free"


def _remake(root: Path) -> str:
    return f"Delete {root}, and it will be made again."


def _check_compiler() -> str:
    compiler = Compiler.standard()
    compiler.prove(_remake(tools().root))
    return f"{compiler.version} built and loaded a plugin"


def _check_qemu() -> str:
    """With nothing to boot, the firmware resets the machine, and that ends QEMU."""
    options = "-nodefaults -no-user-config -no-reboot -display none -M q35 -boot reboot-timeout=0"
    tools().run(
        ["timeout", str(_QEMU_SECONDS), qemu(), *options.split()],
        failure="QEMU cannot run a machine.",
        next_step=_remake(tools("qemu").root),
    )
    return f"{accelerator.qemu_version()} ran a machine"


def _check_rust() -> str:
    with cache.scratch() as work:
        (work / "src").mkdir()
        (work / "src/main.rs").write_text("fn main() {}\n")
        (work / "Cargo.toml").write_text('[package]\nname = "trial"\n[workspace]\n')
        run_cargo(work, "run", "--offline", failure="Rust cannot build a program.")
    return f"{tools('rust').output('rustc', '--version')} built a program"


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


def _stages(settings: Settings) -> Iterator[dict[str, Callable[[], str]]]:
    """Each rests on those before it, so one fault is reported once."""
    yield {
        "processor": _check_processor,
        "setpriv": _check_setpriv,
        "ssh": _check_ssh,
        "cache": partial(_check_disk, settings),
    }
    yield {"tools tree": lambda: str(tools().root)}
    yield {
        "compiler": _check_compiler,
        "emulator": _check_qemu,
        "Rust": _check_rust,
        "kernel source": lambda: str(find_source(settings.kernel_source).origin),
    }
    yield {"accelerator": partial(_check_accelerator, settings)}


def _passes(subject: str, check: Callable[[], str]) -> bool:
    try:
        print(f"ok       {subject:14} {check()}", flush=True)
    except AdelieError as error:
        print(f"PROBLEM  {subject:14} {error}".replace("\n", f"\n{'':24}"), flush=True)
        return False
    return True


def run_doctor(settings: Settings) -> bool:
    """Print one line for each check, and return whether all is well."""
    for checks in _stages(settings):
        if False in [_passes(*each) for each in checks.items()]:
            print("The rest can be tried when that is mended.")
            return False
    return True
