// SPDX-License-Identifier: GPL-2.0-only
//! A unit's new code, and the instructions that are put into it.

use std::collections::BTreeMap;

use crate::decode::Decoded;
use crate::switch::{CASE_BYTES, Switch};
use crate::unwind::{Base, Frame};

/// Row flags, as in runtime/plan.h
pub const RETURN_SITE: u32 = 1;
pub const PINNED: u32 = 2;
/// A return site that the program does not have. One of its own may have the same original address.
const AFTER_HOOK: u32 = 4;

pub const R11: u8 = 11;
pub const JMP: u8 = 0xe9;
const RED_ZONE: i32 = 128;
const GS: u8 = 0x65;
const NOP: u8 = 0x90;
const LONG_NOPS: [&[u8]; 8] = [
    &[NOP],
    &[0x66, NOP],
    &[0x0f, 0x1f, 0x00],
    &[0x0f, 0x1f, 0x40, 0],
    &[0x0f, 0x1f, 0x44, 0, 0],
    &[0x66, 0x0f, 0x1f, 0x44, 0, 0],
    &[0x0f, 0x1f, 0x80, 0, 0, 0, 0],
    &[0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0],
];
/// movl %esp, -8(%rsp), since a return leaves the plain address behind. A zero takes twice the bytes.
const SCRUB: [u8; 4] = [0x89, 0x64, 0x24, 0xf8];
const JUMP_TABLE: i32 = i32::MIN;

/// The runtime's functions, by their place behind GS. As in runtime/abi.h.
#[derive(Clone, Copy)]
pub enum Hook {
    Syscall = 64,
    AfterClone = 72,
    Original = 80,
    Setjmp = 88,
    Reveal = 96,
    Conceal = 104,
    Refuse = 112,
    CatchUp = 168,
}

/// What the runtime writes into four bytes. Addresses are original ones.
#[derive(Clone, Copy)]
pub enum Fixup {
    Key,
    Data(u32),
    /// Its low half, where the others are distances
    Address(u32),
    Call(u32),
    /// It arrives after the encryption at a unit's start.
    Jump(u32),
}

pub struct Row {
    pub offset: u32,
    pub original: u32,
    pub frame: Frame,
    pub flags: u32,
    /// In a function's copy, the end of the call that it stands for. Elsewhere 0.
    pub caller: u32,
}

#[derive(Default)]
pub struct Template {
    pub encrypts: bool,
    pub bytes: Vec<u8>,
    pub fixups: Vec<(u32, Fixup)>,
    pub rows: Vec<Row>,
    /// Where each original instruction now starts
    pub offsets: Vec<u32>,
    /// Where a call to an original address within the unit arrives
    pub side_entrances: BTreeMap<u32, u32>,
}

impl Template {
    pub fn here(&self) -> u32 {
        self.bytes.len() as u32
    }

    pub fn put(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
    }

    pub fn put_fixup(&mut self, opcode: &[u8], fixup: Fixup) {
        self.put(opcode);
        self.fixups.push((self.here(), fixup));
        self.put(&[0; 4]);
    }

    /// As GCC aligns a loop: to 16 bytes if that takes at most 10, or else to 8.
    pub fn align(&mut self) {
        let gap = self.bytes.len().wrapping_neg() % 16;
        let mut left = if gap <= 10 { gap } else { gap - 8 };
        while left > 0 {
            let nop = LONG_NOPS[left.min(LONG_NOPS.len()) - 1];
            self.put(nop);
            left -= nop.len();
        }
    }

    /// Describe the code from here on, unless the last row still does.
    pub fn mark(&mut self, original: u32, frame: Frame, flags: u32) {
        self.add_row(Row { offset: self.here(), original, frame, flags, caller: 0 });
    }

    pub fn mark_inlined(&mut self, original: u32, frame: Frame, caller: u32) {
        self.add_row(Row { offset: self.here(), original, frame, flags: 0, caller });
    }

    fn add_row(&mut self, row: Row) {
        let Row { offset, original, frame, flags, caller } = row;
        self.rows.pop_if(|last| last.offset == offset);
        let continues = self.rows.last().is_some_and(|last| {
            let in_step = original.wrapping_sub(last.original) == offset - last.offset;
            let alike = (last.frame, last.flags, last.caller) == (frame, flags, caller);
            in_step && alike && flags & RETURN_SITE == 0
        });
        if !continues {
            self.rows.push(row);
        }
    }

    /// The instruction's bytes from `from` on. An operand relative to RIP keeps its target.
    pub fn copy_from(&mut self, decoded: &Decoded, from: usize) {
        if decoded.instruction.is_ip_rel_memory_operand() {
            let rest = &decoded.bytes[decoded.displacement + 4..];
            let target = decoded.instruction.ip_rel_memory_address() as u32;
            let fixup = Fixup::Data(target.wrapping_sub(rest.len() as u32));
            self.put_fixup(&decoded.bytes[from..decoded.displacement], fixup);
            self.put(rest);
        } else {
            self.put(&decoded.bytes[from..]);
        }
    }

