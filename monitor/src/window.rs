// SPDX-License-Identifier: Apache-2.0 OR BSD-3-Clause
//! The part of guest memory that the kernel occupies. Every write goes through here.

use vm_memory::bitmap::BitmapSlice;
use vm_memory::{Bytes, VolatileMemory, VolatileSlice};

/// Each method returns `None` for an access that would leave the window.
pub(crate) struct Window<'a, B>(pub VolatileSlice<'a, B>);

impl<B: BitmapSlice> Window<'_, B> {
    pub fn write(&self, offset: u32, bytes: &[u8]) -> Option<()> {
        self.0.write_slice(bytes, offset as usize).ok()
    }

    pub fn put(&self, offset: u32, word: u32) -> Option<()> {
        self.0.get_ref::<u32>(offset as usize).ok()?.store(word.to_le());
        Some(())
    }

    /// Add to a 32-bit word, and return what it held.
    pub fn add(&self, offset: u32, amount: u32) -> Option<u32> {
        let word = self.0.get_ref::<u32>(offset as usize).ok()?;
        let old = u32::from_le(word.load());
        word.store(old.wrapping_add(amount).to_le());
        Some(old)
    }
}
