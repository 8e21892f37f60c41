# SPDX-License-Identifier: GPL-2.0-only
"""Boot guests, run commands in them, and watch their kernels."""

from contextlib import AbstractContextManager

from adelie.core import progress
from adelie.settings import Settings
from adelie.testbed.interface import WORK_DIR, CommandResult, Guest, Nic, Provenance, Testbed
from adelie.testbed.qemu import QemuTestbed
from adelie.testbed.remote.hosts import HostsTestbed
from adelie.testbed.remote.vagrant import VagrantTestbed, find_pair

__all__ = ["WORK_DIR", "CommandResult", "Guest", "Nic", "Provenance", "Testbed", "open_testbed"]


def open_testbed(settings: Settings) -> AbstractContextManager[Testbed]:
    """The testbed that the settings ask for. Its guests are stopped on the way out."""
    choice = settings.testbed
    if choice in ("auto", "vagrant") and (pair := find_pair(required=choice == "vagrant")):
        progress.note(f"Using the Vagrant machines, on {pair.provider}.")
        return VagrantTestbed(settings, pair)
    if choice == "hosts" or (choice == "auto" and settings.hostname):
        hosts = HostsTestbed(settings)
        progress.note(f"Using the hosts {settings.hostname} and {settings.client_hostname}.")
        return hosts
    progress.note("Using QEMU guests.")
    return QemuTestbed(settings)
