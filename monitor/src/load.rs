// SPDX-License-Identifier: Apache-2.0 OR BSD-3-Clause
//! Choose a kernel's place, and put it there.

use std::ops::Range;

use vm_memory::{GuestAddress, GuestMemoryBackend};

use crate::image::{ALIGNMENT, Image};
use crate::random::Dice;
use crate::shuffle::{Arrangement, MISFIT};
use crate::window::Window;
use crate::{Error, Relocations, Result, Seed, ShuffleTable};

/// Tells the kernel to randomize its direct map, vmalloc area, vmemmap and modules as well.
const KASLR_FLAG: u8 = 1 << 1;

/// What to randomize, and from which seed.
#[derive(Debug)]
pub struct Randomize<'a> {
    /// The same seed, kernel and usable memory give the same layout.
    pub seed: Seed,
    /// For the virtual base.
    pub relocations: Relocations<'a>,
    /// For the order of functions.
    pub functions: Option<ShuffleTable<'a>>,
}

impl<'a> Randomize<'a> {
    /// From the kernel's [`Image::appendix`]. `None` if it has none.
    pub fn appended(image: &Image<'a>, seed: Seed) -> Result<Option<Self>> {
        let (relocations, table) = image.appendix();
        let parse = |_| {
            Ok(Self {
                seed,
                relocations: Relocations::parse(relocations.unwrap_or_default())?,
                functions: table.map(ShuffleTable::parse).transpose()?,
            })
        };
        relocations.or(table).map(parse).transpose()
    }
}

/// Where a kernel was put.
#[derive(Debug)]
pub struct Layout {
    /// The guest memory that it occupies, with its BSS.
    pub physical: Range<u64>,
    /// The address of `_text`.
    pub virtual_base: u64,
    /// The physical address of `startup_64`.
    pub entry: u64,
    /// Bits to set in `boot_params.hdr.loadflags`.
    pub loadflags: u8,
    linked: Range<u64>,
    arrangement: Arrangement,
}

impl Layout {
    /// Where the byte that was linked at `address` is now. Other numbers stay as they are.
    pub fn translate(&self, address: u64) -> u64 {
        if !(self.linked.start..=self.linked.end).contains(&address) {
            return address;
        }
        let offset = (address - self.linked.start) as u32;
        self.virtual_base + u64::from(self.arrangement.translate(offset))
    }

    /// How many pieces of code were shuffled.
    pub fn pieces(&self) -> usize {
        self.arrangement.pieces()
    }
}

/// The aligned bases at which `size` bytes fit in `range`, as multiples of the alignment.
fn slots(range: Range<u64>, size: u64) -> Range<u64> {
    let past_last = range.end.checked_sub(size).map_or(0, |last| last / ALIGNMENT + 1);
    let first = range.start.div_ceil(ALIGNMENT);
    first..past_last.max(first)
}

/// One slot of all these, each as likely as any other.
fn draw(choices: &[Range<u64>], dice: &mut Dice) -> Option<u64> {
    let mut number = dice.below(choices.iter().map(|c| c.end - c.start).sum());
    for choice in choices {
        match number.checked_sub(choice.end - choice.start) {
            Some(rest) => number = rest,
            None => return Some((choice.start + number) * ALIGNMENT),
        }
    }
    None
}

/// Load a kernel into one of the `usable` ranges of `memory`, and write nowhere else.
///
/// The ranges must not overlap. Leave out of them whatever else the monitor or the firmware puts
/// in memory, such as the initramfs. With no `randomize`, the kernel goes where it was linked.
pub fn load<M: GuestMemoryBackend>(
    memory: &M,
    usable: &[Range<u64>],
    image: &Image,
    randomize: Option<&Randomize>,
) -> Result<Layout> {
    // The kernel maps whole large pages, and takes all that they cover for its own.
    let (lowest, size) = (image.physical_start, u64::from(image.size).next_multiple_of(ALIGNMENT));
    let fitting = |range: &Range<u64>| slots(range.start.max(lowest)..range.end, size);
    let choices: Vec<_> = usable.iter().map(fitting).collect();

    let mut dice = randomize.map(|randomize| Dice::new(randomize.seed));
    let bases = match &mut dice {
        // The virtual base comes first, so that it does not depend on the amount of memory.
        Some(dice) => draw(&[fitting(&(0..image.paging.window))], dice).zip(draw(&choices, dice)),
        None => {
            let fits = choices.iter().any(|choice| choice.contains(&(lowest / ALIGNMENT)));
            fits.then_some((lowest, lowest))
        }
    };
    let (mapped_at, base) =
        bases.ok_or(Error::TooLittleMemory { mib: size >> 20, from_mib: lowest >> 20 })?;
    let amount = mapped_at - lowest;

    let table = randomize.and_then(|randomize| randomize.functions.as_ref());
    let drawn = table.zip(dice.as_mut()).map(|(table, dice)| table.draw(image, dice));
    let arrangement = drawn.transpose()?.unwrap_or_default();

    let slice = memory.get_slice(GuestAddress(base), image.size as usize);
    let window = Window(slice.map_err(|_| Error::NotGuestMemory(base))?);
    arrangement.write(image, &window).ok_or(MISFIT)?;
    if let Some(randomize) = randomize {
        randomize.relocations.apply(image, &window, &arrangement, amount as u32)?;
    }
    if let Some(table) = table {
        table.correct(image, &window, &arrangement).ok_or(MISFIT)?;
    }
    Ok(Layout {
        physical: base..base + u64::from(image.size),
        virtual_base: image.virtual_start + amount,
        entry: base + u64::from(image.entry),
        loadflags: if randomize.is_some() { KASLR_FLAG } else { 0 },
        linked: image.virtual_start..image.virtual_start + u64::from(image.size),
        arrangement,
    })
}
