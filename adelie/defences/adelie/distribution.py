# SPDX-License-Identifier: GPL-2.0-only
"""Debian's own build of the kernel, fetched and unpacked but never installed."""

from pathlib import Path

from adelie.core import cache
from adelie.tools.packages import package_set
from adelie.tools.unpack import unpack


def debian_kernel() -> Path:
    """The bzImage that Debian built from the configuration which the census samples."""
    packages = package_set("linux-image")

    def fill(folder: Path) -> None:
        with cache.scratch() as work:
            unpack(packages.files(), work / "root")
            (image,) = work.glob("root/boot/vmlinuz-*")
            image.rename(folder / "vmlinuz")

    return cache.entry("distribution", packages.key, fill, keep=1) / "vmlinuz"
