# SPDX-License-Identifier: GPL-2.0-only
"""What is fetched from Debian is what Debian signed, stays pinned, and can be archived."""

import hashlib
import shutil

import pysequoia
import pytest

from adelie.core import inputs
from adelie.core.errors import AdelieError
from adelie.core.paths import archived, cache_dir
from adelie.tools import download, mirror
from adelie.tools.packages import package_set, update
from adelie.tools.unpack import unpack

LIBRARY = "pool/library_2.0.deb"


def fetched():
    return [file.name for file in package_set("trial").files()]


def refusal(match):
    with pytest.raises(AdelieError, match=match) as caught:
        fetched()
    assert "s3cr3t" not in str(caught.value)
    assert list(cache_dir().glob("packages/*/*")) == []
    return caught.value


def test_a_security_update_wins_and_is_recorded(debian):
    debian.publish("trixie-security", {"library": "2.0+deb13u1"})
    assert fetched() == ["library_2.0+deb13u1.deb", "tool_1.0.deb"]
    sha256 = hashlib.sha256(debian.files["pool/library_2.0+deb13u1.deb"]).hexdigest()
    assert inputs.Input("debian", "library", "2.0+deb13u1", sha256) in inputs.used()


def test_a_password_reaches_the_mirror_and_not_the_cache(debian):
    fetched()
    assert all("Authorization" in headers for _, headers in debian.requests)
    files = [path for path in cache_dir().rglob("*") if path.is_file()]
    assert files
    assert [path for path in files if b"s3cr3t" in path.read_bytes()] == []


def test_the_proxy_of_apt_is_used(debian, monkeypatch):
    dump = f'Acquire::http::Proxy "http://{debian.place}/";\nAcquire::http::Proxy::a.b "DIRECT";'
    monkeypatch.setattr(download, "_host_proxies", lambda: download.apt_proxies(dump))
    assert download.get(f"http://127.0.0.2:9/{LIBRARY}") == debian.files[LIBRARY]
    assert download.apt_proxies(dump)["http://a.b"] == ""


def test_the_mirrors_of_apt_are_used():
    targets = "Debian|file:/cd\nDebian|http://a/\nDebian|http://b/\nDebian-Security|https://c/\n"
    assert mirror.apt_mirrors(targets) == {"Debian": "http://a/", "Debian-Security": "https://c/"}


def test_another_signer_is_refused(debian):
    debian.publish("trixie-updates", {"tool": "9"}, key=pysequoia.Tsk.generate("other@invalid"))
    refusal("valid signature")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"Valid-Until": "Sat, 01 Jan 2000 00:00:00 UTC"}, "expired"),
        ({"Codename": "sid"}, "of sid"),
    ],
)
def test_an_old_or_another_index_is_refused(debian, fields, message):
    debian.publish("trixie-security", {}, **fields)
    refusal(message)


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("dists/trixie/InRelease", "valid signature"),
        (f"dists/trixie/{mirror.BINARIES}", "hash"),
        (LIBRARY, "hash"),
    ],
)
def test_a_replaced_file_is_refused(debian, file, message):
    debian.files[file] = b"<html>Please log in</html>"
    refusal(message)


@pytest.mark.parametrize("address", ["builder:s3cr3t@mirror", "ftp://builder:s3cr3t@127.0.0.1/"])
def test_an_unusable_mirror_is_explained(debian, monkeypatch, address):
    monkeypatch.setenv("ADELIE_MIRROR", address)
    refusal("ADELIE_MIRROR is not a web address")


def test_versions_stay_until_an_update(debian):
    package_set("trial")
    del debian.files[LIBRARY]
    debian.publish("trixie", {"tool": "1.0", "library": "2.1"})
    assert "adelie tools --update" in refusal("replaced library 2.0").next_step
    assert update() == ["library\t2.0\t2.1"]
    assert fetched() == ["library_2.1.deb", "tool_1.0.deb"]

    debian.requests.clear()
    assert fetched() == ["library_2.1.deb", "tool_1.0.deb"]
    assert debian.requests == []


def test_an_archive_needs_no_mirror_and_notices_damage(debian):
    package_set("trial").export(archived("debian"))
    shutil.rmtree(cache_dir())
    debian.requests.clear()
    assert fetched() == ["library_2.0.deb", "tool_1.0.deb"]
    assert debian.requests == []
    with pytest.raises(AdelieError, match="archived with it"):
        update()

    shutil.rmtree(cache_dir())
    (archived("debian") / "tool_1.0.deb").write_bytes(b"")
    refusal("tool_1.0.deb is damaged")


@pytest.fixture
def unpacked(tmp_path, deb):
    def run(*contents):
        files = [tmp_path / f"{number}.deb" for number in range(len(contents))]
        for file, members in zip(files, contents, strict=True):
            file.write_bytes(deb(members))
        unpack(files, tmp_path / "root")
        return tmp_path / "root"

    return run


def test_an_absolute_link_stays_in_the_root(unpacked):
    members = {"./etc": None, "./etc/hosts": b"ours", "./bin/link": "/etc/hosts"}
    assert (unpacked(members) / "usr/bin/link").read_bytes() == b"ours"


@pytest.mark.parametrize("members", [{"../out": b""}, {"./up": "..", "./up/out": b""}])
def test_nothing_is_written_outside_the_root(unpacked, tmp_path, members):
    with pytest.raises(AdelieError, match="outside its root"):
        unpacked(members)
    assert not (tmp_path / "out").exists()


def test_two_packages_cannot_have_one_file(unpacked):
    with pytest.raises(AdelieError, match="another package have /bin/tool"):
        unpacked({"./bin/tool": b"1"}, {"./bin/tool": b"2"})
