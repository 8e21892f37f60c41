# SPDX-License-Identifier: GPL-2.0-only
"""Split Kernel's part in a kernel's build: what it cannot go with, and the check of its twins."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from adelie.build.kconfig import Option
from adelie.core.errors import AdelieError
from adelie.defences.split.twins.command import require_confined


def _enabled(options: Mapping[str, Option]) -> set[str]:
    return {name for name, option in options.items() if option.value != "n"}


def check_options(kernel: str, options: Mapping[str, Option]) -> None:
    enabled = _enabled(options)
    if "CONFIG_ADELIE" in enabled and enabled & {"CONFIG_SPLIT_KERNEL", "CONFIG_SPLIT_HARDENING"}:
        raise AdelieError(
            f"The {kernel} kernel would have both Adelie and Split Kernel, "
            "which cannot be combined.",
            "Take the option out of EXTRA_KCONFIG, and build `kaslr` and `split` as two kernels. "
            "docs/split.md says why.",
        )


def check_linked(options: Mapping[str, Option], linked: Sequence[Path]) -> None:
    if "CONFIG_SPLIT_KERNEL" in _enabled(options):
        require_confined(linked)
