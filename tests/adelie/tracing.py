# SPDX-License-Identifier: GPL-2.0-only
"""A server that has the tracers, with the modules of traced/, and what their tests share."""

import io
import struct
from contextlib import contextmanager

from elftools.elf.elffile import ELFFile

from adelie.core import cache
from adelie.tools import tools
from adelie.tools.packages import package_set
from adelie.tools.unpack import unpack

from .server import HERE, Server, eventually

KERNEL = "kaslr-trace"
TRACING = "/sys/kernel/tracing"
TRACED = "/sys/kernel/debug/adelie_traced"
MODULE = "adelie_traced"

_SHN_LIVEPATCH, _SHF_RELA_LIVEPATCH, _SHF_ALLOC = 0xFF20, 0x100000, 2


def tool(name):
    """The start of a command that runs a program of the tracers' disk."""
    return f"env LD_LIBRARY_PATH=/mnt/usr/lib/x86_64-linux-gnu PATH=/mnt/bin:/mnt/sbin {name}"


BPFTRACE = "LD_LIBRARY_PATH=/mnt/usr/lib/x86_64-linux-gnu /mnt/usr/bin/bpftrace"


def tracers_disk():
    packages = package_set("tracers")

    def fill(folder):
        with cache.scratch() as scratch:
            unpack(packages.files(), scratch / "root")
            command = ["mke2fs", "-q", "-t", "ext4", "-d", scratch / "root", folder / "disk", "1G"]
            tools().run(command, failure="Cannot make the tracers' disk.")

    return cache.entry("tracers", packages.key, fill, keep=1) / "disk"


class Traced(Server):
    def __init__(self, testbed, kernel=KERNEL, append="", qemu=(), boot="bzimage"):
        disk = f"file={tracers_disk()},format=raw,if=virtio,readonly=on"
        super().__init__(testbed, kernel, append, qemu=["-drive", disk, *qemu], boot=boot)
        self.modules = {path.stem: path for path in testbed.build_module(HERE / "traced", kernel)}
        for module in self.modules.values():
            self.guest.put(module)
        self.sh(f"mountpoint -q {TRACING} || mount -t tracefs none {TRACING}")
        self.sh(f"insmod {MODULE}.ko && mount -o ro /dev/vda /mnt")

    def tracefs(self, script):
        return self.sh(f"set -e; cd {TRACING}; {script}", 600)

    def reset(self):
        self.tracefs(
            "echo 0 >events/enable; echo nop >current_tracer; echo >dynamic_events; "
            "echo >set_ftrace_filter; echo >trace"
        )

    @contextmanager
    def sleeper(self):
        """A task that sleeps in the module meanwhile, and has to wake up sound."""
        script = f"trap : USR1; echo 600000 >{TRACED}/sleep && touch woke"
        pid = int(self.sh(f"rm -f woke; sh -c '{script}' >/dev/null 2>&1 & echo $!"))
        eventually(lambda: "msleep" in self.sh(f"cat /proc/{pid}/stack"))
        yield pid
        self.sh(f"kill -USR1 {pid}")
        eventually(lambda: self.guest.run("test -e woke").status == 0)

    def assert_sleeper_is_taken_along(self):
        with self.sleeper():
            for _ in range(5):
                old = self.randmod("base", MODULE)
                eventually(lambda old=old: not self.is_mapped(old))
            # One that was left behind would be as old as this pause.
            self.sh("sleep 1")
            eventually(lambda: self.randmod("oldest_ms", MODULE) < 500, 5)


def make_late(module, target, names, out):
    """Give a livepatch's references to these symbols of `target` the form that the kernel asks."""
    renames = [f"--redefine-sym={name}=.klp.sym.{target}.{name},0" for name in names]
    tools().run(["objcopy", *renames, module, out], failure="Cannot rename the symbols.")
    data = bytearray(out.read_bytes())
    elf = ELFFile(io.BytesIO(data))
    table = elf["e_shoff"]
    headers = [
        list(each)
        for each in struct.iter_unpack("<IIQQQQIIQQ", data[table:][: 64 * elf["e_shnum"]])
    ]

    def append(header, content):
        data.extend(bytes(-len(data) % 8))
        header[4:6] = len(data), len(content)
        data.extend(content)

    symtab = elf.get_section_by_name(".symtab")
    late = {i for i, each in enumerate(symtab.iter_symbols()) if each.name.startswith(".klp.sym")}
    for index in late:
        struct.pack_into("<H", data, symtab["sh_offset"] + 24 * index + 6, _SHN_LIVEPATCH)

    strings = elf.get_section(elf["e_shstrndx"]).data()
    for section in elf.iter_sections("SHT_RELA"):
        relas = list(struct.iter_unpack("<QQq", section.data()))
        is_loaded = elf.get_section(section["sh_info"])["sh_flags"] & _SHF_ALLOC
        if not is_loaded or late.isdisjoint(rela[1] >> 32 for rela in relas):
            continue
        kept = headers[elf.get_section_index(section.name)]
        headers.append([len(strings), kept[1], _SHF_RELA_LIVEPATCH | _SHF_ALLOC, *kept[3:]])
        for header, is_late in ((kept, False), (headers[-1], True)):
            chosen = [rela for rela in relas if (rela[1] >> 32 in late) == is_late]
            append(header, b"".join(struct.pack("<QQq", *rela) for rela in chosen))
        strings += f".klp.rela.{target}.{section.name.removeprefix('.rela')}\0".encode()
    append(headers[elf["e_shstrndx"]], strings)

    data.extend(bytes(-len(data) % 8))
    struct.pack_into("<Q", data, 0x28, len(data))
    struct.pack_into("<H", data, 0x3C, len(headers))
    out.write_bytes(data + b"".join(struct.pack("<IIQQQQIIQQ", *each) for each in headers))
    return out


def btf_function_id(base, module, name):
    """From the files of /sys/kernel/btf. A module's types and strings go on from the kernel's."""
    extra = {1: 4, 3: 12, 14: 4, 17: 4}
    each_member = {4: 12, 5: 12, 6: 8, 13: 8, 15: 12, 19: 12}
    number, strings = 0, b""
    for blob in (base, module):
        header, at, size, strings_at, strings_size = struct.unpack_from("<5I", blob, 4)
        strings += blob[header + strings_at :][:strings_size]
        at += header
        end = at + size
        while at < end:
            number += 1
            name_at, info = struct.unpack_from("<II", blob, at)
            kind = info >> 24 & 31
            if kind == 12 and strings.startswith(f"{name}\0".encode(), name_at):
                return number
            at += 12 + extra.get(kind, 0) + each_member.get(kind, 0) * (info & 0xFFFF)
    raise LookupError(name)
