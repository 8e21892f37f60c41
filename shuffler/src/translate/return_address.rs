// SPDX-License-Identifier: GPL-2.0-only
//! Code that looks at a return address gets the one that it would have got without us. Code that
//! changes one, or that switches stacks, is stopped.

use iced_x86::{Code as Opcode, Instruction, InstructionInfoFactory, Mnemonic, OpKind, Register};

use super::Pass;
use crate::decode::{is_at_sp, is_read, is_write, writes};
use crate::role::Role;
use crate::template::{Hook, Stop};
use crate::unwind::Base;

/// Whether it reads, and whether it writes, the memory that it names
fn access(instruction: &Instruction) -> (bool, bool) {
    let named = (0..instruction.op_count()).find(|&n| instruction.op_kind(n) == OpKind::Memory);
    let access = named.map(|n| InstructionInfoFactory::new().info(instruction).op_access(n));
    (access.is_some_and(is_read), access.is_some_and(is_write))
}

/// The operand's distance from this register, if that is all there is to it
fn distance_from(register: Register, instruction: &Instruction) -> Option<i64> {
    let parts = (instruction.memory_base(), instruction.memory_index());
    let plain = parts == (register, Register::None) && instruction.segment_prefix() != Register::FS;
    plain.then(|| instruction.memory_displacement64() as i64)
}

/// Fences and stack probes write what they have read.
fn changes_nothing(instruction: &Instruction) -> bool {
    use Mnemonic::{Add, And, Or, Sal, Sar, Shl, Shr, Sub, Xor};
    matches!(
        (instruction.mnemonic(), instruction.try_immediate(1)),
        (Add | Or | Sal | Sar | Shl | Shr | Sub | Xor, Ok(0)) | (And, Ok(u64::MAX))
    )
}

