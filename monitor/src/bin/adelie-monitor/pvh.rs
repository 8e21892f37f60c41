// SPDX-License-Identifier: GPL-2.0-only
//! Hand a loaded kernel to an unpatched QEMU: as an ELF file whose PVH entry is a stub of ours.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;

use adelie_monitor::Layout;
use object::{LittleEndian as LE, U32, U64, elf, pod};
use vm_memory::{Bytes, GuestAddress, GuestMemoryMmap};

const PAGE: u64 = 4096;
const MIB: u64 = 1 << 20;

/// The stub's pages. The firmware keeps below them, and the kernel above.
const CODE: u64 = MIB;
const SETTINGS: u64 = CODE + PAGE;
const PATTERNS: u64 = SETTINGS + 32;
const PATTERN_BYTES: u64 = 16;
const BOOT_PARAMS: u64 = SETTINGS + PAGE;
const PML5: u64 = BOOT_PARAMS + PAGE;
const PML4: u64 = PML5 + PAGE;
const PDPT: u64 = PML4 + PAGE;
const DIRECTORIES: u64 = PDPT + PAGE;
const MAPPED_GIB: u64 = 4;
const STUB_END: u64 = DIRECTORIES + MAPPED_GIB * PAGE;

const PRESENT_WRITABLE: u64 = 0b11;
const LARGE: u64 = 1 << 7;
const XEN_ELFNOTE_PHYS32_ENTRY: u32 = 18;

/// QEMU's machines differ in how much RAM they put below 4 GiB, but all put this much there.
const LOW_MEMORY: u64 = 2048 * MIB;
/// At the top of that RAM are the firmware's tables and its heap, and then the initramfs.
const FIRMWARE: u64 = 8 * MIB;

std::arch::global_asm!(
    include_str!("stub.S"),
    code = const CODE,
    settings = const SETTINGS,
    patterns = const PATTERNS,
    pattern_bytes = const PATTERN_BYTES,
    boot_params = const BOOT_PARAMS,
    pml5 = const PML5,
    pml4 = const PML4,
    options(att_syntax),
);

unsafe extern "C" {
    static stub_start: u8;
    static stub_end: u8;
}

fn stub_code() -> &'static [u8] {
    let (start, end) = (&raw const stub_start, &raw const stub_end);
    // SAFETY: stub.S puts the two labels in this order, around bytes of one read-only section.
    unsafe { std::slice::from_raw_parts(start, end.addr() - start.addr()) }
}

/// Where QEMU and its firmware leave a kernel alone.
pub fn usable(memory_bytes: u64, initrd_bytes: u64) -> Range<u64> {
    STUB_END..memory_bytes.min(LOW_MEMORY).saturating_sub(FIRMWARE).saturating_sub(initrd_bytes)
}

/// How the words begin that a bzImage's own loader acts on. A space stands for a word's end.
///
/// The stub honours the first. For the others it is too late by then, so it refuses to boot.
fn patterns(layout: &Layout) -> &'static [&'static str] {
    const ALL: [&str; 6] =
        ["no5lvl ", "mem_encrypt=on ", "nokaslr ", "mem=", "memmap=", "hugepagesz=1"];
    let randomized = layout.loadflags != 0;
    if randomized { &ALL } else { &ALL[..2] }
}

