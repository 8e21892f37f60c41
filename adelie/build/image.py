# SPDX-License-Identifier: GPL-2.0-only
"""The guests' root file system: one Debian image for every kernel and both roles."""

from pathlib import Path

from adelie.build import disk
from adelie.build.files import File
from adelie.core import cache, progress
from adelie.core.paths import data_dir
from adelie.tools import tools
from adelie.tools.packages import package_set
from adelie.tools.unpack import unpack

IMAGE_BYTES = 2 * cache.GIB

# Every file becomes root's, so none may stay set-group-ID.
_TAR_OPTIONS = ("--sort=name", "--owner=0", "--group=0", "--numeric-owner", "--mode=g-s")


def _customize() -> File:
    return File.read(data_dir("vms") / "customize")


def image_key(packages: str = "guests") -> str:
    layout = (disk.SIZE, disk.EXT4_OPTIONS, *_TAR_OPTIONS)
    return cache.digest(package_set(packages).key, _customize().content, *layout)


def build_image(name: str = "guests") -> Path:
    """The ext4 image of a set of packages, built first if need be. Nothing may write to it."""

    def fill(folder: Path) -> None:
        cache.require_space(IMAGE_BYTES, "the guest image")
        packages, build = package_set(name).files(), tools()
        with progress.task("Building the guest image", seconds=30), cache.scratch() as work:
            root = work / "root"
            unpack(packages, root)
            _customize().write(work / "customize")
            for command in (
                ["dash", str(work / "customize"), str(root)],
                ["tar", *_TAR_OPTIONS, "-C", str(root), "-cf", str(folder / "root.tar"), "."],
            ):
                build.run(command, failure="Cannot put the guests' files together.")
            disk.write_file_system(folder / "root.img", folder / "root.tar")
        (folder / "root.img").chmod(0o444)

    shelf = "images" if name == "guests" else f"images-{name}"
    return cache.entry(shelf, image_key(name), fill, keep=2) / "root.img"


def build_archive() -> Path:
    """The image's files as a tar file, for machines that keep them in a folder."""
    return build_image().with_name("root.tar")
