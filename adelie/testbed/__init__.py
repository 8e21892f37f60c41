# SPDX-License-Identifier: GPL-2.0-only
"""Boot guests, run commands in them, and watch their kernels."""

from contextlib import AbstractContextManager

from adelie.settings import Settings
from adelie.testbed.interface import WORK_DIR, CommandResult, Guest, Nic, Provenance, Testbed
from adelie.testbed.qemu import QemuTestbed

__all__ = ["WORK_DIR", "CommandResult", "Guest", "Nic", "Provenance", "Testbed", "open_testbed"]


def open_testbed(settings: Settings) -> AbstractContextManager[Testbed]:
    """The testbed that the settings ask for. Its guests are stopped on the way out."""
    return QemuTestbed(settings)
