// SPDX-License-Identifier: GPL-2.0-only
//! In-monitor KASLR and FGKASLR for x86-64 Linux guests.
//!
//! [`load`] puts an uncompressed kernel into guest memory. With [`Relocations`] it chooses a random
//! physical and virtual base, and with a [`ShuffleTable`] a random order of functions too.
//!
//! ```no_run
//! use adelie_monitor::{Image, Randomize, Relocations, Seed, load};
//! use vm_memory::{GuestAddress, GuestMemoryMmap};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let memory = GuestMemoryMmap::<()>::from_ranges(&[(GuestAddress(0), 256 << 20)])?;
//! let (vmlinux, relocs) = (std::fs::read("vmlinux")?, std::fs::read("vmlinux.relocs")?);
//! let randomize = Randomize {
//!     seed: Seed::from_os()?,
//!     relocations: Relocations::parse(&relocs)?,
//!     functions: None,
//! };
//! let usable = 0..240 << 20;
//! let layout = load(&memory, &[usable], &Image::parse(&vmlinux)?, Some(&randomize))?;
//! // Add `layout.loadflags` to boot_params, map `layout.physical` one to one, and start the
//! // first CPU in long mode at `layout.entry`.
//! # Ok(())
//! # }
//! ```
//!
//! The library never sees the command line. A monitor has to honour or refuse what a bzImage's own
//! loader reads there: `mem_encrypt=on`, `no5lvl`, `nokaslr`, `mem=`, `memmap=` and `hugepagesz=1G`.
//!
//! Inside the crate, an *offset* counts from the kernel's first byte, as it was linked.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod error;
mod image;
mod load;
mod paging;
mod random;
mod relocations;
mod shuffle;
mod window;

pub use error::{Error, Result};
pub use image::Image;
pub use load::{Layout, Randomize, load};
pub use random::Seed;
pub use relocations::Relocations;
pub use shuffle::{ShuffleTable, make_shuffle_table};
