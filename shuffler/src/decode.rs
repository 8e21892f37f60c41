// SPDX-License-Identifier: GPL-2.0-only
//! Decode all code, and cut it into units: the pieces that move. Relocations do not cover every
//! branch, so they are not used.

use std::collections::BTreeSet;
use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic};

use crate::elf::{Area, Elf};
use crate::refusal::{Refusal, Result};

const LOCK: u8 = 0xf0;

pub struct Decoded<'a> {
    pub instruction: Instruction,
    pub bytes: &'a [u8],
    /// Where in `bytes` a displacement is
    pub displacement: usize,
}

impl Decoded<'_> {
    pub fn start(&self) -> u32 {
        self.instruction.ip32()
    }

    pub fn end(&self) -> u32 {
        self.instruction.next_ip32()
    }

    pub fn is_padding(&self) -> bool {
        matches!(self.instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Int3)
    }

    /// The next instruction does not follow from this one.
    pub fn ends_flow(&self) -> bool {
        use FlowControl::{Exception, IndirectBranch, Return, UnconditionalBranch};
        let flow = self.instruction.flow_control();
        matches!(flow, UnconditionalBranch | IndirectBranch | Return | Exception)
    }
}

pub struct Code<'a> {
    pub instructions: Vec<Decoded<'a>>,
    /// Each starts at a symbol or at the target of a call. They are indices of `instructions`.
    pub units: Vec<Range<usize>>,
}

fn decode_area<'a>(elf: &Elf, area: &Area<'a>, out: &mut Vec<Decoded<'a>>) -> Result<()> {
    let mut cuts: BTreeSet<u32> =
        elf.functions.range(area.start..area.end()).map(|f| *f.0).collect();
    cuts.extend([area.start, area.end()]);
    for (&start, &end) in cuts.iter().zip(cuts.iter().skip(1)) {
        let bytes = &area.bytes[(start - area.start) as usize..(end - area.start) as usize];
        let size = elf.functions.get(&start).map_or(0, |function| function.size);
        let mut decoder = Decoder::with_ip(64, bytes, start.into(), DecoderOptions::NONE);
        while decoder.can_decode() {
            let offset = decoder.position();
            let instruction = decoder.decode();
            if instruction.is_invalid() {
                if size != 0 && offset >= size as usize {
                    break; // What follows a function need not be code.
                }
                let place = elf.describe(instruction.ip32());
                return Err(Refusal::unknown(&place, "is not an instruction"));
            }
            let displacement = decoder.get_constant_offsets(&instruction).displacement_offset();
            let bytes = &bytes[offset..offset + instruction.len()];
            out.push(Decoded { instruction, bytes, displacement });
        }
    }
    Ok(())
}

impl<'a> Code<'a> {
    pub fn read(elf: &Elf<'a>) -> Result<Self> {
        let mut code = Self { instructions: Vec::new(), units: Vec::new() };
        for area in &elf.code {
            decode_area(elf, area, &mut code.instructions)?;
        }
        let calls = code.instructions.iter().filter(|each| each.instruction.is_call_near());
        let starts = calls
            .map(|call| call.instruction.near_branch_target() as u32)
            .chain(elf.functions.keys().copied())
            .chain(elf.code.iter().map(|area| area.start))
            .chain([elf.file.elf_header().e_entry.get(object::LittleEndian) as u32]);
        let mut cuts: BTreeSet<usize> = starts.filter_map(|start| code.index_of(start)).collect();
        cuts.insert(code.instructions.len());

        for (&first, &next) in cuts.iter().zip(cuts.iter().skip(1)) {
            let real = (first..next).rfind(|&index| !code.instructions[index].is_padding());
            let padded = real.filter(|&index| code.instructions[index].ends_flow());
            code.units.push(first..padded.map_or(next, |index| index + 1));
        }
        Ok(code)
    }

    pub fn index_of(&self, address: u32) -> Option<usize> {
        self.instructions.binary_search_by_key(&address, Decoded::start).ok()
    }

    /// Padding counts, and so does the end of a function.
    pub fn is_boundary(&self, address: u32) -> bool {
        self.index_of(address).is_some()
            || self.instructions.binary_search_by_key(&address, Decoded::end).is_ok()
    }

    /// The unit and the instruction that start to run at this address
    pub fn find(&self, address: u32) -> Option<(usize, usize)> {
        let index = self.index_of(address)?;
        let unit = self.units.partition_point(|unit| unit.start <= index).checked_sub(1)?;
        self.units[unit].contains(&index).then_some((unit, index))
    }

    /// Like `find`, but a branch may skip a lock prefix. The last value is how many bytes it does.
    pub fn find_branch_target(&self, address: u32) -> Option<(usize, usize, u32)> {
        let exact = self.find(address).map(|(unit, index)| (unit, index, 0));
        exact.or_else(|| {
            let (unit, index) = self.find(address.checked_sub(1)?)?;
            (self.instructions[index].bytes[0] == LOCK).then_some((unit, index, 1))
        })
    }

    pub fn start_of(&self, unit: usize) -> u32 {
        self.instructions[self.units[unit].start].start()
    }
}