fn stub(layout: &Layout, five_levels: bool) -> Vec<u8> {
    let mut pages = vec![0; (STUB_END - CODE) as usize];
    let mut put = |address: u64, bytes: &[u8]| {
        pages[(address - CODE) as usize..][..bytes.len()].copy_from_slice(bytes);
    };
    put(CODE, stub_code());
    let settings = [layout.entry, layout.physical.start, layout.physical.end, five_levels.into()];
    put(SETTINGS, settings.map(u64::to_le_bytes).as_flattened());
    for (index, pattern) in (0..).zip(patterns(layout)) {
        put(PATTERNS + index * PATTERN_BYTES, pattern.as_bytes());
    }

    // Documentation/arch/x86/boot.rst: root_flags (read-only, as in a bzImage), boot_flag, header,
    // version, type_of_loader and loadflags
    put(BOOT_PARAMS + 0x1f2, &1u16.to_le_bytes());
    put(BOOT_PARAMS + 0x1fe, &0xaa55u16.to_le_bytes());
    put(BOOT_PARAMS + 0x202, b"HdrS\x0c\x02");
    put(BOOT_PARAMS + 0x210, &[0xff, layout.loadflags]);

    let tables = (0..MAPPED_GIB).map(|gib| (PDPT + 8 * gib, DIRECTORIES + PAGE * gib));
    let leaves = (0..512 * MAPPED_GIB).map(|n| (DIRECTORIES + 8 * n, (2 * MIB * n) | LARGE));
    for (slot, entry) in [(PML5, PML4), (PML4, PDPT)].into_iter().chain(tables).chain(leaves) {
        put(slot, &(entry | PRESENT_WRITABLE).to_le_bytes());
    }
    pages
}

fn segment(kind: elf::ProgramType, at: u64, address: u64, size: u64) -> elf::ProgramHeader64<LE> {
    elf::ProgramHeader64 {
        p_type: U32::new(LE, kind),
        p_flags: U32::new(LE, elf::PF_R | elf::PF_W | elf::PF_X),
        p_offset: U64::new(LE, at),
        p_vaddr: U64::new(LE, address),
        p_paddr: U64::new(LE, address),
        p_filesz: U64::new(LE, size),
        p_memsz: U64::new(LE, size),
        p_align: U64::new(LE, 4),
    }
}

fn headers(kernel: &Range<u64>) -> Vec<u8> {
    const FILE_HEADER: u16 = size_of::<elf::FileHeader64<LE>>() as u16;
    const SEGMENT_HEADER: u16 = size_of::<elf::ProgramHeader64<LE>>() as u16;
    const SEGMENTS: u16 = 3;

    let name_and_value = [&b"Xen\0"[..], &CODE.to_le_bytes()].concat();
    let sizes_and_type = [4, 8, XEN_ELFNOTE_PHYS32_ENTRY].map(u32::to_le_bytes);
    let note = [sizes_and_type.as_flattened(), &name_and_value].concat();
    let note_at = FILE_HEADER + SEGMENTS * SEGMENT_HEADER;
    let segments: [_; SEGMENTS as usize] = [
        segment(elf::PT_NOTE, note_at.into(), 0, note.len() as u64),
        segment(elf::PT_LOAD, PAGE, CODE, STUB_END - CODE),
        segment(elf::PT_LOAD, PAGE + STUB_END - CODE, kernel.start, kernel.end - kernel.start),
    ];

    let mut page = vec![0; PAGE as usize];
    page[..7].copy_from_slice(b"\x7fELF\x02\x01\x01"); // 64 bits, little-endian, version 1
    let (header, rest) = pod::from_bytes_mut::<elf::FileHeader64<LE>>(&mut page).expect("it fits");
    header.e_type.set(LE, elf::ET_EXEC);
    header.e_machine.set(LE, elf::EM_X86_64);
    header.e_version.set(LE, 1);
    header.e_entry.set(LE, CODE);
    header.e_phoff.set(LE, FILE_HEADER.into());
    header.e_ehsize.set(LE, FILE_HEADER);
    header.e_phentsize.set(LE, SEGMENT_HEADER);
    header.e_phnum.set(LE, SEGMENTS);
    let tail = [pod::bytes_of_slice(&segments), &note].concat();
    rest[..tail.len()].copy_from_slice(&tail);
    page
}

/// Write the file for QEMU's `-kernel`.
pub fn write(
    out: &mut File,
    memory: &GuestMemoryMmap,
    layout: &Layout,
    five_levels: bool,
) -> io::Result<()> {
    let kernel = &layout.physical;
    out.write_all(&headers(kernel))?;
    out.write_all(&stub(layout, five_levels))?;
    let size = (kernel.end - kernel.start) as usize;
    memory.write_all_volatile_to(GuestAddress(kernel.start), out, size).map_err(io::Error::other)
}
