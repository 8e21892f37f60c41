# SPDX-License-Identifier: GPL-2.0-only
"""What series are made of: their patches, and the files that they add to the kernel tree."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from adelie.build import files
from adelie.build.catalogue import FILE, read_catalogue
from adelie.build.files import File
from adelie.core.errors import AdelieError
from adelie.core.paths import data_dir

PLUGIN_FOLDER = "scripts/gcc-plugins"


def _refuse_strays(strays: Sequence[str], place: str) -> None:
    """A kernel that lacks somebody's fix must not look like one that has it."""
    if strays:
        raise AdelieError(
            f"No kernel would have {'these files' if strays[1:] else 'this file'} of kernel-src/:",
            f"Move each to kernel-src/{place}, where SERIES is one of "
            f"{', '.join(read_catalogue().series)}, or a new series in {FILE}.",
            excerpt="\n".join(strays),
        )


def read_patches(names: Sequence[str]) -> dict[str, File]:
    """Those of these series, as SERIES/NAME.patch, in the order in which they apply."""
    found = files.snapshot(data_dir("kernel-src") / "patches", keep=lambda p: p.suffix == ".patch")
    owners = {path: path.rpartition("/")[0] for path in sorted(found)}
    known = read_catalogue().series
    strays = [f"patches/{path}" for path, owner in owners.items() if owner not in known]
    _refuse_strays(strays, "patches/SERIES/")
    return {path: found[path] for name in names for path in owners if owners[path] == name}


def _overlays() -> dict[str, dict[str, File]]:
    overlays: dict[str, dict[str, File]] = {name: {} for name in read_catalogue().series}
    strays = []
    for folder in sorted(data_dir("kernel-src").glob("overlay*")):
        for path, file in files.snapshot(folder).items():
            owner, _, inside = path.partition("/")
            if folder.name == "overlay" and owner in overlays and inside:
                overlays[owner][inside] = file
            else:
                strays.append(f"{folder.name}/{path}")
    _refuse_strays(strays, "overlay/SERIES/, at its path in the kernel tree")
    return overlays


def _plugin_files(name: str) -> dict[str, File]:
    available = files.snapshot(data_dir("plugin"))
    return {
        f"{folder}/{path}": file
        for folder, patterns in read_catalogue().series[name].plugin.items()
        for path, file in available.items()
        if any(PurePosixPath("/", path).match(f"/{pattern}") for pattern in patterns)
    }


def read_overlay(names: Sequence[str]) -> dict[str, File]:
    """The new files of these series by their path in the kernel tree, those of plugin/ included."""
    overlays = _overlays()
    merged: dict[str, File] = {}
    for name in names:
        for part in (overlays[name], _plugin_files(name)):
            if twice := sorted(merged.keys() & part.keys()):
                raise AdelieError(
                    f"The series {name} adds {twice[0]}, which the kernel gets elsewhere too.",
                    "Keep one of the two in kernel-src/overlay/ and plugin/.",
                )
            merged |= part
    return merged
