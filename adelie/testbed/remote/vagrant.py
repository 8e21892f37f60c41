# SPDX-License-Identifier: GPL-2.0-only
"""The Vagrantfile's pair: what it is made of, whether it is up, and measuring on it."""

import os
import re
import subprocess
from dataclasses import asdict, dataclass
from pathlib import Path

from adelie.build import box
from adelie.build.image import image_key
from adelie.build.keys import installation_keys
from adelie.core import process, progress
from adelie.core.errors import AdelieError
from adelie.core.paths import data_root
from adelie.settings import Settings
from adelie.testbed.qemu import CLIENT_MEMORY_MIB
from adelie.testbed.remote import libvirt
from adelie.testbed.remote.guest import SshGuest
from adelie.testbed.remote.server import Server
from adelie.testbed.remote.site import Interface, Site
from adelie.testbed.remote.ssh import Login
from adelie.testbed.remote.testbed import AGENT, RemoteTestbed

_NIC_DRIVERS = {"libvirt": "e1000e", "virtualbox": "e1000"}  # VirtualBox has no e1000e.
_SSH_CONFIG = re.compile(r"^Host (\S+)\n +HostName (\S+)\n(?: .*\n)*? +Port (\d+)$", re.MULTILINE)


def describe_pair(settings: Settings, try_kvm: bool) -> dict[str, object]:
    """KVM is worth a trial only if libvirt may make a machine, which then keeps the answer."""
    kvm = try_kvm and libvirt.uses_kvm(settings)
    key = box.box_key(settings)
    sizes = {
        "server": {"cpus": settings.server_cpus, "memory": settings.memory_mib()},
        "client": {"cpus": 1, "memory": CLIENT_MEMORY_MIB},
    }
    return {
        "box": f"adelie-lts-{key}",
        "box_paths": {provider: str(box.box_path(provider, key)) for provider in box.PROVIDERS},
        "login_key": str(installation_keys().login),
        "kvm": kvm,
        "boot_timeout": settings.reboot_timeout_s,
        "machines": {name: {**asdict(role), **sizes[name]} for name, role in box.ROLES.items()},
    }


@dataclass(frozen=True)
class Pair:
    provider: str
    logins: dict[str, Login]


def parse_logins(ssh_config: str) -> dict[str, Login]:
    """Out of `vagrant ssh-config`. The user's own SSH configuration has no say."""
    return {
        role: Login(role, host, ("-F", "none", "-p", port))
        for role, host, port in _SSH_CONFIG.findall(ssh_config)
    }


def find_pair(required: bool) -> Pair | None:
    """Asking Vagrant takes seconds, so first look for its record of a server."""
    project = data_root()
    records = project / os.environ.get("VAGRANT_DOTFILE_PATH", ".vagrant") / "machines/server"
    made = [provider for provider in box.PROVIDERS if (records / provider / "id").exists()]
    errors = ""
    if made:
        logins, errors = _ask_vagrant(project)
        if logins.keys() >= box.ROLES.keys():
            return Pair(made[0], logins)
    if required:
        raise AdelieError(
            'TESTBED is "vagrant", and its two machines are not up.',
            "Run `vagrant up` in the checkout.",
            excerpt=errors,
        )
    if made:
        progress.note("Vagrant has made its machines, but they are not both up.")
    return None


def _ask_vagrant(project: Path) -> tuple[dict[str, Login], str]:
    done = subprocess.run(
        [process.which("vagrant"), "ssh-config", *box.ROLES],
        cwd=project,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        check=False,
    )
    return parse_logins(done.stdout), done.stderr


class VagrantTestbed(RemoteTestbed):
    def __init__(self, settings: Settings, pair: Pair) -> None:
        self._pair = pair
        super().__init__(settings, Server(pair.logins["server"], None, settings.reboot_timeout_s))

    def _inspect(self) -> Site:
        if not self._machine.running.store.has("root", image_key()):
            raise AdelieError(
                "The Vagrant machines were made from an earlier guest image.",
                "Run `vagrant destroy` and `vagrant up`.",
            )
        role = box.ROLES["server"]
        nic = Interface(role.mac, role.address, 24, _NIC_DRIVERS[self._pair.provider])
        return Site(box.STORE, box.GRUBENV, nic)

    def _install(self) -> None:
        """The box came with it all."""

    def _connect_client(self) -> SshGuest:
        return SshGuest(self._pair.logins["client"].ours(), [AGENT])

    def accelerator(self) -> str:
        # VirtualBox can give KVM's signature.
        return "virtualbox" if self._pair.provider == "virtualbox" else super().accelerator()
