// SPDX-License-Identifier: GPL-2.0-only
//! A family is the units that make up one function: its hot part, its cold part, its blocks in
//! sections of their own. They share registers, a frame, labels and tables.

use std::collections::BTreeMap;

use super::Code;
use crate::elf::Elf;
use crate::unwind::Unwind;

/// The function's name, if GCC or Clang would give this one to a part of it
pub fn whole_of(name: &str) -> Option<&str> {
    let unnumbered = name.trim_end_matches(|c: char| c.is_ascii_digit()).trim_end_matches('.');
    [".cold", ".eh", ".__part"].iter().find_map(|suffix| unnumbered.strip_suffix(suffix))
}

fn root(parents: &mut [usize], mut unit: usize) -> usize {
    while parents[unit] != unit {
        parents[unit] = parents[parents[unit]];
        unit = parents[unit];
    }
    unit
}

/// Pairs of units that belong together. Static functions of one name all count as one.
fn ties(elf: &Elf, unwind: &Unwind, code: &Code) -> Vec<(usize, usize)> {
    let mut ties = Vec::new();
    for (unit, range) in code.units.iter().enumerate() {
        let last = &code.instructions[range.end - 1];
        let next = (!last.ends_flow() && !last.is_call()).then(|| last.end());
        let named = code.instructions[range.clone()].iter();
        let named = named.filter_map(|each| each.jump_target().or(each.address_taken()));
        let labels = named.chain(next).filter(|address| !code.functions.contains(address));
        let others = labels.filter_map(|label| code.find_branch_target(label));
        ties.extend(others.filter(|other| other.0 != unit).map(|other| (unit, other.0)));

        // Constants have come between it and the rest.
        let start = code.start_of(unit);
        let whole = unwind.functions.range(..start).next_back().filter(|(_, end)| start < **end);
        let whole = whole.filter(|_| !code.functions.contains(&start));
        ties.extend(whole.and_then(|(&first, _)| Some((unit, code.find(first)?.0))));
    }

    // With no names, a computed goto's table may be all that leads to a cold part.
    let is_label = |at: &u32| !code.functions.contains(at);
    for ((slot, one), (next, other)) in elf.pointers.iter().zip(elf.pointers.iter().skip(1)) {
        let both = [one, other];
        if next - slot == 8
            && both.into_iter().any(is_label)
            && both.into_iter().all(|at| is_label(at) || code.presumed.contains(at))
            && let [Some(one), Some(other)] = both.map(|&at| code.find(at))
        {
            ties.push((one.0, other.0));
        }
    }

    let functions = elf.functions.iter().flat_map(|(at, f)| f.names.iter().map(move |n| (at, n)));
    let names = functions.chain(&elf.labels);
    let units: Vec<(usize, &str)> =
        names.filter_map(|(&at, name)| Some((code.find(at)?.0, name.as_str()))).collect();
    let parts: BTreeMap<&str, usize> =
        units.iter().filter_map(|&(unit, name)| Some((whole_of(name)?, unit))).collect();
    for (unit, name) in units {
        ties.extend(parts.get(whole_of(name).unwrap_or(name)).map(|&part| (unit, part)));
    }
    ties
}

pub fn find(elf: &Elf, unwind: &Unwind, code: &Code) -> Vec<Vec<usize>> {
    let mut parents: Vec<usize> = (0..code.units.len()).collect();
    for (one, other) in ties(elf, unwind, code) {
        let (one, other) = (root(&mut parents, one), root(&mut parents, other));
        parents[one] = other;
    }
    let mut families = BTreeMap::<usize, Vec<usize>>::new();
    for unit in 0..parents.len() {
        families.entry(root(&mut parents, unit)).or_default().push(unit);
    }
    families.into_values().collect()
}
