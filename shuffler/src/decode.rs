// SPDX-License-Identifier: GPL-2.0-only
//! Decode all code, and cut it into units: the pieces that move. Relocations do not cover every
//! branch, and most files have no symbols, so neither is relied on.

mod family;
mod flow;
mod idiom;
mod reach;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use iced_x86::{
    Code as Opcode, ConstantOffsets, FlowControl, Instruction, Mnemonic, OpKind, Register,
};

use crate::elf::Elf;
use crate::refusal::Result;
use crate::role::{self, Role};
use crate::unwind::Unwind;
pub use flow::{is_read, is_write, reads, writes};
pub use idiom::{Idiom, is_at_sp};

const LOCK: u8 = 0xf0;

pub struct Decoded<'a> {
    pub instruction: Instruction,
    pub bytes: &'a [u8],
    /// Where in `bytes` a displacement and an immediate are
    pub offsets: ConstantOffsets,
    /// If so, `bytes` are those of a call, and `instruction` is what that amounts to.
    pub idiom: Option<Idiom>,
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

    pub fn is_call(&self) -> bool {
        self.instruction.is_call_near() || self.instruction.is_call_near_indirect()
    }

    /// The runtime's tables are behind it. To load a selector changes its base too.
    pub fn uses_gs(&self) -> bool {
        let instruction = &self.instruction;
        instruction.segment_prefix() == Register::GS
            || match instruction.mnemonic() {
                Mnemonic::Mov | Mnemonic::Pop => instruction.op0_register() == Register::GS,
                mnemonic => matches!(mnemonic, Mnemonic::Lgs | Mnemonic::Wrgsbase),
            }
    }

    fn may_end_block(&self) -> bool {
        self.ends_flow() || self.is_call() || self.instruction.mnemonic() == Mnemonic::Hlt
    }

    /// Of a direct call or jump
    fn branch_target(&self) -> Option<u32> {
        let instruction = &self.instruction;
        let direct = instruction.op_count() > 0 && instruction.op0_kind() == OpKind::NearBranch64;
        direct.then(|| instruction.near_branch_target() as u32)
    }

    pub fn jump_target(&self) -> Option<u32> {
        self.branch_target().filter(|_| !self.is_call())
    }

    pub fn address_taken(&self) -> Option<u32> {
        let instruction = &self.instruction;
        let takes =
            instruction.mnemonic() == Mnemonic::Lea && instruction.is_ip_rel_memory_operand();
        takes.then(|| instruction.ip_rel_memory_address() as u32)
    }

    /// The large code model loads a distance so.
    pub fn far_distance(&self) -> Option<i32> {
        let wide = Some(&self.instruction).filter(|each| each.code() == Opcode::Mov_r64_imm64)?;
        (wide.immediate64() as i64).try_into().ok()
    }

    /// The next instruction does not follow from this one.
    pub fn ends_flow(&self) -> bool {
        use FlowControl::{Exception, IndirectBranch, Return, UnconditionalBranch};
        let flow = self.instruction.flow_control();
        matches!(flow, UnconditionalBranch | IndirectBranch | Return | Exception)
    }
}

#[derive(Default)]
pub struct Code<'a> {
    pub instructions: Vec<Decoded<'a>>,
    /// Each function starts one, and so does code that is set apart. They are indices of `instructions`.
    pub units: Vec<Range<usize>>,
    /// The addresses of the units that are meant to be called
    pub functions: BTreeSet<u32>,
    /// Those of them that have no name and no direct call. One may be another's cold part.
    pub presumed: BTreeSet<u32>,
    /// By address, those that are not ordinary
    roles: BTreeMap<u32, Role>,
    /// The units of each function
    pub families: Vec<Vec<usize>>,
    /// The addresses of the parts of retpolines that no longer run
    pub traps: BTreeSet<u32>,
    /// By instruction. To search these is quicker than to search the instructions.
    starts: Vec<u32>,
    /// By instruction
    family_of: Vec<u32>,
    jump_targets: BTreeSet<u32>,
}

