# SPDX-License-Identifier: GPL-2.0-only
"""The randomized ranges of a booted guest, and where the things in them really are.

The bounds are those of Linux's Documentation/arch/x86/x86_64/mm.rst, and of asm/adelie.h.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from adelie.defences.flare.audit.layouts import GIB, Extent, Footprint
from adelie.defences.flare.audit.tables import PAGE, PageTables
from adelie.testbed import Guest

LARGE_PAGE = 2 << 20
TEXT_WINDOW = 0xFFFF_FFFF_8000_0000, 0xFFFF_FFFF_C000_0000
MODULE_WINDOW = TEXT_WINDOW[1], 0xFFFF_FFFF_FF00_0000
NEAR_RANGE = TEXT_WINDOW[0] - GIB, TEXT_WINDOW[0]
KERNEL_TEXT = "Kernel text"
NOT_COVERED = ("vmalloc space", "the CPU entry area")
"""These are randomized too, and FLARE leaves their holes."""

_LOWEST_BASE = TEXT_WINDOW[0] + (16 << 20)
_ENTRY_AREA = 0xFFFF_FE00_0000_0000
# By levels: where the direct map, vmalloc space, vmemmap and the moving range start without KASLR
_STARTS = {
    4: (0xFFFF_8880 << 32, 0xFFFF_C900 << 32, 0xFFFF_EA00 << 32, 0xFFFF_EC00 << 32),
    5: (0xFF11 << 48, 0xFFA0 << 48, 0xFFD4 << 48, 0xFFDF << 48),
}
_STRUCT_PAGE = 64
_SURVEY = """
echo 1 >/proc/sys/kernel/kptr_restrict
grep -w _text /proc/kallsyms
grep -qw pti /proc/cpuinfo && echo has pti
[ -d /sys/kernel/flare ] && echo has flare
grep ^0xffffffff /proc/vmallocinfo
cd /sys/module
while read -r name _ _ _ _ text _; do echo "$name/sections/.text:$text"; done </proc/modules
for name in rodata gnu.linkonce.this_module; do grep -Hs 0x */sections/.$name; done
grep -Hs 0x */randmod/base
true
"""


@dataclass(frozen=True)
class Target:
    base: int
    footprints: Sequence[Footprint]
    """The one that leaves the fewest places counts."""


@dataclass(frozen=True)
class Range:
    name: str
    bounds: Extent
    targets: dict[str, Target]
    user: bool = False
    """It is in the tables that PTI gives user mode."""
    zoned: bool = False
    """Under FLARE only some of its addresses can run, and they are the same in every boot."""
    repeat: int | None = None
    """Under FLARE its pattern of code and data recurs after this many places."""


@dataclass(frozen=True)
class Facts:
    """What root can read in the guest."""

    text: int
    pti: bool
    flare: bool
    allocations: list[Extent]
    """In the module window, each with the guard page that follows it."""
    sections: dict[str, dict[str, int]]
    """Here .text is where the text starts, in a shuffled module too."""
    aliases: dict[str, int]


def parse_facts(output: str) -> Facts:
    sections: dict[str, dict[str, int]] = {}
    for module, name, value in re.findall(r"^(\w+)/sections/(\S+):0x(\w{16})$", output, re.M):
        sections.setdefault(module, {})[name] = int(value, 16)
    allocations = re.findall(r"^0x(\w{16})-0x(\w{16}) (?!.*unpurged)", output, re.M)
    aliases = re.findall(r"^(\w+)/randmod/base:0x(\w{16})$", output, re.M)
    (text,) = re.findall(r"^(\w{16}) T _text$", output, re.M)
    return Facts(
        text=int(text, 16),
        pti="has pti\n" in output,
        flare="has flare\n" in output,
        allocations=[(int(start, 16), int(end, 16)) for start, end in allocations],
        sections=sections,
        aliases={module: int(base, 16) for module, base in aliases},
    )


def read_facts(server: Guest) -> Facts:
    return parse_facts(server.run(_SURVEY, check=True).stdout)


def read_symbols(system_map: Path) -> dict[str, int]:
    rows = map(str.split, system_map.read_text().splitlines())
    return {row[2]: int(row[0], 16) for row in rows}


def _with_neighbours(start: int, size: int, alignment: int) -> Footprint:
    return Footprint([(start - PAGE, start + size + PAGE)], alignment)


def _region(base: int, size: int) -> Target:
    """Any one of its gigabytes could give it away."""
    gigabytes = (Footprint([(start, start + GIB)], GIB) for start in range(base, base + size, GIB))
    return Target(base, [_with_neighbours(base, PAGE, GIB), *gigabytes])


def _module(facts: Facts, name: str, base: int) -> Target:
    """With its text at `base`. An alias has the parts of a home at the same distances."""
    sections = facts.sections[name]
    shift = base - sections[".text"]
    extents = [
        (start + shift - PAGE, end + shift)
        for start, end in facts.allocations
        if any(start <= address < end for address in sections.values())
    ]
    return Target(base, [Footprint(extents)])


def find_ranges(facts: Facts, symbols: Mapping[str, int], tables: PageTables) -> Iterator[Range]:
    def address(name: str) -> int:
        return symbols[name] - symbols["_text"] + facts.text

    def image(start: str, end: str) -> dict[str, Target]:
        first, last = address(start) // PAGE * PAGE, -(-address(end) // PAGE) * PAGE
        return {"kernel": Target(facts.text, [_with_neighbours(first, last - first, LARGE_PAGE)])}

    window = _LOWEST_BASE - PAGE, TEXT_WINDOW[1]
    slots = -((symbols["_text"] - symbols["_end"]) // LARGE_PAGE)
    # The end of the image, brk, is only partly mapped.
    yield Range(KERNEL_TEXT, window, image("_text", "__bss_stop"), repeat=slots)

    homes = {name: found[".text"] for name, found in facts.sections.items()}
    modules = {name: _module(facts, name, home) for name, home in homes.items()}
    yield Range("Module window", MODULE_WINDOW, modules, zoned=True)

    direct, vmalloc, vmemmap, moving = _STARTS[5 if tables.five_levels else 4]
    if aliases := {n: _module(facts, n, base) for n, base in facts.aliases.items()}:
        near = min(facts.aliases.values()) >= NEAR_RANGE[0]
        bounds = NEAR_RANGE if near else (moving, moving + 32 * tables.span // 512)
        yield Range("Moving range", bounds, aliases, zoned=True)

    # FLARE keeps each of the two within bounds of its own.
    shared = direct, moving if "adelie_home" in symbols else _ENTRY_AREA
    direct_bounds = (direct, vmalloc) if facts.flare else shared
    frames = tables.read_word(address("max_pfn"))
    memory = {"direct map": _region(tables.read_word(address("page_offset_base")), frames * PAGE)}
    yield Range("Direct map", direct_bounds, memory)
    pages = {"vmemmap": _region(tables.read_word(address("vmemmap_base")), frames * _STRUCT_PAGE)}
    yield Range("vmemmap", (vmemmap, moving) if facts.flare else shared, pages)

    if facts.pti:
        entry = image("__entry_text_start", "__entry_text_end")
        yield Range("Kernel text, user tables", window, entry, user=True)
        # Each CPU's TSS is there.
        yield Range("Direct map, user tables", direct_bounds, memory, user=True)
