// SPDX-License-Identifier: GPL-2.0-only
//! Find the instructions by following branches, since assembly keeps constants among its code.
//!
//! What symbols and unwind data lead to is code for certain. The rest is tried, and kept if it
//! fits. Constants are read at their original address, so to take one for code costs only space.

use std::collections::{BTreeMap, BTreeSet};

use iced_x86::{Code as Opcode, Decoder, DecoderOptions, FlowControl, Mnemonic};

use super::{Decoded, LOCK};
use crate::elf::Elf;
use crate::refusal::{Refusal, Result};
use crate::unwind::Unwind;

/// The most that lie between a call and the aligned code after it
const FILLING_BYTES: u32 = 16;

#[derive(Clone, Copy, PartialEq)]
enum Byte {
    Unknown,
    /// An instruction is known to start here, and has yet to be decoded.
    Expected,
    First,
    Other,
}

/// Where a way through the code has ended, and why
struct Misfit(u32, String);

impl Misfit {
    fn astray(at: u32, to: u32) -> Self {
        Self(at, format!("branches to {to:#x}, where no instruction starts"))
    }
}

struct Search<'a, 'b> {
    elf: &'b Elf<'a>,
    /// By address, from `origin` on
    bytes: Vec<Byte>,
    origin: u32,
    /// The end of each stretch that a symbol or the unwind data says is a function
    described: BTreeMap<u32, u32>,
    found: Vec<Decoded<'a>>,
    /// Within a function, the ends of calls. One that never returns may be followed by anything.
    after_calls: BTreeSet<u32>,
}

fn decode(bytes: &[u8], address: u32) -> Decoded<'_> {
    let mut decoder = Decoder::with_ip(64, bytes, address.into(), DecoderOptions::NONE);
    let instruction = decoder.decode();
    let offsets = decoder.get_constant_offsets(&instruction);
    Decoded { instruction, bytes: &bytes[..instruction.len()], offsets, idiom: None }
}

/// A program has no use for it, or could not be shuffled with it.
fn is_implausible(decoded: &Decoded) -> bool {
    use Opcode::{Call_rel32_64, Call_rm64, Int3, Jmp_rm64, Retnq, Syscall};
    let instruction = &decoded.instruction;
    let is_usual =
        matches!(instruction.code(), Call_rel32_64 | Call_rm64 | Int3 | Jmp_rm64 | Retnq | Syscall);
    use FlowControl::{Call, IndirectBranch, IndirectCall, Interrupt, Return};
    let flow = instruction.flow_control();
    !is_usual && matches!(flow, Call | IndirectBranch | IndirectCall | Interrupt | Return)
        || decoded.uses_gs()
        || decoded.bytes == [0, 0]
}

