// SPDX-License-Identifier: Apache-2.0 OR BSD-3-Clause
//! The shuffle table's file, which docs/monitor.md describes.

use std::ops::Range;

use object::pod::{self, Pod};
use object::{LittleEndian as LE, U32};

use crate::{Error, Result};

pub(crate) const MAGIC: &[u8; 8] = b"ADELIEF1";

/// The offsets and lengths of the tables that are rewritten. A count of zero stands for none.
#[derive(Debug, Default)]
pub(super) struct Sites {
    pub exceptions: u32,
    pub exception_count: u32,
    pub orc_ips: u32,
    pub orc_entries: u32,
    pub orc_count: u32,
    pub symbol_values: u32,
    pub symbol_names: u32,
    pub symbol_markers: u32,
    pub symbols_by_name: u32,
    /// The offset from which the symbols' values count.
    pub symbol_base: u32,
    pub symbol_count: u32,
}

impl Sites {
    fn fields(&mut self) -> [&mut u32; 11] {
        [
            &mut self.exceptions,
            &mut self.exception_count,
            &mut self.orc_ips,
            &mut self.orc_entries,
            &mut self.orc_count,
            &mut self.symbol_values,
            &mut self.symbol_names,
            &mut self.symbol_markers,
            &mut self.symbols_by_name,
            &mut self.symbol_base,
            &mut self.symbol_count,
        ]
    }
}

/// What a boot has to know to shuffle one build's functions. See [`crate::make_shuffle_table`].
#[derive(Debug)]
pub struct ShuffleTable<'a> {
    pub(super) build_id: &'a [u8],
    pub(super) sites: Sites,
    pieces: &'a [U32<LE>],
    references: &'a [U32<LE>],
}

/// Take a length and so many items from the front of `bytes`.
fn take<'a, T: Pod>(bytes: &mut &'a [u8]) -> Result<&'a [T]> {
    let short = |()| Error::DamagedTable("a list is longer than the file");
    let (length, rest) = pod::from_bytes::<U32<LE>>(bytes).map_err(short)?;
    let (items, rest) = pod::slice_from_bytes(rest, length.get(LE) as usize).map_err(short)?;
    *bytes = rest;
    Ok(items)
}

impl<'a> ShuffleTable<'a> {
    /// Check the form and the checksum. Whether it fits a kernel is checked as that is loaded.
    pub fn parse(file: &'a [u8]) -> Result<Self> {
        let (mut body, checksum) = (file.strip_prefix(MAGIC))
            .and_then(|rest| rest.split_last_chunk())
            .ok_or(Error::DamagedTable("it does not begin as one"))?;
        if crc32fast::hash(body) != u32::from_le_bytes(*checksum) {
            return Err(Error::DamagedTable("its checksum is wrong"));
        }
        let build_id = take(&mut body)?;
        let mut sites = Sites::default();
        for (field, word) in sites.fields().into_iter().zip(take::<U32<LE>>(&mut body)?) {
            *field = word.get(LE);
        }
        Ok(Self { build_id, sites, pieces: take(&mut body)?, references: take(&mut body)? })
    }

    pub(super) fn pieces(&self) -> Vec<Range<u32>> {
        let pairs = self.pieces.as_chunks().0.iter();
        pairs.map(|[start, end]| start.get(LE)..end.get(LE)).collect()
    }

    /// Each is a word's offset, the piece that its value is relative to, and the piece it names.
    pub(super) fn references(&self) -> impl Iterator<Item = [u32; 3]> {
        self.references.as_chunks().0.iter().map(|row| row.map(|word| word.get(LE)))
    }
}

pub(super) fn encode(
    build_id: &[u8],
    mut sites: Sites,
    pieces: &[Range<u32>],
    references: &[[u32; 3]],
) -> Vec<u8> {
    let mut body = [&(build_id.len() as u32).to_le_bytes(), build_id].concat();
    let pieces: Vec<u32> = pieces.iter().flat_map(|piece| [piece.start, piece.end]).collect();
    for list in [&sites.fields().map(|field| *field)[..], &pieces, references.as_flattened()] {
        body.extend((list.len() as u32).to_le_bytes());
        body.extend(list.iter().flat_map(|word| word.to_le_bytes()));
    }
    [MAGIC, &body[..], &crc32fast::hash(&body).to_le_bytes()].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As commit 215d97d writes it. The fixture kernel has no ORC and no kallsyms to show the order.
    #[test]
    fn every_field_keeps_its_place_in_the_file() {
        let sites = || Sites {
            exceptions: 1,
            exception_count: 2,
            orc_ips: 3,
            orc_entries: 4,
            orc_count: 5,
            symbol_values: 6,
            symbol_names: 7,
            symbol_markers: 8,
            symbols_by_name: 9,
            symbol_base: 10,
            symbol_count: 11,
        };
        let (pieces, references) = ([16..32, 32..80], [[20, 1, 2]]);
        let lists: [&[u32]; 4] = [
            &[11, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11],
            &[4, 16, 32, 32, 80],
            &[3, 20, 1, 2],
            &[0x1866_5288],
        ];
        let mut file = b"ADELIEF1\x02\0\0\0id".to_vec();
        file.extend(lists.concat().iter().flat_map(|word| word.to_le_bytes()));
        assert_eq!(encode(b"id", sites(), &pieces, &references), file);

        let table = ShuffleTable::parse(&file).unwrap();
        assert_eq!((table.build_id, table.pieces()), (&b"id"[..], pieces.to_vec()));
        assert_eq!(table.references().collect::<Vec<_>>(), references);
        assert_eq!(format!("{:?}", table.sites), format!("{:?}", sites()));
    }
}
