# SPDX-License-Identifier: GPL-2.0-only
"""Debian's out-of-tree drivers, as DKMS builds them from our headers."""

import json

import pytest

from adelie.core.paths import data_dir

from ..adelie.server import eventually
from ..remote.test_packages import DKMS_CONF
from . import packager

pytestmark = [pytest.mark.vm, pytest.mark.slow]

# Its errors are longjmp()s, two of them through calls from the interpreter back into it.
CHANNEL_PROGRAM = """
local caught = 0
for i = 1, 200 do
    local function deep(n) if n == 0 then error("expected") end return deep(n - 1) + 1 end
    local thread = coroutine.create(function() coroutine.yield(i) deep(3) end)
    local _, first = coroutine.resume(thread)
    if first == i and not coroutine.resume(thread) then caught = caught + 1 end
end
assert(zfs.sync.snapshot("tank/sha@taken") == 0)
return caught
"""
# Each level takes over a kilobyte of the kernel's stack, and Lua has to notice in time.
TOO_DEEP = 'local function deeper(text) return text:gsub(".", deeper) end return deeper("x")'
POOL = """
truncate -s 256M /var/tmp/a /var/tmp/b /var/tmp/c
zpool create tank raidz /var/tmp/a /var/tmp/b /var/tmp/c
echo password-of-the-test | zfs create -o encryption=on -o keyformat=passphrase \
    -o pbkdf2iters=100000 tank/secret
zfs create -o checksum=sha256 -o compression=zstd tank/sha
zfs create -o checksum=sha512 -o compression=lz4 tank/long
zfs create -o checksum=blake3 tank/blake
for each in secret sha long blake; do cp -r /usr/share/common-licenses /bin/bash /tank/$each; done
zpool sync
"""
OF_SID = "sed -n '1s/ trixie / sid /p' /etc/apt/sources.list >>/etc/apt/sources.list"


def add_drivers(server, archive):
    server.put(archive)
    server.sh(f"tar -xf /root/{archive.name} -C /usr/lib/modules && depmod")


def moves(server, module):
    return int(server.sh(f"cat /sys/module/{module}/randmod/moves"))


@pytest.fixture(scope="module")
def with_drivers(server, packages):
    add_drivers(server, packager.build_drivers(packages))
    server.sh("modprobe randmod rand_period=5 dormancy=0")
    return server


@pytest.mark.parametrize("package", packager.DRIVERS)
def test_a_driver_loads_and_moves(with_drivers, package):
    server, modules = with_drivers, packager.DRIVERS[package]
    server.sh(f"modprobe --all {' '.join(modules)}")
    states = {m["name"]: m for m in json.loads(server.sh("adelie-status --json || :"))["modules"]}
    for module in modules:
        assert states[module]["state"] == "moving", states[module]
        assert "/updates/" in server.sh(f"modinfo -n {module}")
        eventually(lambda module=module: moves(server, module) > 10)
    assert server.reports() == []


def test_a_zfs_pool_takes_writes_a_channel_program_and_a_scrub(with_drivers):
    server = with_drivers
    server.sh("modprobe zfs")
    before = moves(server, "zfs")
    server.sh(POOL)
    server.sh('echo "$1" >/root/program.lua', CHANNEL_PROGRAM)
    assert json.loads(server.sh("zfs program -j tank /root/program.lua")) == {"return": 200}
    server.sh('echo "$1" >/root/deep.lua', TOO_DEEP)
    assert "C stack overflow" in server.sh("zfs program tank /root/deep.lua 2>&1 || :")
    assert "tank/sha@taken" in server.sh("zfs list -t snapshot")
    server.sh("zpool export tank && echo password-of-the-test | zpool import -ld /var/tmp tank")
    server.sh("for each in /tank/*; do cmp /bin/bash $each/bash; done; zpool scrub -w tank")

    said = server.sh("zpool status tank")
    assert "scrub repaired 0B" in said
    assert "with 0 errors" in said
    assert "No known data errors" in said
    assert moves(server, "zfs") > before + 100
    # A call that longjmp() had left open would keep its mapping for ever.
    eventually(lambda: int(server.sh("cat /sys/module/zfs/randmod/oldest_ms")) < 1000)
    assert (server.status()[0], server.reports()) == (0, [])


def test_an_update_of_the_compiler_is_not_held_back_and_drivers_still_build(
    server, packages, tmp_path
):
    driver = data_dir("benchmark") / "ioctl/driver"
    with packager.packager(packages, driver) as system:
        packager.install_headers(system, packages)
        before = system.run("gcc-14", "--version")
        update = "apt-get -o Acquire::Check-Valid-Until=false update"
        system.run("sh", "-ec", f"{OF_SID}; {update}", online=True)
        system.run(*packager.INSTALL, "--no-remove", "gcc-14", "g++-14", online=True)
        assert system.run("gcc-14", "--version") != before

        system.run("cp", "-r", driver, "/usr/src/null_ioctl-1")
        system.path("/usr/src/null_ioctl-1/dkms.conf").write_text(DKMS_CONF)
        system.run("sh", "-c", "dkms install null_ioctl/1 -k $(ls /lib/modules)")
        assert list(system.path("/var/cache/adelie-plugin").glob("*/adelie_plugin.so"))
        add_drivers(server, packager.export_drivers(system, tmp_path / "updated.tar"))

    server.sh("modprobe null_ioctl")
    eventually(lambda: moves(server, "null_ioctl") > 0)
    assert server.sh("cat /sys/module/null_ioctl/randmod/state").split()[0] in ("moving", "dormant")
