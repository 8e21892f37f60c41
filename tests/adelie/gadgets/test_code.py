# SPDX-License-Identifier: GPL-2.0-only
"""From a file to the bytes that run."""

import bz2
import gzip
import io
import lzma
import re
import struct
import subprocess
from contextlib import suppress

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from adelie.core.elf import UnusableError
from adelie.defences.adelie.gadgets import unpack
from adelie.defences.adelie.gadgets.code import running_code
from adelie.defences.adelie.gadgets.unpack import open_elf

RETURN = b"\xc3\xcc\xcc\xcc\xcc"
PACKERS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lambda data: lzma.compress(data, preset=0),
    "lzma": lambda data: lzma.compress(data, lzma.FORMAT_ALONE, preset=0),
    "zstd": zstandard.compress,
    "lz4": lambda data: subprocess.check_output(["lz4", "-l"], input=data),
}


def text_of(path):
    with open_elf(path) as file:
        return running_code(file).text


def bz_image(kernel, packer):
    payload = PACKERS[packer](kernel) + struct.pack("<I", len(kernel)) * (packer != "gzip")
    head = bytearray(3 * 512 + 100)
    head[0x1F1], head[0x202:0x206] = 2, b"HdrS"
    struct.pack_into("<II", head, 0x248, 100, len(payload))
    return bytes(head) + payload + b"the decompressor"


@pytest.fixture(scope="module")
def module(assemble):
    return assemble("call printk; mov $.rodata, %rsi; pop %rdi; return; .section .rodata; .long 1")


@pytest.fixture(scope="module")
def kernel(assemble):
    return assemble('pop %rdi; return; .section .init.text, "ax"; return', kernel=True)


def test_returns_are_patched_in_and_init_code_is_gone(assemble, kernel):
    code = """pop %rdi; return
        .section .init.text, "ax"; pop %rax; return
        .section .exit.text, "ax"; .balign 8; pop %rsi; return"""
    assert text_of(assemble(code)) == b"\x5f" + RETURN + b"\0\0\x5e" + RETURN
    assert text_of(kernel) == b"\x5f" + RETURN


def test_tracing_calls_and_unused_landing_places_become_no_operations(assemble):
    code = "1: endbr64; call __fentry__; endbr64; .section .ibt_endbr_seal; .long 1b - ."
    assert text_of(assemble(code)).hex(" ", -4) == "660f1f00 0f1f4400 00f30f1e fa"


def test_relocations_are_applied(assemble):
    code = 'call 1f; call printk; call printk; mov $1f, %rax; .section .text.cold, "ax"; 1: nop'
    local, first, second, absolute = struct.unpack("<xixixi3xix", text_of(assemble(code)))
    assert local == 17
    assert first - second == 5
    assert -(1 << 30) < first < -(1 << 28)
    assert absolute % 4096 == 22
    assert -(1 << 30) < absolute < 0


def test_on_adelies_kernel_calls_to_one_function_share_a_stub(assemble):
    text = text_of(assemble("call printk; call printk; call kfree; return", adelie=True))
    distances = struct.unpack_from("<xixixi", text)
    assert [5 * (n + 1) + distance for n, distance in enumerate(distances)] == [32, 32, 48]
    assert text[15:20] == RETURN
    assert text[32] == text[48] == 0xE8
    assert text[46] == text[62] == 0xC3


@pytest.mark.parametrize("packer", PACKERS)
def test_every_compression_gives_the_same_code(module, kernel, tmp_path, packer):
    (tmp_path / "module").write_bytes(PACKERS[packer](module.read_bytes()))
    (tmp_path / "image").write_bytes(bz_image(kernel.read_bytes(), packer))
    assert text_of(tmp_path / "module") == text_of(module)
    assert text_of(tmp_path / "image") == text_of(kernel)


def test_a_signature_after_a_module_changes_nothing(module, tmp_path):
    (tmp_path / "a").write_bytes(module.read_bytes() + b"\xc3~Module signature appended~\n")
    assert text_of(tmp_path / "a") == text_of(module)


@pytest.mark.parametrize("packer", [None, *PACKERS])
@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_a_truncated_file_is_refused(module, tmp_path, packer, share):
    data = PACKERS.get(packer, bytes)(module.read_bytes())
    (tmp_path / "a").write_bytes(data[: int(share * len(data))])
    with pytest.raises(UnusableError, match="is truncated"):
        text_of(tmp_path / "a")


def test_other_files_are_refused_for_what_they_are(assemble, module, kernel, tmp_path):
    def reason(data):
        (tmp_path / "a").write_bytes(data)
        with pytest.raises(UnusableError) as refusal:
            text_of(tmp_path / "a")
        return str(refusal.value)

    elf = module.read_bytes()
    subprocess.run(["objcopy", "--only-keep-debug", module, tmp_path / "debug"], check=True)
    subprocess.run(["strip", module, "-o", tmp_path / "stripped"], check=True)
    assert reason((tmp_path / "stripped").read_bytes()).startswith("is stripped")
    assert reason(b"") == "is empty"
    assert reason(b"text") == reason(gzip.compress(b"text")) == "is not a kernel or a module"
    assert reason(elf.replace(b".modinfo", b".comment")) == "is not a kernel or a module"
    assert reason(elf[:18] + b"\xb7" + elf[19:]) == "is for AArch64 (64-bit), not x86-64"
    assert reason(assemble("ret", bits=32).read_bytes()) == "is for x86 (32-bit), not x86-64"
    assert reason((tmp_path / "debug").read_bytes()) == "has only debug information"
    assert reason(bz_image(kernel.read_bytes(), "xz")[:-40]) == "is truncated"


def test_unpacking_stops_at_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(unpack, "MAX_UNPACKED_BYTES", 1 << 20)
    (tmp_path / "a").write_bytes(zstandard.compress(b"\x7fELF" + bytes(1 << 20)))
    with pytest.raises(UnusableError, match="more than 1 MiB"):
        text_of(tmp_path / "a")


@given(data=st.data())
def test_damage_is_refused_or_gives_code_of_a_bounded_size(module, kernel, tmp_path_factory, data):
    damaged = bytearray(data.draw(st.sampled_from([module, kernel])).read_bytes())
    places = st.integers(4, 63) | st.integers(-900, -1)
    for place, byte in data.draw(st.lists(st.tuples(places, st.integers(0, 255)), max_size=8)):
        damaged[place] = byte
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_bytes(damaged)
    with suppress(UnusableError):
        assert len(text_of(path)) <= 64 << 20
        assert running_code(io.BytesIO(damaged)).text == text_of(path)


def test_a_far_module_gets_one_wrapper_for_each_function_whose_address_is_taken(assemble):
    code = """mov $first, %edi; call third; return
        first: return
        second: return
        third: return
        .section .rodata; .quad first, second, printk
        .section .init.text, "ax"; call third
        .section __bug_table, "a"; .long third - ."""

    def fixed(more="", **module):
        with open_elf(assemble(code + more, **module)) as file:
            return running_code(file).fixed

    wrapper = rb"\x49\xc7\xc3....\x44\x0f\xb7\x14\x25....\xe9....\xcc{11}"
    assert re.fullmatch(wrapper * 2, fixed(adelie=True), re.DOTALL)
    assert fixed('\n.section .adelie.args, "a"; .quad 0, 0') == fixed(adelie=True)
    assert fixed() == fixed(release="6.12-KASLR") == b""
