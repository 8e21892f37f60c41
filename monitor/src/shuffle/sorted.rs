// SPDX-License-Identifier: GPL-2.0-only
//! The exception table and the ORC unwinder's tables.
//!
//! The build sorts them after linking, which leaves their relocations stale, and the kernel relies
//! on the order. So they are decoded, and written anew. Their addresses are relative to themselves.

use super::table::Sites;
use super::{Arrangement, Rewritten};
use crate::Image;

pub(super) const EXCEPTION_BYTES: usize = 12;
pub(super) const ORC_IP_BYTES: usize = 4;
const ORC_BYTES: usize = 6;

/// The offset that a field at `place` refers to.
fn follow(place: u32, field: [u8; 4]) -> u32 {
    place.wrapping_add(u32::from_le_bytes(field))
}

fn push_relative(table: &mut Vec<u8>, start: u32, target: u32) {
    let place = start + table.len() as u32;
    table.extend(target.wrapping_sub(place).to_le_bytes());
}

pub(super) fn exceptions(image: &Image, sites: &Sites, moves: &Arrangement) -> Option<Rewritten> {
    let start = sites.exceptions;
    let rows = image.records::<EXCEPTION_BYTES>(start, sites.exception_count)?;
    let mut decoded: Vec<_> = (rows.iter().zip((start..).step_by(EXCEPTION_BYTES)))
        .map(|(row, place)| {
            let fields = row.as_chunks().0;
            let instruction = moves.translate(follow(place, fields[0]));
            (instruction, moves.translate(follow(place + 4, fields[1])), fields[2])
        })
        .collect();
    decoded.sort_by_key(|&(instruction, ..)| instruction);

    let mut table = Vec::with_capacity(size_of_val(rows));
    for (instruction, fixup, data) in decoded {
        push_relative(&mut table, start, instruction);
        push_relative(&mut table, start, fixup);
        table.extend(data);
    }
    Some(vec![(start, table)])
}

/// ORC_TYPE_UNDEFINED, with which objtool ends the entries of every section.
fn is_terminator(entry: &[u8; ORC_BYTES]) -> bool {
    entry[5] & 0b111 == 0
}

pub(super) fn orc(image: &Image, sites: &Sites, moves: &Arrangement) -> Option<Rewritten> {
    if sites.orc_count == 0 {
        return Some(Vec::new());
    }
    let ips = image.records::<ORC_IP_BYTES>(sites.orc_ips, sites.orc_count)?;
    let entries = image.records::<ORC_BYTES>(sites.orc_entries, sites.orc_count)?;
    let ip = |row: usize| follow(sites.orc_ips + (row * ORC_IP_BYTES) as u32, ips[row]);
    // A terminator moves with the code before it. That also keeps it first among equal addresses.
    let owner = |row: usize| ip(row).saturating_sub(is_terminator(&entries[row]).into());

    let mut new_ips = Vec::with_capacity(size_of_val(ips));
    let mut new_entries = Vec::with_capacity(size_of_val(entries));
    for (rows, shift) in moves.reorder(ips.len(), owner) {
        new_entries.extend_from_slice(entries[rows.clone()].as_flattened());
        for row in rows {
            push_relative(&mut new_ips, sites.orc_ips, ip(row).wrapping_add(shift));
        }
    }
    Some(vec![(sites.orc_ips, new_ips), (sites.orc_entries, new_entries)])
}
