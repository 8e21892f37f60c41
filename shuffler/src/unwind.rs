// SPDX-License-Identifier: GPL-2.0-only
//! Reduce .eh_frame to what it takes to find return addresses, and list the landing pads.

pub mod frames;
mod rule;
pub mod stacks;

use std::collections::BTreeMap;

use gimli::{
    BaseAddresses, CallFrameInstruction, CieOrFde, EhFrame, EndianSlice, LittleEndian, Pointer,
    Reader, UnwindContext, UnwindSection, X86_64,
};
use object::{Object, ObjectSection};

use crate::abi;
use crate::elf::{Elf, File, narrow};
use crate::refusal::{Refusal, Result};

type Slice<'a> = EndianSlice<'a, LittleEndian>;
type Fde<'a> = gimli::FrameDescriptionEntry<Slice<'a>>;

const OMITTED: u8 = 0xff;
const ULEB128: u8 = 0x01;
const UDATA4: u8 = 0x03;
const RELATIVE_DATA4: u8 = 0x1b;
const RELATIVE_DATA8: [u8; 2] = [0x10, 0x1c];

pub const AT_ENTRY: Frame = Frame::new(Base::Sp, 8, 0);

/// How the frame's end, just above its return address, is found
#[derive(Clone, Copy, Debug, PartialEq, Default)]
#[repr(u32)]
pub enum Base {
    #[default]
    Unknown = abi::BASE_UNKNOWN,
    Sp = abi::BASE_SP,
    Bp = abi::BASE_BP,
    /// It is stored in the frame, which has been realigned. The caller's rbp is at rbp.
    Stored = abi::BASE_STORED,
    Outermost = abi::BASE_OUTERMOST,
    /// Assembly that realigns its stack counts from another register,
    Register = abi::BASE_REGISTER,
    /// or from a word that it has stored.
    Loaded = abi::BASE_LOADED,
}

/// The rest of the rule for those two. Registers have the numbers that they have in instructions.
#[derive(Clone, Copy, Debug, PartialEq, Default)]
pub struct Via {
    pub register: u8,
    /// It counts words. 0, for rax, stands for none.
    pub index: u8,
    /// To the word that is loaded
    pub addend: u8,
    /// `saved_bp` counts from the stack pointer.
    pub bp_from_sp: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Default)]
pub struct Frame {
    pub base: Base,
    pub offset: i32,
    /// Where the caller's rbp is, from the frame's end. 0 if it is still in the register.
    pub saved_bp: i16,
    pub via: Via,
}

impl Frame {
    pub const fn new(base: Base, offset: i32, saved_bp: i16) -> Self {
        let via = Via { register: 0, index: 0, addend: 0, bp_from_sp: false };
        Self { base, offset, saved_bp, via }
    }

    /// Only the return address is on the stack. Unwind data may still list what has been popped.
    pub fn is_empty(self) -> bool {
        (self.base, self.offset) == (AT_ENTRY.base, AT_ENTRY.offset)
    }

    /// Not even the return address is.
    pub fn is_popped(self) -> bool {
        self.base == Base::Sp && self.offset < AT_ENTRY.offset
    }
}

#[derive(Default)]
pub struct Unwind {
    /// By start, with the end
    rows: BTreeMap<u32, (u32, Frame)>,
    /// By start, the end of each stretch of code that is described
    pub functions: BTreeMap<u32, u32>,
    pub landing_pads: Vec<u32>,
    /// The functions that use `__builtin_eh_return`
    pub going_to_pads: Vec<u32>,
}

/// What an exception table's pads count from, if it says. `table` is the reader's address.
fn read_origin(reader: &mut Slice, table: u32) -> Option<u32> {
    let distance = match reader.read_u8().ok()? {
        RELATIVE_DATA4 => reader.read_u32().ok()?,
        form if RELATIVE_DATA8.contains(&form) => reader.read_u64().ok()? as u32,
        _ => return None,
    };
    Some((table + 1).wrapping_add(distance))
}

