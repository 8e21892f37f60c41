# SPDX-License-Identifier: GPL-2.0-only
"""The real hosts that config.py names. The client is never rebooted."""

from functools import cached_property
from pathlib import Path

from adelie.build.files import File
from adelie.build.initramfs import build_program
from adelie.build.keys import installation_keys
from adelie.core.errors import AdelieError
from adelie.core.paths import data_dir
from adelie.settings import Settings
from adelie.testbed.provenance import READ_MITIGATIONS, parse_mitigations
from adelie.testbed.remote.guest import SshGuest
from adelie.testbed.remote.server import Server
from adelie.testbed.remote.site import Site, admit_client, parse_site
from adelie.testbed.remote.ssh import Login
from adelie.testbed.remote.store import Store
from adelie.testbed.remote.testbed import RemoteTestbed

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_AS_NOBODY = "/usr/bin/setpriv --reuid=nobody --regid=nogroup --clear-groups --no-new-privs"


class HostsTestbed(RemoteTestbed):
    def __init__(self, settings: Settings) -> None:
        server, client, folder = settings.hostname, settings.client_hostname, settings.host_folder
        if not (server and client and folder):
            needed = {"HOSTNAME": server, "CLIENT_HOSTNAME": client, "HOST_FOLDER": folder}
            missing = " and ".join(name for name, value in needed.items() if not value)
            raise AdelieError(
                f"To measure on real hosts, config.py has to set {missing}.",
                'docs/hardware.md has an example. TESTBED = "qemu" uses QEMU guests instead.',
            )
        options = tuple(settings.ssh_options)
        self._eth_name = settings.eth_name
        self._store = Store(Login("server", server, options), folder)
        self._client_store = Store(Login("client", client, options), folder)
        super().__init__(settings, Server(self._store.login, folder, settings.reboot_timeout_s))

    def _inspect(self) -> Site:
        server, client = self._store, self._client_store
        boot_id = self._machine.running.boot_id
        if boot_id in client.login.run(f"cat {_BOOT_ID}") + _BOOT_ID.read_text():
            raise AdelieError(
                "HOSTNAME is the client or this machine, and the server has to be rebooted.",
                "Set HOSTNAME in config.py to a machine of its own.",
            )
        server.claim()
        site = parse_site(
            server.login.run((data_dir("vms") / "inspect.sh").read_text(), server.folder),
            server.login.run('echo "$SSH_CONNECTION"', as_root=False),
            self._eth_name,
        )
        self._own_mitigations = parse_mitigations(server.login.run(READ_MITIGATIONS))
        client.claim()
        route = client.login.run('ip route get "$1" 2>&1 || :', site.measured.address)
        return admit_client(site, route)

    def own_mitigations(self) -> dict[str, str]:
        return self._own_mitigations

    def _install(self) -> None:
        self._store.put_image()
        self._store.put_files("keys", installation_keys().for_machines())
        script = (data_dir("vms") / "microcode.sh").read_text()
        self._store.login.run(script, "/lib/firmware", self._store.folder)

    @cached_property
    def _client_agent(self) -> list[str]:
        store = self._client_store
        store.put_image()
        store.put_files("root/run/adelie", {"agent": File.read(build_program("agent"))})
        store.login.run('chmod 755 -- "$1" "$1/agent"', f"{store.folder}/root/run/adelie")
        return ["chroot", f"{store.folder}/root", *_AS_NOBODY.split(), "/run/adelie/agent"]

    def _connect_client(self) -> SshGuest:
        return SshGuest(self._client_store.login, self._client_agent)
