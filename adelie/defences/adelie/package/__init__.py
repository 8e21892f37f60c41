# SPDX-License-Identifier: GPL-2.0-only
"""`adelie package`: Debian packages of the kernel, for the user's own machine."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

from adelie.build.source import version_of
from adelie.build.workspace import open_workspace
from adelie.core import cache, output, process, progress
from adelie.defences.adelie.package import deb, drivers
from adelie.defences.adelie.package.config import plan
from adelie.settings import Settings

# With debug information
_KERNEL_BYTES, _BYTES_PER_MODULE = 3 * cache.GIB, 8 << 20


def build_packages(
    settings: Settings, config: str | None, lsmod: Path | None, out: Path
) -> list[Path]:
    """With `lsmod`, only the modules that it lists are built, and those that they need."""
    process.which("dpkg-deb")
    planned = plan(settings, config, drivers.read_lsmod(lsmod) if lsmod else None)
    recipe = planned.recipe
    out.mkdir(parents=True, exist_ok=True)
    if recipe.defaults and not (recipe.source.home / recipe.name).exists():
        modules = sum(option.value == "m" for option in recipe.defaults.values())
        cache.require_space(_KERNEL_BYTES + modules * _BYTES_PER_MODULE, "this configuration")

    with open_workspace(recipe) as workspace, progress.task("Packing"):
        release = (workspace.objects / "include/config/kernel.release").read_text().strip()
        # A later build has to count as an upgrade.
        version = f"{version_of(workspace.pristine)}-{datetime.now(UTC):%Y%m%d.%H%M%S}"
        packages = [
            deb.image(workspace, release, planned.formerly_built_in).pack(version),
            deb.headers(workspace, release).pack(version),
            deb.common(workspace).pack(version),
        ]
        with output.replacing(out) as drafts:
            for package in packages:
                shutil.move(package, drafts)
    return [out / package.name for package in packages]
