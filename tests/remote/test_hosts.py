# SPDX-License-Identifier: GPL-2.0-only
"""A run on two machines that config.py alone names, and what can go wrong with it."""

import subprocess
from pathlib import Path

import pytest

from adelie.configfile import load_settings
from adelie.core.errors import GuestError
from adelie.results import store
from adelie.testbed import open_testbed

from . import stock

pytestmark = [pytest.mark.vm, pytest.mark.slow]

FOLDER = "/srv/adelie"
# What Debian itself writes as it boots, and what GRUB's one-time entry lives in
CHANGED = (
    "find / -xdev -type f -newer /root/start ! -path '/var/*' ! -path '/srv/adelie/*' "
    "! -path /etc/machine-id ! -path '/etc/.*'"
)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    with stock.machines(folder, "server", "client") as (server, client):
        yield folder, server, client


@pytest.fixture
def configure(lab, adelie_command, tmp_path):
    def write(**changes):
        values = {
            "TESTBED": "hosts",
            "HOSTNAME": "server",
            "CLIENT_HOSTNAME": "client",
            "ETH_NAME": "enp0s3",
            "HOST_FOLDER": FOLDER,
            "SSH_OPTIONS": ["-F", str(lab[0] / "ssh_config")],
            "REPEATS": 1,
            "PERIODS_MS": [20],
            "CONCURRENCY": [2],
            "FILE_SIZES": [512],
        }
        lines = [f"{name} = {value!r}\n" for name, value in (values | changes).items()]
        (tmp_path / "config.py").write_text(Path(adelie_command[2]).read_text() + "".join(lines))
        return tmp_path / "config.py"

    return write


@pytest.fixture
def bench(configure, adelie_command, tmp_path):
    def run(*tests, **changes):
        command = [adelie_command[0], "--config", configure(**changes), "bench", *tests]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"HOSTNAME": f"ssh://127.0.0.1:{stock.free_port()}"}, "Connection refused"),
        ({"CLIENT_HOSTNAME": "server"}, "HOSTNAME is the client or this machine"),
        ({"HOST_FOLDER": "/etc"}, "/etc holds other files"),
        ({"HOST_FOLDER": "/tmp/adelie"}, "Users other than root can change /tmp"),
        ({"HOST_FOLDER": "/run/adelie"}, "directly on an NVMe disk"),
        ({"ETH_NAME": "enp0s33"}, "Did you mean enp0s3?"),
    ],
    ids=["unreachable", "one machine", "full folder", "open folder", "no NVMe", "no interface"],
)
def test_what_cannot_work_is_refused_before_any_reboot(lab, bench, changes, message):
    before = lab[1].boot_id()
    done = bench("NVME", **changes)
    assert (done.returncode, message in done.stderr) == (1, True), done.stderr
    assert lab[1].boot_id() == before


@pytest.fixture
def hooked(lab, bench):
    """The server, after the one step that the user is told to take."""
    server = lab[1]
    if not server.sh("cat /boot/grub/custom.cfg 2>/dev/null || :"):
        (command,) = [line[4:] for line in bench("NVME").stderr.splitlines() if "sudo tee" in line]
        server.sh(command, as_root=False)
    return server


def test_a_run_writes_in_its_folder_alone_and_ends_on_the_hosts_kernel(
    lab, hooked, bench, tmp_path
):
    server, client = hooked, lab[2]
    own_kernel, client_boot = server.sh("uname -r; touch /root/start"), client.boot_id()
    client.sh("touch /root/start")

    done = bench("APACHE", "MYSQL")
    assert done.returncode == 0, done.stderr
    assert "Using the hosts server and client." in done.stderr
    run = store.load(store.find(tmp_path / "results"))
    assert not run.missing()
    timed = {(boot.kernel, boot.accelerator) for boot in run.boots if boot.clock == "wall"}
    assert timed == {("vanilla", "tcg"), ("kaslr", "tcg")}
    assert all(s.moves["e1000e"] > 10 for s in run.samples if s.variant == "20ms")

    assert not any("10.77.5.1" in boot.command_line for boot in run.boots)

    assert (server.sh("uname -r"), client.boot_id()) == (own_kernel, client_boot)
    assert "recovery" not in server.sh("dmesg | grep EXT4")
    assert (server.sh(CHANGED), client.sh(CHANGED)) == ("/boot/grub/grubenv\n", "")


def test_the_server_answers_two_machines_and_the_client_runs_nothing_as_root(hooked, configure):
    with open_testbed(load_settings(configure())) as testbed:
        testbed.boot("vanilla", client=True)
        routes = testbed.server.run("ip route", check=True).stdout.splitlines()
        assert [route.split()[0] for route in routes] == ["10.0.2.2", "10.77.5.2"]
        assert testbed.client.run(["id", "-un"]).stdout == "nobody\n"


def test_a_kernel_that_panics_does_not_strand_the_host(hooked, configure):
    own_kernel = hooked.sh("uname -r").strip()
    with (
        open_testbed(load_settings(configure())) as testbed,
        pytest.raises(GuestError, match=f"came back with {own_kernel}, its default kernel"),
    ):
        testbed.boot("vanilla", append="rdinit=/missing")


def test_a_host_that_stays_away_is_reported_and_returns_by_itself(hooked, configure):
    before = hooked.boot_id()
    with (
        open_testbed(load_settings(configure(REBOOT_TIMEOUT_S=30))) as testbed,
        pytest.raises(GuestError, match="did not come back within 30 s"),
    ):
        testbed.boot("vanilla", append="adelie_port=23")
    hooked.wait(before)
