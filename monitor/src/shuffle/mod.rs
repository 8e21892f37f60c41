// SPDX-License-Identifier: GPL-2.0-only
//! FGKASLR: a new order for the kernel's functions.
//!
//! A *piece* is one of the linker's input sections with the padding after it: as a rule, one
//! function. A *pool* is a run of pieces that can stand in any order and fill the same bytes.

mod arrangement;
mod kallsyms;
mod link_map;
mod plan;
mod sorted;
mod table;

use vm_memory::bitmap::BitmapSlice;

pub(crate) use arrangement::Arrangement;
pub use plan::make_shuffle_table;
pub use table::ShuffleTable;

use crate::random::Dice;
use crate::window::Window;
use crate::{Error, Image, Result};

impl ShuffleTable<'_> {
    pub(crate) fn apply<B: BitmapSlice>(
        &self,
        image: &Image,
        window: &Window<B>,
        dice: &mut Dice,
    ) -> Result<Arrangement> {
        if self.build_id != image.build_id {
            return Err(Error::ForeignTable);
        }
        let misfit = || Error::DamagedTable("it describes bytes that the kernel does not have");
        let arrangement = Arrangement::draw(self.pieces(), image.size, dice).ok_or_else(misfit)?;
        self.rearrange(image, window, &arrangement).ok_or_else(misfit)?;
        Ok(arrangement)
    }

    fn rearrange<B: BitmapSlice>(
        &self,
        image: &Image,
        window: &Window<B>,
        arrangement: &Arrangement,
    ) -> Option<()> {
        // Places are as linked, so every reference is corrected before any code moves.
        for [place, from, to] in self.references() {
            window.add(place, arrangement.shift(to)?.wrapping_sub(arrangement.shift(from)?))?;
        }
        arrangement.move_code(window)?;

        let sites = &self.sites;
        let rewritten = [
            sorted::exceptions(image, sites, arrangement)?,
            sorted::orc(image, sites, arrangement)?,
            kallsyms::rewrite(image, sites, arrangement)?,
        ];
        for (offset, bytes) in rewritten.iter().flatten() {
            window.write(*offset, bytes)?;
        }
        Some(())
    }
}

/// New contents for the kernel, by offset.
type Rewritten = Vec<(u32, Vec<u8>)>;
