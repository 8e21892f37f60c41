# SPDX-License-Identifier: GPL-2.0-only
"""Debian's own build of the kernel, fetched and unpacked but never installed."""

import re
from pathlib import Path

from adelie.build.source import SERIES
from adelie.core import cache, process, progress
from adelie.core.errors import AdelieError

_LATEST = f"linux-image-{SERIES}-amd64"
_UNPACK = 'dpkg-deb --fsys-tarfile ./*.deb | tar -xO --wildcards "./boot/vmlinuz-*" >"$1"'
_NEXT_STEP = "Run `apt-get update` on a Debian 12 host whose sources include bookworm-security."


def debian_kernel() -> Path:
    """The bzImage that Debian built from the configuration which the census samples."""
    found = re.search(
        r"Depends: (linux-image-\S+)", process.output("apt-cache", "depends", _LATEST)
    )
    if not found:
        raise AdelieError(f"apt does not know the package {_LATEST}.", _NEXT_STEP)
    package, failure = found[1], f"Cannot fetch Debian's kernel, {found[1]}."

    def fill(folder: Path) -> None:
        with cache.scratch() as work, progress.task(f"Fetching {package}"):
            for command in (
                ["apt-get", "download", package],
                ["sh", "-c", _UNPACK, "sh", str(folder / "vmlinuz")],
            ):
                process.run(command, cwd=work, failure=failure, next_step=_NEXT_STEP)

    return cache.entry("distribution", cache.digest(package), fill, keep=1) / "vmlinuz"
