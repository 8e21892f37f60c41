# SPDX-License-Identifier: GPL-2.0-only
"""A kernel with flare=on goes on working. tests/flare/ checks what it hides."""

import re

import pytest

from adelie.core.errors import GuestError
from adelie.defences.flare.audit.layouts import Search
from adelie.defences.flare.audit.observe import Observer
from adelie.defences.flare.audit.ranges import KERNEL_TEXT, MODULE_WINDOW, TEXT_WINDOW
from adelie.defences.flare.audit.tables import Look, Sight, looks, project

from ..adelie.server import (
    PAGE,
    PROBE,
    Server,
    assert_address_bits_vary_evenly,
    assert_features_work_while_moving,
    call_a_retired_address,
    mapping_at,
)

pytestmark = pytest.mark.vm

STAY_HOME = "/sys/module/adelie/parameters/stay_home"
FILES = "/sys/kernel/flare"
STRIPE_BIT = 28


@pytest.fixture(scope="module", params=["no5lvl pti=on", "pti=off"])
def booted(request, testbed):
    return Server(testbed, append=f"flare=on {request.param}")


def observer(server):
    return Observer(server.guest, server.testbed.built(server.kernel))


def test_what_drivers_do_works(server):
    assert_features_work_while_moving(server)


def test_the_stripes_cost_one_bit(server):
    bits = 41 if "la57" in server.sh("cat /proc/cpuinfo").split() else 32
    assert_address_bits_vary_evenly(server, bits, fixed_bit=STRIPE_BIT)


def test_a_dummy_is_mapped_but_the_kernel_takes_it_for_a_hole(server):
    seen = observer(server)
    view = seen.look()["Module window"]
    unused = MODULE_WINDOW[1] - PAGE
    (run,) = Search(view, seen.span).runs(unused, unused + PAGE)
    assert run.look.present

    mappings = server.mappings()
    direct_map, vmemmap = (seen.ranges[name].bounds[1] for name in ("Direct map", "vmemmap"))
    for address in (unused, TEXT_WINDOW[0], direct_map - PAGE, vmemmap - PAGE, vmemmap):
        assert not server.is_mapped(address), hex(address)
        assert mapping_at(mappings, address) is None, hex(address)
    assert server.is_mapped(server.where())


def test_the_global_bit_gives_nothing_away(server):
    views = observer(server).look()
    for name in (KERNEL_TEXT, "Module window", "Moving range", "Direct map", "vmemmap"):
        assert len({look.is_global for look in looks(views[name]) if look.present}) == 1, name


@pytest.mark.parametrize("name", ["Direct map", "vmemmap"])
def test_memory_looks_like_the_dummies_around_it(server, name):
    view = project(observer(server).look()[name], Sight.EXECUTABILITY.of)
    assert looks(view) == {Look(present=True, size=PAGE, executable=False)}


def test_the_small_pages_are_accounted_for(server):
    sizes = dict(re.findall(r"DirectMap(\w+): +(\d+) kB", server.sh("cat /proc/meminfo")))
    mapped = int(sizes.pop("4k")) * 1024
    assert set(sizes.values()) == {"0"}
    # A PTE of 8 bytes for each page, and for each page of their 64-byte descriptions
    assert server.number(f"{FILES}/direct_map_bytes") == pytest.approx(mapped / 512, rel=0.05)
    assert server.number(f"{FILES}/vmemmap_bytes") == pytest.approx(mapped / 512 / 64, abs=PAGE)


def test_a_cpu_starts_though_the_direct_map_cannot_run(server):
    online = "/sys/devices/system/cpu/cpu1/online"
    server.sh(f"echo 0 > {online} && echo 1 > {online} && taskset -c 1 true")


def test_no_mapping_is_writable_and_executable(server):
    with server.moving():
        assert [m for m in server.mappings() if m.writable and m.executable] == []


def test_modules_run_far_or_at_home_and_the_window_looks_the_same(server):
    seen = observer(server)
    before = project(seen.look()["Module window"], Sight.EXECUTABILITY.of)
    server.sh(f"echo xhci_hcd > {STAY_HOME}; modprobe -a fuse xhci_hcd; echo > {STAY_HOME}")
    mappings = server.mappings()
    at_home, far = (mapping_at(mappings, server.home_text(m)) for m in ("xhci_hcd", "fuse"))
    assert (at_home.executable, at_home.writable) == (True, False)
    assert (far.executable, far.writable) == (False, False)
    assert project(seen.look()["Module window"], Sight.EXECUTABILITY.of) is before


def test_home_text_faults(server):
    server.guest.run(f"echo {server.home_of('probe_where'):#x} > {PROBE}/call_home")
    server.testbed.check_kernel_log(["tried to execute NX-protected page"])


def test_a_retired_address_traps(booted):
    """Linux takes a stray INT3 for an NMI, and panics. So this is the last test of a boot."""
    with pytest.raises(GuestError) as death:
        call_a_retired_address(booted)
    assert re.search(r"Oops: int3(.|\n)*RIP: 0010:0xff\w{14}\n", death.value.excerpt)
