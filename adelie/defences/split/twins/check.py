# SPDX-License-Identifier: GPL-2.0-only
"""Find every way by which a twin could reach base code."""

import re
import struct
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cache

from adelie.core.paths import data_dir
from adelie.defences.split.twins import code
from adelie.defences.split.twins.code import PREFIX, Branch, header_target, in_twin
from adelie.defences.split.twins.image import Image, Symbol

BASE_EXITS = {
    "__switch_to",
    "make_task_dead",
    "split_report_call",
    "split_report_stack",
    "__warn_thunk",
    "copy_mc_fragile_handle_tail",
}
"""The base functions that the listed routines go on to. docs/split.md gives the reasons."""

_THUNK, _STATIC_CALL, _GOTO_TABLE = "__x86_indirect_thunk_", "__SCT__", "jumptable"
# The checked call itself, and two jumps that leave the kernel for good
_INDIRECT = {"__split_call", "__hdn_machine_real_restart", "asm_acpi_mp_play_dead"}
_DIRECT_CALL = 1 << 17  # An alternative's flag for a paravirtual call
_SITE_IN_TWIN = 4
_AUXILIARY_BYTES = 64


@cache
def listed_routines() -> list[str]:
    text = (data_dir("plugin") / "split_rewriter/assembly.txt").read_text(encoding="utf-8-sig")
    return re.sub(r"#.*", "", text).split()


@cache
def _is_listed(name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in listed_routines())


