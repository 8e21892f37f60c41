# SPDX-License-Identifier: GPL-2.0-only
"""Debian's cloud configuration as our packages, from their installation to their removal."""

import json
import re

import pytest

from ..adelie.server import eventually
from . import machine
from .packager import packager

pytestmark = [pytest.mark.vm, pytest.mark.slow]

BACKPORTS = "sed -n '1s/ trixie/&-backports/p' /etc/apt/sources.list >>/etc/apt/sources.list"


def test_it_boots_to_systemd_with_no_failed_unit(server):
    assert server.sh("uname -r").endswith("-KASLR\n")
    assert server.sh("systemctl is-system-running || systemctl --failed") == "running\n"
    assert server.reports() == []


def test_every_loaded_module_is_protected(server):
    status, said = server.status()
    print(said)
    assert (status, said.splitlines()[-1][:10]) == (0, "all moving")
    report = json.loads(server.sh("adelie-status --json"))
    still = {m["name"] for m in report["modules"] if m["state"] not in ("moving", "dormant")}
    assert still <= {"kvm", "kvm_amd"}
    assert {"ext4", "nvme", "fuse", "virtio_net"} <= {m["name"] for m in report["modules"]}
    assert "virtio_console" in report["built_in"]

    before = int(server.sh("cat /sys/module/nvme/randmod/moves"))
    server.sh("dd if=/dev/nvme0n1 of=/dev/null bs=4k count=2000 iflag=direct status=none")
    assert int(server.sh("cat /sys/module/nvme/randmod/moves")) > before


def test_the_configuration_is_whole(server, packages):
    def options(pattern):
        return dict(re.findall(r"^CONFIG_(\w+)=([ym])$", server.sh(f"cat /boot/{pattern}"), re.M))

    theirs, ours = options("config-*-cloud-amd64"), options("config-*-KASLR")
    assert theirs.keys() - ours.keys() == set()
    assert "do not survive" not in (packages / "said").read_text()
    server.sh("test -s /sys/kernel/btf/vmlinux -a -s /sys/kernel/btf/ext4")
    assert "apparmor" in server.sh("cat /sys/kernel/security/lsm")


def test_it_boots_with_flare_and_then_goes_without_a_trace(server):
    server.set_command_line("flare=on")
    server.reboot()
    server.sh("test -d /sys/kernel/flare")
    assert (server.failed_units(), server.reports(), server.status()[0]) == ([], [], 0)

    server.sh("apt-get purge --yes 'linux-*-kaslr' 2>&1")
    server.reboot()
    assert server.sh("uname -r").endswith("-cloud-amd64\n")
    assert server.sh("systemctl is-system-running || systemctl --failed") == "running\n"
    assert server.sh("find /boot /etc /usr /var/lib -iname '*kaslr*' -o -name '*adelie*'") == ""


def test_a_newer_stock_kernel_does_not_end_the_protection_silently(disk, tmp_path):
    with packager() as system, machine.booted(disk, tmp_path) as server:
        system.run("sh", "-ec", f"{BACKPORTS}; apt-get update", online=True)
        fetch = "apt-get install --download-only --yes --no-install-recommends -t trixie-backports"
        system.run(*fetch.split(), "linux-image-cloud-amd64", online=True)
        for package in system.path("/var/cache/apt/archives").glob("linux-*.deb"):
            server.put(package)

        said = server.sh("apt-get install --yes /root/linux-*.deb 2>&1")
        assert re.search(r"adelie-status: the stock kernel \S+ is newer .* adelie package", said)
        eventually(lambda: server.failed_units() == ["adelie-status.service"], 120)
        assert server.status()[0] == 1

        server.reboot()
        assert "KASLR" not in server.sh("uname -r")
        assert server.failed_units() == ["adelie-status.service"]
        assert "has no Adelie" in server.sh("run-parts /etc/update-motd.d")
