# SPDX-License-Identifier: GPL-2.0-only
"""Boot guests, run commands in them, and watch their kernels."""

from collections.abc import Iterator
from contextlib import contextmanager

from adelie.errors import AdelieError
from adelie.settings import Settings
from adelie.testbed.interface import WORK_DIR, CommandResult, Guest, Nic, Provenance, Testbed

__all__ = ["WORK_DIR", "CommandResult", "Guest", "Nic", "Provenance", "Testbed", "open_testbed"]


@contextmanager
def open_testbed(settings: Settings) -> Iterator[Testbed]:
    """The testbed that the settings ask for. Its guests are stopped on the way out."""
    from adelie.testbed.qemu import QemuTestbed

    if settings.hostname:
        raise AdelieError(
            f"HOSTNAME is set to {settings.hostname!r}, but real hosts are not supported yet.",
            "Remove HOSTNAME from config.py to use QEMU guests.",
        )
    with QemuTestbed(settings) as testbed:
        yield testbed
