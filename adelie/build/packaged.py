# SPDX-License-Identifier: GPL-2.0-only
"""A kernel from a Debian package, ours or anybody's, in the form that guests boot."""

import hashlib
import tarfile
from pathlib import Path

from debian.arfile import ArError

from adelie.build.kernel import Kernel
from adelie.core import cache
from adelie.core.errors import AdelieError
from adelie.tools import tools
from adelie.tools.unpack import unpack

_NEXT_STEP = "Name a linux-image package, such as the one that `adelie package` makes."


def _extract(package: Path, folder: Path) -> None:
    with cache.scratch() as work:
        root = work / "root"
        unpack([package], root)
        images = list(root.glob("boot/vmlinuz-*"))
        if len(images) != 1:
            raise AdelieError(f"{package} does not hold one kernel.", _NEXT_STEP)
        release = images[0].name.removeprefix("vmlinuz-")
        images[0].rename(folder / "bzImage")
        for name in ("config", "System.map"):
            (root / "boot" / f"{name}-{release}").rename(folder / name)
        (folder / "lib").mkdir()
        (root / "usr/lib/modules").rename(folder / "lib/modules")
    (folder / "release").write_text(release)
    tools().run(
        ["depmod", "--basedir", folder, release],
        failure=f"depmod cannot index the modules of {package}.",
    )


def packaged_kernel(package: Path) -> Kernel:
    try:
        with package.open("rb") as file:
            key = hashlib.file_digest(file, "sha256").hexdigest()[:16]
        folder = cache.entry("kernels/packaged", key, lambda to: _extract(package, to), keep=4)
    except (OSError, EOFError, ArError, tarfile.TarError) as error:
        cause = getattr(error, "strerror", None) or error
        raise AdelieError(f"Cannot read the kernel in {package}: {cause}.", _NEXT_STEP) from error
    return Kernel(package, folder)
