# SPDX-License-Identifier: GPL-2.0-only
"""The Vagrant workflow on libvirt, in namespaces of its own, and the VirtualBox box."""

import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path
from xml.etree import ElementTree

import pytest

from adelie.build import box
from adelie.core import process
from adelie.core.paths import data_root
from adelie.results import store
from adelie.testbed.remote.ssh import Login

from ..adelie.server import eventually
from ..bench.test_experiments import FIGURES
from . import stock

pytestmark = [pytest.mark.vm, pytest.mark.slow]

HERE = Path(__file__).parent
SMALLEST = (
    "REPEATS = 1\nPERIODS_MS = [20]\nCONCURRENCY = [1]\nFILE_SIZES = [512]\nTESTBED = 'auto'\n"
)


@pytest.fixture
def environment(tmp_path):
    ours = {"VAGRANT_HOME": tmp_path / "home", "VAGRANT_DOTFILE_PATH": tmp_path / "machines"}
    return os.environ | ours | {"VAGRANT_CWD": data_root(), "VAGRANT_CHECKPOINT_DISABLE": "1"}


@pytest.fixture
def inside(tmp_path, environment, adelie):
    """Runs a command beside a libvirtd that has no way out. Everything in there ends with it."""
    assert os.geteuid() == 0, "libvirt's networks need root"
    assert adelie("build", "vanilla", "pic", "kaslr").returncode == 0  # This needs the network.
    spaces = ["--net", "--mount", "--pid"]
    command = ["unshare", *spaces, "--kill-child", "--mount-proc", HERE / "libvirt.sh", tmp_path]
    with subprocess.Popen(process.tied_to_thread(command, "KILL")) as unshare:
        try:
            eventually(lambda: Path(f"/proc/{unshare.pid}/root/run/libvirt/libvirt-sock").exists())
            first = Path(f"/proc/{unshare.pid}/task/{unshare.pid}/children").read_text().strip()

            def run(*words):
                enter = ["nsenter", "--target", first, *spaces, "env", "--chdir", tmp_path]
                done = subprocess.run(
                    [*enter, *words],
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    text=True,
                )
                assert done.returncode == 0, done.stdout
                return done.stdout

            yield run
        finally:
            unshare.kill()


def test_up_benchmark_plots_reload_and_destroy(inside, adelie_command, tmp_path):
    inside("vagrant", "up", "--provider=libvirt")
    listening = [line.split()[3] for line in inside("ss", "-Hltn").splitlines()]
    assert [place for place in listening if not place.startswith(("127.", "10.77.4.1:"))] == []

    (tmp_path / "config.py").write_text(Path(adelie_command[2]).read_text() + SMALLEST)
    said = inside(sys.executable, data_root() / "benchmark.py")
    assert "Using the Vagrant machines, on libvirt." in said
    run = store.load(store.find(tmp_path / "results"))
    assert not run.missing()
    timed = [boot for boot in run.boots if boot.clock == "wall"]
    assert all(boot.command_line.startswith("BOOT_IMAGE=/store/kernels/") for boot in timed)
    set_ups = {(b.kernel, b.mitigations["spectre_v2"][:10]) for b in timed if "spectre" in b.append}
    assert set_ups == {(k, m) for k in ("vanilla", "pic") for m in ("Vulnerable", "Mitigation")}

    inside(sys.executable, data_root() / "plots.py")
    assert {path.stem for path in tmp_path.glob("plots/*.pdf")} == set(FIGURES.split())

    inside("vagrant", "ssh", "server", "-c", "boot-once kaslr")
    inside("vagrant", "reload")
    said = inside("vagrant", "ssh", "server", "-c", "uname -r; findmnt -no SOURCE /work")
    assert "-KASLR" in said
    assert "/dev/nvme0n1" in said

    inside("vagrant", "destroy", "--force")
    assert [p.name for p in tmp_path.glob("var/lib/libvirt/images/*") if "box" not in p.name] == []


def test_vagrant_accepts_the_virtualbox_block(environment):
    command = ["ruby", HERE / "validate.rb", data_root()]
    report = json.loads(subprocess.check_output(command, env=environment).splitlines()[-1])
    assert list(report) == ["server", "client"]
    for machine in report.values():
        assert machine["class"] == "VagrantPlugins::ProviderVirtualBox::Config"
        assert (machine["errors"], machine["forwarded"]) == ([], ["127.0.0.1"])
    assert any("--controller NVMe" in command for command in report["server"]["commands"])


def test_the_virtualbox_disk_boots_on_the_hardware_that_it_will_get(settings, tmp_path):
    with tarfile.open(box.build_box("virtualbox", settings)) as archive:
        archive.extractall(tmp_path)
    (reference,) = ElementTree.parse(tmp_path / "box.ovf").findall("{*}References/{*}File")
    (name,) = [value for key, value in reference.items() if key.endswith("href")]
    os.truncate(os.open(tmp_path / "scratch", os.O_CREAT | os.O_WRONLY), 1 << 30)
    hardware = [
        *["-drive", f"file={tmp_path / name},format=vmdk,if=none,id=disk,snapshot=on"],
        *["-drive", f"file={tmp_path}/scratch,format=raw,if=none,id=scratch"],
        *["-device", "ide-hd,drive=disk", "-device", "nvme,drive=scratch,serial=any"],
        *["-device", "e1000,netdev=control,romfile=", "-netdev", "hubport,id=link,hubid=0"],
        *["-device", f"e1000-82545em,netdev=link,mac={box.ROLES['server'].mac},romfile="],
    ]
    with stock.qemu(tmp_path, "box", *hardware) as port:
        login = Login("server", "127.0.0.1", ("-F", "none", "-p", str(port)))
        eventually(lambda: login.ours().ask("echo up"), stock.BOOT_SECONDS)
        said = login.ours().run("cat /proc/cmdline; hostname; findmnt -no SOURCE /work")
        assert said.startswith("BOOT_IMAGE=/boot/vanilla/bzImage ")
        assert said.endswith("\nserver\n/dev/nvme0n1[/work]\n")
        assert "::" not in login.ours().run("cut -d: -f1-3 /etc/shadow")
