// SPDX-License-Identifier: Apache-2.0 OR BSD-3-Clause
//! GNU ld's map, the only record of where one input section ends and the next begins.
//!
//! Symbols would not do: two in one section can refer to each other with no relocation.

use std::ops::Range;

const FUNCTION_ALIGNMENT: u32 = 16;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct InputSection<'a> {
    pub name: &'a str,
    pub address: u64,
}

impl InputSection<'_> {
    /// Two dots start the names of those that the linker script places with care.
    fn may_move(&self) -> bool {
        self.name.starts_with(".text.") && !self.name.starts_with(".text..")
    }
}

fn number(word: &str) -> Option<u64> {
    u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()
}

/// The sections that make up `.text`, without the empty ones. `None` unless the map has them all.
pub(super) fn text_sections(map: &str) -> Option<Vec<InputSection<'_>>> {
    let mut lines = map.lines().skip_while(|line| !line.starts_with(".text ")).skip(1);
    let mut sections = Vec::new();
    while let Some(line) = lines.next() {
        if line.starts_with('.') {
            return Some(sections);
        }
        if !line.starts_with(" .") && !line.starts_with(" _") {
            continue;
        }
        let mut words: Vec<_> = line.split_whitespace().collect();
        if words.len() == 1 {
            // A long name has a line to itself.
            words.extend(lines.next().unwrap_or("").split_whitespace());
        }
        if let [name, address, size, ..] = words[..]
            && let (Some(address), Some(1..)) = (number(address), number(size))
        {
            sections.push(InputSection { name, address });
        }
    }
    None
}

/// The pieces among sections with these rising offsets. None starts at an offset that is `pinned`.
///
/// A piece reaches to the next section that is aligned, so cold code may share one. The last
/// section of each run stays in place, which spares asking where its padding ends.
pub(super) fn pieces(
    sections: &[(u32, InputSection)],
    pinned: impl Fn(u32) -> bool,
) -> Vec<Range<u32>> {
    let mut pieces = Vec::new();
    for run in sections.split(|(start, section)| !section.may_move() || pinned(*start)) {
        let starts = run.iter().map(|(start, _)| *start).filter(|s| s % FUNCTION_ALIGNMENT == 0);
        pieces.extend(starts.clone().zip(starts.skip(1)).map(|(start, end)| start..end));
    }
    pieces
}
