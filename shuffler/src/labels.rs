// SPDX-License-Identifier: GPL-2.0-only
//! Branches within a unit. Each starts out short, and becomes long if that turns out not to reach.

use std::collections::{BTreeMap, BTreeSet};

use crate::decode::Decoded;
use crate::template::{JMP, Template};

/// The numbers are indices of instructions.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Label {
    /// And how many of its bytes to skip
    Own(usize, u32),
    /// What stands for an instruction of the callee at this call
    Inlined {
        call: usize,
        index: usize,
    },
    After {
        call: usize,
    },
    /// Where a call arrives that passes something in the flags
    Entrance,
}

/// A branch's bytes before its distance
pub struct Opcodes {
    short: Vec<u8>,
    pub long: Vec<u8>,
}

impl Opcodes {
    pub fn jump() -> Self {
        Self { short: vec![0xeb], long: vec![JMP] }
    }

    pub fn of(branch: &Decoded) -> Self {
        if branch.instruction.is_jcc_short_or_near() {
            let condition = branch.instruction.condition_code() as u8 - 1;
            Self { short: vec![0x70 | condition], long: vec![0x0f, 0x80 | condition] }
        } else if branch.ends_flow() {
            Self::jump()
        } else {
            // loop and jrcxz have no long form. They hop to a jump, which is otherwise skipped.
            let opcode = &branch.bytes[..branch.bytes.len() - 1];
            Self { short: opcode.to_vec(), long: [opcode, &[2, 0xeb, 5, JMP]].concat() }
        }
    }
}

#[derive(Default)]
pub struct Labels {
    /// The branches, counted in order, that an earlier attempt found too far for one byte
    long: BTreeSet<usize>,
    /// Where each ends, and where it leads
    branches: Vec<(u32, Label)>,
    places: BTreeMap<Label, u32>,
}

impl Labels {
    pub fn place(&mut self, label: Label, out: &Template) {
        self.places.insert(label, out.here());
    }

    pub fn branch(&mut self, opcodes: &Opcodes, target: Label, out: &mut Template) {
        let is_long = self.long.contains(&self.branches.len());
        out.put(if is_long { &opcodes.long } else { &opcodes.short });
        out.put(if is_long { &[0; 4] } else { &[0] });
        self.branches.push((out.here(), target));
    }

    /// Fill in the distances. If one does not fit, this is ready for another attempt.
    pub fn link(&mut self, out: &mut Template) -> bool {
        let before = self.long.len();
        for (number, (end, label)) in self.branches.drain(..).enumerate() {
            let target = match label {
                Label::Own(index, skipped) => self.places[&Label::Own(index, 0)] + skipped,
                _ => self.places[&label],
            };
            let (distance, end) = (target.wrapping_sub(end) as i32, end as usize);
            if self.long.contains(&number) {
                out.bytes[end - 4..end].copy_from_slice(&distance.to_le_bytes());
            } else if let Ok(byte) = i8::try_from(distance) {
                out.bytes[end - 1] = byte as u8;
            } else {
                self.long.insert(number);
            }
        }
        self.long.len() == before
    }
}