class Check:
    """One image's findings, and how much was looked at."""

    def __init__(self, image: Image) -> None:
        self.findings: list[str] = []
        self.twins = self.branches = 0
        self._image = image
        self._read_tables()

        functions = [symbol for symbol in image.symbols if symbol.function and symbol.size]
        self._check_headers(functions)
        self._check_markers()
        for twin in {s.start: s for s in functions if s.name.startswith(PREFIX)}.values():
            self.twins += not twin.name.endswith(".cold")
            self._check_code(twin.start, twin.size, twin.start)
        self._check_tables()
        if self.twins:
            self._check_routines(functions)
        # A module may hold nothing but data.
        if functions and not self.twins:
            self.findings.append("has no twins")

    def _report(self, address: int, what: str) -> None:
        self.findings.append(f"{self._image.describe(address)}: {what}")

    def _read_tables(self) -> None:
        table = self._image.table
        rows = table(".altinstructions", "__alt_instructions", "__alt_instructions_end", "<iiIBB")
        self._alternatives = [
            (at + site, at + 4 + new, size, flags) for at, site, new, flags, _, size in rows
        ]
        self._paravirtual = {site for site, *_, flags in self._alternatives if flags & _DIRECT_CALL}
        rows = table(
            ".static_call_sites", "__start_static_call_sites", "__stop_static_call_sites", "<ii"
        )
        self._static_calls = {at + site for at, site, key in rows if at + 4 + key & _SITE_IN_TWIN}

    def _check_headers(self, functions: list[Symbol]) -> None:
        """A weak twin stays in the link when assembly replaces its function, and would be run."""
        image, reached = self._image, set()
        for function in functions:
            if (twin := header_target(image, function.start)) is None:
                continue
            reached.add(twin)
            if PREFIX + function.name not in image.names.get(twin, []):
                self._report(function.start, f"its header leads to {image.describe(twin)}")
            elif not code.is_marked(image, twin):
                self._report(twin, "has no marker")
        for function in functions:
            marked = function.name.startswith(PREFIX) and code.is_marked(image, function.start)
            if marked and function.start not in reached:
                self._report(function.start, "is not the twin of the function that was linked")

    def _check_markers(self) -> None:
        for piece in (piece for piece in self._image.pieces if piece.executable):
            for found in re.finditer(re.escape(code.MARKER), piece.data):
                start = piece.start + found.start() + code.HEADER_VALUE
                if not code.is_marked(self._image, start):
                    self._report(start, "would pass for the start of a function")

    def _check_code(self, start: int, size: int, site: int) -> None:
        """`site` is where this code runs: a replacement runs in the place of what it replaces."""
        try:
            for branch in code.branches(self._image, start, size):
                self.branches += 1
                if problem := self._judge(branch, site):
                    self._report(branch.address if site == start else site, problem)
        except code.UndecodableError as error:
            self._report(error.address, "cannot be decoded")

    def _judge(self, branch: Branch, site: int) -> str | None:
        image, target = self._image, branch.target
        if target is None:
            known = branch.address in self._paravirtual or image.describe(site) in _INDIRECT
            return None if known else f"an unchecked indirect {branch.kind}"
        if in_twin(image, target):
            return None
        piece = image.piece_at(target)
        if piece and piece.name == ".altinstr_aux":
            return self._judge_auxiliary(target, site)
        if piece and piece.name == ".altinstr_replacement" == self._section(branch.address):
            return None
        name = next((name for name in image.names.get(target, []) if _is_listed(name)), None)
        if name is None or header_target(image, target):
            return f"{branch.kind} to {image.describe(target)}, which is not a twin"
        if name.startswith(_STATIC_CALL) and branch.address not in self._static_calls:
            return f"{branch.kind} to {name}, which the kernel will point at base code"
        if name.startswith(_THUNK) and not (branch.kind == "jump" and self._has_gotos(site)):
            return f"an unchecked indirect {branch.kind}"
        return None

    def _section(self, address: int) -> str:
        piece = self._image.piece_at(address)
        return piece.name if piece else ""

    def _judge_auxiliary(self, start: int, site: int) -> str | None:
        """Until a CPU feature's test is patched, it runs out of line and ends with a jump."""
        for branch in code.branches(self._image, start, _AUXILIARY_BYTES):
            if (problem := self._judge(branch, site)) or branch.kind == "jump":
                return problem
        return "a feature test that does not come back"

    def _has_gotos(self, start: int) -> bool:
        """The function reads tables of labels, and all of those are its own."""
        image, labels = self._image, list[tuple[int]]()
        function = image.symbol_at(start)
        for instruction in code.instructions(image, start, function.size if function else 0):
            table = image.symbol_at(instruction.memory_displacement)
            if table and _GOTO_TABLE in table.name:
                labels += struct.iter_unpack("<Q", image.read(table.start, table.size))
        return bool(labels) and all(in_twin(image, label) for (label,) in labels)

    def _check_tables(self) -> None:
        image = self._image
        for site, replacement, size, _ in self._alternatives:
            if size and in_twin(image, site):
                self._check_code(replacement, size, site)
        tables = {
            "a fixup": image.table("__ex_table", "__start___ex_table", "__stop___ex_table", "<iii"),
            "a static branch": image.table(
                "__jump_table", "__start___jump_table", "__stop___jump_table", "<iiq"
            ),
        }
        for kind, rows in tables.items():
            for site, target in ((at + site, at + 4 + target) for at, site, target, _ in rows):
                self.branches += in_twin(image, site)
                if in_twin(image, site) and not in_twin(image, target):
                    self._report(site, f"{kind} to {image.describe(target)}, which is not a twin")

    def _onward(self, routine: Symbol) -> Iterator[Symbol]:
        """Where assembly goes on to, its alternatives included."""
        end = routine.start + routine.size
        others = [(at, n) for site, at, n, _ in self._alternatives if routine.start <= site < end]
        for start, size in [(routine.start, routine.size), *others]:
            for branch in code.branches(self._image, start, size):
                symbol = self._image.symbol_at(branch.target or 0)
                if branch.target is None or (symbol and symbol.name.startswith(_THUNK)):
                    if routine.name not in _INDIRECT:
                        self._report(branch.address, f"an unchecked indirect {branch.kind}")
                elif symbol:
                    yield symbol

    def _check_routines(self, functions: list[Symbol]) -> None:
        """Any that is listed may be a module's to call, and any that is marked a pointer's."""
        image = self._image
        waiting = [
            symbol
            for symbol in functions
            if (_is_listed(symbol.name) or code.is_marked(image, symbol.start))
            and not symbol.name.startswith((PREFIX, _STATIC_CALL, _THUNK))
        ]
        seen = set(waiting)
        while waiting:
            routine = waiting.pop()
            for symbol in set(self._onward(routine)) - seen:
                if not header_target(image, symbol.start):
                    seen.add(symbol)
                    waiting.append(symbol)
                elif symbol.name not in BASE_EXITS:
                    self._report(routine.start, f"is listed, and goes on to base {symbol.name}")
