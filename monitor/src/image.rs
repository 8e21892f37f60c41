// SPDX-License-Identifier: Apache-2.0 OR BSD-3-Clause
//! An uncompressed kernel, checked and described.

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};

use crate::paging::Paging;
use crate::shuffle::TABLE_MAGIC;
use crate::{Error, Result};

pub(crate) type Header = FileHeader64<LE>;

/// The kernel maps itself with pages of this size, so it can move only by multiples of it.
pub(crate) const ALIGNMENT: u64 = 2 << 20;
/// The kernel's code model keeps it in the top 2 GiB, and half of that is for modules.
const MAX_END: u64 = 1 << 30;
const BZIMAGE_SIGNATURE: (usize, &[u8]) = (0x202, b"HdrS");

#[derive(Debug)]
pub(crate) struct Segment<'a> {
    pub offset: u32,
    pub file_offset: u64,
    pub bytes: &'a [u8],
}

/// A `vmlinux`, stripped or not.
#[derive(Debug)]
pub struct Image<'a> {
    pub(crate) file: &'a [u8],
    /// In rising order, and none overlaps another.
    pub(crate) segments: Vec<Segment<'a>>,
    /// Where it was linked to be loaded: CONFIG_PHYSICAL_START.
    pub(crate) physical_start: u64,
    pub(crate) virtual_start: u64,
    /// In memory, with the BSS.
    pub(crate) size: u32,
    pub(crate) entry: u32,
    pub(crate) build_id: &'a [u8],
    pub(crate) paging: Paging,
    elf_end: usize,
}

fn require(file: &[u8], offset: u64, size: u64) -> Result<u64> {
    let (needed, found) = (offset.saturating_add(size), file.len() as u64);
    if needed > found {
        return Err(Error::Truncated { needed, found });
    }
    Ok(needed)
}

fn header(file: &[u8]) -> Result<&Header> {
    let (at, signature) = BZIMAGE_SIGNATURE;
    if !file.starts_with(&elf::ELFMAG) {
        return Err(match file.get(at..) {
            Some(rest) if rest.starts_with(signature) => Error::Compressed,
            _ if file.is_empty() => Error::NotAKernel("the file is empty"),
            _ => Error::NotAKernel("it is not an ELF file"),
        });
    }
    require(file, 0, size_of::<Header>() as u64)?;
    Header::parse(file)
        .ok()
        .filter(|h| h.is_little_endian() && h.e_machine(LE) == elf::EM_X86_64)
        .ok_or(Error::NotAKernel("it is for another architecture"))
}

fn build_id<'a>(headers: &[elf::ProgramHeader64<LE>], file: &'a [u8]) -> &'a [u8] {
    headers
        .iter()
        .filter_map(|header| header.notes(LE, file).ok()?)
        .flat_map(|notes| notes.map_while(|note| note.ok()))
        .find(|note| note.name() == elf::ELF_NOTE_GNU && note.n_type(LE) == elf::NT_GNU_BUILD_ID)
        .map_or(&[], |note| note.desc())
}

