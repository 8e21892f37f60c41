# SPDX-License-Identifier: GPL-2.0-only
"""Find what the defences add to the shared layers, which import none of them.

A part is a module or a data file with an agreed name in a defence's package. docs/tool.md lists
them.
"""

import importlib
from pathlib import Path
from types import ModuleType

_PACKAGE = "adelie.defences"
_FOLDER = Path(__file__).resolve().parent.parent / "defences"


def files(name: str) -> list[Path]:
    """The file of this name from each defence that has one."""
    return sorted(_FOLDER.glob(f"*/{name}"))


def modules(name: str) -> list[ModuleType]:
    """The module of this dotted name from each defence that has one."""
    found = files(f"{name.replace('.', '/')}.py")
    defences = (path.relative_to(_FOLDER).parts[0] for path in found)
    return [importlib.import_module(f"{_PACKAGE}.{defence}.{name}") for defence in defences]
