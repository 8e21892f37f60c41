// SPDX-License-Identifier: Apache-2.0 OR BSD-3-Clause
//! Two options of the kernel's build, read from its static page tables. This needs no symbols.
//!
//! arch/x86/kernel/head_64.S puts `level4_kernel_pgt` (only with CONFIG_X86_5LEVEL),
//! `level3_kernel_pgt` and `level2_kernel_pgt` in consecutive pages.

use crate::image::{ALIGNMENT, Segment};

const PAGE: usize = 4096;
const KERNEL_SLOT: usize = 510;
const LAST_SLOT: usize = 511;
const PRESENT: u64 = 1;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Paging {
    /// KERNEL_IMAGE_SIZE: how far past `__START_KERNEL_map` the kernel may reach.
    pub window: u64,
    pub five_levels: bool,
}

/// The physical address in one entry of a table, if it is present.
fn target(table: &[u8; PAGE], slot: usize) -> Option<u64> {
    let entry = u64::from_le_bytes(table.as_chunks().0[slot]);
    (entry & PRESENT != 0).then_some(entry & !(PAGE as u64 - 1))
}

impl Paging {
    pub fn find(segments: &[Segment], physical_start: u64) -> Option<Self> {
        // The first segment is code and constants. Skipping it saves touching its pages.
        segments.iter().skip(1).find_map(|segment| {
            let addresses = (physical_start + u64::from(segment.offset)..).step_by(PAGE);
            let pages = segment.bytes.as_chunks::<PAGE>().0;
            let (three, address) = pages
                .windows(3)
                .zip(addresses.skip(1))
                .find(|(three, at)| target(&three[1], KERNEL_SLOT) == Some(at + PAGE as u64))?;
            let mapped = (0..=LAST_SLOT)
                .take_while(|&slot| target(&three[2], slot) == Some(slot as u64 * ALIGNMENT));
            Some(Self {
                window: mapped.count() as u64 * ALIGNMENT,
                five_levels: target(&three[0], LAST_SLOT) == Some(address),
            })
        })
    }
}