impl<'a> Code<'a> {
    pub fn read(elf: &Elf<'a>, unwind: &Unwind) -> Result<Self> {
        let mut code = Self { instructions: reach::instructions(elf, unwind)?, ..Self::default() };
        code.starts = code.instructions.iter().map(Decoded::start).collect();
        idiom::replace(elf, &mut code);
        code.jump_targets = code.instructions.iter().filter_map(Decoded::jump_target).collect();
        code.functions = code.find_functions(elf);
        code.presumed = code.presume_functions(elf, unwind);
        code.functions.extend(&code.presumed);
        // Assembly may give a function no type.
        let unnamed = elf.labels.keys().chain(unwind.functions.keys()).copied();
        let apart = code.instructions.windows(2).filter(|pair| pair[0].end() != pair[1].start());
        let starts = unnamed
            .filter(|&start| !elf.is_inside_function(start) && code.is_cut_off(start))
            .chain(code.functions.iter().chain(elf.functions.keys()).copied())
            .chain(elf.code.iter().map(|area| area.start))
            .chain(code.starts.first().copied())
            .chain(apart.map(|pair| pair[1].start()));
        let mut cuts: BTreeSet<usize> = starts.filter_map(|start| code.index_of(start)).collect();
        cuts.insert(code.instructions.len());

        for (&first, &next) in cuts.iter().zip(cuts.iter().skip(1)) {
            let real = (first..next).rfind(|&index| !code.instructions[index].is_padding());
            let padded = real.filter(|&index| code.instructions[index].ends_flow());
            code.units.push(first..padded.map_or(next, |index| index + 1));
        }
        code.families = family::find(elf, unwind, &code);
        code.family_of = vec![u32::MAX; code.instructions.len()];
        for (family, units) in code.families.iter().enumerate() {
            for &unit in units {
                code.family_of[code.units[unit].clone()].fill(family as u32);
            }
        }
        code.roles = role::find(elf, unwind, &code);
        Ok(code)
    }

    pub fn role_at(&self, address: u32) -> Role {
        self.roles.get(&address).copied().unwrap_or(Role::Ordinary)
    }

    fn find_functions(&self, elf: &Elf) -> BTreeSet<u32> {
        let is_part = |name: &String| family::whole_of(name).is_some();
        let named = elf.functions.iter().filter(|(_, f)| !f.names.iter().any(is_part));
        let calls = self.instructions.iter().filter(|each| each.instruction.is_call_near());
        // In the large code model, no direct call leads to an entry of the PLT.
        let entries = elf.plt.iter().flat_map(|section| section.clone().step_by(8));
        named
            .map(|(&start, _)| start)
            .chain(calls.map(|call| call.instruction.near_branch_target() as u32))
            .chain(entries.filter(|&entry| self.is_cut_off(entry)))
            .chain([elf.entry()])
            .collect()
    }

    /// By unwind data that starts with no frame. Where there is none, by an address that is taken.
    fn presume_functions(&self, elf: &Elf, unwind: &Unwind) -> BTreeSet<u32> {
        let described = unwind.functions.keys().copied();
        let described = described.filter(|&at| unwind.frame_at(at).is_some_and(|f| f.is_empty()));
        let formed = self.instructions.iter().filter_map(Decoded::address_taken);
        let bare = formed
            .chain(self.far_addresses(elf))
            .chain(elf.pointers.values().copied())
            .filter(|&at| unwind.frame_at(at).is_none() && self.is_cut_off(at));
        let is_named = |at: &u32| elf.functions.contains_key(at) || elf.labels.contains_key(at);
        let found =
            described.chain(bare).filter(|at| !is_named(at) && !elf.is_inside_function(*at));
        found.filter(|at| !self.functions.contains(at)).collect()
    }

    /// The large code model finds the GOT by its distance from a label, and the rest from the GOT.
    fn far_addresses(&self, elf: &Elf) -> impl Iterator<Item = u32> {
        let mut sums = self.instructions.windows(2).filter_map(|pair| {
            Some(pair[0].address_taken()?.wrapping_add_signed(pair[1].far_distance()?))
        });
        let got = sums.find(|&at| elf.is_got(at));
        let distances = self.instructions.iter().filter_map(Decoded::far_distance);
        distances.map_while(move |distance| Some(got?.wrapping_add_signed(distance)))
    }

    /// An instruction starts here, and the one before does not lead to it unless a call returns.
    fn is_cut_off(&self, address: u32) -> bool {
        self.index_of(address).is_some_and(|index| {
            let mut pairs = self.instructions[..=index].windows(2).rev();
            let mut before = pairs.by_ref().take_while(|pair| pair[0].end() == pair[1].start());
            let before = before.find(|pair| !pair[0].is_padding());
            self.instructions[index].instruction.mnemonic() != Mnemonic::Int3
                && before.is_none_or(|pair| pair[0].may_end_block())
        })
    }

    pub fn index_of(&self, address: u32) -> Option<usize> {
        self.starts.binary_search(&address).ok()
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
