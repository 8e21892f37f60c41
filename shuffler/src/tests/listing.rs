// SPDX-License-Identifier: GPL-2.0-only
//! A unit's new code as text, much as the assembler would take it.
//!
//! `@3` is the unit's instruction of that number, and `f+8` a place in another unit's new code.

use iced_x86::{Instruction, Mnemonic, OpKind, Register};

use super::fixture::Subject;
use super::reader::Plan;
use crate::abi::{FIXUP_ADDRESS, FIXUP_DATA, FIXUP_KEY, Fixup};

fn register(register: Register) -> String {
    format!("%{register:?}").to_lowercase()
}

fn memory(instruction: &Instruction) -> String {
    let named = |each: Register| Some(each).filter(|&each| each != Register::None).map(register);
    let segment = named(instruction.segment_prefix()).map_or(String::new(), |name| name + ":");
    let scale = instruction.memory_index_scale();
    let index = named(instruction.memory_index()).map(|name| format!(",{name},{scale}"));
    let registers =
        named(instruction.memory_base()).unwrap_or_default() + &index.unwrap_or_default();
    match (instruction.memory_displacement64() as i64, registers.is_empty()) {
        (address, true) => format!("{segment}{address:#x}"),
        (0, false) => format!("{segment}({registers})"),
        (distance, false) => format!("{segment}{distance}({registers})"),
    }
}

fn aim(subject: &Subject, plan: &Plan, instruction: &Instruction, fixup: &Fixup) -> String {
    match fixup.unit {
        FIXUP_KEY => "$KEY".into(),
        FIXUP_ADDRESS => format!("${}", subject.name(fixup.offset)),
        // The runtime counts from the end of the four bytes, and the processor from the instruction's.
        FIXUP_DATA => subject.name(fixup.offset + instruction.next_ip32() - (fixup.at + 4)),
        unit => format!("{}+{}", subject.name(plan.units[unit as usize].original), fixup.offset),
    }
}

pub fn lines(subject: &Subject, plan: &Plan, name: &str) -> Vec<String> {
    let unit = plan.unit_at(subject.address(name));
    let mut all = plan.instructions(unit);
    while all.pop_if(|last| last.mnemonic() == Mnemonic::Int3).is_some() {}
    let line = |each: &Instruction| {
        let fixup = plan.fixup_in(unit, each);
        let operand = |number| match (each.op_kind(number), fixup) {
            (OpKind::Register, _) => register(each.op_register(number)),
            (OpKind::Memory, _) if !each.is_ip_rel_memory_operand() => memory(each),
            (OpKind::Memory | OpKind::NearBranch64, Some(fixup)) => aim(subject, plan, each, fixup),
            (_, Some(fixup)) if fixup.unit != FIXUP_DATA => aim(subject, plan, each, fixup),
            (OpKind::NearBranch64, None) => {
                let target = each.near_branch_target();
                let number = all.iter().rposition(|other| other.ip() <= target).unwrap();
                format!("@{number}{}", if all[number].ip() == target { "" } else { "+1" })
            }
            _ => format!("${}", each.immediate(number) as i64),
        };
        let operands: Vec<String> = (0..each.op_count()).rev().map(operand).collect();
        let mnemonic = format!("{:?}", each.mnemonic()).to_lowercase();
        format!("{mnemonic} {}", operands.join(", ")).trim_end().into()
    };
    all.iter().map(line).collect()
}
