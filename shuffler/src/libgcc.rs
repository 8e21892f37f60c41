// SPDX-License-Identifier: GPL-2.0-only
//! The one stripped file that is accepted. glibc may load it into any program, for `pthread_exit`
//! and `backtrace`. It is all compiled code, so its unwind data lists its functions.

use std::collections::BTreeMap;

use object::{Object, ObjectSection, ObjectSymbol};

use crate::elf::{File, Function, functions_of, narrow};
use crate::refusal::Result;
use crate::unwind::function_starts;

pub const NAME: &str = "libgcc_s.so.1";

pub fn is_libgcc(file: &File) -> bool {
    let defines = |name| file.dynamic_symbols().any(|s| s.is_definition() && s.name() == Ok(name));
    defines("_Unwind_RaiseException") && defines("__gcc_personality_v0")
}

pub fn functions(file: &File) -> Result<BTreeMap<u32, Function>> {
    let mut functions = functions_of(file.dynamic_symbols())?;
    for start in function_starts(file)? {
        functions.entry(start).or_default();
    }
    // The start files have no unwind data.
    let mut starts = Vec::new();
    for section in file.sections() {
        match section.name()? {
            ".init" | ".fini" => starts.push(section.address()),
            ".init_array" | ".fini_array" => {
                starts.extend(section.data()?.as_chunks().0.iter().map(|w| u64::from_le_bytes(*w)));
            }
            _ => {}
        }
    }
    for start in starts.into_iter().filter(|&start| start != 0) {
        functions.entry(narrow(start)?).or_default();
    }
    Ok(functions)
}
