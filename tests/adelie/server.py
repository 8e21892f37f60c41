# SPDX-License-Identifier: GPL-2.0-only
"""A booted server with the probe modules, and the views of it that the kernel tests share."""

import math
import re
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
from scipy.stats import binomtest, chisquare

HERE = Path(__file__).parent
PROBE = "/sys/kernel/debug/adelie_probe"
PAGE = 4096
PARAMETERS = "/sys/module/randmod/parameters"
FAR = "spec_rstack_overflow=off retbleed=off"
"""So that a test has the same range on every host, unless it chooses a CPU."""


@dataclass(frozen=True)
class Mapping:
    start: int
    end: int
    writable: bool
    executable: bool


class Server:
    def __init__(self, testbed, kernel="kaslr", append="", icount=False, qemu=(), boot="bzimage"):
        self.testbed = testbed
        self.kernel = kernel
        modules = testbed.build_module(HERE / "probe", kernel)
        append = append if "-cpu" in qemu else f"{FAR} {append}"
        cpus = 1 if icount else 2
        testbed.boot(
            kernel, cpus=cpus, icount=icount, append=append, qemu_arguments=qemu, method=boot
        )
        self.guest = testbed.server
        for module in modules:
            self.guest.put(module)
        self.sh("insmod adelie_peer.ko && insmod adelie_probe.ko")

    def sh(self, command, timeout=120):
        return self.guest.run(command, timeout=timeout, check=True).stdout

    def fails(self, command):
        """What the kernel logged while the command failed."""
        self.sh("dmesg -C")
        assert self.guest.run(command).status != 0, f"`{command}` succeeded"
        return self.sh("dmesg -t")

    def copy_modules(self, folder, variables=()):
        for module in self.testbed.build_module(folder, self.kernel, variables):
            self.guest.put(module)

    @contextmanager
    def moving(self, period_ms=1, names="adelie_probe,adelie_peer", options=""):
        self.sh(f"modprobe randmod module_names={names} rand_period={period_ms} {options}")
        try:
            yield
        finally:
            self.sh("rmmod randmod")

    def number(self, path):
        return int(self.sh(f"cat {path}"), 0)

    def table(self, path):
        """A file of "name number" lines."""
        rows = map(str.split, self.sh(f"cat {path}").splitlines())
        return {name: int(value, 0) for name, value in rows}

    def where(self):
        return self.number(f"{PROBE}/where")

    def history(self):
        return [int(line, 16) for line in self.sh(f"cat {PROBE}/history").split()]

    def features(self):
        """By name: tries that failed, and at how many addresses in turn the tries began."""
        rows = re.findall(r"(\w+) (\d+)/(\d+) (\d+)", self.sh(f"cat {PROBE}/features", 300))
        return {name: (int(tried) - int(ok), int(places)) for name, ok, tried, places in rows}

    def is_mapped(self, address):
        return self.guest.run(f"echo {address:#x} > {PROBE}/readable").status == 0

    def randmod(self, name, module="adelie_probe"):
        return self.number(f"/sys/module/{module}/randmod/{name}")

    def state(self, module="adelie_probe"):
        return self.sh(f"cat /sys/module/{module}/randmod/state").strip()

    def logs(self, command):
        """What the kernel logged while the command succeeded."""
        return self.sh(f"dmesg -C && {command} && dmesg -t")

    def stats(self):
        return self.table("/sys/kernel/debug/adelie/stats")

    def home_text(self, module="adelie_probe"):
        return int(self.sh(f"grep '^{module} ' /proc/modules").split()[5], 16)

    def key_of(self, module="adelie_probe"):
        """Its page follows the data in the alias."""
        data = self.number(f"/sys/module/{module}/sections/.gnu.linkonce.this_module")
        delta = self.randmod("base", module) - self.home_text(module)
        return mapping_at(self.mappings(), data).end + delta

    def home_of(self, function):
        return int(self.sh(f"grep -w {function} /proc/kallsyms").split()[0], 16)

    def mappings(self):
        """Everything that is mapped in the kernel's half, by the kernel's own page table dump."""
        dump = self.sh("cat /sys/kernel/debug/page_tables/kernel")
        rows = re.findall(r"^0x(\w+)-0x(\w+) +\w+ .*\b(RW|ro)\b.*\b(NX|x)\b", dump, re.MULTILINE)
        assert rows, dump
        return [Mapping(int(a, 16), int(b, 16), rw == "RW", nx == "x") for a, b, rw, nx in rows]


def mapping_at(mappings, address):
    return next((m for m in mappings if m.start <= address < m.end), None)


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never became true"
        time.sleep(0.05)


def assert_features_work_while_moving(server):
    expected = re.findall(r"^\tFEATURE\((\w+)\)", (HERE / "probe/features.c").read_text(), re.M)
    with server.moving():
        features = server.features()
    assert list(features) == expected
    assert [name for name, (failed, _) in features.items() if failed] == []
    assert [name for name, (_, places) in features.items() if places < 2] == []
    stats = server.stats()
    assert stats["retired"] == stats["freed"] > 0
    assert stats["stacks_mapped"] == stats["stacks_unmapped"] > 0


def assert_address_bits_vary_evenly(server, bits, fixed_bit=None):
    """`bits` are those of a page number in the range. One of the address's may have to be 0."""
    with server.moving():
        addresses = set(server.history())

    assert len(addresses) > 500
    assert len({address % PAGE for address in addresses}) == 1
    if fixed_bit:
        step = 1 << fixed_bit
        assert not any(address & step for address in addresses)
        addresses, bits = {a // (2 * step) * step + a % step for a in addresses}, bits - 1
    pages = [address // PAGE for address in addresses]

    # A fair source fails each check here less than once in a billion runs.
    for bit in range(bits):
        ones = sum(page >> bit & 1 for page in pages)
        assert binomtest(ones, len(pages)).pvalue > 1e-9, f"bit {bit + 12}"
    # Bits that each look fair could still depend on each other.
    for shift in range(bits - 3):
        counts = Counter(page >> shift & 15 for page in pages)
        assert chisquare([counts[n] for n in range(16)]).pvalue > 1e-9, f"bit {shift + 12}"
    assert math.log2(max(pages) - min(pages)) == pytest.approx(bits, abs=0.1)


def call_a_retired_address(server):
    old = server.where()
    with server.moving():
        eventually(lambda: not server.is_mapped(old))
        # The oops cannot be unwound, so the call needs a pooled stack to be counted out.
        assert server.guest.run(f"echo {old:#x} > {PROBE}/call_gone").status != 0
