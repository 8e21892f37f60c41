# SPDX-License-Identifier: GPL-2.0-only
"""A kernel with flare=on goes on working. tests/audit/ checks what it hides."""

import re
import shutil

import pytest

from adelie.audit.layouts import Search
from adelie.audit.observe import Observer
from adelie.audit.ranges import KERNEL_TEXT, MODULE_WINDOW, TEXT_WINDOW
from adelie.audit.tables import Sight, project
from adelie.errors import GuestError

from .server import (
    HERE,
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
    for name in (KERNEL_TEXT, "Module window", "Moving range"):
        looks = set()
        project(views[name], lambda look, found=looks: found.add(look) or look)
        assert len({look.is_global for look in looks if look.present}) == 1, name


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


def test_a_module_that_cannot_run_far_loads_or_says_how(server, tmp_path):
    folder = shutil.copytree(HERE / "misfits", tmp_path / "misfits")
    with (folder / "Kbuild").open("a") as kbuild:
        kbuild.write("ADELIE_MOVABLE := 0\n")
    server.copy_modules(folder)
    log = server.fails("insmod reads_text.ko")
    assert re.search(r"reads_text: with flare=on .* add it to adelie\.stay_home", log), log
    server.sh(f"echo reads_text > {STAY_HOME}; insmod reads_text.ko; echo > {STAY_HOME}")
    assert "reads_text" in server.sh("lsmod")


def test_home_text_faults(server):
    server.guest.run(f"echo {server.home_of('probe_where'):#x} > {PROBE}/call_home")
    server.testbed.check_kernel_log(["tried to execute NX-protected page"])


def test_a_retired_address_traps(booted):
    """Linux takes a stray INT3 for an NMI, and panics. So this is the last test of a boot."""
    with pytest.raises(GuestError) as death:
        call_a_retired_address(booted)
    assert re.search(r"Oops: int3(.|\n)*RIP: 0010:0xff\w{14}\n", death.value.excerpt)
