# SPDX-License-Identifier: GPL-2.0-only
"""Nothing of the builder's apt is in the guest image."""

import subprocess
import tarfile

import pytest

from adelie.build import image
from adelie.build.files import File
from adelie.core import process

PROXY = 'Acquire::http::Proxy::mirror.invalid "http://builder:s3cr3t-proxy@127.0.0.1:9/";'


@pytest.fixture
def proxied(monkeypatch, tmp_path):
    """The host's apt has a proxy with a password, for a mirror that nobody asks."""
    (tmp_path / "apt.conf").write_text(PROXY)
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))


def test_no_password_is_on_a_command_line(proxied, monkeypatch, tmp_path):
    seen = []
    mirror = "Debian|bookworm|main|http://builder:s3cr3t-mirror@mirror.invalid/debian/"
    monkeypatch.setattr(image, "host_apt_targets", lambda: mirror)
    monkeypatch.setattr(process, "run", lambda command, **_: seen.extend(map(str, command)))
    image.bootstrap(["make"], File(b""), tmp_path / "root.tar")
    assert seen[0] == "mmdebstrap"
    assert "s3cr3t" not in " ".join(seen)


@pytest.mark.vm
def test_the_image_names_neither_the_builder_nor_its_mirrors():
    with tarfile.open(image.build_archive()) as archive:
        files = {member.name for member in archive if member.isfile()}
    assert {name for name in files if "/etc/apt/" in name} == {"./etc/apt/apt.conf.d/70debconf"}
    assert not files & {"./etc/hostname", "./etc/resolv.conf"}


@pytest.mark.vm
@pytest.mark.slow
def test_the_proxy_serves_the_build_and_is_not_in_its_result(proxied, tmp_path):
    check = b'APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-config dump | grep -q "builder:s3cr3t-proxy"'
    image.bootstrap(["make"], File(check), tmp_path / "root.tar")
    assert subprocess.run(["grep", "-q", "s3cr3t-proxy", tmp_path / "root.tar"]).returncode == 1
