// SPDX-License-Identifier: Apache-2.0 OR BSD-3-Clause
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
pub(crate) use table::MAGIC as TABLE_MAGIC;
pub use table::ShuffleTable;

use crate::random::Dice;
use crate::window::Window;
use crate::{Error, Image, Result};

pub(crate) const MISFIT: Error =
    Error::DamagedTable("it describes bytes that the kernel does not have");

impl ShuffleTable<'_> {
    pub(crate) fn draw(&self, image: &Image, dice: &mut Dice) -> Result<Arrangement> {
        if self.build_id != image.build_id {
            return Err(Error::ForeignTable);
        }
        Arrangement::draw(self.pieces(), image.size, dice).ok_or(MISFIT)
    }

    /// The code is at its new places. Make all that refers to it follow.
    pub(crate) fn correct<B: BitmapSlice>(
        &self,
        image: &Image,
        window: &Window<B>,
        moves: &Arrangement,
    ) -> Option<()> {
        let mut moved = moves.follower();
        for [place, from, to] in self.references() {
            window.add(moved(place), moves.shift(to)?.wrapping_sub(moves.shift(from)?))?;
        }
        sorted::exceptions(image, window, &self.sites, moves)?;
        sorted::orc(image, window, &self.sites, moves)?;
        kallsyms::rewrite(image, window, &self.sites, moves)
    }
}
