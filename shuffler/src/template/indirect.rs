// SPDX-License-Identifier: GPL-2.0-only
//! Indirect branches, which look up their target's place in the tables behind GS.

use iced_x86::{OpKind, Register};

use super::{Fixup, GS, Hook, R11, RED_ZONE, Template};
use crate::abi::JUMP_TABLE;
use crate::decode::Decoded;
use crate::switch::{CASE_BYTES, Switch};

const RET: u8 = 0xc3;

/// How a branch through memory ends, where it has to keep r11
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Branch {
    Call,
    TailCall,
    /// The red zone may be live.
    Goto,
}

impl Template {
    /// Make `call *MEMORY` or `jmp *MEMORY` into `mov MEMORY, %r11`, with the stack pointer `lower`.
    pub fn load_target(&mut self, decoded: &Decoded, lower: i32) {
        let opcode = decoded.bytes.iter().position(|&byte| byte == 0xff).unwrap_or_default();
        let prefixes = &decoded.bytes[..opcode];
        let rex = prefixes.last().filter(|&&byte| byte & 0xf0 == 0x40).unwrap_or(&0);
        self.bytes.extend(prefixes.iter().filter(|&&byte| byte == 0x64 || byte == 0x67));
        self.put(&[0x4c | rex & 3, 0x8b]);
        let modrm = self.bytes.len();
        if lower != 0 && decoded.instruction.memory_base().full_register() == Register::RSP {
            let distance = (decoded.instruction.memory_displacement64() as i32).wrapping_add(lower);
            self.put(&[0x84, decoded.bytes[opcode + 2]]);
            self.put(&distance.to_le_bytes());
        } else {
            self.copy_from(decoded, opcode + 1);
        }
        self.bytes[modrm] = self.bytes[modrm] & 0xc7 | (R11 & 7) << 3;
        self.mark_again(0);
    }

    /// An instruction of the group 0xff, on %gs:table(,%register,8)
    fn on_entry(&mut self, modrm: u8, register: u8, table: i32) {
        self.put(&[GS, 0x40 | register >> 3 << 1, 0xff, modrm, 0xc5 | (register & 7) << 3]);
        self.put(&table.to_le_bytes());
    }

    /// call *%gs:(,%register,8), or the same through the table for jumps
    pub fn through_table(&mut self, register: u8, call: bool) {
        let (modrm, table) = if call { (0x14, 0) } else { (0x24, JUMP_TABLE) };
        self.on_entry(modrm, register, table);
    }

    /// Jump to the register's target, or return, with the processor's guess caught as the program
    /// wants it. The caller pins this.
    pub fn retpoline(&mut self, register: Option<u8>) {
        self.push(&[0xe8, 7, 0, 0, 0]);
        self.add(&[0xf3, 0x90, 0x0f, 0xae, 0xe8, 0xeb, 0xf9]); // 0: pause; lfence; jmp 0b
        self.add(&[0x89, 0x24, 0x24]); // movl %esp, (%rsp), to erase the plain address
        self.move_sp(8);
        if let Some(register) = register {
            self.on_entry(0x34, register, JUMP_TABLE); // push
            self.mark_again(8);
        }
        self.put(&[RET]);
    }

    /// Go to the case at once if the table is the expected one, and otherwise go on.
    pub fn shortcut(&mut self, switch: &Switch) {
        let [base, index] = [switch.base, switch.index].map(|register| register.number() as u8);
        let rex = 0x40 | index >> 3 << 1 | base >> 3;
        let jump = [GS, rex, 0xff, 0xa4, 0xc0 | (index & 7) << 3 | base & 7];
        let distance = (CASE_BYTES * switch.first_case).wrapping_sub(switch.table);
        // cmpl $table, BASE; jne 1f; jmp *%gs:distance(BASE,INDEX,8); 1:
        self.add_fixup(&[0x40 | base >> 3, 0x81, 0xf8 | base & 7], Fixup::Address(switch.table));
        self.add(&[0x75, jump.len() as u8 + 4]);
        self.add_number(&jump, distance as i32);
    }

    /// A return or a jump that follows a switch of stacks. The runtime puts the target's place on
    /// the stack. The caller pins this.
    pub fn arrive(&mut self, decoded: &Decoded) {
        match decoded.instruction.op_count() {
            0 => {}
            _ if decoded.instruction.op0_kind() == OpKind::Register => {
                let register = decoded.instruction.op0_register().number() as u8;
                self.push(&[0x40 | register >> 3, 0x50 | register & 7]);
            }
            _ => {
                let opcode =
                    decoded.bytes.iter().position(|&byte| byte == 0xff).unwrap_or_default();
                let modrm = self.bytes.len() + opcode + 1;
                self.copy_from(decoded, 0);
                self.bytes[modrm] ^= (4 ^ 6) << 3; // from jmp to push
                self.mark_again(8);
            }
        }
        self.hook(Hook::Arrive, true);
        self.put(&[RET]);
    }

    /// A branch through memory that changes no register. It is slower, and the caller pins it.
    pub fn branch_by_stack(&mut self, decoded: &Decoded, how: Branch) {
        let kept = if how == Branch::Goto { RED_ZONE } else { 0 };
        let (push, pop) = ([0x41, 0x53], [0x41, 0x5b]); // %r11
        self.move_sp(-kept - 8);
        self.push(&push);
        self.load_target(decoded, kept + 16);
        // Where there is no entry, the last of these faults, and runtime/faults.c finds the target.
        self.push(&push);
        let table = if how == Branch::Call { 0 } else { JUMP_TABLE };
        self.add_number(&[GS, 0x4e, 0x8b, 0x1c, 0xdd], table); // mov %gs:table(,%r11,8), %r11
        self.add(&[0x4c, 0x89, 0x5c, 0x24, 0x10]); // mov %r11, 16(%rsp)
        self.add(&[0x45, 0x0f, 0xb6, 0x1b]); // movzbl (%r11), %r11d
        self.pop(&pop);
        self.pop(&pop);
        if how == Branch::Goto {
            return self.put(&[0xc2, RED_ZONE as u8, 0]);
        }
        self.move_sp(8);
        self.put(&[0xff, if how == Branch::Call { 0x54 } else { 0x64 }, 0x24, 0xf8]); // *-8(%rsp)
    }
}
