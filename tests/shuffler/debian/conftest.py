# SPDX-License-Identifier: GPL-2.0-only
"""Debian 13 as it is installed, run natively in namespaces of its own."""

import re

import pytest

from adelie.core import cache
from adelie.defences.shuffler.build import build_shuffler

from ... import roots
from ...remote.system import running

PACKAGES = """bash bc binutils bsdextrautils bsdutils busybox bzip2 ca-certificates coreutils cpio
    cryptsetup-bin curl dash diffutils dpkg e2fsprogs file findutils gawk git gnupg gpgv grep gzip
    iproute2 jq less libmozjs-128-dev lua5.4 make man-db mariadb-client mariadb-server nano nginx
    openssh-client openssl p11-kit patch perl procps psmisc python3 libpython3.13 libpython3.13-dev
    libpython3.13-testsuite ripgrep rsync sed sqlite3 sysbench systemd tar util-linux wget xz-utils
    zstd apache2-utils gcc libc6-dev gdb strace fd-find clang-format"""
# Whether the first is said depends on the machine's load.
EXPECTED = re.compile(r"adelie: (shuffling is late|pid=).*\n")


class Debian:
    def __init__(self, system):
        self.system = system
        self.shuffle = "adelie-shuffle --period 5 --stats --backtrace --log /var/said --"

    def sh(self, script):
        return self.system.run("bash", "-ec", script)

    def said(self):
        """Since the last time: how many shuffles there were, and every message."""
        text = self.sh("cat /var/said; : >/var/said")
        return sum(map(int, re.findall(r" shuffles=(\d+)", text))), EXPECTED.sub("", text)

    def as_native(self, script):
        """In the script, $RUN goes before each program that is to be shuffled."""
        native, shuffled = (
            self.sh(f"set -o pipefail; cd $(mktemp -d); RUN='{run}'; {script}")
            for run in ("", self.shuffle)
        )
        shuffles, messages = self.said()
        print(f"{shuffles} shuffles")
        assert (shuffled, messages) == (native, "")
        assert shuffles > 10
        return native


@pytest.fixture(scope="session")
def debian():
    root = roots.debian_root("dev13", "trixie", PACKAGES.split())
    with cache.scratch() as work, running(root, work, build_shuffler().parent) as system:
        system.environment["ADELIE_CACHE"] = "/var/cache/adelie"
        system.run("install", *build_shuffler().parent.glob("adelie-*"), "/usr/local/bin")
        system.run("install", "-m666", "/dev/null", "/var/said")
        yield Debian(system)
