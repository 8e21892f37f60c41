// SPDX-License-Identifier: Apache-2.0 OR BSD-3-Clause
//! The exception table and the ORC unwinder's tables.
//!
//! The build sorts them after linking, which leaves their relocations stale, and the kernel relies
//! on the order. So they are decoded, and written anew. Their addresses are relative to themselves.

use vm_memory::bitmap::BitmapSlice;

use super::Arrangement;
use super::table::Sites;
use crate::Image;
use crate::window::Window;

pub(super) const EXCEPTION_BYTES: usize = 12;
pub(super) const ORC_IP_BYTES: usize = 4;
const ORC_BYTES: usize = 6;

/// The offset that a field at `place` refers to.
fn follow(place: u32, field: [u8; 4]) -> u32 {
    place.wrapping_add(u32::from_le_bytes(field))
}

fn point<B: BitmapSlice>(window: &Window<B>, place: u32, target: u32) -> Option<()> {
    window.put(place, target.wrapping_sub(place))
}

pub(super) fn exceptions<B: BitmapSlice>(
    image: &Image,
    window: &Window<B>,
    sites: &Sites,
    moves: &Arrangement,
) -> Option<()> {
    let start = sites.exceptions;
    let rows = image.records::<EXCEPTION_BYTES>(start, sites.exception_count)?;
    let places = (start..).step_by(EXCEPTION_BYTES);
    let mut decoded: Vec<_> = (rows.iter().zip(places.clone()))
        .map(|(row, place)| {
            let fields = row.as_chunks().0;
            let instruction = moves.translate(follow(place, fields[0]));
            (instruction, moves.translate(follow(place + 4, fields[1])), fields[2])
        })
        .collect();
    decoded.sort_by_key(|&(instruction, ..)| instruction);

    for ((instruction, fixup, data), place) in decoded.into_iter().zip(places) {
        point(window, place, instruction)?;
        point(window, place + 4, fixup)?;
        window.put(place + 8, u32::from_le_bytes(data))?;
    }
    Some(())
}

/// ORC_TYPE_UNDEFINED, with which objtool ends the entries of every section.
fn is_terminator(entry: &[u8; ORC_BYTES]) -> bool {
    entry[5] & 0b111 == 0
}

pub(super) fn orc<B: BitmapSlice>(
    image: &Image,
    window: &Window<B>,
    sites: &Sites,
    moves: &Arrangement,
) -> Option<()> {
    if sites.orc_count == 0 {
        return Some(());
    }
    let ips = image.records::<ORC_IP_BYTES>(sites.orc_ips, sites.orc_count)?;
    let entries = image.records::<ORC_BYTES>(sites.orc_entries, sites.orc_count)?;
    let ip = |row: usize| follow(sites.orc_ips + (row * ORC_IP_BYTES) as u32, ips[row]);
    // A terminator moves with the code before it. That also keeps it first among equal addresses.
    let owner = |row: usize| ip(row).saturating_sub(is_terminator(&entries[row]).into());

    let (mut next_ip, mut next_entry) = (sites.orc_ips, sites.orc_entries);
    for (rows, shift) in moves.reorder(ips.len(), owner) {
        window.write(next_entry, entries[rows.clone()].as_flattened())?;
        next_entry += (rows.len() * ORC_BYTES) as u32;
        for row in rows {
            point(window, next_ip, ip(row).wrapping_add(shift))?;
            next_ip += ORC_IP_BYTES as u32;
        }
    }
    Some(())
}
