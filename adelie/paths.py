# SPDX-License-Identifier: GPL-2.0-only
"""Where the data folders and the cache are."""

import os
import re
from pathlib import Path

from adelie.errors import AdelieError

_PACKAGE = Path(__file__).resolve().parent


def data_root() -> Path:
    """The folder that holds the data folders: kernel-src/, vms/, benchmark/ and the others."""
    installed = _PACKAGE / "data"
    return installed if installed.is_dir() else _PACKAGE.parent


def data_dir(name: str) -> Path:
    """One of the data folders, in a checkout or in an installed wheel."""
    return data_root() / name


def cache_dir() -> Path:
    """The folder for sources, builds and images. It exists when this returns."""
    if chosen := os.environ.get("ADELIE_CACHE"):
        path = Path(chosen).expanduser()
    else:
        path = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "adelie-lts"
    path = path.resolve()

    # kbuild pastes its paths, unquoted, into make rules and shell commands.
    if unsafe := re.search(r"[^\w/.+@-]", str(path)):
        what = "a space" if unsafe[0] == " " else repr(unsafe[0])
        raise AdelieError(
            f"The cache path '{path}' contains {what}, which the kernel's build cannot handle.",
            "Set ADELIE_CACHE to a folder with a plain name, such as /var/tmp/adelie-cache.",
        )
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise AdelieError(
            f"Cannot create the cache folder {path}: {error.strerror}.",
            "Set ADELIE_CACHE to a folder that you can write to.",
        ) from error
    return path
