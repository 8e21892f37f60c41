# SPDX-License-Identifier: GPL-2.0-only
"""The control: without Adelie, the probes that the other tests use give the other answer."""

import pytest

from .server import PROBE, Server, mapping_at

pytestmark = pytest.mark.vm


@pytest.fixture(scope="module")
def booted(testbed):
    return Server(testbed, "vanilla")


def test_the_module_stays_where_it_was_loaded(server):
    (address,) = set(server.history())
    assert 0 < address - server.home_of("probe_where") < 64
    assert server.is_mapped(address)


def test_home_text_is_executable(server):
    assert mapping_at(server.mappings(), server.home_text()).executable
    server.sh(f"echo {server.home_of('probe_where'):#x} > {PROBE}/call_home")


def test_the_features_are_those_of_a_stock_kernel(server):
    assert set(server.features().values()) == {(0, 1)}


def test_a_return_slot_holds_the_address(server):
    slot = server.table(f"{PROBE}/slot")
    assert slot["slot"] == slot["address"]


def test_an_overwritten_return_slot_is_followed(server):
    assert server.table(f"{PROBE}/redirect") == {"reached_marker": 1}
