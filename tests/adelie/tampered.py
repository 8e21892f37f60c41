# SPDX-License-Identifier: GPL-2.0-only
"""A server with the modules of tamper/, and where Adelie keeps its own state in that kernel."""

from functools import cache

from elftools.elf.elffile import ELFFile

from adelie.core.paths import data_dir

from .server import HERE, Server

TAMPER = "/sys/kernel/debug/adelie_tamper"
MARKER = "the marker was reached"
TARGET = "adelie_target"


@cache
def variables(vmlinux):
    """The section, address and size of each variable of arch/x86/adelie/, by "FILE:NAME"."""
    sources = {p.name for p in (data_dir("kernel-src") / "overlay/adelie").rglob("adelie/*.[cS]")}
    with vmlinux.open("rb") as file:
        elf = ELFFile(file)
        sections = [section.name for section in elf.iter_sections()]
        symbols = list(elf.get_section_by_name(".symtab").iter_symbols())

    found, source, inside = {}, "", False
    for symbol in symbols:
        kind, shared = symbol["st_info"]["type"], symbol["st_info"]["bind"] != "STB_LOCAL"
        if kind == "STT_FILE":
            source = symbol.name
            # Other folders have files of the same names. Ours are linked in a row.
            inside = source == "vault.c" or (inside and source.replace(".o", ".S") in sources)
        elif kind == "STT_OBJECT" and (symbol.name.startswith("adelie_") if shared else inside):
            place = sections[symbol["st_shndx"]], symbol["st_value"], symbol["st_size"]
            found[symbol.name if shared else f"{source}:{symbol.name}"] = place
    return found


class Tampered(Server):
    def __init__(self, testbed, kernel="kaslr", append="", icount=False):
        self._modules = testbed.build_module(HERE / "tamper", kernel)
        super().__init__(
            testbed, kernel, f"nokaslr adelie.stay_home=adelie_tamper {append}", icount
        )
        self.variables = variables(testbed.built(kernel).folder / "vmlinux")
        for module in self._modules:
            self.guest.put(module)
        self.sh(
            f"insmod {TARGET}.ko && insmod adelie_tamper.ko"
            " home=0x$(grep -w target_where /proc/kallsyms | cut -c-16)"
            f" target=$(cat /sys/module/{TARGET}/sections/.gnu.linkonce.this_module)"
        )

    def address(self, name):
        return self.variables[name][1]

    def succeeds(self, file, *words):
        text = " ".join(f"{word:#x}" if isinstance(word, int) else word for word in words)
        done = self.guest.run(["/bin/bash", "-c", f"echo {text} >{TAMPER}/{file}"])
        assert "Invalid argument" not in done.stderr
        return done.status == 0

    def call(self, cpus, how="irq"):
        """Where the target ran, and on which stack, for each of those CPUs."""
        self.sh(f"echo {sum(1 << cpu for cpu in cpus):x} {how} >{TAMPER}/call")
        return self.table(f"{TAMPER}/called")
