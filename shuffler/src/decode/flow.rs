// SPDX-License-Identifier: GPL-2.0-only
//! What leads to and from an instruction, and which registers it uses.

use iced_x86::{
    Code as Opcode, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, Register,
};

use super::{Code, Decoded};

/// How far a search along straight code goes
const NEARBY: usize = 32;

pub fn is_read(access: OpAccess) -> bool {
    use OpAccess::{CondRead, Read, ReadCondWrite, ReadWrite};
    matches!(access, Read | CondRead | ReadWrite | ReadCondWrite)
}

pub fn is_write(access: OpAccess) -> bool {
    use OpAccess::{CondWrite, ReadCondWrite, ReadWrite, Write};
    matches!(access, Write | CondWrite | ReadWrite | ReadCondWrite)
}

fn accesses(instruction: &Instruction, register: Register, how: fn(OpAccess) -> bool) -> bool {
    let mut factory = InstructionInfoFactory::new();
    let used = factory.info(instruction).used_registers();
    used.iter().any(|each| each.register().full_register() == register && how(each.access()))
}

pub fn reads(instruction: &Instruction, register: Register) -> bool {
    accesses(instruction, register, is_read)
}

pub fn writes(instruction: &Instruction, register: Register) -> bool {
    accesses(instruction, register, is_write)
}

impl Code<'_> {
    pub fn family_at(&self, index: usize) -> usize {
        self.family_of[index] as usize
    }

    pub fn starts_function(&self, index: usize) -> bool {
        self.functions.contains(&self.instructions[index].start())
    }

    /// What runs next, if it does not branch. A call just before another function does not return.
    pub fn next(&self, index: usize) -> Option<usize> {
        let (decoded, next) = (&self.instructions[index], self.instructions.get(index + 1)?);
        if decoded.ends_flow() || next.start() != decoded.end() {
            return None;
        }
        let leaves = self.family_at(index + 1) != self.family_at(index);
        let real = || self.instructions[..=index].iter().rfind(|each| !each.is_padding());
        (!leaves || !real().is_some_and(Decoded::is_call)).then_some(index + 1)
    }

    pub fn target(&self, index: usize) -> Option<usize> {
        Some(self.find_branch_target(self.instructions[index].jump_target()?)?.1)
    }

    /// Without callees, and without what an indirect jump leads to
    pub fn successors(&self, index: usize) -> impl Iterator<Item = usize> {
        self.next(index).into_iter().chain(self.target(index))
    }

    /// Perhaps the call does not return, and what follows it belongs to another path.
    pub fn is_doubtful(&self, call: usize, next: usize) -> bool {
        let next = &self.instructions[next];
        self.instructions[call].is_call()
            && (next.is_padding() || self.jump_targets.contains(&next.start()))
    }

    /// By itself, or by way of a thunk
    pub fn jumps_indirectly(&self, index: usize) -> bool {
        let is_jump =
            |index: usize| self.instructions[index].instruction.code() == Opcode::Jmp_rm64;
        let is_thunk = |index: usize| {
            let mut real = self.straight(index).filter(|i| i.mnemonic() != Mnemonic::Lfence);
            real.next().is_some_and(|i| i.code() == Opcode::Jmp_rm64 && i.op0_register().is_gpr())
        };
        is_jump(index) || self.target(index).is_some_and(is_thunk)
    }

    /// The instructions from this one to the first that branches or calls
    pub fn straight(&self, index: usize) -> impl Iterator<Item = &Instruction> {
        let goes_on = |at: &usize| {
            let flow = self.instructions[*at].instruction.flow_control();
            let stays = flow == FlowControl::Next
                || self.instructions[*at].instruction.mnemonic() == Mnemonic::Syscall;
            self.next(*at).filter(|_| stays)
        };
        let first = Some(index).filter(|&index| index < self.instructions.len());
        std::iter::successors(first, goes_on)
            .take(NEARBY)
            .map(|at| &self.instructions[at].instruction)
    }

    /// The straight code that leads to this instruction, backwards
    pub fn before(&self, index: usize) -> impl Iterator<Item = &Instruction> {
        let earlier = (0..index).rev().take_while(move |&at| {
            self.instructions[at].instruction.flow_control() == FlowControl::Next
                && self.family_at(at) == self.family_at(index)
        });
        earlier.take(NEARBY).map(|at| &self.instructions[at].instruction)
    }

    /// In straight code, the first instruction that reads the value that the register has here
    pub fn first_use(&self, index: usize, register: Register) -> Option<&Instruction> {
        let first = self.straight(index).find(|i| reads(i, register) || writes(i, register));
        first.filter(|instruction| reads(instruction, register))
    }
}
