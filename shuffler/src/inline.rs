// SPDX-License-Identifier: GPL-2.0-only
//! What a caller copies in place of a call. Code that needs no stack then has no return address to
//! encrypt, decrypt and erase. Where the copy does need one, it calls into the function after all.

use std::collections::{BTreeMap, BTreeSet};

use iced_x86::{Code as Opcode, FlowControl, Instruction, Register};

use crate::decode::{Code, reads, writes};
use crate::role::Role;
use crate::translate::live::Live;

/// The most for one copy, and for all copies of a function. Each shuffle has to write them.
const COPY_BYTES: usize = 400;
const TOTAL_BYTES: usize = 32 << 10;
/// A copy this short is worth making however many callers there are.
const SHORT_BYTES: usize = 48;

/// Its parts are indices of instructions.
pub struct Inline {
    /// From the function's start to its first return, which the compiler expects to be the usual way
    pub usual: std::ops::Range<usize>,
    pub others: Vec<usize>,
    /// The instructions that follow from these, and are not copied
    pub exits: BTreeSet<usize>,
}

#[derive(Default)]
pub struct Inlines {
    /// By the function's address
    pub of: BTreeMap<u32, Inline>,
    pub exits: BTreeSet<usize>,
}

fn uses(instruction: &Instruction, register: Register) -> bool {
    reads(instruction, register) || writes(instruction, register)
}

fn is_branch(instruction: &Instruction) -> bool {
    instruction.is_jcc_short_or_near() || instruction.is_jmp_short_or_near()
}

fn target_of(code: &Code, branch: &Instruction) -> Option<usize> {
    code.find(branch.near_branch_target() as u32).map(|(_, index)| index)
}

/// What may run next. None if this instruction cannot be copied.
fn successors(code: &Code, index: usize) -> Option<Vec<usize>> {
    let decoded = &code.instructions[index];
    let instruction = &decoded.instruction;
    if instruction.code() == Opcode::Retnq {
        return Some(Vec::new());
    }
    let plain = instruction.flow_control() == FlowControl::Next
        && !decoded.uses_gs()
        && !uses(instruction, Register::RSP)
        && !uses(instruction, Register::RBP);
    let next = (!decoded.ends_flow()).then(|| code.find(decoded.end()).map(|(_, index)| index));
    let target = is_branch(instruction).then(|| target_of(code, instruction));
    (plain || target.is_some()).then(|| next.into_iter().chain(target).collect())?
}

impl Inline {
    /// Of the function's first `bytes`, the instructions that lie on a way to a return
    fn find(code: &Code, live: &Live, unit: usize, bytes: usize) -> Option<Self> {
        let (start, end) = (code.units[unit].start, code.start_of(unit) + bytes as u32);
        let near = code.units[unit].clone().take_while(|&at| code.instructions[at].end() <= end);
        let mut flow: BTreeMap<usize, Vec<usize>> =
            near.filter_map(|at| Some((at, successors(code, at)?))).collect();
        let last =
            (start..).find(|at| !flow.contains_key(at) || code.instructions[*at].ends_flow())?;
        if !flow.get(&last)?.is_empty() {
            return None;
        }

        let (mut returning, mut grew) = (BTreeSet::new(), true);
        while std::mem::take(&mut grew) {
            for (&at, next) in flow.iter().rev() {
                if next.is_empty() || next.iter().any(|next| returning.contains(next)) {
                    grew |= returning.insert(at);
                }
            }
        }
        flow.retain(|at, _| returning.contains(at));

        let (mut reached, mut waiting) = (BTreeSet::new(), vec![start]);
        while let Some(at) = waiting.pop() {
            if reached.insert(at) {
                waiting.extend(flow.get(&at).into_iter().flatten());
            }
        }
        let (copied, mut exits): (BTreeSet<usize>, BTreeSet<usize>) =
            reached.iter().partition(|at| flow.contains_key(at));
        exits.retain(|&at| code.instructions[at].instruction.code() != Opcode::Retnq);
        let others = copied.range(last + 1..).copied().collect();
        // To call an instruction encrypts an address on the way, which changes the flags.
        exits.iter().all(|&exit| !live.flags(exit)).then_some(Self {
            usual: start..last,
            others,
            exits,
        })
    }
}

impl Inlines {
    pub fn find(code: &Code, live: &Live) -> Self {
        let mut callers: BTreeMap<u32, usize> = BTreeMap::new();
        for call in code.instructions.iter().filter(|each| each.instruction.is_call_near()) {
            *callers.entry(call.instruction.near_branch_target() as u32).or_default() += 1;
        }
        let mut found = Self::default();
        for (address, count) in callers {
            let bytes = (TOTAL_BYTES / count).clamp(SHORT_BYTES, COPY_BYTES);
            if code.role_at(address) == Role::Ordinary
                && let Some((unit, _)) = code.find(address)
                && let Some(inline) = Inline::find(code, live, unit, bytes)
            {
                found.exits.extend(&inline.exits);
                found.of.insert(address, inline);
            }
        }
        found
    }
}
