# SPDX-License-Identifier: GPL-2.0-only
"""FLARE in a kernel that has memory hotplug, hibernation, KFENCE and memfd_secret()."""

import json

import pytest

from adelie.core.paths import data_dir
from adelie.testbed import console

pytestmark = [pytest.mark.vm, pytest.mark.slow]

DIMM = """-m 1G,slots=1,maxmem=2G -object memory-backend-ram,id=extra,size=128M
    -device pc-dimm,memdev=extra"""
MEMFD_SECRET = "perl -e 'exit(syscall(447, 0) < 0)'"
# The image is written and then restored, with no power-off between.
HIBERNATE = """set -e
modprobe virtio_blk && sleep 1 && mkswap -q /dev/vda && swapon /dev/vda
cd /sys/power && cat /sys/block/vda/dev >resume && echo test_resume >disk && echo disk >state
cat /sys/module/nvme/randmod/moves
dd if=/dev/nvme0n1 of=/dev/null bs=4k count=5000 iflag=direct status=none
cat /sys/module/nvme/randmod/moves"""
FEATURES = {
    "hotplug": "test -e /sys/devices/system/memory/memory32",
    "offlining": "for each in /sys/devices/system/memory/memory[1-9]*/online; do"
    " echo 0 >$each && exit; done; false",
    "hibernation": "grep -q disk /sys/power/state",
    "kfence": "echo 100 >/sys/module/kfence/parameters/sample_interval",
    "secrets": MEMFD_SECRET,
}


def test_the_package_passes_the_audit(adelie, image):
    done = adelie("audit", "--kernel", image, "--json")
    assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads(done.stdout)["moves"] > 0
    assert adelie("audit", "--kernel", image, "--append=flare=off", "--stops=0").returncode == 3


@pytest.mark.parametrize("flare", ["on", "off"])
def test_what_would_change_the_direct_map_gives_way(testbed, image, flare):
    testbed.boot(str(image), append=f"flare={flare}", qemu_arguments=DIMM.split())
    working = {name for name, test in FEATURES.items() if testbed.server.run(test).status == 0}
    assert working == (set() if flare == "on" else set(FEATURES))
    assert ("memory cannot be added" in testbed.server.run("dmesg").stdout) == (flare == "on")
    testbed.check_kernel_log()


def test_without_flare_the_moves_go_on_after_hibernation(testbed, image, tmp_path):
    with (tmp_path / "swap").open("wb") as file:
        file.truncate(1 << 30)
    disk = ["-drive", f"file={tmp_path / 'swap'},format=raw,if=virtio"]
    testbed.boot(str(image), qemu_arguments=disk)
    before, after = testbed.server.run(HIBERNATE, timeout=600, check=True).stdout.split()
    log = testbed.server.take_log()
    # The kernel's own log went back to the snapshot.
    assert "Image loading done" in "".join(log)
    assert "Image loading done" not in testbed.server.run("dmesg").stdout
    assert int(after) > int(before) + 10
    assert console.find_reports(log) == []


def test_status_fails_if_flare_was_asked_for_and_is_off(testbed, image):
    testbed.boot(str(image), append="flare=on")
    status = testbed.server.put(data_dir("kernel-src") / "tools/adelie-status")
    assert testbed.server.run(["sh", status]).status == 0
    hidden = f"mount -t tmpfs none /sys/kernel && sh {status}"
    assert "FLARE is off in spite of" in testbed.server.run(hidden).stderr
