// SPDX-License-Identifier: Apache-2.0 OR BSD-3-Clause
//! `vmlinux.relocs`: the places in a kernel that depend on its virtual base.
//!
//! It is three rising lists of 32-bit addresses, each after a zero: 64-bit words that hold an
//! address, distances from code to per-CPU data, and 32-bit words that hold an address. Since Linux
//! 6.15 per-CPU data moves with the code, and there is no second list. The file names no build and
//! has no length, so both are judged by what the kernel holds at those places.

use vm_memory::bitmap::BitmapSlice;

use crate::image::{ALIGNMENT, Image};
use crate::shuffle::Arrangement;
use crate::window::Window;
use crate::{Error, Result};

type Places<'a> = &'a [[u8; 4]];

/// How far outside its object an address may point once the compiler has added an index to it.
const SLACK: u32 = 2 * ALIGNMENT as u32;
/// Without this bit, the low half of a virtual address is the physical one.
const HIGH_BIT: u32 = 1 << 31;

/// The contents of `vmlinux.relocs`.
#[derive(Clone, Copy, Debug)]
pub struct Relocations<'a> {
    wide: Places<'a>,
    inverse: Places<'a>,
    narrow: Places<'a>,
}

fn words(places: Places) -> impl Iterator<Item = u32> {
    places.iter().map(|&word| u32::from_le_bytes(word))
}

impl<'a> Relocations<'a> {
    /// Check the form. Whether they fit a kernel is checked as it is loaded.
    pub fn parse(file: &'a [u8]) -> Result<Self> {
        let (all, rest) = file.as_chunks::<4>();
        let lists: Vec<Places> = all.split(|word| *word == [0; 4]).take(5).collect();
        let (wide, inverse, narrow) = match (lists.as_slice(), rest) {
            (&[[], wide, inverse, narrow], []) => (wide, inverse, narrow),
            (&[[], wide, narrow], []) => (wide, Places::default(), narrow),
            _ => return Err(Error::DamagedRelocations("they are not two or three lists")),
        };
        if wide.is_empty() || narrow.is_empty() {
            return Err(Error::DamagedRelocations("a list is empty"));
        }
        if !lists.iter().all(|list| words(list).is_sorted_by(|a, b| a < b)) {
            return Err(Error::DamagedRelocations("a list is out of order"));
        }
        Ok(Self { wide, inverse, narrow })
    }

    /// Move the loaded kernel up by `amount` in virtual memory.
    pub(crate) fn apply<B: BitmapSlice>(
        &self,
        image: &Image,
        window: &Window<B>,
        moves: &Arrangement,
        amount: u32,
    ) -> Result<()> {
        let start = image.virtual_start as u32;
        let near = |value: u32, from: u32| {
            value.wrapping_sub(from).wrapping_add(SLACK) <= image.size + 2 * SLACK
        };
        let foreign = |place: u32| Error::ForeignRelocations(place as i32 as u64);

        // The kernel stays within one GiB, so no sum carries into the high half of a wide word.
        for list in [self.wide, self.narrow] {
            let mut moved = moves.follower();
            for place in words(list) {
                // Zero is the kernel's own offset, as in kaslr_offset().
                let old = window.add(moved(place.wrapping_sub(start)), amount);
                old.filter(|&old| old == 0 || near(old | HIGH_BIT, start))
                    .ok_or_else(|| foreign(place))?;
            }
        }
        let mut moved = moves.follower();
        for place in words(self.inverse) {
            let old = window.add(moved(place.wrapping_sub(start)), amount.wrapping_neg());
            old.filter(|&old| near(old.wrapping_add(place), 0)).ok_or_else(|| foreign(place))?;
        }
        self.check_complete(image)
    }

    /// A file cut short in its last list is well formed, but leaves addresses in the last code.
    fn check_complete(&self, image: &Image) -> Result<()> {
        let start = image.virtual_start as u32;
        let last = words(self.narrow).last().unwrap_or(0).wrapping_sub(start);
        // mov $address, %register
        let loads_address = |code: &[u8]| match *code {
            [0x48 | 0x49, 0xc7, 0xc0..=0xc7, a, b, c, d] => {
                u32::from_le_bytes([a, b, c, d]).wrapping_sub(start) < image.size
            }
            _ => false,
        };
        for (offset, code) in image.code() {
            let rest = code.get(last.saturating_sub(offset) as usize..);
            if rest.is_some_and(|rest| rest.windows(7).any(loads_address)) {
                return Err(Error::DamagedRelocations("they end before the kernel's code does"));
            }
        }
        Ok(())
    }
}
