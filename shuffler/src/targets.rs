// SPDX-License-Identifier: GPL-2.0-only
//! The addresses that an indirect call or jump may lead to.
//!
//! The program's data is never changed, so a guess too many costs only an entry in the table. One
//! that is missed has no entry, and the program faults there.

use std::collections::BTreeSet;

use iced_x86::{FlowControl, Mnemonic};
use object::Object;

use crate::decode::{Code, Decoded};
use crate::elf::Elf;

#[derive(Default)]
pub struct Targets {
    /// Those whose address is taken, as a function's or for a computed goto
    pub taken: BTreeSet<u32>,
    /// Those that are reached by arithmetic, as a switch's cases are
    pub computed: BTreeSet<u32>,
}

fn is_label(code: &Code, address: u32) -> bool {
    code.find(address).is_some_and(|(unit, index)| code.units[unit].start != index)
}

/// All of a table, and perhaps more. A case that cannot happen may lead past its function's end.
pub fn cases_of(elf: &Elf, code: &Code, table: u32, origin: u32) -> Vec<u32> {
    let entries = elf.data_from(table).as_chunks().0.iter();
    let cases = entries.map(|entry| origin.wrapping_add(u32::from_le_bytes(*entry)));
    cases.take_while(|&case| code.is_boundary(case)).collect()
}

impl Targets {
    pub fn find(elf: &Elf, code: &Code) -> Self {
        let mut targets = Self::default();
        // This takes in relocations' addends, dynamic symbols and the GOT.
        let words = elf.data.iter().flat_map(|area| {
            let aligned = area.from(area.start.next_multiple_of(8)).unwrap_or_default();
            aligned.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word))
        });
        let pointers = words.chain([elf.file.entry()]).filter_map(|word| u32::try_from(word).ok());
        targets.taken.extend(pointers.filter(|&address| code.find(address).is_some()));
        for unit in &code.units {
            targets.add_unit(elf, code, &code.instructions[unit.clone()]);
        }
        targets
    }

    fn add_unit(&mut self, elf: &Elf, code: &Code, unit: &[Decoded]) {
        let (in_code, tables): (BTreeSet<u32>, BTreeSet<u32>) = unit
            .iter()
            .map(|each| &each.instruction)
            .filter(|each| each.mnemonic() == Mnemonic::Lea && each.is_ip_rel_memory_operand())
            .map(|each| each.ip_rel_memory_address() as u32)
            .partition(|&address| code.find(address).is_some());
        self.taken.extend(&in_code);

        let jumps =
            unit.iter().any(|d| d.instruction.flow_control() == FlowControl::IndirectBranch);
        let labels: Vec<u32> =
            in_code.into_iter().filter(|&a| jumps && is_label(code, a)).collect();
        // A table holds distances from itself, or, as in vfprintf, from a label.
        for &table in &tables {
            for &origin in labels.iter().chain([&table]) {
                self.computed.extend(cases_of(elf, code, table, origin));
            }
        }
        // Assembly such as __memmove_ssse3 adds to a label, to reach blocks that nothing else does.
        if !labels.is_empty() {
            let real: Vec<&Decoded> = unit.iter().filter(|each| !each.is_padding()).collect();
            let blocks = real.windows(2).filter(|pair| pair[0].ends_flow());
            self.computed.extend(blocks.map(|pair| pair[1].start()));
        }
    }
}
