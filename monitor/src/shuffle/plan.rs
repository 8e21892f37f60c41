// SPDX-License-Identifier: Apache-2.0 OR BSD-3-Clause
//! Work out, once for each build, what a boot has to correct. The boot then searches for nothing.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use object::read::elf::{FileHeader, Rela, SectionHeader, SectionTable, Sym, SymbolTable};
use object::{LittleEndian as LE, SymbolIndex, elf};

use super::arrangement::piece_at;
use super::link_map;
use super::sorted::{EXCEPTION_BYTES, ORC_IP_BYTES};
use super::table::{Sites, encode};
use crate::image::{Header, is_code};
use crate::{Error, Image, Result};

const SORTED_AFTER_LINKING: [&[u8]; 2] = [b"__ex_table", b".orc_unwind_ip"];

fn refuse(cause: impl ToString) -> Error {
    Error::CannotShuffle(cause.to_string())
}

struct Planner<'a> {
    image: &'a Image<'a>,
    sections: SectionTable<'a, Header>,
    symbols: SymbolTable<'a, Header>,
    addresses: HashMap<&'a [u8], u64>,
}

/// The contents of a [`crate::ShuffleTable`], from a kernel that was built with function sections
/// and still has its relocations, and from the map that GNU ld wrote for it.
pub fn make_shuffle_table(unstripped: &Image, link_map: &str) -> Result<Vec<u8>> {
    let file = unstripped.file;
    let sections = Header::parse(file).and_then(|h| h.sections(LE, file)).map_err(refuse)?;
    let symbols = sections.symbols(LE, file, elf::SHT_SYMTAB).map_err(refuse)?;
    if unstripped.build_id.is_empty() {
        return Err(refuse("it has no build ID"));
    }
    if sections.section_by_name(LE, b".rela.text").is_none() {
        return Err(refuse("its relocations have been stripped"));
    }
    let named = |symbol| Some((symbols.symbol_name(LE, symbol).ok()?, symbol.st_value(LE)));
    let addresses = symbols.iter().filter_map(named).collect();
    let planner = Planner { image: unstripped, sections, symbols, addresses };
    let pieces = planner.pieces(link_map)?;
    let references = planner.references(&pieces)?;
    Ok(encode(unstripped.build_id, planner.sites()?, &pieces, &references))
}

