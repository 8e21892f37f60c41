// SPDX-License-Identifier: GPL-2.0-only
//! The analysis of one file, in the form that runtime/plan.h describes.

use crate::decode::Code;
use crate::elf::Elf;
use crate::inline::Inlines;
use crate::refusal::{Refusal, Result};
use crate::switch::Switches;
use crate::targets::Targets;
use crate::template::{Fixup, Template};
use crate::translate::live::Live;
use crate::translate::{Options, Translator};
use crate::unwind::{Unwind, frames};

const MAGIC: u32 = u32::from_le_bytes(*b"shuf");
const KEY: u32 = u32::MAX;
const DATA: u32 = u32::MAX - 1;
const ADDRESS: u32 = u32::MAX - 2;
const NO_UNIT: u32 = u32::MAX;
const ALIGNMENT: usize = 16;

#[derive(Default)]
struct Table {
    bytes: Vec<u8>,
    count: u32,
}

impl Table {
    fn push<const N: usize>(&mut self, words: [u32; N]) {
        self.bytes.extend(words.iter().flat_map(|word| word.to_le_bytes()));
        self.count += 1;
    }
}

/// The unit and the offset at which the code of this address runs
fn resolve(code: &Code, templates: &[Template], address: u32) -> Option<[u32; 2]> {
    let (unit, index, skipped) = code.find_branch_target(address)?;
    Some([unit as u32, templates[unit].offsets[index - code.units[unit].start] + skipped])
}

pub fn analyse(bytes: &[u8], options: Options) -> Result<Vec<u8>> {
    let elf = Elf::read(bytes)?;
    let (code, unwind) = (Code::read(&elf)?, Unwind::read(&elf)?);
    let targets = Targets::find(&elf, &code);
    let switches = &Switches::find(&elf, &code, &targets);
    let frames = &frames::find(&code, &unwind, &targets);
    let live = &Live::find(&elf, &code, &targets, frames)?;
    // The runtime counts on its own calls.
    let inlines =
        &if options.is_runtime { Inlines::default() } else { Inlines::find(&elf, &code, live) };
    let translator =
        Translator { elf: &elf, code: &code, frames, live, switches, inlines, options };
    let templates: Vec<Template> =
        (0..code.units.len()).map(|unit| translator.translate(unit)).collect::<Result<_>>()?;

    let [mut units, mut fixups, mut rows, mut entries, mut cases] =
        [(); 5].map(|()| Table::default());
    let mut text = Vec::new();
    for (unit, template) in templates.iter().enumerate() {
        units.push([code.start_of(unit), text.len() as u32, fixups.count, rows.count]);
        text.extend(&template.bytes);
        text.resize(text.len().next_multiple_of(ALIGNMENT), 0xcc);
        for &(at, fixup) in &template.fixups {
            let lost = |to: u32| {
                let what = format!("branches to {to:#x}, where no instruction starts");
                Refusal::unknown(&elf.describe(code.start_of(unit)), &what)
            };
            let [to_unit, offset] = match fixup {
                Fixup::Key => [KEY, 0],
                Fixup::Data(address) => [DATA, address],
                Fixup::Address(address) => [ADDRESS, address],
                // A weak function that is absent. To go there faults, as it would without us.
                Fixup::Call(0) | Fixup::Jump(0) => [DATA, 0],
                // A path that cannot be taken may lead past its function's end.
                Fixup::Jump(to) if code.is_boundary(to) && code.find(to).is_none() => [DATA, to],
                Fixup::Call(to) => {
                    let (unit, _) = code.find(to).ok_or_else(|| lost(to))?;
                    [unit as u32, templates[unit].side_entrances.get(&to).copied().unwrap_or(0)]
                }
                Fixup::Jump(to) => resolve(&code, &templates, to).ok_or_else(|| lost(to))?,
            };
            fixups.push([at, to_unit, offset]);
        }
        for row in &template.rows {
            let frame = row.frame;
            let rest =
                u32::from(frame.saved_bp as u16) | (frame.base as u32) << 16 | row.flags << 24;
            rows.push([row.offset, row.original, frame.offset as u32, rest, row.caller]);
        }
    }
    let code_end = code.instructions.last().map_or(0, |last| last.end());
    units.push([code_end, text.len() as u32, fixups.count, rows.count]);

    let mut reachable = &targets.taken | &targets.computed;
    reachable.extend(&unwind.landing_pads);
    for address in reachable {
        if let Some([unit, offset]) = resolve(&code, &templates, address) {
            entries.push([address, unit, offset]);
        }
    }

    for &case in &switches.cases {
        cases.push(resolve(&code, &templates, case).unwrap_or([NO_UNIT, 0]));
    }

    let mut header = Table::default();
    header.push([MAGIC, elf.span, elf.alignment()?]);
    header.push([units.count - 1, fixups.count, rows.count, entries.count, cases.count]);
    let tables = [header, units, fixups, rows, entries, cases].map(|table| table.bytes);
    Ok([tables.concat(), text].concat())
}
