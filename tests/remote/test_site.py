# SPDX-License-Identifier: GPL-2.0-only
"""What is read from machines, on the saved output of a stock Debian 12 server and of Vagrant."""

import base64
import json
import shlex
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adelie.build import grub
from adelie.core.errors import AdelieError
from adelie.core.paths import data_dir
from adelie.testbed.remote.site import Interface, admit_client, parse_site
from adelie.testbed.remote.ssh import Login
from adelie.testbed.remote.vagrant import parse_logins

DATA = Path(__file__).parent / "data"
SAVED = (DATA / "inspection.json").read_text()
CONNECTION = "10.0.2.2 40000 10.0.2.15 2200\n"
UUID = "ade11e00-0000-4000-8000-000000000002"


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def mount(**changes):
    (saved,) = json.loads(SAVED)["folder_mount"]["filesystems"]
    return {"filesystems": [saved | changes]}


def inspection(path="/srv", **changes):
    hooked = {"custom": encoded(grub.hook(grub.Place(UUID, path)) + "\n")}
    return json.dumps(json.loads(SAVED) | hooked | changes, indent=0)


def test_both_links_and_the_port_carry_over_into_our_kernel():
    routes = [{"gateway": "192.0.2.1", "dev": "wlan0"}, {"gateway": "10.0.2.2", "dev": "enp0s2"}]
    site = parse_site("Welcome!\n" + inspection(routes=routes), CONNECTION, "enp0s3")
    assert site.measured == Interface("52:54:00:ad:05:01", "10.77.5.1", 24, "e1000e")
    assert site.drivers == {"e1000e", "virtio_net"}
    assert site.arguments == (
        "adelie_net=52:54:00:ad:06:01=10.0.2.15/24,52:54:00:ad:05:01=10.77.5.1/24 "
        "adelie_gateway=10.0.2.2 adelie_port=2200"
    )
    assert (site.store.path, site.grubenv.path) == ("/srv", "/boot/grub/grubenv")


def test_the_peers_are_whoever_logged_in_and_the_client():
    site = parse_site(inspection(), CONNECTION, "enp0s3")
    route = "10.77.5.1 via 10.77.6.1 dev eno2 src 10.77.6.9 uid 0 \n    cache \n"
    assert admit_client(site, route).peers == ("10.0.2.2", "10.77.6.9")
    with pytest.raises(AdelieError, match=r"no route to the server's 10\.77\.5\.1"):
        admit_client(site, "RTNETLINK answers: Network is unreachable\n")


def test_the_servers_microcode_is_loaded_ahead_of_our_initramfs(tmp_path):
    for name in ("intel-ucode/06-55-04", "intel-ucode/06-6a-06", "amd-ucode/README"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name[-2:])
    subprocess.run(["sh", data_dir("vms") / "microcode.sh", tmp_path, tmp_path], check=True)
    extract = ["cpio", "--extract", "--to-stdout", "--file", tmp_path / "microcode.cpio"]
    assert subprocess.check_output([*extract, "kernel/x86/microcode/GenuineIntel.bin"]) == b"0406"
    assert subprocess.check_output(extract) == b"0406"

    site = parse_site(inspection(), CONNECTION, None)
    entry = grub.entry("x", grub.Place(UUID, "/k"), [], site.microcode)
    assert "initrd '/srv/microcode.cpio' '/k/initramfs.cpio';" in entry


def test_with_no_name_the_load_goes_the_way_of_ssh():
    assert parse_site(inspection(), CONNECTION, None).measured.address == "10.0.2.15"


def test_paths_are_those_inside_each_file_system():
    changes = {
        "folder_mount": mount(target="/srv", fsroot="/data"),
        "grub_mount": mount(target="/boot", fstype="ext2", uuid="other"),
    }
    site = parse_site(inspection("/data", **changes), CONNECTION, None)
    assert (str(site.store), str(site.grubenv)) == (f"{UUID}:/data", "other:/grub/grubenv")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"folder_mount": mount(source="/dev/mapper/root")}, "directly on an NVMe disk"),
        ({"folder_mount": mount(fstype="xfs")}, r"\(xfs\)"),
        ({"grub_mount": None}, "no Debian GRUB"),
        ({"menu": ""}, "no Debian GRUB"),
        ({"grub_layers": encoded("lvm\n")}, "on lvm, where a one-time boot entry"),
        ({"grub_mount": mount(fstype="btrfs")}, "on btrfs, where a one-time boot entry"),
        ({"custom": ""}, "sudo tee -a /boot/grub/custom.cfg"),
        ({"drivers": {"enp0s3": "e1000e"}}, "enp0s2 is a bridge"),
    ],
)
def test_a_server_that_could_be_stranded_or_mismeasured_is_refused(changes, message):
    with pytest.raises(AdelieError, match=message):
        parse_site(inspection(**changes), CONNECTION, "enp0s3")


@given(st.integers(0, len(SAVED) - 3))
def test_a_cut_inspection_is_an_error(length):
    with pytest.raises(AdelieError, match="Cannot make sense"):
        parse_site(SAVED[:length], CONNECTION, None)


def test_vagrants_machines_are_found():
    logins = parse_logins((DATA / "ssh-config.txt").read_text())
    assert list(logins) == ["server", "client"]
    assert all(login.destination.startswith("10.77.4.") for login in logins.values())
    assert logins["server"].options[-2:] == ("-p", "22")


@given(st.lists(st.text(st.characters(exclude_characters="\0", codec="utf-8")), min_size=1))
def test_arguments_reach_the_far_shell_as_they_are(words):
    line = Login("server", "host").command(["printf", r"%s\0", *words], as_root=False)[-1]
    assert subprocess.check_output(["sh", "-c", line]).decode().split("\0")[:-1] == words


def test_kernel_arguments_are_not_grub_commands():
    arguments = ["a;halt", "it's", "$root"]
    line = grub.entry("x", grub.Place(UUID, "/k"), arguments).splitlines()[2]
    assert shlex.split(line.removesuffix("; then")) == ["if", "linux", "/k/bzImage", *arguments]
    assert "'$root'" in line
