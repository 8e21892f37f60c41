# SPDX-License-Identifier: GPL-2.0-only
"""The small kernel's packages, on a stock Debian 12."""

import os
import re
from pathlib import Path

import pytest

from adelie.core.paths import data_dir

from ..adelie.server import eventually
from . import stock

pytestmark = [pytest.mark.vm, pytest.mark.slow]

DKMS_CONF = """PACKAGE_NAME=null_ioctl
PACKAGE_VERSION=1
BUILT_MODULE_NAME[0]=null_ioctl
DEST_MODULE_LOCATION[0]=/updates
"""


def test_debian_boots_the_packages_and_builds_a_module_that_moves(adelie, tmp_path):
    options = ["--kconfig", "small", "--out", tmp_path / "dist"]
    done = adelie("package", *options, env=os.environ | {"CC": "gcc-12"})
    assert done.returncode == 0, done.stderr
    examples = data_dir("kernel-src") / "examples"

    with stock.machines(tmp_path, "server") as (server,):

        def moves(module):
            return int(server.sh(f"cat /sys/module/{module}/randmod/moves"))

        for package in done.stdout.splitlines():
            server.put(Path(package))
        server.sh("apt-get install --yes /root/*.deb 2>&1")
        for example in examples.glob("*/randmod.conf"):
            server.put(example)
            server.sh(f"mv /root/randmod.conf /etc/{example.parent.name}")
        server.reboot()

        assert server.sh("uname -r").endswith("-KASLR\n")
        assert "(gcc-12 (Debian" in server.sh("cat /proc/version")
        assert ", gcc-12, g++-12, gcc-12-plugin-dev" in server.sh(
            "dpkg --field /root/*headers*.deb Depends"
        )
        assert server.sh("systemctl is-system-running || systemctl --failed") == "running\n"
        assert {"apparmor", "yama"} <= set(server.sh("cat /sys/kernel/security/lsm").split(","))
        server.sh("modprobe --all nf_tables nft_ct nft_compat xt_conntrack")
        before = moves("nvme")
        eventually(lambda: moves("nvme") > before + 10)
        assert re.search(r"^nvme +(moving|dormant) +20 ", server.sh("adelie-status"), re.M)

        for source in (data_dir("benchmark") / "ioctl/driver").iterdir():
            server.put(source)
        server.sh(
            """mkdir /usr/src/null_ioctl-1 && cd /usr/src/null_ioctl-1
            mv /root/Kbuild /root/null_ioctl.* . && printf %s "$1" >dkms.conf
            dkms install null_ioctl/1 >&2 || { cat /var/lib/dkms/*/*/build/make.log >&2; false; }
            modprobe null_ioctl && rmmod randmod
            modprobe randmod module_names=null_ioctl rand_period=20""",
            DKMS_CONF,
        )
        eventually(lambda: moves("null_ioctl") > 10)
        by_hand = "make -C /lib/modules/$(uname -r)/build M=/usr/src/null_ioctl-1 V=1"
        assert "  gcc-12 -Wp,-MMD" in server.sh(by_hand)
        assert "WARNING:" not in server.sh("dmesg")
