# SPDX-License-Identifier: GPL-2.0-only
"""What the kernel calls while it patches its own text."""

import struct

import pytest
from elftools.elf.elffile import ELFFile

pytestmark = pytest.mark.vm

ALTERNATIVE = struct.Struct("<iiHHBB")  # struct alt_instr
LA57 = 16 * 32 + 16


def test_the_range_of_aliases_is_known_with_no_alternative(testbed):
    """Between its two patches, a test for five-level paging is false. The second calls us."""
    with (testbed.built("kaslr").folder / "vmlinux").open("rb") as file:
        elf = ELFFile(file)
        section = elf.get_section_by_name(".altinstructions")
        sites = [
            section["sh_addr"] + index * ALTERNATIVE.size + offset
            for index, (offset, _, feature, *_) in enumerate(
                ALTERNATIVE.iter_unpack(section.data())
            )
            if feature == LA57
        ]
        (function,) = elf.get_section_by_name(".symtab").get_symbol_by_name("adelie_home")
    assert sites
    assert [site for site in sites if 0 <= site - function["st_value"] < function["st_size"]] == []