impl Planner<'_> {
    /// The offset and size of each symbol of this kind.
    fn extents(&self, kind: elf::SymbolType) -> impl Iterator<Item = (u32, u32)> {
        let symbols = self.symbols.iter().filter(move |symbol| symbol.st_type() == kind);
        symbols.filter_map(|s| Some((self.image.offset_of(s.st_value(LE))?, s.st_size(LE) as u32)))
    }

    fn pieces(&self, map: &str) -> Result<Vec<Range<u32>>> {
        let foreign = || refuse("the link map is from another build, or is damaged");
        let sections = link_map::text_sections(map)
            .ok_or_else(|| refuse("the link map is truncated, or is no link map"))?
            .into_iter()
            .map(|section| Some((self.image.offset_of(section.address)?, section)))
            .collect::<Option<Vec<_>>>()
            .filter(|sections| sections.is_sorted_by(|a, b| a.0 < b.0))
            .ok_or_else(foreign)?;

        // A label at the start of a section may be the linker script's end of the range before.
        let labels: HashSet<u32> = self.extents(elf::STT_NOTYPE).map(|(start, _)| start).collect();
        let pieces = link_map::pieces(&sections, |start| labels.contains(&start));
        if pieces.is_empty() {
            return Err(refuse("the link map shows no function in a section of its own"));
        }
        let is_whole = |(start, size): (u32, u32)| {
            piece_at(&pieces, start) == piece_at(&pieces, start.saturating_add(size.max(1) - 1))
        };
        if !self.extents(elf::STT_FUNC).all(is_whole) {
            return Err(foreign());
        }
        Ok(pieces)
    }

    fn offset(&self, name: &str) -> Option<u32> {
        self.image.offset_of(*self.addresses.get(name.as_bytes())?)
    }

    /// The function tracer's addresses. The build has sorted them, and so does a shuffled kernel.
    fn tracer_table(&self) -> Range<u32> {
        let bounds = self.offset("__start_mcount_loc").zip(self.offset("__stop_mcount_loc"));
        bounds.map_or(0..0, |(start, stop)| start..stop)
    }

    fn references(&self, pieces: &[Range<u32>]) -> Result<Vec<[u32; 3]>> {
        let traced = self.tracer_table();
        let by_value = |place| {
            let target = self.image.offset_of(u64::from_le_bytes(self.image.read(place)?))?;
            Some([place, 0, piece_at(pieces, target)]).filter(|&[.., to]| to != 0)
        };
        let mut references: Vec<_> = traced.clone().step_by(8).filter_map(by_value).collect();
        let is_stale = |relocation: &elf::Rela64<LE>| {
            self.image.offset_of(relocation.r_offset(LE)).is_some_and(|at| traced.contains(&at))
        };
        for list in self.sections.iter() {
            let Some((relocations, _)) = list.rela(LE, self.image.file).map_err(refuse)? else {
                continue;
            };
            let section = self.sections.section(list.info_link(LE)).map_err(refuse)?;
            let name = self.sections.section_name(LE, section).map_err(refuse)?;
            if section.sh_flags(LE).contains(elf::SHF_ALLOC)
                && !SORTED_AFTER_LINKING.contains(&name)
            {
                for relocation in relocations.iter().filter(|each| !is_stale(each)) {
                    references.extend(self.reference(pieces, section, relocation)?);
                }
            }
        }
        references.sort_unstable();
        Ok(references)
    }

    /// The row of the table for one relocation, if shuffling changes its value.
    fn reference(
        &self,
        pieces: &[Range<u32>],
        section: &elf::SectionHeader64<LE>,
        relocation: &elf::Rela64<LE>,
    ) -> Result<Option<[u32; 3]>> {
        let (kind, address) = (relocation.r_type(LE, false), relocation.r_offset(LE));
        if kind == elf::R_X86_64_NONE {
            return Ok(None);
        }
        let problem = |what: &str| refuse(format!("the relocation at {address:#x} {what}"));
        let position =
            address.wrapping_sub(section.sh_addr(LE)).wrapping_add(section.sh_offset(LE));
        let place = self.image.offset_in_file(position).ok_or_else(|| problem("is not loaded"))?;
        let symbol = SymbolIndex(relocation.r_sym(LE, false) as usize);
        let (value, is_section) = self.symbols.symbol(symbol).map_or((0, false), |symbol| {
            (symbol.st_value(LE), symbol.st_type() == elf::STT_SECTION)
        });
        let sum = value.wrapping_add_signed(relocation.r_addend(LE));
        let relative = matches!(kind, elf::R_X86_64_PC32 | elf::R_X86_64_PLT32);

        // An instruction counts from its own end, and the addend makes up for that.
        let bias = if relative && is_code(section) { 4 } else { 0 };
        let target = if is_section { sum.wrapping_add(bias) } else { value };
        let to = self.image.offset_of(target).map_or(0, |offset| piece_at(pieces, offset));
        let from = match kind {
            elf::R_X86_64_64 | elf::R_X86_64_32 | elf::R_X86_64_32S => 0,
            _ => piece_at(pieces, place),
        };
        if from == to {
            return Ok(None);
        }
        let expected = match kind {
            elf::R_X86_64_64 | elf::R_X86_64_32 | elf::R_X86_64_32S => sum,
            _ if relative => sum.wrapping_sub(address),
            _ => return Err(problem("is of a type that cannot follow a function")),
        };
        if to != 0 && self.image.read(place) != Some((expected as u32).to_le_bytes()) {
            return Err(problem("is stale, as in a table that was sorted after linking"));
        }
        Ok(Some([place, from, to]))
    }

    fn sites(&self) -> Result<Sites> {
        let has = |name: &str| self.addresses.contains_key(name.as_bytes());
        let missing = |name: &str| refuse(format!("it has no usable {name}"));
        let offset = |name: &str| self.offset(name).ok_or_else(|| missing(name));
        let rows = |start: &str, stop: &str, size: usize| {
            Ok(offset(stop)?.saturating_sub(offset(start)?) / size as u32)
        };

        let mut sites = Sites {
            exceptions: offset("__start___ex_table")?,
            exception_count: rows("__start___ex_table", "__stop___ex_table", EXCEPTION_BYTES)?,
            ..Sites::default()
        };
        if has("__start_orc_unwind_ip") {
            sites.orc_ips = offset("__start_orc_unwind_ip")?;
            sites.orc_entries = offset("__start_orc_unwind")?;
            sites.orc_count = rows("__start_orc_unwind_ip", "__stop_orc_unwind_ip", ORC_IP_BYTES)?;
        }
        if has("kallsyms_num_syms") {
            let (count, base) = ("kallsyms_num_syms", "kallsyms_relative_base");
            sites.symbol_values = offset("kallsyms_offsets")?;
            sites.symbol_names = offset("kallsyms_names")?;
            sites.symbol_markers = offset("kallsyms_markers")?;
            sites.symbols_by_name = offset("kallsyms_seqs_of_names")?;
            sites.symbol_count = self
                .image
                .read(offset(count)?)
                .map(u32::from_le_bytes)
                .ok_or_else(|| missing(count))?;
            sites.symbol_base = (self.image.read(offset(base)?))
                .and_then(|address| self.image.offset_of(u64::from_le_bytes(address)))
                .ok_or_else(|| missing(base))?;
        }
        Ok(sites)
    }
}
