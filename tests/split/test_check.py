# SPDX-License-Identifier: GPL-2.0-only
"""The check of the linked code passes what was built, and fails on whatever is planted in it."""

import copy
import re
import struct
from pathlib import Path

import pytest

from adelie.defences.split.twins import code
from adelie.defences.split.twins.check import Check
from adelie.defences.split.twins.image import Image, load_image

pytestmark = pytest.mark.vm

HERE = Path(__file__).parent
SMALL = "split-small"


def test_the_kernel_and_its_modules_pass(adelie, kernel):
    done = adelie("twins", "--kernel", kernel)
    assert done.returncode == 0, done.stdout + done.stderr
    counts = re.search(r"([\d,]+) twins, ([\d,]+) branches: no finding", done.stdout).groups()
    twins, branches = (int(count.replace(",", "")) for count in counts)
    assert twins > 10_000
    assert branches > 10 * twins


def test_a_module_with_a_hidden_call_is_not_built(adelie, tmp_path):
    done = adelie("module", HERE / "planted", "--kernel", SMALL, "--out", tmp_path)
    assert done.returncode == 1
    assert re.search(r"planted.ko: __hdn_\w+\+0x\w+: call to yield, which is not", done.stderr)
    assert not list(tmp_path.iterdir())


def test_files_of_another_kernel_do_not_pass(adelie, builder):
    module = next(builder.built("vanilla").folder.rglob("e1000.ko"))
    done = adelie("twins", module)
    assert (done.returncode, done.stdout.splitlines()[0]) == (3, "e1000.ko: has no twins")


@pytest.mark.parametrize("size", [0, 10, 5000])
def test_a_damaged_file_is_named(adelie, builder, tmp_path, size):
    cut = tmp_path / "cut.ko"
    cut.write_bytes(builder.build_module(HERE / "probe", SMALL)[0].read_bytes()[:size])
    done = adelie("twins", cut)
    assert done.returncode == 1
    assert f"{cut} " in done.stderr
    assert "Traceback" not in done.stderr


class Planter:
    """A copy of the kernel to tamper with."""

    def __init__(self, image):
        self.image = Image(copy.deepcopy(image.pieces), image.symbols)
        self.symbols = {symbol.name: symbol for symbol in image.symbols}
        self.base = self.symbols["schedule"].start

    def write(self, address, data):
        piece = self.image.piece_at(address)
        piece.data[address - piece.start : address - piece.start + len(data)] = data

    def point(self, field, origin):
        self.write(field, struct.pack("<i", self.base - origin))

    def call_in(self, name, target=""):
        twin = self.symbols[code.PREFIX + name]
        return next(
            branch.address
            for branch in code.branches(self.image, twin.start, twin.size)
            if branch.kind == "call" and self.image.describe(branch.target).startswith(target)
        )

    def entries(self, first, end, layout):
        rows = self.image.table("", first, end, layout)
        return (row for row in rows if code.in_twin(self.image, row[0] + row[1]))


@pytest.fixture(scope="module")
def planted(builder):
    """The findings for a kernel with one fault of each kind, and the base function they lead to."""
    kernel = Planter(load_image(builder.built(SMALL).folder / "vmlinux"))

    site = kernel.call_in("ksys_read")
    kernel.point(site + 1, site + 5)
    kernel.write(kernel.call_in("ksys_write"), bytes.fromhex("ff d0 90 90 90"))
    site = kernel.call_in("vfs_read", "__split_call")
    thunk = kernel.symbols["__x86_indirect_thunk_r11"].start
    kernel.write(site + 1, struct.pack("<i", thunk - site - 5))

    at, *_ = next(kernel.entries("__start___ex_table", "__stop___ex_table", "<iii"))
    kernel.point(at + 4, at + 4)
    at, *_ = next(kernel.entries("__start___jump_table", "__stop___jump_table", "<iiq"))
    kernel.point(at + 4, at + 4)
    rows = kernel.entries("__start_static_call_sites", "__stop_static_call_sites", "<ii")
    at, _, key = next(rows)
    kernel.write(at + 4, struct.pack("<i", key - 4))
    rows = kernel.entries("__alt_instructions", "__alt_instructions_end", "<iiIBB")
    news = (at + 4 + new for at, _, new, _, _, size in rows if size == 5)
    site = next(new for new in news if kernel.image.read(new, 1) == b"\xe8")
    kernel.point(site + 1, site + 5)

    table = next(s for name, s in kernel.symbols.items() if name.startswith("__hdn_jumptable"))
    kernel.write(table.start, struct.pack("<Q", kernel.base))
    victim = kernel.symbols["vfs_write"].start
    kernel.point(victim - code.HEADER_VALUE, victim)
    kernel.write(kernel.symbols["ksys_lseek"].start + 32, code.MARKER)
    site = kernel.symbols["copy_page"].start
    kernel.write(site, b"\xe9")
    kernel.point(site + 1, site + 5)
    return "\n".join(Check(kernel.image).findings)


@pytest.mark.parametrize(
    "finding",
    [
        r"__hdn_ksys_read\+\w+: call to schedule, which is not a twin",
        r"__hdn_ksys_write\+\w+: an unchecked indirect call",
        r"__hdn_vfs_read\+\w+: an unchecked indirect call",
        r"a fixup to schedule, which is not a twin",
        r"a static branch to schedule, which is not a twin",
        r"to __SCT__\w+, which the kernel will point at base code",
        r"__hdn_(?!ksys_read)\S+: call to schedule, which is not a twin",
        r"__hdn____bpf_prog_run\+\w+: an unchecked indirect jump",
        r"vfs_write: its header leads to schedule",
        r"__hdn_vfs_write: is not the twin of the function that was linked",
        r"would pass for the start of a function",
        r"copy_page: is listed, and goes on to base schedule",
    ],
)
def test_a_planted_fault_is_found(planted, finding):
    assert re.search(finding, planted), planted
