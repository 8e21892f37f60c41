# SPDX-License-Identifier: GPL-2.0-only
"""`make setup` and `adelie doctor` name what a host lacks in its own terms."""

import os
import shutil
import subprocess
import sys

import pytest

from adelie import doctor
from adelie.core.paths import data_root
from adelie.tools import tools

HOSTS = {
    "debian": {"ID": "debian"},
    "ubuntu": {"ID": "ubuntu", "ID_LIKE": "debian"},
    "fedora": {"ID": "fedora"},
    "alma": {"ID": "almalinux", "ID_LIKE": "rhel centos fedora"},
    "arch": {"ID": "arch"},
    "other": {"ID": "nixos"},
}


@pytest.mark.parametrize(
    ("host", "advice"),
    [
        ("ubuntu", "`apt-get install openssh-client`"),
        ("alma", "`dnf install openssh-clients`"),
        ("arch", "`pacman -S openssh`"),
        ("other", "Debian's package is openssh-client."),
    ],
)
def test_doctor_names_the_hosts_own_package(host, advice):
    assert advice in doctor.install_advice("ssh", HOSTS[host])


def test_one_fault_is_reported_once(settings, monkeypatch, capsys, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert not doctor.run_doctor(settings)
    (problem,) = [line for line in capsys.readouterr().out.splitlines() if "PROBLEM" in line]
    assert "No setpriv" in problem


@pytest.mark.vm
def test_doctor_passes_here_and_finds_a_compiler_that_only_looks_right(
    settings, monkeypatch, capsys, tmp_path
):
    assert doctor.run_doctor(settings), capsys.readouterr().out
    (tmp_path / "g++").write_text("#!/bin/sh\necho 'gcc-plugin.h: No such file' >&2; exit 1\n")
    (tmp_path / "g++").chmod(0o755)
    path = os.pathsep.join([str(tmp_path), tools().path])
    monkeypatch.setattr(doctor.Compiler, "standard", lambda: doctor.Compiler("GCC", "", path))
    assert not doctor.run_doctor(settings)
    assert "PROBLEM  compiler       GCC cannot build a plugin" in capsys.readouterr().out


@pytest.fixture
def set_up(tmp_path):
    """Run scripts/setup on a host with no make and no flock, whose installer prints and fails."""

    def run(host, user=0, python=sys.executable):
        for name in ("scripts/setup", "vms/host-packages.txt"):
            (tmp_path / name).parent.mkdir()
            text = (data_root() / name).read_text().replace("/usr/bin/python3", "python3")
            (tmp_path / name).write_text(text.replace("/etc/os-release", "./os-release"))
        (tmp_path / "os-release").write_text(
            "".join(f'{k}="{v}"\n' for k, v in HOSTS[host].items())
        )
        scripts = dict.fromkeys(["apt-get", "dnf", "pacman"], 'echo "ran ${0##*/} $*"; exit 1')
        scripts |= {"id": f"echo {user}", "python3": f'exec {python} "$@"', "setpriv": ""}
        for name, line in scripts.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{line}\n")
            (tmp_path / name).chmod(0o755)
        for name in ("dirname", "env"):
            (tmp_path / name).symlink_to(shutil.which(name))
        command = ["/bin/sh", tmp_path / "scripts/setup"]
        done = subprocess.run(command, env={"PATH": tmp_path}, capture_output=True, text=True)
        assert done.returncode == 1
        return done.stdout + done.stderr

    return run


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ("ubuntu", "-qy -o DPkg::Lock::Timeout=300 make util-linux\n"),
        ("fedora", "ran dnf install -y make util-linux-core\n"),
        ("arch", "ran pacman -S --needed --noconfirm make util-linux\n"),
        ("other", "This host lacks what these packages hold: make util-linux."),
    ],
)
def test_setup_installs_with_the_hosts_own_installer(set_up, host, expected):
    assert expected in set_up(host)


def test_setup_tells_an_ordinary_user_what_root_has_to_run(set_up):
    said = set_up("fedora", user=1000)
    assert "As root, run: dnf install make util-linux-core" in said
    assert "ran " not in said


def test_setup_refuses_an_old_python_before_it_installs_anything(set_up):
    said = set_up("ubuntu", python="/bin/sh -c 'echo 10' --")
    assert "no Python 3.11 or later" in said
    assert "ran " not in said
