# SPDX-License-Identifier: GPL-2.0-only
"""Verdicts on ranges that are drawn here, a letter for each 2 MB."""

import pytest

from adelie.defences.flare.audit.command import Audit, _describe
from adelie.defences.flare.audit.layouts import Footprint
from adelie.defences.flare.audit.ranges import LARGE_PAGE, Range, Target
from adelie.defences.flare.audit.tables import ENTRIES, Sight
from adelie.defences.flare.audit.verdict import Finding

from .test_layouts import ENTRY, LARGE, Machine

START = 0xFFFF_FFFF_8000_0000


def draw(slots):
    """Absent, data or executable, in small pages; or D for a large page of data."""
    machine = Machine()
    for number, kind in enumerate(slots):
        entry = ENTRY["d"] | LARGE if kind == "D" else machine.add_table([ENTRY[kind]] * ENTRIES)
        machine.map(START + number * LARGE_PAGE, entry, level=1)
    return machine


def judge(*boots, **kind):
    """A boot is its stops, with spaces between. The thing to find takes the first two slots."""
    footprint = Footprint([(START, START + 2 * LARGE_PAGE)], LARGE_PAGE)
    bounds = START, START + len(boots[0].split()[0]) * LARGE_PAGE
    where = Range("Range", bounds, {"it": Target(START, [footprint])}, **kind)
    finding = Finding(where)
    for first, *stops in (map(draw, boot.split()) for boot in boots):
        counts = [(s, {"it": first.search(*bounds, s).count(footprint)}) for s in Sight]
        finding.add_boot(where, first.walk().view(*bounds), counts)
        for stop in stops:
            finding.add_view(stop.walk().view(*bounds))
    return finding


@pytest.mark.parametrize(
    ("boots", "kind", "verdict", "hidden_from"),
    [
        (["dddddd", "dddddd"], {}, "hidden", "executability"),
        (["ddddd-", "ddddd-"], {}, "exposed", "nothing"),
        (["DDdddd", "DDdddd"], {}, "exposed", "presence"),
        (["dddddD", "dddddD"], {}, "exposed", "presence"),
        (["dddddx", "dddddx"], {}, "exposed", "page_size"),
        (["dddddd dddddD", "dddddd"], {}, "exposed", "presence"),
        (["xxxddd", "xxxddd"], {"zoned": True}, "hidden", "executability"),
        (["xxxddd", "xxxxdd"], {"zoned": True}, "exposed", "page_size"),
        (["xxxddD", "xxxddD"], {"zoned": True}, "exposed", "presence"),
        (["xxdddd", "xxdddd"], {"zoned": True}, "exposed", "page_size"),
        (["xdxdxdxd", "xdxdxdxd"], {"repeat": 2}, "narrowed", "page_size"),
        (["xdxdxdxd", "dxdxdxdx"], {"repeat": 2}, "narrowed", "page_size"),
        (["xdxdxdxd xdxdxddd", "xdxdxdxd"], {"repeat": 2}, "exposed", "page_size"),
        (["xdxddddd", "xdxddddd"], {"repeat": 2}, "exposed", "page_size"),
        (["xdxdxdxD", "xdxdxdxD"], {"repeat": 2}, "exposed", "presence"),
    ],
)
def test_every_property_counts_in_every_range(boots, kind, verdict, hidden_from):
    finding = judge(*boots, **kind)
    assert (finding.verdict, finding.hidden_from.name.lower()) == (verdict, hidden_from)


def test_the_table_says_what_is_left():
    findings = {
        "Image": judge("xdxdxdxdx", repeat=2),
        "Memory": judge("DDdddd"),
        "Edge": judge("dddddx"),
    }
    lines = list(_describe(Audit("kaslr", findings)))
    assert [line.split()[-1] for line in lines[2:5]] == ["narrowed", "EXPOSED", "EXPOSED"]
    assert lines[6:9] == [
        "Image: executability leaves 4 of 8 places, or 2.0 of 3.0 bits",
        f"Memory: it is at {START:#x}, by page size",
        "Edge: executability tells its addresses, stops or boots apart",
    ]
