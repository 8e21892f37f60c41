# SPDX-License-Identifier: GPL-2.0-only
"""The ways in which a kernel gets into a guest. A defence adds its own as METHODS in loader.py."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from adelie.build.kernel import Kernel
from adelie.core import parts
from adelie.core.errors import AdelieError
from adelie.testbed.machine import Machine

BZIMAGE = "bzimage"


@dataclass(frozen=True)
class Loaded:
    file: Path
    """For QEMU's -kernel."""
    remark: str = ""
    """What the user should know of this boot."""
    slide: int = 0
    """How far from its linked address the kernel is, if it does not go on to move itself."""


class KernelLoader:
    """This one leaves a bzImage to QEMU. Making one builds all that it needs."""

    def __init__(self, kernel: Kernel) -> None:
        self.file = kernel.image

    @contextmanager
    def load(self, memory_mib: int, initramfs: Path) -> Iterator[Loaded]:
        yield Loaded(self.file)

    def by_hand(self, memory_mib: int, initramfs: Path) -> tuple[list[str], Path]:
        """The command, if any, with which a user can do what `load` does, and its file."""
        return [], self.file


class BootMethod:
    """One choice of `adelie exec --boot`. This one boots the bzImage."""

    usual_kernel = "kaslr"
    for_debugging = "nokaslr"
    """What the kernel has to be told for a debugger to know where it is."""

    def check(self, kernel: str, seed: str | None, append: str, debugged: bool = False) -> None:
        """Refuse what cannot work before anything is built."""
        if seed is not None:
            raise AdelieError(
                "This way of booting takes no seed.",
                "Add --boot with a method that randomizes from the host, or leave out --seed.",
            )

    def loader(self, kernel: Kernel, append: str, seed: str | None) -> KernelLoader:
        return KernelLoader(kernel)

    def machine(self, usual: Machine) -> Machine:
        return usual


def boot_methods() -> Mapping[str, BootMethod]:
    methods = {BZIMAGE: BootMethod()}
    for part in parts.modules("loader"):
        methods |= part.METHODS
    return methods


def boot_method(name: str) -> BootMethod:
    methods = boot_methods()
    if name not in methods:
        raise AdelieError(
            f"There is no way of booting called {name!r}.", f"Choose from {', '.join(methods)}."
        )
    return methods[name]
