# SPDX-License-Identifier: GPL-2.0-only
"""The code that a stopped guest would run, decoded through its own page tables."""

import re
from contextlib import contextmanager
from functools import cache

from iced_x86 import Decoder, FlowControl, Mnemonic

from adelie.defences.flare.audit.tables import PAGE, PageTables
from adelie.testbed.interface import FrozenMemory

KERNEL_TEXT = range(0xFFFF_FFFF_8000_0000, 0xFFFF_FFFF_C000_0000)
BRANCHES = (FlowControl.CALL, FlowControl.UNCONDITIONAL_BRANCH, FlowControl.CONDITIONAL_BRANCH)
UNGUARDED = (FlowControl.RETURN, FlowControl.INDIRECT_BRANCH, FlowControl.INDIRECT_CALL)


class Code:
    def __init__(self, memory, pti):
        page = cache(lambda number: memory.read(number * PAGE, PAGE))

        def read(address, size):
            return page(address // PAGE)[address % PAGE :][:size]

        self._tables = PageTables(FrozenMemory(memory.cr3, memory.cr4, read), pti=pti)

    def read(self, start, size):
        words = range(start & -8, start + size, 8)
        data = b"".join(self._tables.read_word(at).to_bytes(8, "little") for at in words)
        return data[start % 8 :][:size]

    def decode(self, start, size):
        return list(Decoder(64, self.read(start, size), ip=start))

    def has_endbr(self, address):
        return self.decode(address, 4)[0].mnemonic == Mnemonic.ENDBR64


@contextmanager
def live_code(guest):
    pti = guest.run("grep -qw pti /proc/cpuinfo").status == 0
    with guest.frozen() as memory:
        yield Code(memory, pti)


def symbols(guest, pattern):
    """The address of each name in /proc/kallsyms that matches."""
    guest.run("echo 1 >/proc/sys/kernel/kptr_restrict", check=True)
    text = guest.run(["grep", "-E", pattern, "/proc/kallsyms"], check=True, timeout=300).stdout
    return {name: int(at, 16) for at, name in re.findall(r"^(\w+) \w (\S+)", text, re.M)}


def code_size(guest, module):
    """From the start of a module's text to that of its last function"""
    found = symbols(guest, rf" [tT] .*\[{module}\]$")
    text = guest.run(f"grep '^{module} ' /proc/modules", check=True).stdout.split()[5]
    return max(at for at in found.values() if at >= int(text, 16)) - int(text, 16)
