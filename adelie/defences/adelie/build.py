# SPDX-License-Identifier: GPL-2.0-only
"""Adelie's part in a kernel's build: MOVABLE_MODULES."""

from adelie.build.catalogue import Flavour
from adelie.build.hooks import Request
from adelie.build.kconfig import Option
from adelie.settings import Settings

_DEFAULT_MOVABLE = "e1000 e1000e ena nvme nvme-core xhci-hcd xhci-pci fuse ext4 jbd2"


def requests(flavour: Flavour, settings: Settings) -> list[Request]:
    if "adelie" not in flavour.series or not flavour.movable:
        return []
    names = dict.fromkeys([*_DEFAULT_MOVABLE.split(), *settings.movable_modules])
    option = Option('"all"' if "all" in names else f'"{" ".join(names)}"', "MOVABLE_MODULES")
    named = tuple(module for module in settings.movable_modules if module != "all")
    return [Request({"CONFIG_ADELIE_MOVABLE_MODULES": option}, named)]
