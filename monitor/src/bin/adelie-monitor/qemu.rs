// SPDX-License-Identifier: Apache-2.0 OR BSD-3-Clause
//! Hand a loaded kernel to an unpatched QEMU: as an ELF file whose PVH entry is a stub of ours.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;

use adelie_monitor::{Layout, Stub};
use object::{LittleEndian as LE, U32, U64, elf, pod};
use vm_memory::{Bytes, GuestAddress, GuestMemoryMmap};

const PAGE: u64 = 4096;
const MIB: u64 = 1 << 20;
const CODE: u64 = Stub::PAGES.start;
const END: u64 = Stub::PAGES.end;
const XEN_ELFNOTE_PHYS32_ENTRY: u32 = 18;

/// QEMU's machines differ in how much RAM they put below 4 GiB, but all put this much there.
const LOW_MEMORY: u64 = 2048 * MIB;
/// At the top of that RAM are the firmware's tables and its heap, and then the initramfs.
const FIRMWARE: u64 = 8 * MIB;

/// Where QEMU and its firmware leave a kernel alone.
pub fn usable(memory_bytes: u64, initrd_bytes: u64) -> Range<u64> {
    END..memory_bytes.min(LOW_MEMORY).saturating_sub(FIRMWARE).saturating_sub(initrd_bytes)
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
        segment(elf::PT_LOAD, PAGE, CODE, END - CODE),
        segment(elf::PT_LOAD, PAGE + END - CODE, kernel.start, kernel.end - kernel.start),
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
    stub: &Stub,
) -> io::Result<()> {
    let kernel = &layout.physical;
    out.write_all(&headers(kernel))?;
    out.write_all(stub.bytes())?;
    let size = (kernel.end - kernel.start) as usize;
    memory.write_all_volatile_to(GuestAddress(kernel.start), out, size).map_err(io::Error::other)
}
