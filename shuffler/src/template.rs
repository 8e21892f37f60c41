// SPDX-License-Identifier: GPL-2.0-only
//! A unit's new code, and the instructions that are put into it.

mod indirect;

use std::collections::BTreeMap;
use std::ops::Range;

use iced_x86::Register;

use crate::abi::{self, ENTRY_XOR_BYTES, ROW_AFTER_HOOK, ROW_RETURN_SITE, SYSCALL_BYTES};
use crate::decode::Decoded;
use crate::unwind::{Base, Frame};
pub use indirect::Branch;

pub const R11: u8 = 11;
pub const JMP: u8 = 0xe9;
const RED_ZONE: i32 = abi::RED_ZONE as i32;
const GS: u8 = 0x65;
const PREFIXES: [u8; 11] = [0x26, 0x2e, 0x36, 0x3e, 0x64, GS, 0x66, 0x67, 0xf0, 0xf2, 0xf3];
const REX: Range<u8> = 0x40..0x50;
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
const PUSHF: u8 = 0x9c;
const POPF: u8 = 0x9d;

/// Why the program is stopped
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Stop {
    Stack = abi::REFUSE_STACK,
    Flags = abi::REFUSE_FLAGS,
}

/// The runtime's functions, by their place behind GS
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Hook {
    Syscall = abi::SLOT_SYSCALL,
    AfterClone = abi::SLOT_AFTER_CLONE,
    Original = abi::SLOT_ORIGINAL,
    Setjmp = abi::SLOT_SETJMP,
    Reveal = abi::SLOT_REVEAL,
    Conceal = abi::SLOT_CONCEAL,
    Refuse = abi::SLOT_REFUSE,
    CatchUp = abi::SLOT_CATCH_UP,
    Leave = abi::SLOT_LEAVE,
    Arrive = abi::SLOT_ARRIVE,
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

#[derive(Clone, Copy, Default)]
pub struct Row {
    pub offset: u32,
    pub original: u32,
    pub frame: Frame,
    pub flags: u32,
    /// In a function's copy, the end of the call that it stands for. Elsewhere 0.
    pub caller: u32,
    /// The bytes that the new code has on the stack, and the original would not
    pub lowered: i32,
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
    /// The last description, which a row may have continued
    marked: Row,
}

impl Template {
    pub fn new(encrypts: bool) -> Self {
        Self { encrypts, ..Self::default() }
    }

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

    /// One of several instructions that stand for the same original one
    fn add(&mut self, instruction: &[u8]) {
        self.put(instruction);
        self.mark_again(0);
    }

    fn add_fixup(&mut self, opcode: &[u8], fixup: Fixup) {
        self.put_fixup(opcode, fixup);
        self.mark_again(0);
    }

    fn add_number(&mut self, opcode: &[u8], number: i32) {
        self.add(&[opcode, &number.to_le_bytes()].concat());
    }

    /// The same, with the stack pointer this much lower
    fn mark_again(&mut self, lower: i32) {
        let Row { mut frame, flags, .. } = self.marked;
        frame.offset = frame.offset.saturating_add(if frame.base == Base::Sp { lower } else { 0 });
        let flags = flags & !(ROW_RETURN_SITE | ROW_AFTER_HOOK);
        let lowered = self.marked.lowered + lower;
        self.add_row(Row { offset: self.here(), frame, flags, lowered, ..self.marked });
    }

    pub fn push(&mut self, instruction: &[u8]) {
        self.put(instruction);
        self.mark_again(8);
    }

    pub fn pop(&mut self, instruction: &[u8]) {
        self.put(instruction);
        self.mark_again(-8);
    }

    /// As GCC aligns a loop: to 16 bytes if that takes at most 10, or else to 8.
    pub fn align(&mut self) {
        let gap = self.bytes.len().wrapping_neg() % 16;
        let mut left = if gap <= 10 { gap } else { gap - 8 };
        while left > 0 {
            let nop = LONG_NOPS[left.min(LONG_NOPS.len()) - 1];
            self.add(nop);
            left -= nop.len();
        }
    }

    /// Describe the code from here on, unless the last row still does.
    pub fn mark(&mut self, original: u32, frame: Frame, flags: u32) {
        self.add_row(Row { offset: self.here(), original, frame, flags, ..Row::default() });
    }

    pub fn mark_inlined(&mut self, original: u32, frame: Frame, caller: u32) {
        self.add_row(Row { offset: self.here(), original, frame, caller, ..Row::default() });
    }

    fn add_row(&mut self, row: Row) {
        let Row { offset, original, frame, flags, caller, lowered } = row;
        self.marked = row;
        self.rows.pop_if(|last| last.offset == offset);
        let continues = self.rows.last().is_some_and(|last| {
            let in_step = original.wrapping_sub(last.original) == offset - last.offset;
            let alike = (last.frame, last.flags, last.caller, last.lowered)
                == (frame, flags, caller, lowered);
            in_step && alike && flags & ROW_RETURN_SITE == 0
        });
        if !continues {
            self.rows.push(row);
        }
    }

    /// The instruction's bytes from `from` on. An operand relative to RIP keeps its target.
    pub fn copy_from(&mut self, decoded: &Decoded, from: usize) {
        if decoded.instruction.is_ip_rel_memory_operand() {
            let displacement = decoded.offsets.displacement_offset();
            let rest = &decoded.bytes[displacement + 4..];
            let target = decoded.instruction.ip_rel_memory_address() as u32;
            let fixup = Fixup::Data(target.wrapping_sub(rest.len() as u32));
            self.put_fixup(&decoded.bytes[from..displacement], fixup);
            self.put(rest);
        } else {
            self.put(&decoded.bytes[from..]);
        }
    }

    /// The instruction, with the operand that it reads moved to `distance` from the stack pointer
    fn copy_at_sp(&mut self, decoded: &Decoded, distance: i32) {
        let (bytes, offsets) = (decoded.bytes, decoded.offsets);
        let end = bytes.len() - offsets.immediate_size() - offsets.immediate_size2();
        let is_prefix = |byte: &u8| PREFIXES.contains(byte) || REX.contains(byte);
        let prefixes = bytes.iter().take_while(|byte| is_prefix(byte)).count();
        let mut opcode = bytes.to_vec();
        // The high bits of the base and the index are in REX, or inverted in VEX, XOP or EVEX.
        opcode[..prefixes].iter_mut().filter(|byte| REX.contains(byte)).for_each(|rex| *rex &= !3);
        let (length, inverted) = match bytes[prefixes..] {
            [0x62, ..] => (5, 0x60),
            // As pop, 0x8f would write its operand.
            [0xc4 | 0x8f, ..] => (4, 0x60),
            [0xc5, ..] | [0x0f, 0x38 | 0x3a, ..] => (3, 0),
            [0x0f, ..] => (2, 0),
            _ => (1, 0),
        };
        opcode[prefixes + 1] |= inverted;
        let modrm = prefixes + length;
        opcode.truncate(modrm);
        self.put(&opcode);
        self.put(&[bytes[modrm] & 0x38 | 0x84, 0x24]);
        self.put(&distance.to_le_bytes());
        self.put(&bytes[end..]);
    }

    /// xorq $key, (%rsp). It needs no register, and nothing below the address is live.
    pub fn xor_return_address(&mut self, keeps_flags: bool) {
        if self.encrypts && keeps_flags {
            self.push(&[PUSHF]);
            self.add_fixup(&[0x48, 0x81, 0x74, 0x24, 0x08], Fixup::Key);
            self.pop(&[POPF]);
        } else if self.encrypts {
            self.add_fixup(&[0x48, 0x81, 0x34, 0x24], Fixup::Key);
        }
    }

    /// The runtime expects a unit's entrance to have one length, and a longer one goes elsewhere.
    pub fn pad_entrance(&mut self) {
        self.bytes.resize(ENTRY_XOR_BYTES as usize, 0xcc);
    }

    pub fn side_entrance(&mut self, original: u32, frame: Frame) {
        self.side_entrances.insert(original, self.here());
        self.mark(original, frame, 0);
        self.xor_return_address(false);
    }

    pub fn after_call(&mut self, original: u32, frame: Frame, flags: u32) {
        self.return_site(Row { original, frame, flags, ..Row::default() });
    }

    fn return_site(&mut self, row: Row) {
        self.add_row(Row { offset: self.here(), flags: row.flags | ROW_RETURN_SITE, ..row });
        // With no instruction here, the next row would take this one's place.
        self.add(if self.encrypts { &SCRUB } else { &[NOP] });
    }

    pub fn move_sp(&mut self, bytes: i32) {
        self.put(&[0x48, 0x8d, 0xa4, 0x24]);
        self.put(&bytes.to_le_bytes());
        self.mark_again(-bytes);
    }

    /// After the call, the program is `advance` bytes further on.
    fn call_gs(&mut self, hook: Hook, advance: u32) {
        self.put(&[[GS, 0xff, 0x14, 0x25], (hook as u32).to_le_bytes()].concat());
        let Row { original, flags, .. } = self.marked;
        let (original, flags) = (original + advance, flags | ROW_AFTER_HOOK);
        self.return_site(Row { original, flags, ..self.marked });
    }

    /// Call the runtime below the red zone.
    pub fn hook(&mut self, hook: Hook, keeps_flags: bool) {
        self.move_sp(-RED_ZONE);
        if keeps_flags {
            self.push(&[PUSHF]);
        }
        self.call_gs(hook, if matches!(hook, Hook::Syscall) { SYSCALL_BYTES } else { 0 });
        if keeps_flags {
            self.pop(&[POPF]);
        }
        self.move_sp(RED_ZONE);
    }

    pub fn stop(&mut self, why: Stop) {
        self.add_number(&[0xbf], why as i32); // mov $why, %edi
        self.hook(Hook::Refuse, false);
    }

    /// Have the runtime change one register, and nothing else. The caller pins this.
    pub fn hook_on(&mut self, hook: Hook, register: u8) {
        self.move_sp(-RED_ZONE);
        self.push(&[PUSHF]);
        self.push(&[0x40 | register >> 3, 0x50 | register & 7]);
        self.call_gs(hook, 0);
        self.pop(&[0x40 | register >> 3, 0x58 | register & 7]);
        self.pop(&[POPF]);
        self.move_sp(RED_ZONE);
    }

    /// Make the word on top of the stack an original address. The caller pins this.
    pub fn hook_on_top(&mut self) {
        let word = (RED_ZONE + 8).to_le_bytes();
        self.move_sp(-RED_ZONE);
        self.push(&[PUSHF]);
        self.push(&[&[0xff, 0xb4, 0x24], &word[..]].concat());
        self.call_gs(Hook::Original, 0);
        self.pop(&[&[0x8f, 0x84, 0x24], &word[..]].concat());
        self.pop(&[POPF]);
        self.move_sp(RED_ZONE);
    }

    /// Run an instruction that reads the return address, from its byte `skipped` on, with a copy
    /// that is the original one. The caller pins this.
    pub fn read_original(&mut self, decoded: &Decoded, skipped: i32) {
        let slot = (decoded.instruction.memory_displacement64() as i32).wrapping_sub(skipped);
        let base = decoded.instruction.memory_base();
        let slot = slot.wrapping_add(if base == Register::RSP { RED_ZONE } else { 0 });
        let base = base.number() as u8;
        self.move_sp(-RED_ZONE);
        self.push(&[[0x40 | base >> 3, 0xff, 0xb4, 0x20 | base & 7], slot.to_le_bytes()].concat());
        self.hook_on_top();
        self.copy_at_sp(decoded, skipped);
        self.mark_again(0);
        self.move_sp(RED_ZONE + 8);
    }

    /// Load the return address of a frame whose end is stored at `distance` from rbp.
    pub fn load_stored(&mut self, register: u8, distance: i32) {
        let (high, low) = (register >> 3, register & 7);
        self.add_number(&[0x48 | high << 2, 0x8b, 0x85 | low << 3], distance);
        self.add(&[0x48 | high << 2 | high, 0x8b, 0x44 | low << 3, 0x20 | low, 0xf8]);
    }

    pub fn push_address(&mut self, original: u32) {
        self.push(&[0x50]); // push %rax; lea original, %rax; xchg %rax, (%rsp)
        self.add_fixup(&[0x48, 0x8d, 0x05], Fixup::Data(original));
        self.add(&[0x48, 0x87, 0x04, 0x24]);
    }
}
