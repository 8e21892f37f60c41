// SPDX-License-Identifier: GPL-2.0-only
//! The analysis of one file, in the form that runtime/plan.h describes.

use object::pod::{bytes_of, bytes_of_slice};

use crate::abi::{self, FIXUP_ADDRESS, FIXUP_DATA, FIXUP_KEY, NO_UNIT, PLAN_MAGIC, ROW_BP_FROM_SP};
use crate::decode::Code;
use crate::elf::Elf;
use crate::inline::Inlines;
use crate::refusal::{Refusal, Result};
use crate::switch::Switches;
use crate::targets::Targets;
use crate::template::{Fixup, Row, Template};
use crate::translate::live::Live;
use crate::translate::{Options, Translator};
use crate::unwind::stacks::Stacks;
use crate::unwind::{Unwind, frames};

const ALIGNMENT: usize = 16;
const LIBFFI: &str = "ffi_closure_alloc";

/// The unit and the offset at which the code of this address runs
fn resolve(code: &Code, templates: &[Template], address: u32) -> Option<[u32; 2]> {
    let (unit, index, skipped) = code.find_branch_target(address)?;
    Some([unit as u32, templates[unit].offsets[index - code.units[unit].start] + skipped])
}

/// What a fixup's `unit` and `offset` are. The error is an address where no instruction starts.
fn aim(code: &Code, templates: &[Template], fixup: Fixup) -> std::result::Result<[u32; 2], u32> {
    Ok(match fixup {
        Fixup::Key => [FIXUP_KEY, 0],
        Fixup::Data(address) => [FIXUP_DATA, address],
        Fixup::Address(address) => [FIXUP_ADDRESS, address],
        // A weak function that is absent. To go there faults, as it would without us.
        Fixup::Call(0) | Fixup::Jump(0) => [FIXUP_DATA, 0],
        // A path that cannot be taken may lead past its function's end.
        Fixup::Jump(to) if code.is_boundary(to) && code.find(to).is_none() => [FIXUP_DATA, to],
        Fixup::Call(to) => {
            let (unit, _) = code.find(to).ok_or(to)?;
            [unit as u32, templates[unit].side_entrances.get(&to).copied().unwrap_or(0)]
        }
        Fixup::Jump(to) => resolve(code, templates, to).ok_or(to)?,
    })
}

fn pack(&Row { offset, original, frame, flags, caller, lowered }: &Row) -> abi::Row {
    let (base, saved_bp, via) = (frame.base as u8, frame.saved_bp, frame.via);
    let flags = (flags | if via.bp_from_sp { ROW_BP_FROM_SP } else { 0 }) as u8;
    abi::Row {
        offset,
        original,
        frame: frame.offset,
        saved_bp,
        base,
        flags,
        caller,
        lowered: (lowered / 8) as u8,
        via: via.register,
        index: via.index,
        addend: via.addend,
    }
}

/// The tables that grow with each unit
#[derive(Default)]
struct Tables {
    units: Vec<abi::Unit>,
    fixups: Vec<abi::Fixup>,
    rows: Vec<abi::Row>,
    text: Vec<u8>,
}

impl Tables {
    fn start_unit(&mut self, original: u32) {
        self.units.push(abi::Unit {
            original,
            code: self.text.len() as u32,
            first_fixup: self.fixups.len() as u32,
            first_row: self.rows.len() as u32,
        });
    }

    fn of(elf: &Elf, code: &Code, templates: &[Template]) -> Result<Self> {
        let mut tables = Self::default();
        for (unit, template) in templates.iter().enumerate() {
            let start = code.start_of(unit);
            let lost = |to: u32| {
                let what = format!("branches to {to:#x}, where no instruction starts");
                Refusal::unknown(&elf.describe(start), &what)
            };
            tables.start_unit(start);
            tables.text.extend(&template.bytes);
            tables.text.resize(tables.text.len().next_multiple_of(ALIGNMENT), 0xcc);
            for &(at, fixup) in &template.fixups {
                let [unit, offset] = aim(code, templates, fixup).map_err(lost)?;
                tables.fixups.push(abi::Fixup { at, unit, offset });
            }
            tables.rows.extend(template.rows.iter().map(pack));
        }
        tables.start_unit(code.instructions.last().map_or(0, |last| last.end()));
        Ok(tables)
    }
}

pub fn analyse(bytes: &[u8], options: Options) -> Result<Vec<u8>> {
    let elf = Elf::read(bytes)?;
    let unwind = Unwind::read(&elf)?;
    let code = Code::read(&elf, &unwind)?;
    let targets = Targets::find(&elf, &code);
    let mut frames = frames::find(&code, &unwind, &targets);
    // The runtime counts on its own calls, and knows its own stacks.
    let is_program = !options.is_runtime;
    let stacks = &if is_program { Stacks::find(&code, &mut frames) } else { Stacks::default() };
    let frames = &frames;
    let live = &Live::find(&elf, &code, &targets, frames)?;
    let switches = &Switches::find(&elf, &code, &targets, live);
    let inlines = &if is_program { Inlines::find(&code, live) } else { Inlines::default() };
    let described =
        unwind.functions.iter().map(|(start, end)| (end - start) as usize).sum::<usize>();
    let is_mostly_described = 2 * described > elf.code.iter().map(|area| area.bytes.len()).sum();
    let translator = Translator {
        elf: &elf,
        code: &code,
        frames,
        is_mostly_described,
        stacks,
        live,
        switches,
        inlines,
        options,
    };
    let templates: Vec<Template> =
        (0..code.units.len()).map(|unit| translator.translate(unit)).collect::<Result<_>>()?;
    let Tables { units, fixups, rows, text } = Tables::of(&elf, &code, &templates)?;

    let mut reachable = &targets.taken | &targets.computed;
    reachable.extend(&unwind.landing_pads);
    let entry = |original| {
        let [unit, offset] = resolve(&code, &templates, original)?;
        Some(abi::Entry { original, unit, offset })
    };
    let entries: Vec<_> = reachable.into_iter().filter_map(entry).collect();
    let case = |&original| {
        let [unit, offset] = resolve(&code, &templates, original).unwrap_or([NO_UNIT, 0]);
        abi::SwitchCase { unit, offset }
    };
    let cases: Vec<_> = switches.cases.iter().map(case).collect();

    let header = abi::Plan {
        magic: PLAN_MAGIC,
        span: elf.span,
        alignment: elf.alignment()?,
        units: templates.len() as u32,
        fixups: fixups.len() as u32,
        rows: rows.len() as u32,
        entries: entries.len() as u32,
        cases: cases.len() as u32,
        makes_closures: elf.functions.values().flat_map(|f| &f.names).any(|n| n == LIBFFI).into(),
    };
    let parts = [
        bytes_of(&header),
        bytes_of_slice(&units),
        bytes_of_slice(&fixups),
        bytes_of_slice(&rows),
        bytes_of_slice(&entries),
        bytes_of_slice(&cases),
        &text,
    ];
    Ok(parts.concat())
}