impl Pass<'_> {
    /// The register has come from following the frame pointers, as for `__builtin_return_address(1)`.
    fn is_frame_pointer(&self, index: usize, mut register: Register) -> bool {
        for (at, writer) in (0..index).rev().zip(self.of.code.before(index)) {
            if !writes(writer, register) {
                continue;
            }
            let base = writer.memory_base();
            register = match (writer.mnemonic(), writer.op1_kind()) {
                (Mnemonic::Mov, OpKind::Register) => writer.op1_register(),
                (Mnemonic::Mov, OpKind::Memory) if distance_from(base, writer) == Some(0) => base,
                _ => return false,
            };
            let frame = self.of.frames[at].unwrap_or_default();
            if register == Register::RBP
                && matches!((frame.base, frame.offset), (Base::Bp, 16) | (Base::Stored, _))
            {
                return true;
            }
        }
        false
    }

    /// Its operand is the return address of a frame further out.
    fn names_outer(&self, index: usize, reader: &Instruction) -> bool {
        let base = reader.memory_base();
        let above = base.is_gpr64() && distance_from(base, reader) == Some(8);
        match (self.role, self.frame.base) {
            (Role::Profiler, Base::Sp) => {
                (above && base == Register::RBP) || is_at_sp(reader, self.frame.offset.into())
            }
            _ => above && base != Register::RSP && self.is_frame_pointer(index, base),
        }
    }

    /// It has just put the stack pointer away, and takes another, with no change to its frame.
    fn switches_stacks(&self, index: usize, load: &Instruction) -> bool {
        let is_on_sp = |at: usize| self.of.frames.get(at).copied().flatten().map(|f| f.base);
        let saves = |each: &Instruction| {
            each.code() == Opcode::Mov_rm64_r64
                && each.op1_register() == Register::RSP
                && (each.op0_kind() == OpKind::Memory || each.op0_register() != load.op1_register())
        };
        (load.mnemonic(), load.op0_register()) == (Mnemonic::Mov, Register::RSP)
            && [index, index + 1].map(is_on_sp) == [Some(Base::Sp); 2]
            && self.of.code.before(index).any(saves)
    }

    /// The assembler's hardening of returns inverts the address twice.
    fn is_undone(&self, index: usize) -> bool {
        let all = &self.of.code.instructions;
        let is_same = |at: usize| all.get(at).is_some_and(|other| other.bytes == all[index].bytes);
        all[index].instruction.mnemonic() == Mnemonic::Not
            && is_same(index + 1) != is_same(index.wrapping_sub(1))
    }

    /// If the instruction does, this translates it.
    pub(super) fn touches_return_address(&mut self, index: usize) -> bool {
        let decoded = &self.of.code.instructions[index];
        let (instruction, start) = (&decoded.instruction, decoded.start());
        let register = instruction.op0_register().number() as u8;
        let loads = instruction.code() == Opcode::Mov_r64_rm64;
        let (base, slot) = match self.frame.base {
            Base::Sp => (Register::RSP, i64::from(self.frame.offset) - 8),
            Base::Bp => (Register::RBP, i64::from(self.frame.offset) - 8),
            // GCC keeps a copy there, which does not move with the code.
            Base::Stored => (Register::RBP, 8),
            _ => return false,
        };
        let skipped = distance_from(base, instruction).map(|distance| distance - slot);

        if instruction.code() == Opcode::Pop_r64 && self.frame.is_empty() {
            return self.pops(index);
        } else if self.role != Role::Unwinder && self.switches_stacks(index, instruction) {
            self.stop(decoded, Stop::Stack);
        } else if self.names_outer(index, instruction)
            && access(instruction) == (true, false)
            && instruction.code() != Opcode::Push_rm64
        {
            self.pin(start).read_original(decoded, 0);
        } else if let Some(skipped @ 0..8) = skipped {
            match access(instruction) {
                (false, false) => return false,
                _ if changes_nothing(instruction) || self.is_undone(index) => return false,
                (_, true) => self.stop(decoded, Stop::Stack),
                _ if loads && skipped == 0 => self.loads(index, register),
                _ if self.frame.base == Base::Stored => self.stop(decoded, Stop::Stack),
                _ if instruction.code() == Opcode::Push_rm64 => {
                    self.pin(start).push(decoded.bytes);
                    self.out.hook_on_top();
                }
                _ => self.pin(start).read_original(decoded, skipped as i32),
            }
        } else {
            return false;
        }
        true
    }

    fn loads(&mut self, index: usize, register: u8) {
        let (decoded, frame) = (&self.of.code.instructions[index], self.frame);
        // With -finstrument-functions or -pg, a thread is seldom anywhere but in such a hook.
        if matches!(self.role, Role::Ordinary | Role::Profiler) && !self.of.options.is_runtime {
            self.out.hook(Hook::CatchUp, true);
        }
        match frame.base {
            Base::Stored => self.pin(decoded.start()).load_stored(register, frame.offset),
            _ => self.pin(decoded.start()).copy_from(decoded, 0),
        }
        let hook = if self.role == Role::Setjmp { Hook::Setjmp } else { Hook::Original };
        self.pin(decoded.start()).hook_on(hook, register);
    }

    /// vfork pushes it back, and other code jumps to it or reads what is there.
    fn pops(&mut self, index: usize) -> bool {
        let decoded = &self.of.code.instructions[index];
        let register = decoded.instruction.op0_register();
        // This is a return, as Clang hardens it against injected loads.
        if let Some([fence, jump]) = self.of.code.instructions.get(index + 1..index + 3)
            && fence.instruction.mnemonic() == Mnemonic::Lfence
            && (jump.instruction.code(), jump.instruction.op0_register())
                == (Opcode::Jmp_rm64, register)
        {
            self.pin(decoded.start()).xor_return_address(false);
            self.out.pop(decoded.bytes);
            self.out.put(&[fence.bytes, jump.bytes].concat());
            return true;
        }
        let hook = match self.of.code.first_use(index + 1, register).map(Instruction::code) {
            _ if self.role == Role::Unwinder => return false,
            None | Some(Opcode::Push_r64) => return false,
            Some(Opcode::Jmp_rm64) => Hook::Setjmp,
            Some(_) => Hook::Original,
        };
        self.pin(decoded.start()).pop(decoded.bytes);
        self.out.hook_on(hook, register.number() as u8);
        true
    }

    /// Clang's hardening of loads checks, after a call, the address that it has returned to.
    pub(super) fn leave_return_address(&mut self, call: usize) {
        let code = self.of.code;
        let mut after = code.next(call).into_iter().flat_map(|next| code.straight(next));
        let first = after.find(|each| {
            is_at_sp(each, -8)
                || each.stack_pointer_increment() != 0
                || each.op0_register() == Register::RSP
        });
        if first.is_some_and(|first| is_at_sp(first, -8) && access(first) == (true, false)) {
            let end = code.instructions[call].end();
            self.out.mark(end, self.frame, self.flags);
            self.out.push_address(end);
            self.out.move_sp(8);
        }
    }
}
