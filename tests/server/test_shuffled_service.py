# SPDX-License-Identifier: GPL-2.0-only
"""Shuffler's launcher, as cargo installs it, in a service file of a stock Debian 13."""

import re

import pytest

from adelie.build.crate import open_crate, run_cargo

from . import machine

pytestmark = [pytest.mark.vm, pytest.mark.slow]

# As docs/shuffler.md has it. Perl loads POSIX's library, and cat is its child.
SERVICE = """install /root/adelie-shuffle /root/adelie-shuffle-runtime /usr/local/bin
systemd-run --quiet --wait --pipe -p User=www-data -p NoNewPrivileges=yes -p CacheDirectory=server \
    -p SystemCallFilter=@system-service $1 perl -MPOSIX \
    -e '1 while clock() < 2e6; open F, "/proc/self/maps"; print <F>, `cat /proc/self/maps`' 2>&1"""


def test_a_confined_service_and_its_child_keep_moving(tmp_path):
    with open_crate("shuffler") as crate:
        options = ["--locked", "--path=.", f"--root={tmp_path}"]
        run_cargo(crate, "install", *options, failure="It cannot be installed.")
    with machine.booted(machine.stock_disk(), tmp_path) as server:
        for program in (tmp_path / "bin").iterdir():
            server.put(program)
        native = server.sh(SERVICE, "")
        shuffled = server.sh(SERVICE, "/usr/local/bin/adelie-shuffle --stats --period 500")
        assert server.sh("ls /var/cache/server/shuffle-plans")
    assert "POSIX.so" in shuffled
    assert [bool(re.search(" r-xp .* /", said)) for said in (native, shuffled)] == [True, False]
    assert int(re.findall(r"shuffles=(\d+)", shuffled)[-1]) > 0
