# SPDX-License-Identifier: GPL-2.0-only
"""Debian's archives: where they are, and their indexes, checked against Debian's signature."""

import functools
import lzma
import os
import shutil
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import pysequoia
from debian.deb822 import Release

from adelie.core import process
from adelie.core.errors import AdelieError
from adelie.core.paths import data_dir
from adelie.tools.download import get, get_checked, without_passwords

RELEASE = "trixie"
SUITES = {RELEASE: "main", f"{RELEASE}-updates": "main", f"{RELEASE}-security": "security"}
"""Each with the archive that holds it."""
BINARIES, SOURCES = "main/binary-amd64/Packages.xz", "main/source/Sources.xz"

_ARCHIVES = {
    "main": ("ADELIE_MIRROR", "Debian", "http://deb.debian.org/debian"),
    "security": (
        "ADELIE_SECURITY_MIRROR",
        "Debian-Security",
        "http://deb.debian.org/debian-security",
    ),
}


def apt_mirrors(index_targets: str) -> dict[str, str]:
    """The first web address for each label, out of 'label|URI' lines."""
    rows = (line.partition("|") for line in reversed(index_targets.splitlines()))
    return {label: uri for label, _, uri in rows if uri.startswith(("http://", "https://"))}


@functools.cache
def _host_mirrors() -> dict[str, str]:
    query = ["indextargets", "--format", "$(LABEL)|$(REPO_URI)", "Created-By: Packages"]
    return apt_mirrors(process.output("apt-get", *query)) if shutil.which("apt-get") else {}


def address(archive: str, path: str) -> str:
    """It may hold a password, so it is neither stored nor put on a command line."""
    variable, label, default = _ARCHIVES[archive]
    base = os.environ.get(variable, "").strip() or _host_mirrors().get(label, default)
    if not base.startswith(("http://", "https://")):
        raise AdelieError(f"{variable} is not a web address.", f"Set it to one such as {default}.")
    return f"{base.rstrip('/')}/{path}"


def _release(suite: str) -> Release:
    url = address(SUITES[suite], f"dists/{suite}/InRelease")
    shown, another = without_passwords(url), f"set {_ARCHIVES[SUITES[suite]][0]} to another mirror"
    keys = pysequoia.Cert.split_file(str(data_dir("vms") / "debian-keys.asc"))
    try:
        release = Release(pysequoia.verify(get(url), lambda _: keys).bytes)
    except RuntimeError:
        raise AdelieError(
            f"{shown} does not have a valid signature of Debian's.",
            f"Check this host's clock, and that no proxy replaces the file. Or {another}.",
        ) from None
    if release["Codename"] != suite:
        raise AdelieError(f"{shown} is the index of {release['Codename']}.", f"Please {another}.")
    if (end := release.get("Valid-Until")) and parsedate_to_datetime(end) < datetime.now(UTC):
        raise AdelieError(
            f"{shown} expired on {end}, so it may lack security updates.",
            f"Check this host's clock, or {another}.",
        )
    return release


def index(suite: str, name: str) -> str:
    (listed,) = (file for file in _release(suite)["SHA256"] if file["name"] == name)
    url = address(SUITES[suite], f"dists/{suite}/{name}")
    return lzma.decompress(get_checked(url, listed["sha256"])).decode()
