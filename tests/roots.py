# SPDX-License-Identifier: GPL-2.0-only
"""Whole Debian systems, installed by the host's mmdebstrap, that stand in for users' machines."""

import os
import subprocess

from adelie.core import cache


def install(suite, packages, target, *options):
    """`target` is a folder, or a name that ends in .tar."""
    assert os.geteuid() == 0, "installing a system needs root"
    # sid's lists expire in a week, and a mirror that lags has packages that serve as well.
    stale = ["--aptopt=Acquire::Check-Valid-Until false"] if suite == "sid" else []
    include = [f"--include={','.join(packages)}"] if packages else []
    command = ["mmdebstrap", "--quiet", "--variant=apt", *stale, *include, *options, suite, target]
    subprocess.run(command, check=True)


def debian_root(name, suite, packages, *options):
    """A folder in the cache. Nothing may write to it: use an overlay, or a read-only mount."""

    def fill(folder):
        install(suite, packages, folder / "root", *options)

    key = cache.digest(suite, *packages, *options)
    return cache.entry(f"roots/{name}", key, fill, keep=1) / "root"
