# SPDX-License-Identifier: GPL-2.0-only
"""`adelie audit` on real guests. Those without FLARE are the controls."""

import json
import re

import pytest

pytestmark = pytest.mark.vm

CODE = ["Kernel text", "Module window", "Moving range", "Kernel text, user tables"]
DATA = ["Direct map", "vmemmap", "Direct map, user tables"]
DRIVERS = {"e1000", "e1000e", "nvme", "ext4"}


def audit(adelie, status, *arguments):
    done = adelie("audit", "--json", *arguments)
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout)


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

    for name, found in ranges.items():
        assert found["looks"]["presence"] == 1, name
        assert found["layouts"]["presence"] == found["layouts"]["nothing"], name
    for name in CODE:
        assert ranges[name]["looks"]["page_size"] == 1, name
        assert ranges[name]["found"] == {}, name
    for name in CODE[1:]:
        assert ranges[name]["looks"]["executability"] == 1, name
    assert ranges["Kernel text"]["layouts"]["executability"] >= 32
    assert ranges["Moving range"]["layouts"]["executability"] >= 2**28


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
