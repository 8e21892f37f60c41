// SPDX-License-Identifier: GPL-2.0-only
//! What one instruction does to the flags and to r11.

use iced_x86::{
    Code as Opcode, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};

use super::{FLAGS, PERHAPS, R11, R11_BYTE, Set};
use crate::decode::{Code, is_read, reads, writes};
use crate::elf::Elf;
use crate::targets::Targets;
use crate::unwind::{Base, Frame};

#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    Plain {
        read: Set,
        written: Set,
    },
    /// A shift or a repetition, which leaves the flags as they were if its count is zero
    Counted {
        read: Set,
        written: Set,
    },
    Return,
    Call(u32),
    UnknownCall,
    /// To a label of its family, to code that is not known, or perhaps to either
    Jump {
        stays: bool,
        leaves: bool,
    },
    /// It stands for all the labels of a family.
    Labels,
}

/// Compilers leave reads of r11 on paths that cannot be taken, so only a plain sign counts as its
/// being an argument. In the callee, that is a use at once, which does more than to save it.
pub fn takes_r11(code: &Code, entry: usize) -> bool {
    code.first_use(entry, Register::R11).is_some_and(|user| {
        let stores = user.code() == Opcode::Mov_rm64_r64 && user.memory_base() == Register::RSP;
        !stores && user.code() != Opcode::Push_r64
    })
}

/// In the caller, it is a value that nothing else uses.
pub fn passes_r11(code: &Code, branch: usize) -> bool {
    let mut before = code.before(branch);
    let last = before.find(|each| reads(each, Register::R11) || writes(each, Register::R11));
    last.is_some_and(|last| writes(last, Register::R11) && last.code() != Opcode::Pop_r64)
        && !reads(&code.instructions[branch].instruction, Register::R11)
}

pub fn plain_step(instruction: &Instruction, factory: &mut InstructionInfoFactory) -> Step {
    let (mut read, mut written) = match instruction.mnemonic() {
        Mnemonic::Syscall => (0, 0),
        Mnemonic::Pushf | Mnemonic::Pushfq | Mnemonic::Lahf => (PERHAPS, 0),
        _ => {
            (instruction.rflags_read() as Set & FLAGS, instruction.rflags_modified() as Set & FLAGS)
        }
    };
    if written == FLAGS {
        written |= PERHAPS;
    }
    let used = factory.info(instruction).used_registers().iter();
    for used in used.filter(|used| used.register().full_register() == Register::R11) {
        let (size, access) = (used.register().size(), used.access());
        if is_read(access) {
            read |= if size == 1 { R11_BYTE } else { R11 };
        } else if access == OpAccess::Write {
            written |= if size < 4 { R11_BYTE } else { R11 };
        }
    }
    use Mnemonic::{Rcl, Rcr, Rol, Ror, Sal, Sar, Shl, Shld, Shr, Shrd};
    let shifts = matches!(
        instruction.mnemonic(),
        Rcl | Rcr | Rol | Ror | Sal | Sar | Shl | Shld | Shr | Shrd
    ) && instruction.op_register(instruction.op_count() - 1) == Register::CL;
    match shifts || instruction.is_string_instruction() {
        true => Step::Counted { read, written },
        false => Step::Plain { read, written },
    }
}

pub fn jump_step(
    elf: &Elf,
    code: &Code,
    targets: &Targets,
    index: usize,
    frame: Option<Frame>,
) -> Step {
    let (jump, family) = (&code.instructions[index].instruction, code.family_at(index));
    let slot = jump.is_ip_rel_memory_operand().then(|| jump.ip_rel_memory_address() as u32);
    if slot.is_some_and(|slot| elf.got.iter().any(|got| got.contains(&slot))) {
        return Step::Jump { stays: false, leaves: true };
    }
    let in_frame = frame.is_some_and(|frame| !frame.is_empty() && frame.base != Base::Unknown);
    let adds = index > 0 && code.instructions[index - 1].instruction.mnemonic() == Mnemonic::Add;
    let has_labels = !targets.labels[family].is_empty();
    // A case's address is computed, so only a register or a spilled one holds it.
    let in_data = jump.op0_kind() == OpKind::Memory && jump.memory_base() != Register::RSP;
    let stays = in_frame || !in_data || targets.with_gotos.contains(&family);
    let switches = adds
        && jump.op0_register() == code.instructions[index - 1].instruction.op0_register()
        && !in_data;
    Step::Jump { stays, leaves: !(has_labels && (in_frame || switches)) }
}
