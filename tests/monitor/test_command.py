# SPDX-License-Identifier: GPL-2.0-only
"""`adelie monitor` on real kernels, and the crate's own tests."""

import json
import os
import subprocess

import pytest

from adelie.build.crate import cargo, open_crate
from adelie.defences.adelie.gadgets.unpack import open_elf
from adelie.defences.monitor.build import build_monitor, build_shuffle_table
from adelie.defences.monitor.loader import Loader, Method
from adelie.defences.monitor.microvm import run_microvm

pytestmark = pytest.mark.vm

SMALL = "fgkaslr-small"
LOAD = "load small/vmlinux --memory 256 --out out"
RELOCS = "--relocs small/vmlinux.relocs"


@pytest.fixture
def monitor(testbed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "small").symlink_to(testbed.built(SMALL).folder)
    (tmp_path / "vanilla").symlink_to(testbed.built("vanilla").folder)
    (tmp_path / "table").symlink_to(build_shuffle_table(testbed.built(SMALL)))
    program = build_monitor()
    return lambda line: subprocess.run(
        [program, *line.split()], capture_output=True, text=True, timeout=60
    )


def test_the_crate_passes_its_own_tests():
    with open_crate("monitor") as crate:
        cargo(crate, "test", failure="The monitor's tests fail.")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"load cut --memory 256 --out out {RELOCS}", "cut: the kernel is truncated"),
        (f"load small/bzImage --memory 256 --out out {RELOCS}", "is a bzImage"),
        (f"load small/config --memory 256 --out out {RELOCS}", "not an ELF file"),
        (f"load /bin/sh --memory 256 --out out {RELOCS}", "not an x86-64 Linux vmlinux"),
        (f"load absent --memory 256 --out out {RELOCS}", "absent: No such file"),
        (f"load pipe --memory 256 --out out {RELOCS}", "pipe: it is not an ordinary file"),
        (f"load small/vmlinux --memory 30 --out out {RELOCS}", "too little memory"),
        (f"load small/vmlinux --memory 1 --out out {RELOCS}", "too little memory"),
        (f"load small/vmlinux --memory 48 --initrd cut --out out {RELOCS}", "too little memory"),
        (LOAD, "carries no relocations"),
        (f"{LOAD} --relocs vanilla/vmlinux.relocs", "relocations are from another build"),
        (f"{LOAD} --relocs cut.relocs", "they end before the kernel's code does"),
        (f"{LOAD} --relocs table", "relocations are truncated or damaged"),
        (f"{LOAD} {RELOCS} --shuffle small/vmlinux.map", "table is truncated or damaged"),
        (f"{LOAD} {RELOCS} --initrd out", "out: it is named twice"),
        (f"{LOAD} {RELOCS} --symbols out", "out: it is named twice"),
        (f"{LOAD} {RELOCS} --initrd pipe", "pipe: it is not an ordinary file"),
        (f"load small/vmlinux --memory 256 {RELOCS} --symbols out -o no/out", "no/out: No such"),
        (
            "load vanilla/vmlinux --relocs vanilla/vmlinux.relocs --shuffle table "
            "--memory 256 --out out",
            "table is from another build",
        ),
        ("plan small/vmlinux small/vmlinux.map --out out", "relocations have been stripped"),
        ("plan small/vmlinux.unstripped small/System.map --out out", "is no link map"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing_to_boot(monitor, tmp_path, line, cause):
    (tmp_path / "cut").write_bytes((tmp_path / "small/vmlinux").read_bytes()[: 12 << 20])
    (tmp_path / "cut.relocs").write_bytes((tmp_path / "small/vmlinux.relocs").read_bytes()[:-400])
    (tmp_path / "out").write_text("earlier")
    os.mkfifo(tmp_path / "pipe")
    before = set(tmp_path.iterdir())

    done = monitor(line)

    assert (done.returncode, done.stdout) == (1, "")
    assert cause in done.stderr
    assert "\nNext: " in done.stderr
    assert (tmp_path / "out").read_text() == "earlier"
    assert set(tmp_path.iterdir()) == before


def test_a_seed_gives_the_same_bytes_in_a_private_file(monitor, tmp_path):
    def load(options):
        layout = json.loads(monitor(f"{LOAD} {RELOCS} --shuffle table {options}").stdout)
        return layout["seed"], (tmp_path / "out").read_bytes()

    seed, image = load("")
    assert load(f"--seed {seed}") == (seed, image)
    assert load("")[1] != image
    assert (tmp_path / "out").stat().st_mode & 0o777 == 0o600

    (tmp_path / "out").rename(tmp_path / "public").chmod(0o644)
    (tmp_path / "out").symlink_to("public")
    assert load(f"--seed {seed}") == (seed, image)
    assert (tmp_path / "public").stat().st_mode & 0o777 == 0o600


def test_a_file_behind_a_link_survives_a_write_that_fails(monitor, tmp_path):
    (tmp_path / "earlier").write_text("earlier")
    (tmp_path / "out").symlink_to("earlier")
    done = subprocess.run(
        ["prlimit", "--fsize=4096", build_monitor(), *f"{LOAD} {RELOCS}".split()],
        capture_output=True,
        text=True,
        restore_signals=False,  # Python ignores SIGXFSZ, so the write fails as on a full disk.
    )
    assert (done.returncode, "File too large" in done.stderr) == (1, True)
    assert (tmp_path / "earlier").read_text() == "earlier"


def test_a_kernel_unpacked_from_a_bzimage_carries_its_relocations(monitor, adelie, tmp_path):
    with open_elf(tmp_path / "small/bzImage") as unpacked:
        (tmp_path / "unpacked").write_bytes(unpacked.read())
    done = adelie("monitor", "load", "unpacked", "--memory=256", "--seed=2a", "-o", "from-bzimage")
    assert done.returncode == 0, done.stderr
    monitor(f"{LOAD} {RELOCS} --seed 2a")
    assert (tmp_path / "from-bzimage").read_bytes() == (tmp_path / "out").read_bytes()


def test_a_guest_with_less_memory_than_the_loader_was_told_does_not_boot(
    monitor, testbed, initramfs, tmp_path
):
    layout = json.loads(
        monitor(f"load small/vmlinux {RELOCS} --memory 2048 --seed 1 -o out").stdout
    )
    assert int(layout["physical_base"], 16) > 64 << 20
    loader = Loader(testbed.built(SMALL), Method.DIRECT)
    loader.file = tmp_path / "out"
    boot = run_microvm(loader, initramfs(SMALL, ""), testbed.accelerator(), memory_mib=64)
    assert boot.marks == {}
    assert "the kernel is not in this guest's free memory" in boot.console[0]
