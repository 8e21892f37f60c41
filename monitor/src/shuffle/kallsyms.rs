// SPDX-License-Identifier: Apache-2.0 OR BSD-3-Clause
//! The kernel's own symbol table, in the form that scripts/kallsyms.c gives it.

use vm_memory::bitmap::BitmapSlice;

use super::Arrangement;
use super::table::Sites;
use crate::Image;
use crate::window::Window;

const SYMBOLS_PER_MARKER: u32 = 256;

/// Where each compressed name starts, and where the last one ends.
fn name_bounds(names: &[u8], count: usize) -> Option<Vec<u32>> {
    let (mut bounds, mut at) = (Vec::with_capacity(count + 1), 0);
    for _ in 0..count {
        bounds.push(at as u32);
        // The length is in ULEB128, of one byte or two.
        at += match *names.get(at..)? {
            [short @ ..0x80, ..] => 1 + usize::from(short),
            [low, high, ..] => 2 + (usize::from(low & 0x7f) | usize::from(high) << 7),
            _ => return None,
        };
    }
    bounds.push(at as u32);
    (at <= names.len()).then_some(bounds)
}

pub(super) fn rewrite<B: BitmapSlice>(
    image: &Image,
    window: &Window<B>,
    sites: &Sites,
    moves: &Arrangement,
) -> Option<()> {
    let count = sites.symbol_count;
    if count == 0 {
        return Some(());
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

    let (mut new_row, mut name_at) = (0, 0);
    let mut new_rows = vec![0; values.len()];
    for (rows, shift) in moves.reorder(values.len(), offset_of) {
        let (first, end) = (bounds[rows.start], bounds[rows.end]);
        window.write(sites.symbol_names + name_at, &names[first as usize..end as usize])?;
        for row in rows {
            if new_row % SYMBOLS_PER_MARKER == 0 {
                let marker =
                    sites.symbol_markers.checked_add(4 * (new_row / SYMBOLS_PER_MARKER))?;
                window.put(marker, name_at + bounds[row] - first)?;
            }
            let moved = distance(distance(value(row)).wrapping_add(shift));
            window.put(sites.symbol_values + 4 * new_row, moved)?;
            new_rows[row] = new_row;
            new_row += 1;
        }
        name_at += end - first;
    }

    // Symbols that share a name stay in their linked order, by which live patches number them.
    let mut new_by_name = Vec::with_capacity(size_of_val(by_name));
    for &[high, middle, low] in by_name {
        let row = u32::from_be_bytes([0, high, middle, low]);
        new_by_name.extend_from_slice(&new_rows.get(row as usize)?.to_be_bytes()[1..]);
    }
    window.write(sites.symbols_by_name, &new_by_name)
}
