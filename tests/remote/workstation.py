# SPDX-License-Identifier: GPL-2.0-only
"""A Vagrant user's computer: Debian, the packages of docs/vagrant.md, and a copy of the project."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from adelie.core.paths import cache_dir
from adelie.settings import Settings

from .. import roots
from ..adelie.server import eventually
from ..checkout import copy_checkout
from .system import System, running

PACKAGES = """ca-certificates dnsmasq-base iproute2 iptables libvirt-daemon-system make
    openssh-client python3-venv qemu-system-x86 qemu-utils vagrant vagrant-libvirt"""

# There is no systemd in there, and so no polkit, no cgroups and no udev.
_QEMU_CONF = """\
security_driver = "none"
cgroup_controllers = []
namespaces = []
stdio_handler = "file"
"""


@contextmanager
def workstation(suite: str, folder: Path, settings: Settings) -> Iterator[System]:
    """Its commands start in the checkout, which is not set up yet. It shares our cache."""
    root = roots.debian_root(f"vagrant-{suite}", suite, PACKAGES.split())
    source = [settings.kernel_source.resolve()] if settings.kernel_source else []
    with running(root, folder, cache_dir(), *source) as system:
        system.folder = "/srv/adelie-lts"
        system.environment |= {"ADELIE_CACHE": str(cache_dir()), "VAGRANT_CHECKPOINT_DISABLE": "1"}
        copy_checkout(system.path(system.folder))
        yield system


def configure(system: System, settings: Settings, **more: object) -> None:
    """Write config.py, with what the `settings` fixture knows of the host."""
    source = settings.kernel_source and str(settings.kernel_source.resolve())
    values = {"KERNEL_SOURCE": source, "ACCELERATOR": settings.accelerator} | more
    system.path("config.py").write_text("".join(f"{k} = {v!r}\n" for k, v in values.items()))


def start_libvirt(system: System) -> None:
    system.path("/etc/libvirt/libvirtd.conf").write_text('auth_unix_rw = "none"\n')
    system.path("/etc/libvirt/qemu.conf").write_text(_QEMU_CONF)
    system.run("sh", "-ec", "[ ! -e /dev/kvm ] || { chgrp kvm /dev/kvm; chmod 660 /dev/kvm; }")
    system.start("libvirtd")
    eventually(system.path("/run/libvirt/libvirt-sock").exists)
