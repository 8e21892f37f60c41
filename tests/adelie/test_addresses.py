# SPDX-License-Identifier: GPL-2.0-only
"""Where a movable module runs, with four and with five levels of paging."""

import pytest

from .server import PROBE, Server, assert_address_bits_vary_evenly, eventually, mapping_at

pytestmark = pytest.mark.vm


@pytest.fixture(scope="module", params=["no5lvl", ""], ids=["four-levels", "most-levels"])
def booted(request, testbed):
    return Server(testbed, append=request.param)


def test_the_address_changes_only_while_randmod_runs(server):
    before = server.where()
    assert server.where() == before
    with server.moving():
        eventually(lambda: server.where() != before)
    after = server.where()
    assert after != before
    assert server.where() == after


def test_address_bits_vary_evenly(server):
    bits = 41 if "la57" in server.sh("cat /proc/cpuinfo").split() else 32
    assert_address_bits_vary_evenly(server, bits)


def test_the_old_address_is_gone(server):
    old = server.where()
    assert server.is_mapped(old)
    with server.moving():
        eventually(lambda: server.where() != old)
    assert not server.is_mapped(old)
    assert mapping_at(server.mappings(), old) is None
    assert server.is_mapped(server.where())


def test_sysfs_gives_the_base_that_the_code_runs_at(server):
    with server.moving():
        pass
    offset = server.where() - server.randmod("base")
    assert 0 < offset - (server.home_of("probe_where") - server.home_text()) < 64


@pytest.mark.parametrize("module", ["adelie_probe", "e1000", "e1000e", "nvme", "ext4"])
def test_only_the_alias_is_executable(server, module):
    mappings = server.mappings()
    home = mapping_at(mappings, server.home_text(module))
    alias = mapping_at(mappings, server.randmod("base", module))
    assert (home.executable, home.writable) == (False, False)
    assert (alias.executable, alias.writable) == (True, False)


def test_no_mapping_is_writable_and_executable(server):
    with server.moving(names="adelie_probe,e1000,e1000e"):
        for _ in range(3):
            assert [m for m in server.mappings() if m.writable and m.executable] == []


@pytest.mark.parametrize("moved", [False, True], ids=["first-alias", "later-alias"])
def test_data_keeps_its_permissions_in_the_alias(server, moved):
    server.sh("rmmod adelie_probe && insmod adelie_probe.ko")
    if moved:
        with server.moving():
            eventually(lambda: server.randmod("moves") > 0)
    delta = server.randmod("base") - server.home_text()
    data = server.table(f"{PROBE}/data")
    mappings = server.mappings()

    writable = {"variable": True, "ro_after_init": False, "constant": False, "operations": False}
    for name, expected in writable.items():
        for address in (data[name], data[name] + delta):
            mapping = mapping_at(mappings, address)
            assert (mapping.writable, mapping.executable) == (expected, False), name

    # A function pointer is its wrapper, which is at home alone.
    assert mapping_at(mappings, data["function"]).executable
    beside_alias = mapping_at(mappings, data["function"] + delta)
    assert not (beside_alias and beside_alias.executable)


def test_init_code_runs_in_the_alias_and_then_goes(server):
    server.sh("rmmod adelie_probe && insmod adelie_probe.ko")
    init_ip = server.number("/sys/module/adelie_probe/parameters/init_ip")
    assert abs(init_ip - server.where()) < 2**30 < server.home_text() - init_ip
    assert not server.is_mapped(init_ip)