impl<'a> Image<'a> {
    /// Read the kernel's constants from the file. Nothing is copied.
    pub fn parse(file: &'a [u8]) -> Result<Self> {
        let damaged = || Error::NotAKernel("its segments are not laid out as a kernel's");
        let header = header(file)?;
        let table = |count: u16, size: u16| u64::from(count) * u64::from(size);
        let sections = table(header.e_shnum(LE), header.e_shentsize(LE));
        let mut elf_end = require(file, header.e_shoff(LE), sections)?;

        let headers = header.program_headers(LE, file).map_err(|_| damaged())?;
        let loaded = || headers.iter().filter(|h| h.p_type(LE) == elf::PT_LOAD);
        let first = loaded().next().ok_or_else(damaged)?;
        let (physical_start, virtual_start) = (first.p_paddr(LE), first.p_vaddr(LE));
        let base = virtual_start.wrapping_sub(physical_start);
        if physical_start % ALIGNMENT != 0 || base != (2 * MAX_END).wrapping_neg() {
            return Err(damaged());
        }

        let (mut segments, mut end) = (Vec::new(), physical_start);
        for segment in loaded() {
            let (start, (file_offset, file_size)) = (segment.p_paddr(LE), segment.file_range(LE));
            elf_end = elf_end.max(require(file, file_offset, file_size)?);
            let overlaps = start < end;
            end = start.saturating_add(segment.p_memsz(LE).max(file_size));
            if overlaps || end > MAX_END {
                return Err(damaged());
            }
            segments.push(Segment {
                offset: (start - physical_start) as u32,
                file_offset,
                bytes: segment.data(LE, file).map_err(|_| damaged())?,
            });
        }
        if !(physical_start..end).contains(&header.e_entry(LE)) {
            return Err(Error::NotAKernel("its entry point is outside it"));
        }
        let paging = Paging::find(&segments, physical_start)
            .filter(|paging| end <= paging.window)
            .ok_or(Error::NotAKernel("it has no page tables that map it"))?;
        Ok(Self {
            file,
            segments,
            physical_start,
            virtual_start,
            size: (end - physical_start) as u32,
            entry: (header.e_entry(LE) - physical_start) as u32,
            build_id: build_id(headers, file),
            paging,
            elf_end: elf_end as usize,
        })
    }

    /// What follows the ELF file: its relocations, and then a shuffle table. A kernel that was
    /// unpacked from a bzImage has the first.
    pub fn appendix(&self) -> (Option<&'a [u8]>, Option<&'a [u8]>) {
        let rest = &self.file[self.elf_end..];
        // A relocation is zero or in the top 2 GiB, so none looks like the start of a table.
        let words = rest.as_chunks::<4>().0;
        let table = words.iter().position(|word| TABLE_MAGIC.starts_with(word));
        let (relocations, table) = rest.split_at(table.map_or(rest.len(), |word| 4 * word));
        [relocations, table].map(|part| (!part.is_empty()).then_some(part)).into()
    }

    /// Whether the kernel may be entered with five levels of page tables.
    pub fn has_five_levels(&self) -> bool {
        self.paging.five_levels
    }

    /// From `offset` to the end of what the file holds of that segment.
    pub(crate) fn bytes_from(&self, offset: u32) -> Option<&'a [u8]> {
        let segment = self.segments.iter().rfind(|s| s.offset <= offset)?;
        segment.bytes.get((offset - segment.offset) as usize..)
    }

    /// `count` records of `N` bytes.
    pub(crate) fn records<const N: usize>(&self, offset: u32, count: u32) -> Option<&'a [[u8; N]]> {
        self.bytes_from(offset)?.as_chunks().0.get(..count as usize)
    }

    pub(crate) fn read<const N: usize>(&self, offset: u32) -> Option<[u8; N]> {
        self.bytes_from(offset)?.first_chunk().copied()
    }

    pub(crate) fn offset_of(&self, address: u64) -> Option<u32> {
        let offset = u32::try_from(address.checked_sub(self.virtual_start)?).ok()?;
        (offset <= self.size).then_some(offset)
    }

    /// The same for a position in the file. Per-CPU data has no other address.
    pub(crate) fn offset_in_file(&self, position: u64) -> Option<u32> {
        self.segments.iter().find_map(|segment| {
            let inside = position.checked_sub(segment.file_offset)?;
            (inside < segment.bytes.len() as u64).then(|| segment.offset + inside as u32)
        })
    }

    /// Each section of code, with its offset. There are none if the section headers are gone.
    pub(crate) fn code(&self) -> impl Iterator<Item = (u32, &'a [u8])> {
        let sections = Header::parse(self.file).and_then(|h| h.section_headers(LE, self.file));
        sections
            .unwrap_or_default()
            .iter()
            .filter(|section| is_code(section))
            .filter_map(|s| Some((self.offset_of(s.sh_addr(LE))?, s.data(LE, self.file).ok()?)))
    }
}

pub(crate) fn is_code(section: &elf::SectionHeader64<LE>) -> bool {
    section.sh_flags(LE).contains(elf::SHF_EXECINSTR)
}
