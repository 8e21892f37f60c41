# SPDX-License-Identifier: GPL-2.0-only
"""The guests' root file system: one Debian image for every kernel and both roles."""

import os
import re
import shlex
import tempfile
from pathlib import Path

from adelie.build import disk
from adelie.build.files import File
from adelie.core import cache, process, progress
from adelie.core.paths import data_dir

SUITE = "bookworm"
IMAGE_BYTES = 2 * cache.GIB

_UNWANTED = ("doc", "info", "locale", "man")
_OPTIONS = (
    "--variant=essential",
    "--architectures=amd64",
    *(f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in _UNWANTED),
    "--dpkgopt=path-include=/usr/share/doc/*/copyright",
    "--dpkgopt=path-include=/usr/share/man/man[0-9]",
    # mmdebstrap deletes this file at the end. What --aptopt sets would stay.
    '--setup-hook=printenv ADELIE_APT_PROXIES >>"$MMDEBSTRAP_APT_CONFIG"',
    # It copies all of these from the host.
    '--customize-hook=cd "$1/etc" && rm -f hostname resolv.conf apt/sources.list apt/*.list.d/*',
)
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


def _host_proxies() -> str:
    settings = process.output("apt-config", "dump").splitlines()
    return "\n".join(line for line in settings if re.match(r"(?i)Acquire::https?::Proxy", line))


def bootstrap(packages: list[str], customize: File, tarball: Path) -> None:
    """Install through the host's proxy and Debian mirrors, or else mmdebstrap's default mirror.

    Either may hold a password, so neither goes into the result or on a command line.
    """
    # Without root, mmdebstrap works as another user ID, which cannot enter the user's cache.
    with tempfile.TemporaryDirectory(prefix="adelie-") as public, cache.scratch() as private:
        Path(public).chmod(0o755)
        hook = Path(public, "customize")
        customize.write(hook)
        mirrors, sources = debian_sources(host_apt_targets()), private / "host.list"
        sources.write_text("".join(f"{line}\n" for line in mirrors))
        process.run(
            [
                "mmdebstrap",
                *_OPTIONS,
                f"--include={','.join(packages)}",
                f'--customize-hook=sh {shlex.quote(str(hook))} "$1"',
                SUITE,
                tarball,
                *([sources] if mirrors else []),
            ],
            cwd=Path(public),
            env={**os.environ, "ADELIE_APT_PROXIES": _host_proxies()},
            failure="mmdebstrap could not install the guests' packages.",
            next_step=_NETWORK_HELP,
        )


def _recipe() -> tuple[list[str], File]:
    packages = parse_packages((data_dir("vms") / "packages.txt").read_text())
    return packages, File.read(data_dir("vms") / "customize")


def image_key() -> str:
    packages, customize = _recipe()
    return cache.digest(SUITE, disk.SIZE, disk.TAR_TO_EXT4, *_OPTIONS, customize.content, *packages)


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
