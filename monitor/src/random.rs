// SPDX-License-Identifier: Apache-2.0 OR BSD-3-Clause
//! Seeds, and the choices that follow from one.

use std::fmt;
use std::str::FromStr;

use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use crate::{Error, Result};

/// Determines a layout, so it is as secret as the layout. As text it is a hexadecimal number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seed(pub [u8; 32]);

impl Seed {
    /// A fresh one from the operating system.
    pub fn from_os() -> Result<Self> {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes).map_err(|error| Error::NoEntropy(error.to_string()))?;
        Ok(Self(bytes))
    }
}

impl FromStr for Seed {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let digits = text.strip_prefix("0x").unwrap_or(text);
        if !(1..=64).contains(&digits.len()) {
            return Err(Error::BadSeed);
        }
        let mut bytes = [0; 32];
        for (index, digit) in digits.chars().rev().enumerate() {
            let value = digit.to_digit(16).ok_or(Error::BadSeed)? as u8;
            bytes[31 - index / 2] |= value << (4 * (index % 2));
        }
        Ok(Self(bytes))
    }
}

impl fmt::Display for Seed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

/// Not `rand`'s sampling, which may change between its releases: a seed has to keep its layout.
pub(crate) struct Dice(ChaCha20Rng);

impl Dice {
    pub fn new(seed: Seed) -> Self {
        Self(ChaCha20Rng::from_seed(seed.0))
    }

    /// The bias is under `bound` in 2^64.
    pub fn below(&mut self, bound: u64) -> u64 {
        ((u128::from(self.0.next_u64()) * u128::from(bound)) >> 64) as u64
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last as u64 + 1) as usize);
        }
    }
}
