# SPDX-License-Identifier: GPL-2.0-only
"""Where the data folders and the cache are."""

import os
import re
from pathlib import Path

from adelie.core.errors import AdelieError

_PACKAGE = Path(__file__).resolve().parent.parent


def data_root() -> Path:
    """The folder that holds the data folders: kernel-src/, vms/, benchmark/ and the others."""
    installed = _PACKAGE / "data"
    return installed if installed.is_dir() else _PACKAGE.parent


def data_dir(name: str) -> Path:
    """One of the data folders, in a checkout or in an installed wheel."""
    return data_root() / name


def archived(origin: str) -> Path:
    """Where `make archive PACKAGES=yes` puts Debian's, Python's or Rust's packages."""
    return data_root() / "packages" / origin


def typed_path(text: str) -> Path:
    """A path as a user wrote it. Raises ValueError, with the reason, if it cannot be one."""
    if not text.strip():
        raise ValueError("a path cannot be empty")
    if b"\0" in os.fsencode(text):
        raise ValueError("a path cannot hold a NUL character")
    try:
        path = Path(text).expanduser()
    except RuntimeError:
        raise ValueError(f"there is no home folder for {text.partition('/')[0]}") from None
    try:
        path.resolve()
    except RuntimeError:
        raise ValueError("its symbolic links form a loop") from None
    return path


def _chosen_cache() -> Path:
    base = os.environ.get("XDG_CACHE_HOME", "")
    # The XDG specification has a relative path ignored.
    default = f"{base if base.startswith('/') else '~/.cache'}/adelie-lts"
    chosen = os.environ.get("ADELIE_CACHE") or default
    try:
        return typed_path(chosen).resolve()
    except ValueError as error:
        raise AdelieError(
            f"The cache cannot be in {chosen!r}: {error}.",
            "Set ADELIE_CACHE to a folder that you can write to.",
        ) from None


def cache_dir() -> Path:
    """The folder for sources, builds and images. It exists when this returns."""
    path = _chosen_cache()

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
