// SPDX-License-Identifier: GPL-2.0-only
//! What the analysis needs of an ELF file. Addresses are those of the file, and fit 32 bits.

use std::collections::BTreeMap;
use std::io::{Read, Seek};
use std::ops::Range;

use object::read::elf::{ElfFile64, FileHeader, ProgramHeader, SectionHeader};
use object::{
    LittleEndian as LE, Object, ObjectSection, ObjectSymbol, ReadCache, ReadRef, RelocationFlags,
    SectionKind, SymbolKind, elf,
};

use crate::refusal::{Refusal, Result};

pub type File<'a> = ElfFile64<'a, LE>;

const PAGE: u64 = 4096;
const MAX_ADDRESS: u64 = 768 << 20;
const SHADOWING_SANITIZERS: [&str; 3] = ["__asan_init", "__msan_init", "__tsan_init"];

pub struct Area<'a> {
    pub start: u32,
    pub bytes: &'a [u8],
}

impl<'a> Area<'a> {
    pub fn end(&self) -> u32 {
        self.start + self.bytes.len() as u32
    }

    pub fn from(&self, address: u32) -> Option<&'a [u8]> {
        self.bytes.get(address.checked_sub(self.start)? as usize..)
    }
}

#[derive(Default)]
pub struct Function {
    pub names: Vec<String>,
    pub size: u32,
}

pub struct Elf<'a> {
    pub file: File<'a>,
    /// The executable sections, in order
    pub code: Vec<Area<'a>>,
    /// The other sections that are loaded
    pub data: Vec<Area<'a>>,
    /// Those that have symbols. In a stripped file, they are the exported ones.
    pub functions: BTreeMap<u32, Function>,
    /// The symbols that have no type
    pub labels: BTreeMap<u32, String>,
    /// The sections of each
    pub plt: Vec<Range<u32>>,
    pub got: Vec<Range<u32>>,
    /// The words of data that lead into this file, with where they lead
    pub pointers: BTreeMap<u32, u32>,
    /// The end of its last segment
    pub span: u32,
}

pub fn narrow(address: u64) -> Result<u32> {
    if address > MAX_ADDRESS {
        let cause = format!("takes more than {} MiB of addresses", MAX_ADDRESS >> 20);
        return Err(Refusal::new(cause, "Allocate its large arrays at run time."));
    }
    Ok(address as u32)
}

fn check_header<'a>(data: impl ReadRef<'a>) -> Result<&'a elf::FileHeader64<LE>> {
    let other = || Refusal::new("is not an x86-64 ELF file", "Name a program for x86-64 Linux.");
    if data.read_bytes_at(0, 6) != Ok(b"\x7fELF\x02\x01") {
        return Err(other());
    }
    let header = elf::FileHeader64::<LE>::parse(data)?;
    if header.e_machine(LE) != elf::EM_X86_64 {
        return Err(other());
    }
    if header.e_type(LE) != elf::ET_DYN {
        return Err(Refusal::new(
            "is not position-independent",
            "Link it with -pie or -static-pie.",
        ));
    }
    Ok(header)
}

/// Each start asks for it, so no more of the file is read.
pub fn interpreter(file: impl Read + Seek) -> Result<Option<Vec<u8>>> {
    let data = &ReadCache::new(file);
    let headers = check_header(data)?.program_headers(LE, data)?;
    let found = headers.iter().find_map(|header| header.interpreter(LE, data).transpose());
    Ok(found.transpose()?.map(<[u8]>::to_vec))
}

fn span(file: &File) -> Result<u32> {
    let mut end = 0;
    for header in file.elf_program_headers() {
        let (kind, flags) = (header.p_type(LE), header.p_flags(LE));
        if flags & elf::PF_W == elf::PF_W && flags & elf::PF_X == elf::PF_X {
            let cause = "has a stack or a segment that is both writable and executable";
            return Err(Refusal::new(cause, "Link it with -z noexecstack."));
        }
        if kind == elf::PT_LOAD {
            header.data(LE, file.data()).map_err(|()| Refusal::damaged("a segment is cut off"))?;
            end = end.max(narrow(header.p_vaddr(LE).saturating_add(header.p_memsz(LE)))?);
        }
    }
    Ok(end)
}

fn functions(file: &File) -> Result<BTreeMap<u32, Function>> {
    let exported = file.symbol_table().is_none().then(|| file.dynamic_symbols());
    let symbols = exported.unwrap_or_else(|| file.symbols());
    let mut functions = BTreeMap::<u32, Function>::new();
    for symbol in symbols.filter(|symbol| !symbol.is_undefined()) {
        let name = String::from_utf8_lossy(symbol.name_bytes()?);
        // Entry points that are written in assembly may have no type.
        if symbol.kind() == SymbolKind::Text || name == "_start" || name == "_dl_start_user" {
            let function = functions.entry(narrow(symbol.address())?).or_default();
            function.size = function.size.max(narrow(symbol.size())?);
            function.names.push(name.split('@').next().unwrap_or_default().to_owned());
        }
    }
    Ok(functions)
}

