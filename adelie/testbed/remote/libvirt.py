# SPDX-License-Identifier: GPL-2.0-only
"""KVM or emulation under libvirt. Its QEMU runs as another user, so our own access says nothing."""

import os
import secrets
import shutil
import subprocess
import tempfile
import threading
from collections import deque
from pathlib import Path
from xml.sax.saxutils import escape

from adelie.build import build_all
from adelie.build.catalogue import read_catalogue
from adelie.build.initramfs import build_initramfs
from adelie.build.kernel import Kernel
from adelie.core import process, progress
from adelie.core.errors import AdelieError
from adelie.settings import Settings
from adelie.testbed.agent_guest import BOOT_SECONDS

_TRIAL_SECONDS = 15
_ALIVE = "adelie-trial-booted"
# virsh may join the console late, so the guest keeps saying that it is there.
_DOMAIN = """\
<domain type="{kind}">
  <name>adelie-lts-trial-{token}</name>
  <memory unit="MiB">256</memory>
  <vcpu>1</vcpu>
  <cpu mode="maximum"/>
  <features><acpi/><apic/></features>
  <os>
    <type arch="x86_64">hvm</type>
    <kernel>{folder}/kernel</kernel>
    <initrd>{folder}/initramfs</initrd>
    <cmdline>console=ttyS0 quiet no_timer_check panic=-1 rdinit=/bin/busybox -- yes {word}</cmdline>
  </os>
  <on_reboot>destroy</on_reboot>
  <devices><serial type="pty"/></devices>
</domain>
"""


def _virsh() -> list[str]:
    """With the connection that vagrant-libvirt takes."""
    program = shutil.which("virsh")
    if not program:
        raise AdelieError(
            "Vagrant is to use libvirt, and libvirt's program virsh is not installed.",
            "Install libvirt: Debian's package is libvirt-daemon-system. Or add "
            "--provider=virtualbox.",
        )
    uri = os.environ.get("LIBVIRT_DEFAULT_URI") or "qemu:///system"
    return [program, "--quiet", f"--connect={uri}"]


def _require_offer(kind: str, failure: str, next_step: str) -> None:
    query = [*_virsh(), "domcapabilities", f"--virttype={kind}", "--arch=x86_64"]
    process.run(query, failure=failure, next_step=next_step)


def try_boot(kind: str, kernel: Kernel, seconds: float) -> tuple[bool, list[str]]:
    """Whether a "kvm" or "qemu" domain gets to run a program, and the last lines before that."""
    tail: deque[str] = deque(maxlen=10)
    # libvirt's user may have no way into the cache.
    with tempfile.TemporaryDirectory(prefix="adelie-trial-", dir="/tmp") as name:
        folder = Path(name)
        folder.chmod(0o711)
        for file, copy in ((kernel.image, "kernel"), (build_initramfs(kernel), "initramfs")):
            shutil.copyfile(file, folder / copy)
            (folder / copy).chmod(0o644)
        (folder / "domain.xml").write_text(
            _DOMAIN.format(kind=kind, token=secrets.token_hex(4), folder=escape(name), word=_ALIVE)
        )
        # The domain ends with virsh, however that ends. Its console insists on a terminal.
        create = [*_virsh(), "create", "--autodestroy", "--console", str(folder / "domain.xml")]
        ours, theirs = os.openpty()
        with (
            os.fdopen(ours, "rb"),
            os.fdopen(theirs, "rb") as terminal,
            subprocess.Popen(
                process.tied_to_thread(create, "KILL"),
                stdin=terminal,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
            ) as virsh,
        ):
            assert virsh.stdout
            limit = threading.Timer(seconds, virsh.kill)
            limit.start()
            try:
                for line in map(str.strip, virsh.stdout):
                    if line == _ALIVE:
                        return True, list(tail)
                    if line:
                        tail.append(progress.printable(line))
            finally:
                limit.cancel()
                virsh.kill()
    return False, list(tail)


def uses_kvm(settings: Settings) -> bool:
    """Whether new machines are to run under KVM. This fails before it builds anything."""
    _require_offer(
        "qemu",
        "libvirt cannot be reached, or cannot run x86-64 guests.",
        "Install QEMU and start libvirtd. Join the libvirt group, and log in again.",
    )
    if settings.accelerator == "tcg":
        return False
    try:
        _require_offer(
            "kvm",
            'ACCELERATOR is "kvm", but libvirt does not offer KVM.',
            'Enable virtualization on this host, or set ACCELERATOR = "auto" in config.py.',
        )
    except AdelieError:
        if settings.accelerator == "kvm":
            raise
        progress.note("libvirt does not offer KVM. The machines will be emulated.")
        return False
    if settings.accelerator == "kvm":
        return True

    # libvirt offers KVM even if its user cannot open /dev/kvm, or if guests hang under it.
    (kernel,) = build_all(read_catalogue().box[:1], settings).values()
    with progress.task("Trying a boot with libvirt and KVM", seconds=_TRIAL_SECONDS):
        booted, said = try_boot("kvm", kernel, _TRIAL_SECONDS)
        if booted:
            return True
        # A trial that boots neither way says nothing about KVM. A security policy may forbid it.
        emulation_works, _ = try_boot("qemu", kernel, BOOT_SECONDS)
    progress.note(
        "KVM does not boot libvirt's guests. The machines will be emulated."
        if emulation_works
        else "libvirt did not run the trial at all, so its offer of KVM is taken on trust. If the "
        'machines hang, run `vagrant destroy`, and set ACCELERATOR = "tcg" in config.py.'
    )
    for line in said:
        progress.note(f"  | {line}")
    return not emulation_works
