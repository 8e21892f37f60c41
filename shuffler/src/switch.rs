// SPDX-License-Identifier: GPL-2.0-only
//! Switch statements. One that looked up its case and then that case's place would wait for two
//! loads, so each table gets a hidden copy that holds the places. So does that of a computed goto
//! that has no register to spare.

use std::collections::BTreeMap;

use iced_x86::{Code as Opcode, Instruction, Mnemonic, OpKind, Register};

use crate::decode::{Code, Decoded};
use crate::elf::Elf;
use crate::targets::{Targets, cases_of};
use crate::template::Branch;
use crate::translate::live::Live;

pub const CASE_BYTES: u32 = 8;

pub struct Switch {
    /// A guess at what `base` holds, which the new code has to check
    pub table: u32,
    pub base: Register,
    pub index: Register,
    /// Where in `Switches::cases` the copy starts
    pub first_case: u32,
}

#[derive(Default)]
pub struct Switches {
    /// By the index of the instruction that reads the table
    pub at: BTreeMap<usize, Switch>,
    pub cases: Vec<u32>,
}

/// movslq (BASE,INDEX,4), CASE; add BASE, CASE; jmp *CASE.
fn is_dispatch([load, add, jump]: [&Instruction; 3]) -> bool {
    let (base, case) = (load.memory_base(), load.op0_register());
    load.code() == Opcode::Movsxd_r64_rm32
        && load.op1_kind() == OpKind::Memory
        && (load.memory_index_scale(), load.memory_displacement64()) == (4, 0)
        && base.is_gpr64()
        && load.memory_index().is_gpr64()
        && load.segment_prefix() == Register::None
        && base != case
        && add.mnemonic() == Mnemonic::Add
        && (add.op0_register(), add.op1_register()) == (case, base)
        && jump.code() == Opcode::Jmp_rm64
        && jump.op0_register() == case
}

/// The shortcut does not compute the case's address, which Clang's hardening of loads compares.
fn uses_address(code: &Code, case: usize, register: Register) -> bool {
    code.first_use(case, register).is_some_and(|user| {
        let mut operands = (0..user.op_count()).map(|operand| user.op_register(operand));
        // A push may only be there to align the stack.
        user.mnemonic() != Mnemonic::Push
            && (operands.any(|each| each == register) || user.memory_base() == register)
    })
}

fn last_address_in(register: Register, before: &[Decoded]) -> Option<u32> {
    let mut instructions = before.iter().rev().map(|each| &each.instruction);
    let lea = instructions.find(|each| {
        each.code() == Opcode::Lea_r64_m
            && each.op0_register() == register
            && each.is_ip_rel_memory_operand()
    });
    lea.map(|lea| lea.ip_rel_memory_address() as u32)
}

/// jmp *(BASE,INDEX,8)
fn is_goto(jump: &Instruction) -> bool {
    (jump.memory_index_scale(), jump.memory_displacement64()) == (8, 0)
        && jump.memory_base().is_gpr64()
        && jump.memory_index().is_gpr64()
        && jump.segment_prefix() == Register::None
}

/// The labels in a table that cannot change, with 0 for a null pointer. Perhaps there are more.
fn labels_of(elf: &Elf, code: &Code, table: u32) -> Vec<u32> {
    let slots = (table..).step_by(8).take_while(|&slot| elf.is_constant(slot));
    let words = slots.map_while(|slot| match elf.pointers.get(&slot) {
        Some(&label) => code.find(label).map(|_| label),
        None => elf.word_at(slot).filter(|&word| word == 0).map(|_| 0),
    });
    let mut labels: Vec<u32> = words.collect();
    labels.truncate(labels.iter().rposition(|&label| label != 0).map_or(0, |last| last + 1));
    labels
}

/// The table of labels that was last put in this register, or else the family's first
fn table_of_goto(elf: &Elf, code: &Code, jump: usize) -> Option<u32> {
    let (family, base) = (code.family_at(jump), code.instructions[jump].instruction.memory_base());
    let is_own = |table: &u32| {
        let label = elf.pointers.get(table).and_then(|&label| code.find(label));
        label.is_some_and(|(_, label)| code.family_at(label) == family)
    };
    let (unit, _) = code.find(code.instructions[jump].start())?;
    let last = last_address_in(base, &code.instructions[code.units[unit].start..jump]);
    let members = code.families[family].iter().flat_map(|&unit| code.units[unit].clone());
    last.into_iter()
        .chain(members.filter_map(|at| code.instructions[at].address_taken()))
        .find(is_own)
}

impl Switches {
    pub fn find(elf: &Elf, code: &Code, targets: &Targets, live: &Live) -> Self {
        let (mut found, mut copies) = (Self::default(), BTreeMap::new());
        for unit in &code.units {
            for at in unit.start..unit.end.saturating_sub(2) {
                let three = [0, 1, 2].map(|i| &code.instructions[at + i].instruction);
                if !is_dispatch(three) || code.instructions[at + 2].idiom.is_some() {
                    continue;
                }
                let (base, index) = (three[0].memory_base(), three[0].memory_index());
                let Some(table) = last_address_in(base, &code.instructions[unit.start..at]) else {
                    continue;
                };
                let mut cases = targets.tables.get(&table).into_iter().flatten();
                if cases.any(|&case| uses_address(code, case, three[0].op0_register())) {
                    continue;
                }
                if let Some(first_case) = *copies
                    .entry(table)
                    .or_insert_with(|| found.copy(elf, cases_of(elf, code, table, table)))
                {
                    found.at.insert(at, Switch { table, base, index, first_case });
                }
            }
            // The shortcut's comparison changes the flags.
            for at in unit.clone().filter(|&at| live.keeping_r11(at) == Some(Branch::Goto)) {
                let jump = &code.instructions[at].instruction;
                if is_goto(jump)
                    && !live.flags(at)
                    && let Some(table) = table_of_goto(elf, code, at)
                    && let Some(first_case) = *copies
                        .entry(table)
                        .or_insert_with(|| found.copy(elf, labels_of(elf, code, table)))
                {
                    let (base, index) = (jump.memory_base(), jump.memory_index());
                    found.at.insert(at, Switch { table, base, index, first_case });
                }
            }
        }
        found
    }

    /// The copies have as much room as the file's image.
    fn copy(&mut self, elf: &Elf, cases: Vec<u32>) -> Option<u32> {
        let first = self.cases.len();
        let fits = first + cases.len() <= (elf.span / CASE_BYTES) as usize;
        (fits && !cases.is_empty()).then(|| {
            self.cases.extend(cases);
            first as u32
        })
    }
}
