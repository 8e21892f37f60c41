# SPDX-License-Identifier: GPL-2.0-only
"""The guests' root file system: one Debian image for every kernel and both roles."""

import os
import re
import shlex
import tempfile
from pathlib import Path

from adelie import cache, process, progress
from adelie.build.files import File
from adelie.paths import data_dir

SUITE = "bookworm"
IMAGE_BYTES = 2 * cache.GIB

_DISK_SIZE = "8G"  # As the guest sees it. The file is sparse.
_UNWANTED = ("doc", "info", "locale", "man")
_NETWORK_HELP = "Check that `apt-get update` works on this host, then run the command again."

# A tar file can hold root's files and device nodes whoever made it. fakeroot carries them over
# into the image, and mke2fs -d needs no mount.
_TAR_TO_EXT4 = """
mkdir root
tar -xpf root.tar --numeric-owner --same-owner -C root
mke2fs -q -t ext4 -E lazy_itable_init=0,lazy_journal_init=1 -d root "$1" "$2"
"""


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


def _host_apt_arguments() -> list[str]:
    """The host's proxy and Debian mirrors. With no mirror, mmdebstrap uses Debian's default."""
    fields = "$(ORIGIN)|$(CODENAME)|$(COMPONENT)|$(REPO_URI)"
    targets = process.output("apt-get", "indextargets", "--format", fields, "Created-By: Packages")
    settings = process.output("apt-config", "dump").splitlines()
    proxies = [line for line in settings if re.match(r"(?i)Acquire::https?::Proxy", line)]
    return [*(f"--aptopt={line}" for line in proxies), *debian_sources(targets)]


def _bootstrap(packages: list[str], customize: File, tarball: Path) -> None:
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


def build_image() -> Path:
    """The ext4 image, built first if need be. Nothing may write to it."""
    packages = parse_packages((data_dir("vms") / "packages.txt").read_text())
    customize = File.read(data_dir("vms") / "customize")

    def fill(folder: Path) -> None:
        cache.require_space(IMAGE_BYTES, "the guest image")
        with progress.task("Building the guest image", seconds=90), cache.scratch() as work:
            _bootstrap(packages, customize, work / "root.tar")
            as_root = [] if os.geteuid() == 0 else ["fakeroot", "--"]
            process.run(
                [*as_root, "sh", "-ec", _TAR_TO_EXT4, "sh", folder / "root.img", _DISK_SIZE],
                cwd=work,
                failure="Cannot make the guests' file system.",
                next_step="Fix the error above and run the command again.",
            )
        (folder / "root.img").chmod(0o444)

    key = cache.digest(SUITE, _DISK_SIZE, _TAR_TO_EXT4, customize.content, *packages)
    return cache.entry("images", key, fill, keep=2) / "root.img"
