# SPDX-License-Identifier: GPL-2.0-only
"""Where a defence takes part in a build.

The module `build` of its package may have a function with the name and the parameters of any of
those below. It is called for every kernel, and decides by itself which ones concern it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from adelie.build.catalogue import Flavour
from adelie.build.kconfig import Option
from adelie.core import parts
from adelie.settings import Settings


@dataclass(frozen=True)
class Request:
    options: Mapping[str, Option]
    """They win over the fragments, and lose to EXTRA_KCONFIG."""
    modules: tuple[str, ...] = ()
    """The build fails unless it makes these."""


def _hooks(name: str) -> list[Callable[..., Any]]:
    return [getattr(module, name) for module in parts.modules("build") if hasattr(module, name)]


def requests(flavour: Flavour, settings: Settings) -> list[Request]:
    """What the settings ask of this kind of kernel."""
    return [request for hook in _hooks("requests") for request in hook(flavour, settings)]


def check_options(kernel: str, options: Mapping[str, Option]) -> None:
    """Before anything is built. Raises AdelieError if these cannot go together."""
    for hook in _hooks("check_options"):
        hook(kernel, options)


def check_linked(options: Mapping[str, Option], linked: Sequence[Path]) -> None:
    """After linking vmlinux or modules. Raises AdelieError if they must not be used."""
    for hook in _hooks("check_linked"):
        hook(options, linked)
