# SPDX-License-Identifier: GPL-2.0-only
"""Patched Firecracker, in a guest to which QEMU gives AMD's virtualization.

FIRECRACKER_TREE names a clone of it, and FIRECRACKER_TARGET a target other than the usual one.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from adelie.build.initramfs import busybox, pack
from adelie.defences.monitor.build import build_shuffle_table
from adelie.defences.monitor.firecracker import SANDBOXED_TARGET, build_firecracker
from adelie.testbed import console
from adelie.testbed.machine import qemu
from adelie.tools import tools
from adelie.tools.packages import package_set
from adelie.tools.unpack import unpack

SMALL, BOOTS = "fgkaslr-small", 20
LINKED_DIRECT_MAP = 0xFFFF888000000000
CONFIG = """{
  "boot-source": {"kernel_image_path": "/$2", "initrd_path": "/initrd",
                  "boot_args": "console=ttyS0 loglevel=5 reboot=t panic=-1 no_timer_check $3"},
  "machine-config": {"vcpu_count": 1, "mem_size_mib": 2048}, "drives": []
}"""
INIT = """#!/busybox sh
/busybox mount -t devtmpfs dev /dev
for module in /modules/*; do /busybox insmod $module; done
boot() {{
  echo "{config}" >/config
  echo "=== $1"
  /busybox timeout 300 /firecracker --no-api --config-file /config </dev/null 2>&1
}}
for i in $(/busybox seq {boots}); do boot kaslr kaslr; boot fgkaslr fgkaslr; done
boot plain plain; boot nokaslr fgkaslr nokaslr; boot mem fgkaslr mem=64M; boot cut cut
/busybox reboot -f
"""


def needs_a_tree(test):
    return pytest.mark.firecracker(pytest.mark.slow(pytest.mark.vm(test)))


def add_kvm(root, debian):
    """Debian's modules, in the order in which they have to be loaded"""
    (release,) = (debian / "usr/lib/modules").iterdir()
    (root / "modules").mkdir()
    for number, name in enumerate(["irqbypass", "kvm", "ccp", "kvm-amd"]):
        for packed in release.rglob(f"{name}.ko.xz"):
            copy = shutil.copy(packed, root / "modules" / f"{number}.ko.xz")
            tools().run(["xz", "--decompress", copy], failure=name)


@pytest.fixture(scope="module")
def boots(testbed, initramfs, tmp_path_factory):
    """The console of each of Firecracker's runs, by its kind"""
    folder = tmp_path_factory.mktemp("firecracker")
    root, debian, kernel = folder / "root", folder / "debian", testbed.built(SMALL)
    (root / "dev").mkdir(parents=True)
    target = os.environ.get("FIRECRACKER_TARGET") or SANDBOXED_TARGET
    build_firecracker(Path(os.environ["FIRECRACKER_TREE"]), root / "firecracker", target)
    linked = subprocess.run(["ldd", root / "firecracker"], capture_output=True, text=True).stdout
    for library in map(Path, re.findall(r"(/\S+) \(0x", linked)):
        (root / library.parent.relative_to("/")).mkdir(parents=True, exist_ok=True)
        shutil.copy(library, root / library.relative_to("/"))

    files = [
        kernel.folder / "vmlinux",
        kernel.folder / "vmlinux.relocs",
        build_shuffle_table(kernel),
    ]
    for count, name in enumerate(["plain", "kaslr", "fgkaslr"], 1):
        (root / name).write_bytes(b"".join(file.read_bytes() for file in files[:count]))
    (root / "cut").write_bytes(files[0].read_bytes()[:-100])
    shutil.copy(initramfs(SMALL, "/busybox insmod /witness.ko"), root / "initrd")
    shutil.copy(busybox(), root)
    unpack(package_set("linux-image").files(), debian)
    add_kvm(root, debian)
    (root / "init").write_text(INIT.format(config=CONFIG.replace('"', '\\"'), boots=BOOTS))
    (root / "init").chmod(0o755)

    command = [qemu(), "-nodefaults", "-no-reboot", "-display", "none", "-serial", "stdio"]
    command += ["-accel", "tcg", "-cpu", "EPYC,+svm,+npt", "-m", "3072"]
    command += [
        "-kernel",
        next(debian.glob("boot/vmlinuz-*")),
        "-initrd",
        pack(root, folder / "cpio"),
    ]
    command += ["-append", "console=ttyS0 quiet panic=-1 mitigations=off"]
    output = subprocess.run(command, input=b"", capture_output=True, timeout=3600).stdout
    (folder / "console").write_bytes(output)
    found = {}
    for run in "\n".join(console.clean_lines(output)).split("=== ")[1:]:
        kind, _, text = run.partition("\n")
        found.setdefault(kind, []).append(text)
    return found


@needs_a_tree
@pytest.mark.parametrize("kind", ["kaslr", "fgkaslr"])
def test_each_boot_has_its_own_layout(boots, reported, kind):
    guests = list(map(reported, boots[kind]))
    assert [each.get("read_mapped") for each in guests] == [0] * BOOTS
    assert not any(console.find_reports(text.splitlines()) for text in boots[kind])
    for name in ("schedule", "physical_schedule", "direct_map", "module"):
        places = len({each[name] for each in guests})
        print(f"{kind}: {places} places of {name} in {BOOTS} boots")
        assert places > BOOTS // 2
    distances = len({each["kfree"] - each["vfree"] for each in guests})
    assert distances > BOOTS // 2 if kind == "fgkaslr" else distances == 1


@needs_a_tree
@pytest.mark.parametrize("kind", ["plain", "nokaslr"])
def test_another_kernel_boots_as_before_and_the_log_says_so(boots, reported, linked, testbed, kind):
    (text,) = boots[kind]
    assert "does not randomize the kernel" in text
    assert reported(text)["schedule"] == linked(testbed.built(SMALL))["schedule"]
    assert reported(text)["direct_map"] == LINKED_DIRECT_MAP


@needs_a_tree
@pytest.mark.parametrize(
    ("kind", "cause"), [("mem", "can honour mem=64M"), ("cut", "is truncated")]
)
def test_what_would_lose_its_protection_does_not_boot(boots, reported, kind, cause):
    (text,) = boots[kind]
    assert cause in text
    assert reported(text) == {}


def test_another_folder_is_refused(adelie, tmp_path):
    done = adelie("firecracker", tmp_path)
    assert done.returncode == 1
    assert "is not a Firecracker tree" in done.stderr


@pytest.mark.vm
def test_a_tree_that_the_patch_does_not_fit_is_refused_and_left_alone(adelie, tmp_path):
    builder = tmp_path / "tree/src/vmm/src/builder.rs"
    builder.parent.mkdir(parents=True)
    builder.write_text("fn main() {}\n")
    done = adelie("firecracker", tmp_path / "tree")
    assert done.returncode == 1
    assert "patch does not fit" in done.stderr
    assert [path for path in (tmp_path / "tree").rglob("*") if path.is_file()] == [builder]