impl<'a> Search<'a, '_> {
    fn byte(&mut self, address: u32) -> &mut Byte {
        &mut self.bytes[(address - self.origin) as usize]
    }

    fn is_described(&self, address: u32) -> bool {
        self.described.range(..=address).next_back().is_some_and(|(_, &end)| address < end)
    }

    /// What follows a call that never returns may lead off the function's end, into gold's zeros.
    fn runs_into_gap(&self, at: u32, end: u32) -> bool {
        self.elf.code_from(end).first() == Some(&0)
            && self.is_described(at)
            && !self.is_described(end)
    }

    /// Take one instruction. None if it has been already, or if the code ends here.
    fn take(
        &mut self,
        at: u32,
        is_sure: bool,
    ) -> std::result::Result<Option<&Decoded<'a>>, Misfit> {
        let bytes = self.elf.code_from(at);
        if bytes.is_empty() || *self.byte(at) == Byte::First {
            return Ok(None);
        }
        if *self.byte(at) == Byte::Other {
            // A branch may skip a lock prefix.
            let skips = *self.byte(at - 1) == Byte::First && self.elf.code_from(at - 1)[0] == LOCK;
            return if skips { Ok(None) } else { Err(Misfit::astray(at, at)) };
        }
        let decoded = decode(bytes, at);
        let instruction = &decoded.instruction;
        let is_privileged = instruction.is_privileged() && instruction.mnemonic() != Mnemonic::Hlt;
        if instruction.is_invalid()
            || !is_sure && (is_implausible(&decoded) || is_privileged && !self.is_described(at))
        {
            return Err(Misfit(at, "is not an instruction".into()));
        }
        if let Some(other) = (at + 1..decoded.end()).find(|&at| *self.byte(at) != Byte::Unknown) {
            return Err(Misfit::astray(at, other));
        }
        (at..decoded.end()).for_each(|at| *self.byte(at) = Byte::Other);
        *self.byte(at) = Byte::First;
        self.found.push(decoded);
        Ok(self.found.last())
    }

    fn follow(&mut self, start: u32, is_sure: bool) -> std::result::Result<(), Misfit> {
        let mut waiting = vec![start];
        while let Some(at) = waiting.pop() {
            let Some(decoded) = self.take(at, is_sure)? else { continue };
            let (instruction, end) = (&decoded.instruction, decoded.end());
            let target = decoded.branch_target();
            let may_stop = decoded.is_call()
                || matches!(instruction.mnemonic(), Mnemonic::Hlt | Mnemonic::Int3);
            let ends = decoded.ends_flow();
            // An absent weak function is at 0, and a path that cannot be taken may lead to the end.
            if let Some(to) = target.filter(|&to| to != 0) {
                if !self.elf.code.iter().any(|area| (area.start..=area.end()).contains(&to)) {
                    return Err(Misfit::astray(at, to));
                }
                waiting.push(to);
            }
            if !ends && !may_stop {
                waiting.extend((!self.runs_into_gap(at, end)).then_some(end));
            } else if !ends && is_sure && self.is_described(end) {
                self.after_calls.insert(end);
            }
        }
        Ok(())
    }

    /// If it does not fit, nothing of it stays.
    fn attempt(&mut self, start: u32, is_sure: bool) -> std::result::Result<(), Misfit> {
        let before = self.found.len();
        self.follow(start, is_sure).inspect_err(|_| {
            for wrong in self.found.split_off(before) {
                (wrong.start()..wrong.end()).for_each(|at| *self.byte(at) = Byte::Unknown);
            }
        })
    }

    fn follow_function(&mut self, start: u32) -> std::result::Result<(), Misfit> {
        self.follow(start, true)?;
        while let Some(end) = self.after_calls.pop_first() {
            // Zeros fill a gap, and decode too well.
            if self.elf.code_from(end).first() != Some(&0) {
                let goes_on = |misfit: &Misfit| misfit.0.wrapping_sub(end) >= FILLING_BYTES;
                self.attempt(end, true).err().filter(goes_on).map_or(Ok(()), Err)?;
            }
        }
        Ok(())
    }

    /// Padding, a switch's cases and functions with no unwind data all follow other code.
    fn fill_gaps(&mut self) {
        for area in &self.elf.code {
            let (mut follows_code, mut after_padding) = (true, area.start);
            for (at, &value) in (area.start..).zip(area.bytes) {
                if *self.byte(at) != Byte::Unknown {
                    follows_code = true;
                } else if follows_code
                    && value != 0
                    && at >= after_padding
                    && self.attempt(at, false).is_err()
                {
                    // gold and `.org` fill a gap with zeros among nops.
                    let first = decode(self.elf.code_from(at), at);
                    follows_code = first.is_padding();
                    after_padding = if follows_code { first.end() } else { at };
                }
            }
        }
    }
}

/// In the order of their addresses
pub fn instructions<'a>(elf: &Elf<'a>, unwind: &Unwind) -> Result<Vec<Decoded<'a>>> {
    let (Some(first), Some(last)) = (elf.code.first(), elf.code.last()) else { return Ok(vec![]) };
    let mut described: BTreeMap<u32, u32> =
        elf.functions.iter().map(|(&start, function)| (start, start + function.size)).collect();
    described.extend(&unwind.functions);
    let starts = described.keys().chain(&unwind.landing_pads).copied();
    let starts: Vec<u32> = starts.filter(|&at| !elf.code_from(at).is_empty()).collect();
    let bytes = vec![Byte::Unknown; (last.end() - first.start) as usize];
    let (origin, (found, after_calls)) = (first.start, Default::default());
    let mut search = Search { elf, bytes, origin, described, found, after_calls };

    starts.iter().for_each(|&start| *search.byte(start) = Byte::Expected);
    for start in starts {
        let refuse = |Misfit(at, what)| Refusal::unknown(&elf.describe(at), &what);
        search.follow_function(start).map_err(refuse)?;
    }
    search.fill_gaps();
    // Only its address can lead to code that follows a constant.
    let formed = search.found.iter().filter_map(Decoded::address_taken);
    let named = elf.pointers.values().chain(elf.labels.keys()).copied().chain([elf.entry()]);
    for start in formed.chain(named).collect::<Vec<_>>() {
        let _ = search.attempt(start, false);
    }
    search.fill_gaps();
    search.found.sort_unstable_by_key(Decoded::start);
    Ok(search.found)
}
