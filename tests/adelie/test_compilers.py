# SPDX-License-Identifier: GPL-2.0-only
"""The series and the plugin under each GCC that Debian carries, which only sid has together."""

import shutil
import subprocess

import pytest

from adelie.build.workspace import open_workspace

from .. import roots
from .server import HERE, assert_features_work_while_moving

pytestmark = [pytest.mark.vm, pytest.mark.slow]

VERSIONS = range(12, 17)
PACKAGES = ["bc", "bison", "flex", "g++", "libc6-dev", "libelf-dev", "libssl-dev", "make", "perl"]
PACKAGES += [f"gcc-{version}-plugin-dev" for version in VERSIONS]


@pytest.fixture(scope="module")
def sid():
    return roots.debian_root("compilers", "sid", PACKAGES)


def objects_of(recipe):
    """Those whose source the series add or change, but for programs that run on the host."""
    sources = [name for name in recipe.changed_files() if name.endswith((".c", ".S"))]
    return [f"{name[:-2]}.o" for name in sources if not name.startswith(("scripts/", "tools/"))]


@pytest.mark.parametrize("version", VERSIONS)
def test_the_series_compiles_and_the_plugin_makes_a_module_move(server, sid, tmp_path, version):
    recipe = server.testbed.built("kaslr").recipe
    shutil.copytree(HERE / "probe", tmp_path / "probe")
    (tmp_path / "obj").mkdir()
    with open_workspace(recipe) as ours:
        for name in (".config", "Module.symvers"):
            shutil.copy(ours.objects / name, tmp_path / "obj")
        objects = [name for name in objects_of(recipe) if (ours.objects / name).exists()]
        assert "arch/x86/adelie/core.o" in objects

        enter = ["bwrap", "--ro-bind", sid, "/", "--dev", "/dev", "--proc", "/proc"]
        enter += ["--bind", tmp_path, "/tmp", "--ro-bind", ours.source, "/mnt", "--unshare-net"]
        make = ["make", "-s", "-j2", "-C", "/mnt", "O=/tmp/obj", f"CC=gcc-{version}"]
        for targets in (["olddefconfig", "modules_prepare"], objects, ["M=/tmp/probe", "modules"]):
            done = subprocess.run(
                [*enter, *make, *targets], env={"PATH": "/usr/bin"}, capture_output=True, text=True
            )
            assert done.returncode == 0, done.stderr
            assert [s for s in done.stderr.splitlines() if "adelie" in s and "warning" in s] == []

    server.sh("rmmod adelie_probe adelie_peer")
    for module in tmp_path.glob("probe/*.ko"):
        assert b") %d." % version in module.read_bytes()  # GCC's own note
        server.guest.put(module)
    server.sh("insmod adelie_peer.ko && insmod adelie_probe.ko")
    assert_features_work_while_moving(server)
