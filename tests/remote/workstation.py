# SPDX-License-Identifier: GPL-2.0-only
"""A Vagrant user's computer: Debian, the packages of docs/vagrant.md, and a copy of the project."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from adelie.core.paths import cache_dir, data_root
from adelie.settings import Settings

from .. import roots
from ..adelie.server import eventually
from .system import System, running

PACKAGES = """ca-certificates dnsmasq-base iproute2 iptables libvirt-daemon-system make
    openssh-client python3-venv qemu-system-x86 qemu-utils vagrant vagrant-libvirt"""

# How this host reaches its package index
_NETWORK_FILES = "/etc/hosts /etc/pip.conf /etc/resolv.conf /etc/ssl/certs/ca-certificates.crt"
_NETWORK_VARIABLES = re.compile(r"(?i).*_proxy|(PIP|UV)_.*INDEX.*|PIP_CERT|SSL_CERT_FILE")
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
        listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
        for name in subprocess.check_output(listing, cwd=data_root(), text=True).split("\0"):
            if (data_root() / name).is_file():
                system.path(name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(data_root() / name, system.path(name))
        yield system


def set_up(system: System) -> None:
    """The one step that has the network."""
    for name in filter(os.path.exists, _NETWORK_FILES.split()):
        system.path(name).unlink(missing_ok=True)
        shutil.copy(name, system.path(name))
    passed = [f"{k}={v}" for k, v in os.environ.items() if _NETWORK_VARIABLES.fullmatch(k)]
    system.run("env", *passed, "make", "setup", online=True)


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
