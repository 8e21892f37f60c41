// SPDX-License-Identifier: GPL-2.0-only
//! Reduce .eh_frame to what it takes to find return addresses, and list the landing pads.

use std::collections::BTreeMap;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, EhFrame, EndianSlice, LittleEndian, Pointer, Reader,
    RegisterRule, UnwindContext, UnwindSection, UnwindTableRow, X86_64,
};
use object::{Object, ObjectSection};

use crate::elf::{Elf, File, narrow};
use crate::refusal::{Refusal, Result};

type Slice<'a> = EndianSlice<'a, LittleEndian>;
type Fde<'a> = gimli::FrameDescriptionEntry<Slice<'a>>;

const OMITTED: u8 = 0xff;
const ULEB128: u8 = 0x01;
const BREG_RBP: u8 = 0x76;
const DEREF: u8 = 0x06;

/// How the frame's end, just above its return address, is found. As in runtime/plan.h.
#[derive(Clone, Copy, PartialEq, Default)]
pub enum Base {
    #[default]
    Unknown,
    Sp,
    Bp,
    /// It is stored in the frame, which has been realigned. The caller's rbp is at rbp.
    Stored,
    Outermost,
}

#[derive(Clone, Copy, PartialEq, Default)]
pub struct Frame {
    pub base: Base,
    pub offset: i32,
    /// Where the caller's rbp is, from the frame's end. 0 if it is still in the register.
    pub saved_bp: i16,
}

#[derive(Default)]
pub struct Unwind {
    /// By start, with the end
    rows: BTreeMap<u32, (u32, Frame)>,
    pub landing_pads: Vec<u32>,
}

fn reduce(section: &EhFrame<Slice>, row: &UnwindTableRow<usize>) -> Option<Frame> {
    match row.register(X86_64::RA) {
        RegisterRule::Offset(-8) => {}
        RegisterRule::Undefined => {
            return Some(Frame { base: Base::Outermost, ..Frame::default() });
        }
        _ => return None,
    }
    let (base, offset) = match *row.cfa() {
        CfaRule::RegisterAndOffset { register: X86_64::RSP, offset } => (Base::Sp, offset),
        CfaRule::RegisterAndOffset { register: X86_64::RBP, offset } => (Base::Bp, offset),
        CfaRule::Expression(expression) => match *expression.get(section).ok()?.0.slice() {
            [BREG_RBP, offset @ 0x40..0x80, DEREF] => (Base::Stored, i64::from(offset) - 0x80),
            _ => return None,
        },
        CfaRule::RegisterAndOffset { .. } => return None,
    };
    let saved_bp = match row.register(X86_64::RBP) {
        RegisterRule::Undefined | RegisterRule::SameValue => 0,
        RegisterRule::Offset(offset) => offset.try_into().ok()?,
        RegisterRule::Expression(_) if base == Base::Stored => 0,
        _ => return None,
    };
    Some(Frame { base, offset: offset.try_into().ok()?, saved_bp })
}

fn landing_pads(elf: &Elf, function: u32, table: u32, pads: &mut Vec<u32>) -> Result<()> {
    let odd = || Refusal::unknown(&elf.describe(function), "has an exception table of an odd form");
    let mut reader = Slice::new(elf.data_from(table), LittleEndian);
    if reader.read_u8()? != OMITTED {
        return Err(odd());
    }
    if reader.read_u8()? != OMITTED {
        reader.read_uleb128()?; // Where its types are
    }
    if reader.read_u8()? != ULEB128 {
        return Err(odd());
    }
    let length = reader.read_uleb128()?;
    let mut sites = reader.split(length as usize)?;
    while !sites.is_empty() {
        let [_start, _length, pad, _action] = [(); 4].map(|()| sites.read_uleb128());
        if pad? != 0 {
            pads.push(function + narrow(pad?)?);
        }
    }
    Ok(())
}

pub fn function_starts(file: &File) -> Result<Vec<u32>> {
    let mut starts = Vec::new();
    each_function(file, |_, _, function| {
        starts.push(narrow(function.initial_address())?);
        Ok(())
    })?;
    Ok(starts)
}

fn each_function<'a>(
    file: &File<'a>,
    mut visit: impl FnMut(&EhFrame<Slice<'a>>, &BaseAddresses, Fde<'a>) -> Result<()>,
) -> Result<()> {
    let Some(found) = file.section_by_name(".eh_frame") else { return Ok(()) };
    let section = EhFrame::new(found.data()?, LittleEndian);
    let bases = BaseAddresses::default().set_eh_frame(found.address());
    let mut entries = section.entries(&bases);
    while let Some(entry) = entries.next()? {
        if let CieOrFde::Fde(partial) = entry {
            visit(&section, &bases, partial.parse(EhFrame::cie_from_offset)?)?;
        }
    }
    Ok(())
}

impl Unwind {
    pub fn read(elf: &Elf) -> Result<Self> {
        let (mut unwind, mut context) = (Self::default(), UnwindContext::new());
        each_function(&elf.file, |section, bases, function| {
            if let Some(Pointer::Direct(table)) = function.lsda() {
                let start = narrow(function.initial_address())?;
                landing_pads(elf, start, narrow(table)?, &mut unwind.landing_pads)?;
            }
            let mut rows = function.rows(section, bases, &mut context)?;
            while let Some(row) = rows.next_row()? {
                let (start, end) = (narrow(row.start_address())?, narrow(row.end_address())?);
                if start < end {
                    unwind.rows.insert(start, (end, reduce(section, row).unwrap_or_default()));
                }
            }
            Ok(())
        })?;
        Ok(unwind)
    }

    pub fn frame_at(&self, address: u32) -> Option<Frame> {
        let (_, &(end, frame)) = self.rows.range(..=address).next_back()?;
        (address < end).then_some(frame)
    }
}
