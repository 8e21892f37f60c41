# SPDX-License-Identifier: GPL-2.0-only
"""The VirtualBox box, on Debian sid's VirtualBox with no kernel driver.

Vagrant refuses a VirtualBox without its driver, and Debian's Vagrant is too old for this one. So
Vagrant reads the Vagrantfile in one system, and the test makes the calls in another.
"""

import json
import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from adelie.build import box
from adelie.core import process
from adelie.core.paths import cache_dir
from adelie.settings import Settings
from adelie.testbed.moving import moving, read_stats
from adelie.testbed.remote.ssh import Login
from adelie.testbed.remote.vagrant import Pair, VagrantTestbed

from .. import roots
from ..adelie.server import eventually
from . import workstation
from .system import System, running

pytestmark = [pytest.mark.vm, pytest.mark.slow]

BOOT_SECONDS = 1800
START = "VirtualBoxVM --startvm server --driverless --execute-all-in-rem --no-startvm-errormsgbox"
# An internal network needs the driver too.
WITHOUT_DRIVER = """--vm-execution-engine recompiler --nic2 generic --nicgenericdrv2 UDPTunnel
    --nicproperty2 dest=127.0.0.1 --nicproperty2 sport=10001 --nicproperty2 dport=10002"""


@pytest.fixture(scope="module")
def virtualbox(tmp_path_factory: pytest.TempPathFactory) -> Iterator[System]:
    packages = ["virtualbox-qt", "xauth", "xvfb"]
    root = roots.debian_root("virtualbox", "sid", packages, "--components=main,contrib")
    with running(root, tmp_path_factory.mktemp("virtualbox"), cache_dir()) as system:
        yield system


@pytest.fixture
def host(tmp_path: Path, settings: Settings) -> Iterator[System]:
    with workstation.workstation("trixie", tmp_path, settings) as system:
        yield system


def pose(host: System, vagrant: str, virtualbox: str | None) -> None:
    """Have Vagrant give this version, and `VBoxManage --version` print this."""
    (version,) = host.path("/usr/lib").glob("*/rubygems-integration/*/gems/vagrant-2*/version.txt")
    version.write_text(vagrant)
    if virtualbox is not None:
        program = host.path("/usr/local/bin/VBoxManage")
        program.write_text(f"#!/bin/sh\necho {shlex.quote(virtualbox)}\n")
        program.chmod(0o755)


def refusal(host: System, *command: str) -> str:
    status, said = host.attempt(*command)
    assert status != 0
    assert "\nNext: " in said
    assert not host.path(".venv").exists(), "set-up has begun"
    return said


@pytest.mark.parametrize(
    ("vagrant", "version", "causes"),
    [
        ("2.4.9", "7.1.12r169651", ["VirtualBox 7.1.12 is too old"]),
        ("2.4.8", "WARNING: 1.2.3\n7.2.0r170228", ["Vagrant 2.4.8 is too old"]),
        ("2.4.10", "6.1.50_Ubuntur161033", ["VirtualBox 6.1.50 is too old"]),
        ("2.3.7", "7.0.26r168464", ["VirtualBox 7.0.26 is too old", "Vagrant 2.3.7 is too old"]),
        ("2.4.9", "cannot load a library", ["gave no version.\n  | cannot load a library"]),
        ("2.4.9", None, ["VBoxManage is not on PATH"]),
    ],
)
def test_versions_are_checked_before_anything_is_built(
    host: System, vagrant: str, version: str | None, causes: list[str]
) -> None:
    pose(host, vagrant, version)
    said = refusal(host, "vagrant", "up", "--provider=virtualbox")
    assert all(cause in said for cause in causes)
    assert said.count("too old") == "".join(causes).count("too old")


def test_versions_are_checked_however_virtualbox_is_chosen(host: System) -> None:
    pose(host, "2.4.9", "7.0.26r168464")
    cause = "VirtualBox 7.0.26 is too old"
    assert cause in refusal(host, "vagrant", "up", "server", "--provider", "virtualbox")
    for variable in ("VAGRANT_DEFAULT_PROVIDER", "VAGRANT_PREFERRED_PROVIDERS"):
        assert cause in refusal(host, "env", f"{variable}=virtualbox", "vagrant", "up")

    host.run("install", "-D", "/dev/null", ".vagrant/machines/server/virtualbox/id")
    assert cause in refusal(host, "vagrant", "up")
    host.run("rm", "-r", ".vagrant")
    host.run("dpkg", "--remove", "vagrant-libvirt")
    assert cause in refusal(host, "vagrant", "up")


