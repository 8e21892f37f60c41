// SPDX-License-Identifier: GPL-2.0-only
//! What the analysis needs of an ELF file. Addresses are those of the file, and fit 32 bits.

use std::collections::BTreeMap;
use std::ops::Range;

use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{
    LittleEndian as LE, Object, ObjectSection, ObjectSymbol, SectionKind, SymbolKind, elf,
};

use crate::libgcc;
use crate::refusal::{Refusal, Result};

pub type File<'a> = ElfFile64<'a, LE>;

const PAGE: u64 = 4096;
const MAX_ADDRESS: u64 = 768 << 20;
const DEBUG_FILES: &str = "/usr/lib/debug/.build-id";
const SHADOWING_SANITIZERS: [&str; 3] = ["__asan_init", "__msan_init", "__tsan_init"];

pub struct Area<'a> {
    pub start: u32,
    pub bytes: &'a [u8],
}

impl Area<'_> {
    pub fn end(&self) -> u32 {
        self.start + self.bytes.len() as u32
    }

    pub fn from(&self, address: u32) -> Option<&[u8]> {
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
    pub functions: BTreeMap<u32, Function>,
    /// The symbols that have no type
    pub labels: BTreeMap<u32, String>,
    /// The sections of each
    pub plt: Vec<Range<u32>>,
    pub got: Vec<Range<u32>>,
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

pub fn parse(bytes: &[u8]) -> Result<File<'_>> {
    let other = || Refusal::new("is not an x86-64 ELF file", "Name a program for x86-64 Linux.");
    if !bytes.starts_with(b"\x7fELF\x02\x01") {
        return Err(other());
    }
    let file = File::parse(bytes)?;
    if file.elf_header().e_machine(LE) != elf::EM_X86_64 {
        return Err(other());
    }
    if file.elf_header().e_type(LE) != elf::ET_DYN {
        return Err(Refusal::new(
            "is not position-independent",
            "Link it with -pie or -static-pie.",
        ));
    }
    Ok(file)
}

pub fn interpreter<'a>(file: &File<'a>) -> Result<Option<&'a [u8]>> {
    let mut found = file.elf_program_headers().iter().map(|h| h.interpreter(LE, file.data()));
    Ok(found.find_map(|each| each.transpose()).transpose()?)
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

pub fn functions_of<'a>(
    symbols: impl Iterator<Item = impl ObjectSymbol<'a>>,
) -> Result<BTreeMap<u32, Function>> {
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

fn functions(file: &File) -> Result<BTreeMap<u32, Function>> {
    if file.symbol_table().is_some() {
        return functions_of(file.symbols());
    }
    let id: String =
        file.build_id()?.unwrap_or_default().iter().map(|b| format!("{b:02x}")).collect();
    let path = id.split_at_checked(2).map(|(a, b)| format!("{DEBUG_FILES}/{a}/{b}.debug"));
    match path.and_then(|path| std::fs::read(path).ok()) {
        Some(bytes) => functions_of(File::parse(&*bytes)?.symbols()),
        None if libgcc::is_libgcc(file) => libgcc::functions(file),
        None => Err(Refusal::new(
            "is stripped of its symbols",
            "Use a build that is not stripped, or install its debug package, such as libc6-dbg.",
        )),
    }
}

impl<'a> Elf<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        let file = parse(bytes)?;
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
        code.sort_by_key(|area| area.start);
        if code.windows(2).any(|pair| pair[0].end() > pair[1].start) {
            return Err(Refusal::damaged("its sections overlap"));
        }
        let untyped = file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Unknown);
        let labels = untyped
            .filter(|symbol| symbol.section_index().is_some())
            .filter_map(|s| Some((s.address().try_into().ok()?, s.name().ok()?.to_owned())))
            .collect();
        let elf = Self { file, code, data, functions, labels, plt, got, span };
        elf.check()?;
        Ok(elf)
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

    pub fn names_at(&self, address: u32) -> &[String] {
        self.functions.get(&address).map_or(&[], |function| &function.names)
    }

    pub fn describe(&self, address: u32) -> String {
        let before = self.functions.range(..=address).next_back();
        match before.and_then(|(start, function)| Some((start, function.names.first()?))) {
            Some((start, name)) => format!("{name}+{:#x}", address - start),
            None => format!("the code at {address:#x}"),
        }
    }
}
