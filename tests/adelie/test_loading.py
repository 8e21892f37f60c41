# SPDX-License-Identifier: GPL-2.0-only
"""Loading and unloading movable modules."""

import pytest

from .server import eventually

pytestmark = pytest.mark.vm


@pytest.mark.parametrize("dormancy", [0, 1])
def test_a_moving_module_can_be_unloaded_and_joins_again(server, dormancy):
    before = server.stats()["mappings"]
    with server.moving(options=f"dormancy={dormancy}"):
        eventually(lambda: server.state() == ["moving", "dormant"][dormancy])
        server.sh("rmmod adelie_probe && insmod adelie_probe.ko")
        eventually(lambda: server.randmod("moves") > 5)
    assert server.stats()["mappings"] == before


def test_unloading_removes_the_alias(server):
    with server.moving():
        eventually(lambda: server.randmod("moves") > 0)
    old, before = server.where(), server.stats()
    server.sh("rmmod adelie_probe")
    assert server.stats()["mappings"] == before["mappings"] - 1
    server.sh("insmod adelie_probe.ko")
    assert not server.is_mapped(old)
    assert server.randmod("moves") == 0


@pytest.mark.parametrize("argument", ["fail_init=1", "fail_init=perhaps"])
def test_a_failed_load_leaves_no_alias(server, argument):
    server.sh("rmmod adelie_probe")
    before = server.stats()["mappings"]
    server.fails(f"insmod adelie_probe.ko {argument}")
    assert server.stats()["mappings"] == before
    server.sh("insmod adelie_probe.ko")


def test_modules_come_and_go_while_others_move(server):
    before = server.stats()["mappings"]
    with server.moving(names="adelie_peer,e1000e"):
        server.sh(
            "set -e; for i in 1 2 3 4 5; do"
            " rmmod adelie_probe e1000; insmod adelie_probe.ko; modprobe e1000; done"
        )
    assert server.stats()["mappings"] == before


@pytest.mark.parametrize("name", ["ena", "xhci_pci", "xhci_hcd", "fuse"])
def test_the_other_default_modules_load_and_move(server, name):
    server.sh(f"modprobe {name}")
    with server.moving(names=name):
        eventually(lambda: server.randmod("moves", name) > 0)
