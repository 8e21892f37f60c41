# SPDX-License-Identifier: GPL-2.0-only
"""`adelie audit` on real guests. Those without FLARE are the controls."""

import json
import re

import pytest

from adelie.defences.flare.audit.observe import Observer
from adelie.defences.flare.audit.tables import looks

pytestmark = pytest.mark.vm

CODE = ["Kernel text", "Module window", "Moving range", "Kernel text, user tables"]
DATA = ["Direct map", "vmemmap", "Direct map, user tables"]
DRIVERS = {"e1000", "e1000e", "nvme", "ext4"}


def audit(adelie, status, *arguments):
    done = adelie("audit", "--json", *arguments)
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout)


def assert_only_the_repeat_shows(ranges):
    text = ranges.pop("Kernel text")
    assert (text["verdict"], text["hidden"], text["hidden_from"]) == (
        "narrowed",
        False,
        "page_size",
    )
    assert 32 <= text["layouts"]["executability"] < text["layouts"]["page_size"]
    assert text["layouts"]["page_size"] == text["layouts"]["nothing"]
    for name, found in ranges.items():
        assert (found["hidden"], found["hidden_from"]) == (True, "executability"), name
        assert found["looks"]["executability"] == 1, name
        assert found["found"] == {}, name
        most_sight = "executability" if name in DATA else "page_size"
        assert found["layouts"][most_sight] == found["layouts"]["nothing"] > 500, name


@pytest.mark.parametrize(
    "paging",
    [pytest.param("no5lvl", marks=pytest.mark.slow), "pti=on"],
    ids=["four-levels", "most-levels"],
)
def test_flare_looks_the_same_across_boots_loads_and_moves(adelie, paging):
    report = audit(adelie, 0, "--stops=15", f"--append={paging}")
    ranges = report["ranges"]
    assert sorted(ranges) == sorted(CODE + DATA)
    assert report["stops"] == 30
    assert report["loads"] > 0
    assert report["moves"] > 0
    assert_only_the_repeat_shows(ranges)
    assert ranges["Moving range"]["layouts"]["executability"] >= 2**28


def test_the_near_range_looks_the_same_too(adelie):
    report = audit(adelie, 0, "--stops=5", "--qemu=-cpu", "--qemu=EPYC-Milan")
    assert report["moves"] > 0
    assert_only_the_repeat_shows(report["ranges"])
    assert 2**16 <= report["ranges"]["Moving range"]["layouts"]["executability"] <= 2**17


def test_a_kernel_that_the_monitor_shuffled_shows_nothing_more(adelie):
    report = audit(adelie, 0, "--stops=5", "--boot=monitor-fgkaslr")
    assert report["moves"] > 0
    assert_only_the_repeat_shows(report["ranges"])


def test_gigabyte_pages_high_memory_and_rodata_off_show_nothing_more(adelie):
    options = "--append=no5lvl pti=off rodata=off", "--qemu=-m", "--qemu=6G"
    assert_only_the_repeat_shows(audit(adelie, 0, "--stops=0", *options)["ranges"])


def test_nothing_stays_global_where_pti_would_keep_the_text_so(testbed):
    """It does on a CPU that has Meltdown and no PCID."""
    testbed.boot("kaslr", append="flare=on", qemu_arguments=["-cpu", "Nehalem"])
    observer = Observer(testbed.server, testbed.built("kaslr"))
    assert observer.facts.pti
    for name, view in observer.look().items():
        assert {look.is_global for look in looks(view)} == {False}, name


def test_without_flare_the_kernel_and_each_driver_are_found(adelie):
    ranges = audit(adelie, 3, "--stops=2", "--append=flare=off")["ranges"]
    assert [name for name, found in ranges.items() if found["hidden"]] == []
    assert list(ranges["Kernel text"]["found"]) == ["kernel"]
    assert list(ranges["Kernel text, user tables"]["found"]) == ["kernel"]
    assert set(ranges["Module window"]["found"]) >= DRIVERS
    assert set(ranges["Moving range"]["found"]) >= DRIVERS


@pytest.mark.slow
def test_the_stock_kernel_fails_and_the_table_says_where_it_is(adelie):
    done = adelie("audit", "--kernel=vanilla", "--stops=0")
    assert done.returncode == 3, done.stderr
    assert re.search(r"^Kernel text +\d{3} +1\* +1\* +1\* +EXPOSED$", done.stdout, re.M)
    assert re.search(r"kernel is at 0xffffffff[89ab]\w\w00000, by presence", done.stdout)
    assert "Moving range" not in done.stdout
