# SPDX-License-Identifier: GPL-2.0-only
"""Reboot a machine into one of our kernels, for one boot only, and back."""

import secrets
import time
from contextlib import suppress
from dataclasses import dataclass

from adelie.build import grub
from adelie.build.kernel import Kernel
from adelie.core import process, progress
from adelie.core.errors import AdelieError, GuestError
from adelie.testbed.remote.site import Site
from adelie.testbed.remote.ssh import Login, UnreachableError
from adelie.testbed.remote.store import MOUNTED, Store, kernel_folder

_STATE = "cat /proc/sys/kernel/random/boot_id; uname -r; cat /proc/cmdline"
# The delay lets this connection end first.
_REBOOT = "(sleep 0.3; reboot) </dev/null >/dev/null 2>&1 &"


@dataclass(frozen=True)
class Running:
    store: Store
    boot_id: str
    release: str
    arguments: list[str]

    @property
    def visiting(self) -> bool:
        """Whether it was booted by our one-time entry."""
        return any(word.startswith("adelie_boot=") for word in self.arguments)


class Server:
    def __init__(self, login: Login, folder: str | None, timeout: float) -> None:
        """`folder` is the store on the machine's own system. A Vagrant machine has none."""
        self.ours = login.ours()
        self._stores = [Store(self.ours, MOUNTED), *([Store(login, folder)] if folder else [])]
        self._timeout = timeout
        self._running: Running | None = None
        self._copied: set[str] = set()

    def _look(self) -> Running | None:
        for store in self._stores:
            lines = (store.login.ask(_STATE) or "").splitlines()
            if len(lines) >= 3:
                return Running(store, lines[-3], lines[-2], lines[-1].split())
        return None

    @property
    def running(self) -> Running:
        while not self._running:
            self._running = self._look()
            if not self._running:
                self._stores[-1].login.run(_STATE)  # For its error
        return self._running

    def _reboot(self, into: str) -> Running:
        before, self._running = self.running, None
        with suppress(UnreachableError):
            before.store.login.run(_REBOOT)
        deadline = time.monotonic() + self._timeout
        while time.monotonic() < deadline:
            process.pause(1)
            if (now := self._look()) and now.boot_id != before.boot_id:
                self._running = now
                return now
        raise GuestError(
            f"The server, {self.ours.destination}, did not come back within {self._timeout:g} s "
            f"of its reboot into {into}.",
            "Look at its console. Reset it if it hangs: it will start its default kernel. If it "
            "is only slow, raise REBOOT_TIMEOUT_S in config.py.",
        )

    def go_home(self) -> None:
        """Have it run its default kernel."""
        if self.running.visiting:
            with progress.task("Rebooting the server into its default kernel"):
                self._reboot("its default kernel")

    def leave(self) -> None:
        """Send it home if it can still be reached. This does not fail."""
        if self._running:
            try:
                self.go_home()
            except AdelieError as error:
                progress.note(str(error))

    def boot(self, kernel: Kernel, site: Site, append: str) -> None:
        name, store = kernel.recipe.name, self.running.store
        if missing := site.drivers - kernel.drivers():
            raise AdelieError(
                f"The {name} kernel lacks {' and '.join(sorted(missing))}, which the server's "
                "network needs.",
                "Add the driver to EXTRA_KCONFIG and MOVABLE_MODULES in config.py, as its "
                "comments show.",
            )
        if name not in self._copied:
            store.put_kernel(kernel)
            self._copied.add(name)

        token = f"adelie_boot={secrets.token_hex(4)}"
        ours = f"{token} adelie_wait={self._timeout:.0f} adelie_peers={','.join(site.peers)}"
        arguments = grub.command_line(site.store, site.grubenv, site.arguments, ours, append)
        place = grub.Place(site.store.uuid, f"{site.store.path}/{kernel_folder(kernel)}")
        store.put_entry(grub.entry(grub.ONE_TIME_ENTRY, place, arguments, site.microcode))
        choose = "boot-once" if store.folder == MOUNTED else "grub-reboot"
        store.login.run('"$@"', choose, grub.ONE_TIME_ENTRY)

        now = self._reboot(name)
        if token not in now.arguments or now.release != kernel.release:
            raise GuestError(
                f"The server was to boot {name} ({kernel.release}), and came back with "
                f"{now.release}" + ("." if token in now.arguments else ", its default kernel."),
                "Watch its serial console while it tries. docs/hardware.md lists the usual causes.",
            )
        self.ours.run("touch /run/claimed")
