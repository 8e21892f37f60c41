// SPDX-License-Identifier: Apache-2.0 OR BSD-3-Clause
//! In-monitor KASLR and FGKASLR for x86-64 Linux guests.
//!
//! A monitor that has a PVH entry needs three calls. [`Randomize::appended`] finds what a kernel
//! file carries, [`load`] puts the kernel into guest memory at a random place and in a random
//! order, and [`Stub::write`] adds the code that leads from the PVH entry state to it.
//!
//! ```no_run
//! use adelie_monitor::{Image, Randomize, Seed, Stub, check_command_line, load};
//! use vm_memory::{GuestAddress, GuestMemoryMmap};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let memory = GuestMemoryMmap::<()>::from_ranges(&[(GuestAddress(0), 256 << 20)])?;
//! // cat vmlinux vmlinux.relocs vmlinux.shuffle > kernel
//! let file = std::fs::read("kernel")?;
//! let image = Image::parse(&file)?;
//! let randomize = Randomize::appended(&image, Seed::from_os()?)?;
//! check_command_line("console=ttyS0", randomize.is_some())?;
//!
//! let below_initramfs = Stub::PAGES.end..240 << 20;
//! let layout = load(&memory, &[below_initramfs], &image, randomize.as_ref())?;
//! let entry = Stub::new(&layout, image.has_five_levels())?.write(&memory)?;
//! // Write hvm_start_info, and start the first CPU at `entry`, as for any PVH kernel.
//! # Ok(())
//! # }
//! ```
//!
//! One that uses the 64-bit boot protocol can do without the stub. It adds [`Layout::loadflags`] to
//! `boot_params`, maps [`Layout::physical`] one to one, and starts at [`Layout::entry`]. The number
//! of paging levels is then the monitor's to choose, and `no5lvl` its to honour.
//!
//! Inside the crate, an *offset* counts from the kernel's first byte, as it was linked.

#![deny(unsafe_code)]
#![warn(missing_docs)]

mod command_line;
mod error;
mod image;
mod load;
mod paging;
mod random;
mod relocations;
mod shuffle;
#[allow(unsafe_code)] // It includes assembly, as data.
mod stub;
mod window;

pub use command_line::check_command_line;
pub use error::{Error, Result};
pub use image::Image;
pub use load::{Layout, Randomize, load};
pub use random::Seed;
pub use relocations::Relocations;
pub use shuffle::{ShuffleTable, make_shuffle_table};
pub use stub::Stub;
