# SPDX-License-Identifier: GPL-2.0-only
"""Reading the true addresses out of what the guest prints."""

from hypothesis import given
from hypothesis import strategies as st

from adelie.defences.flare.audit.ranges import Facts, parse_facts

addresses = st.integers(0xFF00 << 48, 2**64 - 1)
names = st.from_regex(r"[a-z0-9_]{1,12}", fullmatch=True)
sections = st.dictionaries(st.sampled_from([".text", ".rodata"]), addresses, min_size=1)


@given(
    st.builds(
        Facts,
        text=addresses,
        allocations=st.lists(st.tuples(addresses, addresses)),
        sections=st.dictionaries(names, sections),
        aliases=st.dictionaries(names, addresses),
    )
)
def test_the_facts_are_read_back_and_freed_memory_is_left_out(facts):
    lines = [
        f"{facts.text:x} T _text",
        *["has pti"] * facts.pti,
        *["has flare"] * facts.flare,
        *(f"{a:#x}-{b:#x}    8192 load_module+0x5c1/0x1c60 pages=1" for a, b in facts.allocations),
        "0xffffffffc0000000-0xffffffffc0002000    8192 unpurged vm_area",
        *(
            f"{module}/sections/{name}:{address:#x}"
            for module, found in facts.sections.items()
            for name, address in found.items()
        ),
        *(f"{module}/randmod/base:{base:#x}" for module, base in facts.aliases.items()),
    ]
    assert parse_facts("".join(f"{line}\n" for line in lines)) == facts