    /// xorq $key, (%rsp). It needs no register, and the flags are dead at a call and a return.
    pub fn xor_return_address(&mut self) {
        if self.encrypts {
            self.put_fixup(&[0x48, 0x81, 0x34, 0x24], Fixup::Key);
        }
    }

    pub fn side_entrance(&mut self, original: u32, frame: Frame) {
        self.side_entrances.insert(original, self.here());
        self.mark(original, frame, 0);
        self.xor_return_address();
    }

    pub fn after_call(&mut self, original: u32, frame: Frame, flags: u32) {
        self.mark(original, frame, flags | RETURN_SITE);
        // With no instruction here, the next row would take this one's place.
        self.put(if self.encrypts { &SCRUB } else { &[NOP] });
    }

    fn move_sp(&mut self, bytes: i32) {
        self.put(&[0x48, 0x8d, 0xa4, 0x24]);
        self.put(&bytes.to_le_bytes());
    }

    fn call_gs(&mut self, hook: Hook) {
        self.put(&[GS, 0xff, 0x14, 0x25, hook as u8, 0, 0, 0]);
    }

    /// Call the runtime below the red zone. It changes the flags.
    pub fn hook(&mut self, hook: Hook, original: u32, frame: Frame, flags: u32) {
        let offset = frame.offset.saturating_add(if frame.base == Base::Sp { RED_ZONE } else { 0 });
        let lowered = Frame { offset, ..frame };
        self.mark(original, frame, flags);
        self.move_sp(-RED_ZONE);
        self.mark(original, lowered, flags);
        self.call_gs(hook);
        self.after_call(original, lowered, flags | AFTER_HOOK);
        self.move_sp(RED_ZONE);
        self.mark(original, frame, flags);
    }

    /// Have the runtime change one register, and nothing else. The caller pins this.
    pub fn hook_on(&mut self, hook: Hook, register: u8) {
        self.move_sp(-RED_ZONE);
        self.put(&[0x9c, 0x40 | register >> 3, 0x50 | register & 7]); // pushf; push
        self.call_gs(hook);
        self.put(&SCRUB);
        self.put(&[0x40 | register >> 3, 0x58 | register & 7, 0x9d]); // pop; popf
        self.move_sp(RED_ZONE);
    }

    /// Make `call *MEMORY` or `jmp *MEMORY` into `mov MEMORY, %r11`.
    pub fn load_target(&mut self, decoded: &Decoded) {
        let opcode = decoded.bytes.iter().position(|&byte| byte == 0xff).unwrap_or_default();
        let prefixes = &decoded.bytes[..opcode];
        let rex = prefixes.last().filter(|&&byte| byte & 0xf0 == 0x40).unwrap_or(&0);
        self.bytes.extend(prefixes.iter().filter(|&&byte| byte == 0x64 || byte == 0x67));
        self.put(&[0x4c | rex & 3, 0x8b, decoded.bytes[opcode + 1] & 0xc7 | (R11 & 7) << 3]);
        self.copy_from(decoded, opcode + 2);
    }

    /// call *%gs:(,%register,8), or the same through the table for jumps
    pub fn through_table(&mut self, register: u8, call: bool) {
        let (modrm, table) = if call { (0x14, 0) } else { (0x24, JUMP_TABLE) };
        self.put(&[GS, 0x40 | register >> 3 << 1, 0xff, modrm, 0xc5 | (register & 7) << 3]);
        self.put(&table.to_le_bytes());
    }

    /// Go to the case at once if the table is the expected one, and otherwise go on.
    pub fn shortcut(&mut self, switch: &Switch) {
        let [base, index] = [switch.base, switch.index].map(|register| register.number() as u8);
        let rex = 0x40 | index >> 3 << 1 | base >> 3;
        let jump = [GS, rex, 0xff, 0xa4, 0xc0 | (index & 7) << 3 | base & 7];
        let distance = (CASE_BYTES * switch.first_case).wrapping_sub(switch.table);
        // cmpl $table, BASE; jne 1f; jmp *%gs:distance(BASE,INDEX,8); 1:
        self.put_fixup(&[0x40 | base >> 3, 0x81, 0xf8 | base & 7], Fixup::Address(switch.table));
        self.put(&[0x75, jump.len() as u8 + 4]);
        self.put(&jump);
        self.put(&distance.to_le_bytes());
    }

    /// A jump through memory, where any register and the red zone may be live. It is slow.
    pub fn jump_by_return(&mut self, decoded: &Decoded) {
        self.move_sp(-RED_ZONE - 8);
        self.put(&[0x41, 0x53]); // push %r11
        self.load_target(decoded);
        self.put(&[GS, 0x4e, 0x8b, 0x1c, 0xdd]); // mov %gs:JUMP_TABLE(,%r11,8), %r11
        self.put(&JUMP_TABLE.to_le_bytes());
        self.put(&[0x4c, 0x89, 0x5c, 0x24, 0x08, 0x41, 0x5b]); // mov %r11, 8(%rsp); pop %r11
        self.put(&[0xc2, RED_ZONE as u8, 0]);
    }
}
