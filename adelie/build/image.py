# SPDX-License-Identifier: GPL-2.0-only
"""The guests' root file system: one Debian image for every kernel and both roles."""

import re
import shlex
import tempfile
from pathlib import Path

from adelie import cache, process, progress
from adelie.build import disk
from adelie.build.files import File
from adelie.paths import data_dir

SUITE = "bookworm"
IMAGE_BYTES = 2 * cache.GIB

_UNWANTED = ("doc", "info", "locale", "man")
_NETWORK_HELP = "Check that `apt-get update` works on this host, then run the command again."


def parse_packages(text: str) -> list[str]:
    return sorted(re.sub(r"#.*", "", text).split())


def debian_sources(index_targets: str) -> list[str]:
    """sources.list lines for Debian's own archives, out of 'origin|suite|component|URI' lines."""
    suites = (SUITE, f"{SUITE}-updates", f"{SUITE}-security")
    rows = (line.split("|", 3) for line in index_targets.splitlines())
    return list(
        dict.fromkeys(
            f"deb {row[3]} {row[1]} main"
            for row in rows
            if len(row) == 4 and row[0] == "Debian" and row[1] in suites and row[2] == "main"
        )
    )


def host_apt_targets() -> str:
    fields = "$(ORIGIN)|$(CODENAME)|$(COMPONENT)|$(REPO_URI)"
    return process.output("apt-get", "indextargets", "--format", fields, "Created-By: Packages")


def _host_apt_arguments() -> list[str]:
    """The host's proxy and Debian mirrors. With no mirror, mmdebstrap uses Debian's default."""
    settings = process.output("apt-config", "dump").splitlines()
    proxies = [line for line in settings if re.match(r"(?i)Acquire::https?::Proxy", line)]
    return [*(f"--aptopt={line}" for line in proxies), *debian_sources(host_apt_targets())]


def bootstrap(packages: list[str], customize: File, tarball: Path) -> None:
    # Without root, mmdebstrap works as another user ID, which cannot enter the user's cache.
    with tempfile.TemporaryDirectory(prefix="adelie-") as public:
        Path(public).chmod(0o755)
        hook = Path(public, "customize")
        customize.write(hook)
        process.run(
            [
                "mmdebstrap",
                "--variant=essential",
                "--architectures=amd64",
                f"--include={','.join(packages)}",
                *(f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in _UNWANTED),
                "--dpkgopt=path-include=/usr/share/doc/*/copyright",
                "--dpkgopt=path-include=/usr/share/man/man[0-9]",
                f'--customize-hook=sh {shlex.quote(str(hook))} "$1"',
                SUITE,
                tarball,
                *_host_apt_arguments(),
            ],
            cwd=Path(public),
            failure="mmdebstrap could not install the guests' packages.",
            next_step=_NETWORK_HELP,
        )


def _recipe() -> tuple[list[str], File]:
    packages = parse_packages((data_dir("vms") / "packages.txt").read_text())
    return packages, File.read(data_dir("vms") / "customize")


def image_key() -> str:
    packages, customize = _recipe()
    return cache.digest(SUITE, disk.SIZE, disk.TAR_TO_EXT4, customize.content, *packages)


def build_image() -> Path:
    """The ext4 image, built first if need be. Nothing may write to it."""

    def fill(folder: Path) -> None:
        cache.require_space(IMAGE_BYTES, "the guest image")
        with progress.task("Building the guest image", seconds=90):
            bootstrap(*_recipe(), folder / "root.tar")
            disk.write_file_system(folder / "root.img", folder / "root.tar")
        (folder / "root.img").chmod(0o444)

    return cache.entry("images", image_key(), fill, keep=2) / "root.img"


def build_archive() -> Path:
    """The image's files as a tar file, for machines that keep them in a folder."""
    return build_image().with_name("root.tar")
