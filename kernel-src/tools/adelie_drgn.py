# SPDX-License-Identifier: GPL-2.0-only
"""Backtraces through moving code, from a crash dump.

    drgn -c vmcore -s vmlinux adelie_drgn.py [PID...]

With no PID it shows every task. In drgn's own shell, `execscript()` it, or import it, and call
`backtrace(task)` or `Aliases(prog).home(address)`.

drgn's unwinder stops at a return address that is in an alias or encrypted, or skips it. This one
follows the kernel's ORC tables as the kernel does, and needs no debug information for the modules.
"""

import sys
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from drgn import FaultError, Object, Program, container_of, get_default_prog, sizeof
from drgn.helpers.linux.kallsyms import load_module_kallsyms, load_vmlinux_kallsyms
from drgn.helpers.linux.llist import llist_for_each_entry
from drgn.helpers.linux.mm import follow_page
from drgn.helpers.linux.module import address_to_module
from drgn.helpers.linux.pid import find_task, for_each_task

_PAGE, _WORD = 4096, 8
_MOST_FRAMES = 1000
_PUSH, _CALL = 0x68, 0xE8

# Of asm/orc_types.h
_PREV_SP, _BP, _SP, _BP_INDIRECT, _SP_INDIRECT = 1, 4, 5, 8, 9
_OTHER_BASES = {2: "dx", 3: "di", 6: "r10", 7: "r13"}
_END, _CALLED, _REGS, _REGS_PARTIAL = 1, 2, 3, 4


class _Orc(NamedTuple):
    sp_reg: int
    sp_offset: int
    bp_reg: int = 0
    bp_offset: int = 0
    type: int = _CALLED
    signal: int = 0


_FRAME_POINTER = _Orc(_BP, 2 * _WORD, _PREV_SP, -2 * _WORD)


class UnwindError(Exception):
    """The frames so far are right, and there are more."""


@dataclass(frozen=True)
class Frame:
    address: int
    home: int
    """The address that /proc/kallsyms and the module's file know it by."""
    name: str


class Aliases:
    def __init__(self, prog: Program) -> None:
        self._prog = prog
        notes = dict(
            line.split("=", 1) for line in prog["VMCOREINFO"].string_().decode().split("\n") if line
        )
        if "ADELIE_RANGE_START" not in notes:
            raise UnwindError("this kernel has no Adelie: use drgn's own stack_trace()")
        self._start, self._size = (int(notes[f"ADELIE_RANGE_{x}"], 16) for x in ("START", "SIZE"))

    def home(self, address: int) -> int:
        """The home address, if this is in the text of an alias that is mapped."""
        if not 0 <= address - self._start < self._size:
            return address
        try:
            page = follow_page(self._prog["init_mm"].address_of_(), address).private.value_()
        except FaultError:
            return address
        return int(page) + address % _PAGE if page else address

    def decrypt(self, ip: int, word: int) -> int:
        """The return address in `word`, the return slot of a frame that is at `ip`."""
        home = self.home(ip)
        if word >> 62 != 1 or home == ip:
            return word
        number = address_to_module(self._prog, home).arch.adelie.route
        key_home = self._prog["adelie_vault"].routes[number].key_home.value_() % 2**64
        return word ^ int(self._prog.read_u64(key_home + ip - home))


@dataclass
class _State:
    ip: int
    sp: int
    bp: int
    exact: bool
    """`ip` is an instruction that has not run, and not the one after a call."""
    regs: Object | None = None