impl<'a> Elf<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        check_header(bytes)?;
        let file = File::parse(bytes)?;
        let (span, functions) = (span(&file)?, functions(&file)?);
        let [mut code, mut data] = [(); 2].map(|()| Vec::new());
        let [mut plt, mut got] = [(); 2].map(|()| Vec::new());
        for section in file.sections().filter(|section| section.address() != 0) {
            let area = Area { start: narrow(section.address())?, bytes: section.data()? };
            if u64::from(area.start) + area.bytes.len() as u64 > u64::from(span) {
                return Err(Refusal::damaged("a section lies outside its segments"));
            }
            match section.name_bytes()? {
                b".plt" | b".plt.got" | b".plt.sec" | b".iplt" => plt.push(area.start..area.end()),
                b".got" | b".got.plt" => got.push(area.start..area.end()),
                _ => {}
            }
            if section.kind() == SectionKind::Text { &mut code } else { &mut data }.push(area);
        }
        if file.elf_section_table().is_empty() {
            let next_step = "Use a build that `sstrip` or a packer has not been run on.";
            return Err(Refusal::new("has no section headers", next_step));
        }
        code.sort_by_key(|area| area.start);
        if code.windows(2).any(|pair| pair[0].end() > pair[1].start) {
            return Err(Refusal::damaged("its sections overlap"));
        }
        let untyped = file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Unknown);
        let labels = untyped
            .filter(|symbol| symbol.section_index().is_some())
            .filter_map(|s| Some((s.address().try_into().ok()?, s.name().ok()?.to_owned())))
            .collect();
        let pointers = BTreeMap::new();
        let mut elf = Self { file, code, data, functions, labels, plt, got, pointers, span };
        elf.pointers = elf.find_pointers()?;
        elf.check()?;
        Ok(elf)
    }

    fn find_pointers(&self) -> Result<BTreeMap<u32, u32>> {
        let relative = [elf::R_X86_64_RELATIVE, elf::R_X86_64_IRELATIVE];
        let relative = relative.map(|r_type| RelocationFlags::Elf { r_type });
        let relocations = self.file.dynamic_relocations().into_iter().flatten();
        let mut words: Vec<(u64, u64)> = relocations
            .filter(|(_, each)| relative.contains(&each.flags()))
            .map(|(at, each)| (at, each.addend() as u64))
            .collect();
        for section in self.file.elf_section_table().iter() {
            let packed = section.relr(LE, self.file.data())?.into_iter().flatten();
            words.extend(packed.filter_map(|at| Some((at, self.word_at(at.try_into().ok()?)?))));
        }
        let narrowed = |(at, to): (u64, u64)| Some((at.try_into().ok()?, to.try_into().ok()?));
        Ok(words.into_iter().filter_map(narrowed).collect())
    }

    pub fn word_at(&self, address: u32) -> Option<u64> {
        Some(u64::from_le_bytes(*self.data_from(address).first_chunk()?))
    }

    pub fn entry(&self) -> u32 {
        self.file.entry() as u32
    }

    pub fn code_from(&self, address: u32) -> &'a [u8] {
        let found = self.code.iter().find_map(|area| area.from(address).filter(|b| !b.is_empty()));
        found.unwrap_or_default()
    }

    /// The loader makes it read-only once it has relocated it.
    pub fn is_constant(&self, address: u32) -> bool {
        let mut headers = self.file.elf_program_headers().iter();
        headers.any(|header| {
            header.p_type(LE) == elf::PT_GNU_RELRO
                && u64::from(address).wrapping_sub(header.p_vaddr(LE)) < header.p_memsz(LE)
        })
    }

    fn check(&self) -> Result<()> {
        let in_code = |at: &u32| self.code.iter().any(|area| (area.start..area.end()).contains(at));
        let relocations = self.file.dynamic_relocations().into_iter().flatten();
        if let Some(at) = relocations.filter_map(|r| u32::try_from(r.0).ok()).find(in_code) {
            let cause = format!("has the loader change its code, at {}", self.describe(at));
            return Err(Refusal::new(cause, "Compile all of it with -fPIC."));
        }
        let mut names = self.functions.values().flat_map(|function| &function.names);
        match names.find(|name| SHADOWING_SANITIZERS.contains(&name.as_str())) {
            Some(name) => Err(Refusal::new(
                format!("has a sanitizer that claims the addresses where code moves ({name})"),
                "Build it without -fsanitize=address, thread or memory.",
            )),
            None => Ok(()),
        }
    }

    pub fn is_got(&self, address: u32) -> bool {
        self.got.iter().any(|got| (got.start..=got.end).contains(&address))
    }

    pub fn is_inside_function(&self, address: u32) -> bool {
        let before = self.functions.range(..address).next_back();
        before.is_some_and(|(start, function)| address - start < function.size)
    }

    pub fn alignment(&self) -> Result<u32> {
        let loads = self.file.elf_program_headers().iter().filter(|h| h.p_type(LE) == elf::PT_LOAD);
        let wanted = loads.map(|header| header.p_align(LE)).filter(|n| n.is_power_of_two());
        narrow(wanted.fold(PAGE, u64::max))
    }

    /// The loaded bytes that are not code, from this address to the end of their section
    pub fn data_from(&self, address: u32) -> &[u8] {
        let found = self.data.iter().find_map(|area| area.from(address).filter(|b| !b.is_empty()));
        found.unwrap_or_default()
    }

    pub fn describe(&self, address: u32) -> String {
        let before = self.functions.range(..=address).next_back();
        // In a stripped file, the symbol before may be far away.
        let before = before.filter(|(start, f)| f.size == 0 || address - *start < f.size);
        match before.and_then(|(start, function)| Some((start, function.names.first()?))) {
            Some((start, name)) => format!("{name}+{:#x}", address - start),
            None => format!("the code at {address:#x}"),
        }
    }
}
