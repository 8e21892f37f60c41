// SPDX-License-Identifier: GPL-2.0-only
//! Calls that are not calls. Each is replaced by the instruction that it amounts to.

use iced_x86::{Code as Opcode, Instruction, OpKind, Register};

use super::Code;
use crate::elf::Elf;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Idiom {
    /// A jump or a return that leads the processor's guess into a trap
    Retpoline,
    /// A call of the next instruction, which pops its own address
    OwnAddress,
}

pub fn is_at_sp(instruction: &Instruction, displacement: i64) -> bool {
    (instruction.memory_base(), instruction.memory_index()) == (Register::RSP, Register::None)
        && instruction.memory_displacement64() as i64 == displacement
}

fn meaning(elf: &Elf, code: &Code, call: &Instruction) -> Option<(Idiom, Instruction)> {
    let target = code.index_of(call.near_branch_target() as u32)?;
    let first = &code.instructions[target].instruction;
    let returns = code.instructions.get(target + 1)?.instruction.code() == Opcode::Retnq;
    let mut meant = *call;
    match first.code() {
        _ if elf.functions.contains_key(&first.ip32()) => return None,
        Opcode::Pop_r64 if first.ip() == call.next_ip() => {
            meant.set_code(Opcode::Pushq_imm32);
            meant.set_op0_kind(OpKind::Immediate32to64);
            return Some((Idiom::OwnAddress, meant));
        }
        Opcode::Mov_rm64_r64 if returns && is_at_sp(first, 0) => {
            meant.set_code(Opcode::Jmp_rm64);
            meant.set_op0_kind(OpKind::Register);
            meant.set_op0_register(first.op1_register());
        }
        Opcode::Lea_r64_m
            if returns && first.op0_register() == Register::RSP && is_at_sp(first, 8) =>
        {
            meant.set_code(Opcode::Retnq);
        }
        _ => return None,
    }
    Some((Idiom::Retpoline, meant))
}

pub fn replace(elf: &Elf, code: &mut Code) {
    for index in 0..code.instructions.len() {
        let call = &code.instructions[index].instruction;
        if call.is_call_near()
            && let Some((idiom, meant)) = meaning(elf, code, call)
        {
            if idiom == Idiom::Retpoline {
                code.traps.extend([call.next_ip32(), call.near_branch_target() as u32]);
            }
            code.instructions[index].instruction = meant;
            code.instructions[index].idiom = Some(idiom);
        }
    }
}
