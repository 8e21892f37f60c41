# SPDX-License-Identifier: GPL-2.0-only
"""Boot a guest's kernel as the Dom0 of Debian's Xen."""

import gzip
from dataclasses import replace
from pathlib import Path

from adelie.build.recipe import KERNELS
from adelie.core import cache
from adelie.core.errors import AdelieError
from adelie.testbed.loader import BootMethod
from adelie.testbed.machine import Machine
from adelie.tools.packages import package_set
from adelie.tools.unpack import unpack

DOM0 = "xen-dom0"


def _hypervisor() -> Path:
    packages = package_set("xen")

    def fill(folder: Path) -> None:
        with cache.scratch() as work:
            unpack(packages.files(), work / "root")
            (packed,) = work.glob("root/boot/xen-*.gz")
            (folder / "xen").write_bytes(gzip.decompress(packed.read_bytes()))

    return cache.entry("xen", packages.key, fill, keep=2) / "xen"


class _Dom0(BootMethod):
    usual_kernel = "kaslr-xen"

    def check(self, kernel: str, seed: str | None, append: str, debugged: bool = False) -> None:
        super().check(kernel, seed, append)
        if kernel in KERNELS and "xen" not in KERNELS[kernel].fragments:
            raise AdelieError(
                f"The {kernel} kernel is not built for Xen.",
                f"Choose --kernel {self.usual_kernel}.",
            )

    def machine(self, usual: Machine) -> Machine:
        """Emulated, so that it does not depend on the host's nested virtualization."""
        return replace(usual, xen=_hypervisor(), accelerator="tcg")


METHODS = {DOM0: _Dom0()}
