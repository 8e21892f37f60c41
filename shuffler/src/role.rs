// SPDX-License-Identifier: GPL-2.0-only
//! The functions of the C library, libgcc and the runtime that need more than the usual. A stripped
//! file may have a copy of its own, so most are known by what they do as well as by name.

use std::collections::BTreeMap;

use iced_x86::{Code as Opcode, Instruction, Mnemonic, Register};

use crate::decode::{Code, is_at_sp};
use crate::elf::Elf;
use crate::unwind::Unwind;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Ordinary,
    /// It has no caller.
    Entry,
    /// It reads its caller's return address, to count the call.
    Profiler,
    /// It keeps its return address, to be jumped to later.
    Setjmp,
    /// It reads the stack's return addresses, and looks them up in .eh_frame.
    Unwinder,
    /// It would make stacks that the runtime does not know of.
    Refused,
}

fn by_name(name: &str) -> Option<Role> {
    match name {
        "_start" | "_dl_start_user" => Some(Role::Entry),
        "mcount" | "_mcount" | "__fentry__" => Some(Role::Profiler),
        "__sigsetjmp" => Some(Role::Setjmp),
        "_Unwind_RaiseException"
        | "_Unwind_Resume"
        | "_Unwind_Resume_or_Rethrow"
        | "_Unwind_ForcedUnwind"
        | "_Unwind_Backtrace" => Some(Role::Unwinder),
        "__morestack" => Some(Role::Refused),
        _ => None,
    }
}

fn instructions<'a>(code: &'a Code, unit: usize) -> impl Iterator<Item = &'a Instruction> + Clone {
    code.instructions[code.units[unit].clone()].iter().map(|each| &each.instruction)
}

/// With no frame, it takes both its return address and its caller's stack pointer.
fn saves_context(code: &Code, unit: usize) -> bool {
    let moves_sp = |each: &Instruction| {
        each.stack_pointer_increment() != 0 || each.op0_register() == Register::RSP
    };
    let first = instructions(code, unit).take_while(|each| !moves_sp(each));
    let has = |opcode, distance| first.clone().any(|i| i.code() == opcode && is_at_sp(i, distance));
    has(Opcode::Mov_r64_rm64, 0) && has(Opcode::Lea_r64_m, 8)
}

/// libgcc's unwinders all start with a call of one function. Those that go to a landing pad are
/// known by their unwind data.
fn unwinders(unwind: &Unwind, code: &Code) -> Vec<u32> {
    let first_callee = |unit| {
        instructions(code, unit).find(|each| each.is_call_near()).map(|i| i.near_branch_target())
    };
    let landing = unwind.going_to_pads.iter().filter_map(|&at| code.find(at));
    let landing: Vec<usize> =
        landing.filter(|at| code.starts_function(at.1)).map(|at| at.0).collect();
    let callees: Vec<u64> = landing.iter().filter_map(|&unit| first_callee(unit)).collect();
    let is_common = |callee: &u64| callees.iter().filter(|&each| each == callee).count() > 1;
    let units = (0..code.units.len()).filter(|&unit| code.starts_function(code.units[unit].start));
    let found = units.filter(|unit| {
        first_callee(*unit).as_ref().is_some_and(is_common)
            || landing.contains(unit) && callees.iter().any(is_common)
    });
    found.map(|unit| code.start_of(unit)).collect()
}

/// The loader's has no unwind data. A library's entry point may be any function.
fn starts_process(unwind: &Unwind, code: &Code, entry: u32) -> bool {
    let copies_sp =
        |i: &Instruction| (i.mnemonic(), i.op1_register()) == (Mnemonic::Mov, Register::RSP);
    let mut first = code.index_of(entry).into_iter().flat_map(|index| code.straight(index));
    unwind.frame_at(entry).is_none() && first.any(copies_sp)
}

pub fn find(elf: &Elf, unwind: &Unwind, code: &Code) -> BTreeMap<u32, Role> {
    let mut roles = BTreeMap::new();
    let units = (0..code.units.len()).filter(|&unit| code.starts_function(code.units[unit].start));
    let saving = units.filter(|&unit| saves_context(code, unit));
    roles.extend(saving.map(|unit| (code.start_of(unit), Role::Setjmp)));
    roles.extend(unwinders(unwind, code).into_iter().map(|at| (at, Role::Unwinder)));
    roles.extend(starts_process(unwind, code, elf.entry()).then_some((elf.entry(), Role::Entry)));
    for (&at, function) in &elf.functions {
        roles.extend(function.names.iter().find_map(|name| by_name(name)).map(|role| (at, role)));
    }
    roles
}
