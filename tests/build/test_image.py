# SPDX-License-Identifier: GPL-2.0-only
"""The guest image is the same whoever builds it, and has nothing of theirs."""

import stat
import tarfile

import pytest

from adelie.build import image

pytestmark = pytest.mark.vm


def test_the_image_names_neither_the_builder_nor_its_mirrors():
    with tarfile.open(image.build_archive()) as archive:
        members = archive.getmembers()
    files = {member.name for member in members if member.isfile()}
    assert {name for name in files if "/etc/apt/" in name} <= {"./etc/apt/apt.conf.d/70debconf"}
    assert not files & {"./etc/hostname", "./etc/resolv.conf"}
    assert {(member.uid, member.gid, member.uname) for member in members} == {(0, 0, "")}
    assert [member.name for member in members if member.mode & stat.S_ISGID] == []
    writable = {m.name for m in members if not m.issym() and m.mode & 0o022}
    assert writable == {"./tmp", "./var/tmp", "./work"}
