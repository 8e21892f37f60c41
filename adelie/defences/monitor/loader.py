# SPDX-License-Identifier: GPL-2.0-only
"""Boot a guest's vmlinux with no bootstrap loader: as it is, or randomized by the monitor."""

import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, BeforeValidator

from adelie.build.kernel import Kernel
from adelie.build.recipe import KERNELS
from adelie.core.errors import AdelieError
from adelie.defences.monitor.build import PROGRAM, build_monitor, build_shuffle_table
from adelie.testbed.loader import BZIMAGE, BootMethod, KernelLoader, Loaded

_Address = Annotated[int, BeforeValidator(lambda text: int(text, 16))]

# Only the bootstrap loader acts on these. The monitor's stub refuses them too, once QEMU runs.
_ENCRYPTION = re.compile(r"(?<!\S)mem_encrypt=on(?!\S)")
_PLACEMENT = re.compile(r'(?<![^\s"])(nokaslr(?!\S)|mem=|memmap=|hugepagesz=1\w*)')


class Method(StrEnum):
    BZIMAGE = BZIMAGE
    DIRECT = "direct"
    """QEMU's own loading of a vmlinux, which randomizes nothing."""
    KASLR = "monitor-kaslr"
    FGKASLR = "monitor-fgkaslr"

    @property
    def in_monitor(self) -> bool:
        return self in (Method.KASLR, Method.FGKASLR)


class Layout(BaseModel):
    """What the loader chose."""

    seed: str | None
    virtual_base: _Address
    physical_base: _Address
    pieces: int
    load_ns: int

    def __str__(self) -> str:
        shuffled = f", with {self.pieces} pieces of code shuffled" if self.pieces else ""
        return (
            f"The kernel is at {self.virtual_base:#x} (physical {self.physical_base:#x})"
            f"{shuffled}. `--seed {self.seed}` repeats that."
        )


@dataclass(frozen=True)
class Placed(Loaded):
    layout: Layout | None = None


def loader_options(kernel: Kernel, method: Method) -> list[str | Path]:
    """For `adelie-monitor load`. With a method that is not the monitor's, nothing is random."""
    options: list[str | Path] = [kernel.folder / "vmlinux"]
    if not method.in_monitor:
        return [*options, "--no-randomize"]
    if not (kernel.folder / "vmlinux.relocs").exists():
        raise AdelieError(
            f"The {kernel.recipe.name} kernel was built without relocations.",
            "Leave CONFIG_RANDOMIZE_BASE on in EXTRA_KCONFIG.",
        )
    options += ["--relocs", kernel.folder / "vmlinux.relocs"]
    if method is Method.FGKASLR:
        options += ["--shuffle", build_shuffle_table(kernel)]
    return options


def run_loader(program: Path, options: list[str | Path], memory_mib: int, out: Path) -> Layout:
    done = subprocess.run(
        [program, "load", *options, f"--memory={memory_mib}", "--out", out],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        check=False,
    )
    if done.returncode:
        cause, _, next_step = done.stderr.strip().removeprefix(f"{PROGRAM}: ").partition("\nNext: ")
        raise AdelieError(
            f"The monitor did not load the kernel: {cause or f'status {done.returncode}.'}",
            next_step or "Check the host's free memory, and try again.",
        )
    return Layout.model_validate_json(done.stdout)


def _linked_base(kernel: Kernel) -> int:
    with (kernel.folder / "System.map").open() as symbols:
        return next(int(line.split()[0], 16) for line in symbols if line.endswith(" _text\n"))


class Loader(KernelLoader):
    """Making one builds all that it needs, so that `load` takes only the time of a boot."""

    def __init__(
        self, kernel: Kernel, method: Method, append: str = "", seed: str | None = None
    ) -> None:
        self.file = kernel.image if method is Method.BZIMAGE else kernel.folder / "vmlinux"
        self._program = build_monitor() if method.in_monitor else None
        self._linked_base = _linked_base(kernel) if method.in_monitor else 0
        self.options = loader_options(kernel, method)
        self.options += ["--four-levels"] if "no5lvl" in append.split() else []
        self.options += [] if seed is None else [f"--seed={seed}"]

    @contextmanager
    def load(self, memory_mib: int, initramfs: Path) -> Iterator[Placed]:
        """A randomized kernel is in memory alone, until the block and QEMU have both ended."""
        if not self._program:
            yield Placed(self.file)
            return
        with os.fdopen(os.memfd_create("kernel"), "rb") as memory:
            file = Path(f"/proc/{os.getpid()}/fd/{memory.fileno()}")
            options = [*self.options, "--initrd", initramfs]
            layout = run_loader(self._program, options, memory_mib, file)
            yield Placed(file, str(layout), layout.virtual_base - self._linked_base, layout)

    def by_hand(self, memory_mib: int, initramfs: Path) -> tuple[list[str], Path]:
        if not self._program:
            return [], self.file
        out = Path("randomized.elf")
        options = [*self.options, "--initrd", initramfs, f"--memory={memory_mib}", "--out", out]
        return [*map(str, [self._program, "load", *options])], out


class _Uncompressed(BootMethod):
    for_debugging = ""

    def __init__(self, method: Method) -> None:
        self._method = method

    def check(self, kernel: str, seed: str | None, append: str, debugged: bool = False) -> None:
        method, instead = self._method, f"Leave that out, or choose --boot {BZIMAGE}."
        if not method.in_monitor:
            super().check(kernel, seed, append)
        if seed is not None and not re.fullmatch(r"(0x)?[0-9a-fA-F]{1,64}", seed):
            raise AdelieError(f"{seed!r} is not a seed.", "Give 1 to 64 hexadecimal digits.")
        if method is Method.FGKASLR:
            _check_shufflable(kernel, debugged)
        if _ENCRYPTION.search(append):
            raise AdelieError(
                f"A {method} boot ignores `mem_encrypt=on`: the kernel would run unencrypted.",
                instead,
            )
        if method.in_monitor and (found := _PLACEMENT.search(append)):
            raise AdelieError(
                f"The monitor would place the kernel without regard to `{found[0]}`.", instead
            )

    def loader(self, kernel: Kernel, append: str, seed: str | None) -> Loader:
        return Loader(kernel, self._method, append, seed)


def _check_shufflable(kernel: str, debugged: bool) -> None:
    if kernel in KERNELS and "fgkaslr" not in KERNELS[kernel].series:
        raise AdelieError(
            f"The {kernel} kernel is not built with its functions apart.",
            f"Choose --kernel kaslr, or --boot {Method.KASLR}.",
        )
    if debugged:
        raise AdelieError(
            "Once its functions are shuffled, vmlinux's symbols no longer describe the kernel.",
            f"Choose --boot {Method.KASLR} with --gdb.",
        )


METHODS = {method.value: _Uncompressed(method) for method in Method if method != BZIMAGE}
