// SPDX-License-Identifier: GPL-2.0-only
//! The kernel's own symbol table, in the form that scripts/kallsyms.c gives it.

use super::table::Sites;
use super::{Arrangement, Rewritten};
use crate::Image;

const SYMBOLS_PER_MARKER: usize = 256;

/// Where each compressed name starts, and where the last one ends.
fn name_bounds(names: &[u8], count: usize) -> Option<Vec<usize>> {
    let (mut bounds, mut at) = (Vec::with_capacity(count + 1), 0);
    for _ in 0..count {
        bounds.push(at);
        // The length is in ULEB128, of one byte or two.
        at += match *names.get(at..)? {
            [short @ ..0x80, ..] => 1 + usize::from(short),
            [low, high, ..] => 2 + (usize::from(low & 0x7f) | usize::from(high) << 7),
            _ => return None,
        };
    }
    bounds.push(at);
    (at <= names.len()).then_some(bounds)
}

pub(super) fn rewrite(image: &Image, sites: &Sites, moves: &Arrangement) -> Option<Rewritten> {
    let count = sites.symbol_count;
    if count == 0 {
        return Some(Vec::new());
    }
    let values = image.records::<4>(sites.symbol_values, count)?;
    let by_name = image.records::<3>(sites.symbols_by_name, count)?;
    let names = image.bytes_from(sites.symbol_names)?;
    let bounds = name_bounds(names, values.len())?;

    // With CONFIG_KALLSYMS_ABSOLUTE_PERCPU, per-CPU symbols come first as plain numbers, and the
    // others have their distance from the base inverted.
    let value = |row: usize| u32::from_le_bytes(values[row]);
    let inverted = value(values.len() - 1).cast_signed() < 0;
    let distance = |value: u32| if inverted { !value } else { value };
    let offset_of = |row: usize| match distance(value(row)) {
        per_cpu if per_cpu.cast_signed() < 0 => 0,
        distance => sites.symbol_base.wrapping_add(distance),
    };

    let mut new_values = Vec::with_capacity(size_of_val(values));
    let mut new_names = Vec::with_capacity(bounds[values.len()]);
    let mut markers = Vec::new();
    let mut new_rows = vec![0; values.len()];
    let runs = moves.reorder(values.len(), offset_of).into_iter();
    let moved = runs.flat_map(|(rows, shift)| rows.map(move |row| (row, shift)));
    for (new_row, (row, shift)) in moved.enumerate() {
        if new_row % SYMBOLS_PER_MARKER == 0 {
            markers.extend((new_names.len() as u32).to_le_bytes());
        }
        new_names.extend_from_slice(&names[bounds[row]..bounds[row + 1]]);
        new_values.extend(distance(distance(value(row)).wrapping_add(shift)).to_le_bytes());
        new_rows[row] = new_row as u32;
    }

    // Symbols that share a name stay in their linked order, by which live patches number them.
    let mut new_by_name = Vec::with_capacity(size_of_val(by_name));
    for &[high, middle, low] in by_name {
        let row = u32::from_be_bytes([0, high, middle, low]);
        new_by_name.extend_from_slice(&new_rows.get(row as usize)?.to_be_bytes()[1..]);
    }
    Some(vec![
        (sites.symbol_values, new_values),
        (sites.symbol_names, new_names),
        (sites.symbol_markers, markers),
        (sites.symbols_by_name, new_by_name),
    ])
}
