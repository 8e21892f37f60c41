// SPDX-License-Identifier: GPL-2.0-only
//! The addresses that an indirect call or jump may lead to.
//!
//! The program's data is never changed, so a guess too many costs only an entry in the table. One
//! that is missed has no entry, and the program faults there.

use std::collections::{BTreeMap, BTreeSet};

use object::Object;

use crate::decode::{Code, Decoded};
use crate::elf::Elf;

#[derive(Default)]
pub struct Targets {
    /// Those whose address is taken, as a function's or for a computed goto
    pub taken: BTreeSet<u32>,
    /// Those that are reached by arithmetic, as a switch's cases are
    pub computed: BTreeSet<u32>,
    /// By family, the instructions that its own indirect jumps may lead to
    pub labels: Vec<BTreeSet<usize>>,
    /// The families with a label whose address is taken
    pub with_gotos: BTreeSet<usize>,
    /// The instructions that each switch leads to, as far as the next data that the code refers to
    pub tables: BTreeMap<u32, Vec<usize>>,
}

fn entries<const N: usize>(elf: &Elf, code: &Code, table: u32, origin: u32) -> Vec<u32> {
    let entries = elf.data_from(table).as_chunks::<N>().0.iter();
    let distances = entries.map_while(|entry| {
        let (low, high) = entry.split_first_chunk()?;
        let distance = i32::from_le_bytes(*low);
        high.iter().all(|&byte| byte == (distance >> 31) as u8).then_some(distance)
    });
    let cases = distances.map(|distance| origin.wrapping_add_signed(distance));
    cases.take_while(|&case| code.is_boundary(case)).collect()
}

/// All of a table, and perhaps more. A case that cannot happen may lead past its function's end.
pub fn cases_of(elf: &Elf, code: &Code, table: u32, origin: u32) -> Vec<u32> {
    entries::<4>(elf, code, table, origin)
}

/// The addresses that a family forms. In the large code model it finds the GOT by its distance
/// from a label, and the rest by their distance from the GOT.
fn addresses(elf: &Elf, code: &Code, family: &[&Decoded]) -> BTreeSet<u32> {
    let mut addresses: BTreeSet<u32> = family.iter().filter_map(|i| i.address_taken()).collect();
    let distances: Vec<i32> = family.iter().filter_map(|each| each.far_distance()).collect();
    let gots = |label: u32| {
        distances.iter().map(move |&n| label.wrapping_add_signed(n)).filter(|&at| elf.is_got(at))
    };
    let labels = addresses.iter().filter(|&&label| code.find(label).is_some());
    let found: Vec<(u32, u32)> =
        labels.flat_map(|&label| gots(label).map(move |got| (label, got))).collect();
    for (label, got) in found {
        if family.iter().any(|each| each.address_taken() == Some(label) && each.start() == label)
            && !code.functions.contains(&label)
        {
            addresses.remove(&label);
        }
        addresses.extend(distances.iter().map(|&n| got.wrapping_add_signed(n)));
    }
    addresses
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

        let members =
            |family: usize| code.families[family].iter().flat_map(|&u| code.units[u].clone());
        let families = 0..code.families.len();
        let formed: Vec<BTreeSet<u32>> = families
            .map(|family| members(family).map(|at| &code.instructions[at]).collect::<Vec<_>>())
            .map(|family| addresses(elf, code, &family))
            .collect();
        let all: BTreeSet<u32> = formed.iter().flatten().copied().collect();
        targets.taken.extend(all.iter().filter(|&&address| code.find(address).is_some()));
        targets.labels.resize(code.families.len(), BTreeSet::new());
        for (_, label) in targets.taken.difference(&code.functions).filter_map(|&at| code.find(at))
        {
            targets.labels[code.family_at(label)].insert(label);
            targets.with_gotos.insert(code.family_at(label));
        }
        for (_, label) in targets.taken.intersection(&code.presumed).filter_map(|&at| code.find(at))
        {
            if targets.with_gotos.contains(&code.family_at(label)) {
                targets.labels[code.family_at(label)].insert(label);
            }
        }
        for (family, formed) in formed.iter().enumerate() {
            let jumps = members(family).any(|at| code.jumps_indirectly(at));
            let (in_code, tables): (Vec<u32>, Vec<u32>) =
                formed.iter().partition(|&&address| code.find(address).is_some());
            let labels: Vec<u32> =
                in_code.into_iter().filter(|at| jumps && !code.functions.contains(at)).collect();
            // A table holds distances from itself, or, as in vfprintf, from a label.
            for &table in &tables {
                let room = all.range(table..).nth(1).map_or(usize::MAX, |at| (at - table) as usize);
                for &origin in labels.iter().chain([&table]) {
                    let narrow = entries::<4>(elf, code, table, origin);
                    let own = Some(table).filter(|_| origin == table);
                    targets.add_table(code, family, own, &narrow, room / 4);
                    let wide = entries::<8>(elf, code, table, origin);
                    targets.add_table(code, family, own, &wide, room / 8);
                }
            }
            if !labels.is_empty() {
                targets.add_blocks(code, family, members(family));
            }
        }
        targets
    }

    fn add_table(
        &mut self,
        code: &Code,
        family: usize,
        table: Option<u32>,
        cases: &[u32],
        likely: usize,
    ) {
        self.computed.extend(cases);
        let found = cases.iter().take(likely).filter_map(|&case| code.find(case));
        for (_, case) in found.filter(|&(_, case)| code.family_at(case) == family) {
            self.labels[family].insert(case);
            if let Some(table) = table {
                self.tables.entry(table).or_default().push(case);
            }
        }
    }

    /// Assembly such as __memmove_ssse3 adds to a label, to reach blocks that nothing else does.
    fn add_blocks(&mut self, code: &Code, family: usize, members: impl Iterator<Item = usize>) {
        let real: Vec<usize> = members.filter(|&at| !code.instructions[at].is_padding()).collect();
        for pair in real.windows(2).filter(|pair| code.instructions[pair[0]].ends_flow()) {
            let block = code.instructions[pair[1]].start();
            if !code.traps.contains(&block) {
                self.computed.insert(block);
                self.labels[family].insert(pair[1]);
            }
        }
    }

    /// Those of the table that was last named before this jump
    pub fn likely_cases(&self, code: &Code, jump: usize) -> &[usize] {
        let before = (0..jump).rev().take_while(|&at| code.family_at(at) == code.family_at(jump));
        let mut named = before.filter_map(|at| code.instructions[at].address_taken());
        named.find_map(|table| self.tables.get(&table)).map_or(&[], Vec::as_slice)
    }
}