class Unwinder:
    def __init__(self, prog: Program) -> None:
        self._prog = prog
        self._aliases = Aliases(prog)
        # Not those of vmlinux, since the monitor may have shuffled the functions.
        self._kernel_symbols = load_vmlinux_kallsyms(prog)
        self._module_symbols = load_module_kallsyms(prog)
        self._tables: dict[int, list[int]] = {}

    def _address(self, name: str) -> int:
        found = self._prog.symbols(name)
        return found[0].address if found else 0

    def _search(self, ips: int, entries: int, count: int, ip: int) -> _Orc | None:
        if ips not in self._tables:
            offsets = memoryview(self._prog.read(ips, 4 * count)).cast("i")
            self._tables[ips] = [ips + 4 * i + offset for i, offset in enumerate(offsets)]
        index = bisect_right(self._tables[ips], ip) - 1
        if index < 0:
            return None
        entry = Object(self._prog, "struct orc_entry *", entries)[index]
        return _Orc(*(entry.member_(field).value_() for field in _Orc._fields))

    def _in_stub(self, module: Object, ip: int) -> _Orc | None:
        """For the code that Adelie has added. A few of its stubs push before they jump."""
        am = module.arch.adelie

        def within(area: Object) -> bool:
            start = module.mem[area.type].base.value_() + area.offset.value_()
            return bool(0 <= ip - start < area.size.value_())

        words = 0
        if within(am.plt):
            stub = ip & -(32 if self._prog["adelie_near"] else 16)
            words = self._prog.read_u8(stub) == _CALL and ip >= stub + 5
        elif within(am.wrappers):
            # An ENDBR is the only instruction that starts with this byte there.
            first = (ip & -32) + 4 * (self._prog.read_u8(ip & -32) == 0xF3)
            pushing = 0 <= ip - first < 15 and self._prog.read_u8(first) == _PUSH
            words = (ip - first) // 5 * pushing
        elif not (within(am.jumps) or within(am.fixed)):
            return None
        return _Orc(_SP, (1 + words) * _WORD)

    def _orc(self, ip: int) -> _Orc:
        if not ip:
            return _Orc(_SP, _WORD)  # A call through a null pointer
        if module := address_to_module(self._prog, ip):
            arch = module.arch
            table = (arch.orc_unwind_ip.value_(), arch.orc_unwind.value_(), arch.num_orcs.value_())
            return self._in_stub(module, ip) or self._search(*table, ip) or _FRAME_POINTER
        if self._address("_stext") <= ip < self._address("_einittext"):
            ips, end = self._address("__start_orc_unwind_ip"), self._address("__stop_orc_unwind_ip")
            orc = self._search(ips, self._address("__start_orc_unwind"), (end - ips) // 4, ip)
            return orc or _FRAME_POINTER
        return _FRAME_POINTER  # As BPF's code has

    def _kept_by_tracers(self, task: Object, slot: int) -> Iterator[int]:
        if hasattr(task, "rethooks"):
            for node in llist_for_each_entry("struct rethook_node", task.rethooks.first, "llist"):
                if node.frame == slot:
                    yield node.ret_addr.value_()
        # Each frame of the graph tracer's stack has a word at its top that says how long it is.
        top = task.curr_ret_stack.value_() if hasattr(task, "ret_stack") and task.ret_stack else 0
        while top > 0:
            top -= 1 + (task.ret_stack[top - 1].value_() & 0x3FF)
            entry = Object(
                self._prog, "struct ftrace_ret_stack", address=(task.ret_stack + top).value_()
            )
            if entry.retp.value_() == slot:
                yield entry.ret.value_()

    def _return_address(self, task: Object, ip: int, slot: int) -> int:
        word = self._aliases.decrypt(ip, self._prog.read_u64(slot))
        handlers = {self._address("return_to_handler"), self._address("arch_rethook_trampoline")}
        if word not in handlers - {0}:
            return word
        return next((at for at in self._kept_by_tracers(task, slot) if at not in handlers), word)

    def _callers_sp(self, state: _State, orc: _Orc) -> int:
        if orc.sp_reg in (_SP, _BP):
            return (state.sp if orc.sp_reg == _SP else state.bp) + orc.sp_offset
        if orc.sp_reg == _SP_INDIRECT:
            return int(self._prog.read_u64(state.sp)) + orc.sp_offset
        if orc.sp_reg == _BP_INDIRECT:
            return int(self._prog.read_u64(state.bp + orc.sp_offset))
        if orc.sp_reg in _OTHER_BASES and state.regs is not None:
            return int(state.regs.member_(_OTHER_BASES[orc.sp_reg]))
        raise UnwindError(f"there is no unwind data for {state.ip:#x}")

    def _step(self, task: Object, state: _State) -> _State | None:
        orc = self._orc(self._aliases.home(state.ip) - (not state.exact))
        if orc.type == _END:
            return None
        sp, bp = self._callers_sp(state, orc), state.bp
        if orc.bp_reg in (_PREV_SP, _BP):
            bp = self._prog.read_u64((sp if orc.bp_reg == _PREV_SP else bp) + orc.bp_offset)
        if orc.type == _CALLED:
            return _State(
                self._return_address(task, state.ip, sp - _WORD), sp, bp, bool(orc.signal)
            )

        if orc.type == _REGS:
            regs = Object(self._prog, "struct pt_regs *", sp)
            bp = regs.bp.value_()
        else:
            regs = container_of(Object(self._prog, "unsigned long *", sp), "struct pt_regs", "ip")
        if regs.cs & 3:
            return None
        known = regs if orc.type == _REGS else None
        return _State(regs.ip.value_(), regs.sp.value_(), bp, bool(orc.signal), known)

    def _first(self, task: Object) -> _State:
        if task.on_cpu:
            top = self._prog.stack_trace(task)[0]
            return _State(top.pc, top.sp, top.register("rbp"), exact=True)
        frame = Object(self._prog, "struct inactive_task_frame", address=task.thread.sp.value_())
        ip, sp = frame.ret_addr.value_(), task.thread.sp.value_() + sizeof(frame)
        return _State(ip, sp, frame.bp.value_(), exact=ip == self._address("ret_from_fork_asm"))

    def _name(self, home: int, exact: bool) -> str:
        at = home - (not exact)
        module = address_to_module(self._prog, at)
        symbols = self._module_symbols if module else self._kernel_symbols
        found = symbols(self._prog, None, at, True)
        name = f"{found[0].name}+{home - found[0].address:#x}" if found else f"{home:#x}"
        return f"{name} [{module.name.string_().decode()}]" if module else name

    def frames(self, task: Object) -> Iterator[Frame]:
        """From the innermost, to where the task entered the kernel."""
        try:
            state: _State | None = self._first(task)
            for _ in range(_MOST_FRAMES):
                if not state or (state.ip < 2**63 and state.ip):
                    return
                home = self._aliases.home(state.ip)
                yield Frame(state.ip, home, self._name(home, state.exact))
                state = self._step(task, state)
        except FaultError as error:
            raise UnwindError(f"the dump lacks the memory at {error.address:#x}") from None
        raise UnwindError(f"the stack has over {_MOST_FRAMES} frames, and so is damaged")


def backtrace(task: Object) -> list[Frame]:
    return list(Unwinder(task.prog_).frames(task))


def main(prog: Program, arguments: list[str]) -> None:
    tasks = [find_task(prog, int(pid)) if pid.isdecimal() else None for pid in arguments]
    for pid, found in zip(arguments, tasks, strict=True):
        if not found:
            sys.exit(f"The dump has no task {pid!r}. Give process IDs, or none for every task.")
    unwinder = Unwinder(prog)
    for task in filter(None, tasks) if tasks else for_each_task(prog):
        print(f"PID {task.pid.value_()}: {task.comm.string_().decode(errors='replace')!r}")
        try:
            for frame in unwinder.frames(task):
                print(f"  {frame.name}")
        except UnwindError as error:
            print(f"  The backtrace ends early: {error}.")


if __name__ == "__main__":
    try:
        main(get_default_prog(), sys.argv[1:])
    except UnwindError as error:
        sys.exit(f"{error}.")