@pytest.fixture
def machines(host: System, virtualbox: System, settings: Settings) -> dict[str, Any]:
    """What Vagrant makes of the Vagrantfile at `up`. One CPU is the fastest to emulate."""
    box.build_box("virtualbox", settings)  # This needs the network.
    host.run("make", "setup", online=True)
    workstation.configure(host, settings, SERVER_CPUS=1)
    pose(host, "2.4.9", virtualbox.run("VBoxManage", "--version"))
    said = host.run("ruby", "tests/remote/validate.rb", ".", "up", "--provider=virtualbox")
    virtualbox.run("mkdir", "-p", f"{host.folder}/.vagrant")
    return json.loads(said.splitlines()[-1])


def make(virtualbox: System, name: str, machine: dict[str, Any]) -> None:
    """Import the box and set its NICs as Vagrant does, and make the Vagrantfile's own calls."""
    (ssh,), (link,) = machine["networks"]["forwarded_port"], machine["networks"]["private_network"]
    assert ssh["host_ip"] == "127.0.0.1"
    nics = f"""--nictype1 {machine["nic_type"]}
        --natpf1 ssh,tcp,{ssh["host_ip"]},{ssh["host"]},,{ssh["guest"]}
        --nic2 intnet --intnet2 {link["virtualbox__intnet"]} --cableconnected2 on
        --nictype2 {link["nic_type"]} --macaddress2 {link["mac"]}"""
    virtualbox.run("VBoxManage", "import", "/box/box.ovf", "--vsys", "0", "--vmname", name)
    virtualbox.run("VBoxManage", "modifyvm", name, *nics.split())
    for command in machine["commands"] * 2:  # Each start repeats them.
        virtualbox.run("VBoxManage", *command)


def test_the_box_boots_and_a_driver_moves(
    virtualbox: System,
    machines: dict[str, Any],
    settings: Settings,
    tmp_path: Path,
    monkeypatch: pytest.MonkeyPatch,
) -> None:
    virtualbox.run("mkdir", "/box")
    virtualbox.run("tar", "-C", "/box", "-xf", box.build_box("virtualbox", settings))
    assert list(machines) == ["server", "client"]
    for name, machine in machines.items():
        assert machine["class"] == "VagrantPlugins::ProviderVirtualBox::Config"
        assert machine["errors"] == []
        make(virtualbox, name, machine)
        virtualbox.run("VBoxManage", "unregistervm", name, "--delete")
    assert virtualbox.run("find", "/root", "/srv", "-name", "*.vmdk", "-o", "-name", "*.vdi") == ""

    make(virtualbox, "server", machines["server"])
    virtualbox.run("VBoxManage", "modifyvm", "server", *WITHOUT_DRIVER.split())
    virtualbox.start("xvfb-run", *START.split())

    # The forwarded port is on the system's own loopback.
    enter = f"{process.which('nsenter')} --target={virtualbox.first_process} --net"
    (tmp_path / "ssh").write_text(f'#!/bin/sh\nexec {enter} {process.which("ssh")} "$@"\n')
    (tmp_path / "ssh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    port = machines["server"]["networks"]["forwarded_port"][0]["host"]
    login = Login("server", "127.0.0.1", ("-F", "none", "-p", str(port), "-oConnectTimeout=120"))
    eventually(lambda: login.ours().ask("echo up"), BOOT_SECONDS)
    said = login.ours().run("cat /proc/cmdline; hostname; findmnt -no SOURCE /work")
    assert said.startswith("BOOT_IMAGE=/boot/vanilla/bzImage ")
    assert said.endswith("\nserver\n/dev/nvme0n1[/work]\n")
    assert "::" not in login.ours().run("cut -d: -f1-3 /etc/shadow")
    console = virtualbox.path("/srv/adelie-lts/.vagrant/server.console").read_text(errors="replace")
    assert " 1/1 ports implemented" in console

    patient = settings.model_copy(update={"reboot_timeout_s": BOOT_SECONDS})
    with VagrantTestbed(patient, Pair("virtualbox", {"server": login})) as testbed:
        testbed.boot("kaslr")
        server, driver = testbed.server, testbed.nic_driver()
        # The agent's own traffic goes through the driver meanwhile.
        assert (
            server.run("realpath /sys/class/net/eth*/device/driver").stdout.count("/e1000\n") == 2
        )
        with moving(server, [driver], 200):
            eventually(
                lambda: int(server.run(f"cat /sys/module/{driver}/randmod/moves").stdout) >= 10, 300
            )
        stats = read_stats(server)
        assert stats["retired"] == stats["freed"] >= 10
        testbed.check_kernel_log()