fn landing_pads(elf: &Elf, function: &Fde, table: u32, pads: &mut Vec<u32>) -> Result<()> {
    let start = narrow(function.initial_address())?;
    let odd = || Refusal::unknown(&elf.describe(start), "has an exception table of an odd form");
    let from = |address| Slice::new(elf.data_from(address), LittleEndian);
    let mut reader = from(table);
    // Where a function is in several sections, one of them has all the pads.
    let stated = read_origin(&mut reader, table);
    let is_omitted = from(table).read_u8()? == OMITTED;
    let origin = stated.or(is_omitted.then_some(start)).ok_or_else(odd)?;
    if reader.read_u8()? != OMITTED {
        reader.read_uleb128()?; // Where its types are
    }
    let read: fn(&mut Slice) -> gimli::Result<u64> = match reader.read_u8()? {
        ULEB128 => |sites| sites.read_uleb128(),
        UDATA4 => |sites| sites.read_u32().map(u64::from),
        _ => return Err(odd()),
    };
    let length = reader.read_uleb128()?;
    let first = table + reader.offset_from(from(table)) as u32;
    let mut sites = reader.split(length as usize)?;
    // The length then takes in the other sections' tables too, and each starts alike.
    let mut within = first..first + length as u32;
    if stated.is_some()
        && let Some(next) = within.find(|&at| read_origin(&mut from(at), at) == stated)
    {
        sites.truncate((next - first) as usize)?;
    }
    while let [Ok(_site), Ok(_length), Ok(pad)] = [(); 3].map(|()| read(&mut sites))
        && sites.read_uleb128().is_ok()
    {
        pads.extend((pad != 0).then(|| origin.wrapping_add(pad as u32)));
    }
    Ok(())
}

/// They alone save the two registers that a landing pad gets its arguments in.
fn goes_to_pad(section: &EhFrame<Slice>, bases: &BaseAddresses, function: &Fde) -> bool {
    let mut steps = function.instructions(section, bases);
    let saved = std::iter::from_fn(|| steps.next().ok()?).filter_map(|step| match step {
        CallFrameInstruction::Offset { register, .. } => Some(register),
        _ => None,
    });
    let saved: Vec<_> = saved.collect();
    saved.contains(&X86_64::RAX) && saved.contains(&X86_64::RDX) && !saved.contains(&X86_64::RCX)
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
        let own = elf.file.section_by_name(".eh_frame");
        let own = own.map(|own| own.address()..own.address().saturating_add(own.size()));
        each_function(&elf.file, |section, bases, function| {
            // That of a signal's return starts a byte early, perhaps within an instruction.
            let start = narrow(function.initial_address())?;
            let end = narrow(function.end_address())?;
            let start = start + u32::from(function.is_signal_trampoline());
            // The PLT's rule depends on the address, and its frames are easy to follow.
            if start >= end || elf.plt.iter().any(|plt| plt.contains(&start)) {
                return Ok(());
            }
            unwind.functions.insert(start, end);
            unwind.going_to_pads.extend(goes_to_pad(section, bases, &function).then_some(start));
            // A distance of 0, which leads to itself, stands for no table.
            if let Some(Pointer::Direct(table)) = function.lsda()
                && !own.as_ref().is_some_and(|own| own.contains(&table))
            {
                landing_pads(elf, &function, narrow(table)?, &mut unwind.landing_pads)?;
            }
            let mut rows = function.rows(section, bases, &mut context)?;
            loop {
                let row = match rows.next_row() {
                    // GCC writes this for a retpoline in a realigned frame. The rest has no data.
                    Ok(None) | Err(gimli::Error::CfiInstructionInInvalidContext) => break,
                    row => row?.expect("it is not the end"),
                };
                let (start, end) = (narrow(row.start_address())?, narrow(row.end_address())?);
                if start < end {
                    unwind
                        .rows
                        .insert(start, (end, rule::reduce(section, row).unwrap_or_default()));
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
