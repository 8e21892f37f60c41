// SPDX-License-Identifier: Apache-2.0 OR BSD-3-Clause
//! One order of the pieces.

use std::ops::Range;

use vm_memory::bitmap::BitmapSlice;

use crate::Image;
use crate::random::Dice;
use crate::window::Window;

/// The number of the piece that holds `offset`. Pieces count from 1, and 0 is all that stays.
pub(super) fn piece_at(pieces: &[Range<u32>], offset: u32) -> u32 {
    let index = pieces.partition_point(|piece| piece.end <= offset);
    match pieces.get(index) {
        Some(piece) if piece.start <= offset => index as u32 + 1,
        _ => 0,
    }
}

/// By default, nothing moves.
#[derive(Debug, Default)]
pub(crate) struct Arrangement {
    /// As linked, in rising order. Pieces that touch are in the same pool.
    pieces: Vec<Range<u32>>,
    /// Each pool, as indices into `pieces` and into `order`.
    pools: Vec<Range<usize>>,
    /// Indices into `pieces`, by their new address.
    order: Vec<usize>,
    /// How far each piece moves, modulo 2^32, by its number.
    shifts: Vec<u32>,
}

impl Arrangement {
    /// `None` if the pieces overlap, or reach past `size`.
    pub fn draw(pieces: Vec<Range<u32>>, size: u32, dice: &mut Dice) -> Option<Self> {
        let bounds = pieces.iter().flat_map(|piece| [piece.start, piece.end]);
        if !bounds.chain([size]).is_sorted() {
            return None;
        }
        let mut order: Vec<usize> = (0..pieces.len()).collect();
        let mut shifts = vec![0; pieces.len() + 1];
        let mut pools: Vec<Range<usize>> = Vec::new();
        for run in pieces.chunk_by(|a, b| a.end == b.start) {
            let first = pools.last().map_or(0, |pool| pool.end);
            let pool = first..first + run.len();
            dice.shuffle(&mut order[pool.clone()]);
            let mut next = run[0].start;
            for &index in &order[pool.clone()] {
                shifts[index + 1] = next.wrapping_sub(pieces[index].start);
                next += pieces[index].len() as u32;
            }
            pools.push(pool);
        }
        Some(Self { pieces, pools, order, shifts })
    }

    pub fn pieces(&self) -> usize {
        self.pieces.len()
    }

    pub fn shift(&self, piece: u32) -> Option<u32> {
        self.shifts.get(piece as usize).copied()
    }

    pub fn translate(&self, offset: u32) -> u32 {
        offset.wrapping_add(self.shift(piece_at(&self.pieces, offset)).unwrap_or(0))
    }

    /// Translates rising offsets, with no search.
    pub fn follower(&self) -> impl FnMut(u32) -> u32 {
        let mut index = 0;
        move |offset| {
            while self.pieces.get(index).is_some_and(|piece| piece.end <= offset) {
                index += 1;
            }
            match self.pieces.get(index) {
                Some(piece) if piece.start <= offset => offset.wrapping_add(self.shifts[index + 1]),
                _ => offset,
            }
        }
    }

    /// Copy the kernel from its file, each piece straight to its new place.
    pub fn write<B: BitmapSlice>(&self, image: &Image, window: &Window<B>) -> Option<()> {
        let mut pools = self.pools.iter().peekable();
        for segment in &image.segments {
            let copy = |from: Range<u32>, shift: u32| {
                let inside = from.start.checked_sub(segment.offset)? as usize;
                let bytes = segment.bytes.get(inside..inside + from.len())?;
                window.write(from.start.wrapping_add(shift), bytes)
            };
            let (mut at, end) = (segment.offset, segment.offset + segment.bytes.len() as u32);
            while let Some(pool) = pools.next_if(|pool| self.pieces[pool.start].start < end) {
                copy(at..self.pieces[pool.start].start, 0)?;
                for index in pool.clone() {
                    copy(self.pieces[index].clone(), self.shifts[index + 1])?;
                }
                at = self.pieces[pool.end - 1].end;
            }
            if at < end {
                copy(at..end, 0)?;
            }
        }
        pools.next().is_none().then_some(())
    }

    /// Sort a table again without comparing. Its `count` rows describe the rising offsets
    /// `offset_of(row)`. The result is each run of rows with its shift, in the new order.
    pub fn reorder(
        &self,
        count: usize,
        offset_of: impl Fn(usize) -> u32,
    ) -> impl Iterator<Item = (Range<usize>, u32)> {
        let mut row = 0;
        let mut first_from = |bound: u32| {
            while row < count && offset_of(row) < bound {
                row += 1;
            }
            row as u32
        };
        let rows: Vec<_> =
            self.pieces.iter().map(|piece| [piece.start, piece.end].map(&mut first_from)).collect();

        // Before each pool, and after the last, are rows that stay.
        let mut done = 0;
        let runs = self.pools.iter().flat_map(|pool| {
            let before = std::mem::replace(&mut done, rows[pool.end - 1][1]);
            let moved = self.order[pool.clone()].iter().map(|&i| (rows[i], self.shifts[i + 1]));
            std::iter::once(([before, rows[pool.start][0]], 0)).chain(moved)
        });
        let last = rows.last().map_or(0, |&[_, end]| end);
        let runs: Vec<_> = runs.chain([([last, count as u32], 0)]).collect();
        runs.into_iter().map(|([first, end], shift)| (first as usize..end as usize, shift))
    }
}
