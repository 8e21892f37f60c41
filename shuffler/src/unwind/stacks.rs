// SPDX-License-Identifier: GPL-2.0-only
//! Code that goes on with another stack: `longjmp`, `swapcontext`, and coroutines' own assembly.
//! runtime/stacks.c has what happens there.

use std::collections::BTreeSet;

use iced_x86::{Code as Opcode, Instruction, Mnemonic, OpKind, Register};

use super::frames::sp_change;
use super::{AT_ENTRY, Base, Frame};
use crate::decode::{Code, is_at_sp, reads, writes};
use crate::role::Role;

/// The most instructions from a switch to the ways out of its function
const MAX_AFTER: usize = 256;

#[derive(Default)]
pub struct Stacks {
    /// The instructions that load the stack pointer
    pub switches: BTreeSet<usize>,
    /// The returns and indirect jumps that follow
    pub arrivals: BTreeSet<usize>,
}

fn loads_sp(instruction: &Instruction) -> bool {
    (instruction.mnemonic(), instruction.op0_register()) == (Mnemonic::Mov, Register::RSP)
}

/// It is not the function's own stack pointer, kept for its epilogue.
fn is_foreign(code: &Code, first: usize, at: usize) -> bool {
    let load = &code.instructions[at].instruction;
    let source = match load.op1_kind() {
        OpKind::Register => load.op1_register(),
        _ => return load.memory_base() != Register::RSP,
    };
    let mut before = code.instructions[first..at].iter().map(|each| &each.instruction);
    before.rfind(|each| writes(each, source)).is_none_or(|writer| !reads(writer, Register::RSP))
}

/// Unwind data tends to describe the new stack early, so the last plain frame is followed from there.
fn frame_before(code: &Code, frames: &[Option<Frame>], first: usize, at: usize) -> Option<Frame> {
    let last = (first..=at).rev().find_map(|index| {
        Some((index, frames[index].filter(|frame| matches!(frame.base, Base::Sp | Base::Bp))?))
    });
    let (from, mut frame) = last.or(code.starts_function(first).then_some((first, AT_ENTRY)))?;
    for each in &code.instructions[from..at] {
        frame.offset = frame.offset.checked_sub(sp_change(each)?)?;
        (frame.saved_bp != 0 || !writes(&each.instruction, Register::RBP)).then_some(())?;
    }
    (frame.base == Base::Sp).then_some(frame)
}

/// All that can run next, if that soon leaves the function and calls nothing
fn what_follows(code: &Code, at: usize) -> Option<BTreeSet<usize>> {
    let (mut seen, mut waiting) = (BTreeSet::new(), Vec::from_iter(code.next(at)));
    while let Some(next) = waiting.pop() {
        let stays = code.family_at(next) == code.family_at(at);
        (stays && !code.instructions[next].is_call() && seen.len() < MAX_AFTER).then_some(())?;
        if seen.insert(next) {
            waiting.extend(code.successors(next));
        }
    }
    Some(seen)
}

/// libffi copies its return address into a frame that it has been given. These instructions do so.
fn relocation(code: &Code, frames: &[Option<Frame>], at: usize) -> Option<std::ops::Range<usize>> {
    let load = &code.instructions[at].instruction;
    (load.code() == Opcode::Mov_r64_rm64 && is_at_sp(load, 0)).then_some(())?;
    let user = code.first_use(at + 1, load.op0_register())?;
    let end = (at..at + code.straight(at).count()).find(|&next| frames[next] != Some(AT_ENTRY))?;
    let frame = frames[end].filter(|frame| frame.base == Base::Bp && end > at)?;
    let is_return_address = user.code() == Opcode::Mov_rm64_r64
        && user.memory_displacement64() as i64 == i64::from(frame.offset) - 8;
    (is_return_address && frame.offset != 16).then_some(at..end)
}

impl Stacks {
    /// Code on its way from one stack to another is left with no frame.
    pub fn find(code: &Code, frames: &mut [Option<Frame>]) -> Self {
        let mut found = Self::default();
        for (unit, range) in code.units.iter().enumerate() {
            let is_ordinary =
                matches!(code.role_at(code.start_of(unit)), Role::Ordinary | Role::Setjmp);
            let mut others =
                code.instructions[range.clone()].iter().filter(|each| !loads_sp(&each.instruction));
            let mut has_one_size = None;
            for at in range.clone().filter(|_| is_ordinary) {
                if let Some(moving) = relocation(code, frames, at) {
                    frames[moving].fill(None);
                } else if loads_sp(&code.instructions[at].instruction)
                    && *has_one_size
                        .get_or_insert_with(|| others.all(|each| sp_change(each).is_some()))
                    && is_foreign(code, range.start, at)
                    && let Some(frame) = frame_before(code, frames, range.start, at)
                    && let Some(after) = what_follows(code, at)
                {
                    found.switches.insert(at);
                    found.arrivals.extend(after.iter().filter(|&&next| {
                        let opcode = code.instructions[next].instruction.code();
                        matches!(opcode, Opcode::Retnq | Opcode::Jmp_rm64)
                    }));
                    after.into_iter().for_each(|next| frames[next] = None);
                    frames[at] = Some(frame);
                }
            }
        }
        found
    }
}
