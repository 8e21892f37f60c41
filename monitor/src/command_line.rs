// SPDX-License-Identifier: Apache-2.0 OR BSD-3-Clause
//! The words of a kernel's command line that only a bzImage's own loader acts on.

use crate::{Error, Result};

/// How they begin. A space stands for a word's end.
///
/// The stub honours the first. For the others it is too late by then.
pub(crate) fn patterns(randomized: bool) -> &'static [&'static str] {
    const ALL: [&str; 6] =
        ["no5lvl ", "mem_encrypt=on ", "nokaslr ", "mem=", "memmap=", "hugepagesz=1"];
    if randomized { &ALL } else { &ALL[..2] }
}

/// Refuse a command line that asks for what [`crate::load`] cannot give.
///
/// The stub would refuse it too, but can only say so on the guest's serial port.
pub fn check_command_line(line: &str, randomized: bool) -> Result<()> {
    for word in line.split(|letter| letter <= ' ' || letter == '"') {
        let ended = format!("{word} ");
        if patterns(randomized)[1..].iter().any(|pattern| ended.starts_with(pattern)) {
            return Err(Error::Unheeded(word.into()));
        }
    }
    Ok(())
}
