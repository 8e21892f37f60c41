// SPDX-License-Identifier: GPL-2.0-only
//! The pages that run before the kernel: the code of stub.S, and all that it reads.

use std::mem::offset_of;

use adelie_monitor::Layout;
use linux_loader::bootparam::{
    E820_MAX_ENTRIES_ZEROPAGE, boot_e820_entry, boot_params, setup_header,
};
use linux_loader::start_info::{
    XEN_HVM_MEMMAP_TYPE_RAM, hvm_memmap_table_entry, hvm_modlist_entry, hvm_start_info,
};
use vm_memory::ByteValued;

pub const PAGE: u64 = 4096;
pub const MIB: u64 = 1 << 20;

/// The firmware keeps below these pages, and the kernel above.
pub const CODE: u64 = MIB;
const SETTINGS: u64 = CODE + PAGE;
const PATTERNS: u64 = SETTINGS + size_of::<Settings>() as u64;
const PATTERN_BYTES: u64 = 16;
const BOOT_PARAMS: u64 = SETTINGS + PAGE;
const PML5: u64 = BOOT_PARAMS + PAGE;
const PML4: u64 = PML5 + PAGE;
const PDPT: u64 = PML4 + PAGE;
const DIRECTORIES: u64 = PDPT + PAGE;
const MAPPED_GIB: u64 = 4;
pub const END: u64 = DIRECTORIES + MAPPED_GIB * PAGE;

const PRESENT_WRITABLE: u64 = 0b11;
const LARGE: u64 = 1 << 7;

/// What the host tells the code
#[derive(Clone, Copy)]
#[repr(C)]
struct Settings {
    entry: u64,
    kernel_start: u64,
    kernel_end: u64,
    five_levels: u64,
}

// SAFETY: it is all integers, with no padding.
unsafe impl ByteValued for Settings {}

std::arch::global_asm!(
    include_str!("stub.S"),
    code = const CODE,
    patterns = const PATTERNS,
    pattern_bytes = const PATTERN_BYTES,
    pml5 = const PML5,
    pml4 = const PML4,

    entry = const SETTINGS + offset_of!(Settings, entry) as u64,
    kernel_start = const SETTINGS + offset_of!(Settings, kernel_start) as u64,
    kernel_end = const SETTINGS + offset_of!(Settings, kernel_end) as u64,
    five_levels = const SETTINGS + offset_of!(Settings, five_levels) as u64,

    boot_params = const BOOT_PARAMS,
    acpi_rsdp_addr = const BOOT_PARAMS + offset_of!(boot_params, acpi_rsdp_addr) as u64,
    ramdisk_image = const BOOT_PARAMS + offset_of!(boot_params, hdr.ramdisk_image) as u64,
    ramdisk_size = const BOOT_PARAMS + offset_of!(boot_params, hdr.ramdisk_size) as u64,
    cmd_line_ptr = const BOOT_PARAMS + offset_of!(boot_params, hdr.cmd_line_ptr) as u64,
    e820_entries = const BOOT_PARAMS + offset_of!(boot_params, e820_entries) as u64,
    e820_table = const BOOT_PARAMS + offset_of!(boot_params, e820_table) as u64,
    e820_max = const E820_MAX_ENTRIES_ZEROPAGE,
    e820_bytes = const size_of::<boot_e820_entry>(),

    nr_modules = const offset_of!(hvm_start_info, nr_modules),
    modlist = const offset_of!(hvm_start_info, modlist_paddr),
    cmdline = const offset_of!(hvm_start_info, cmdline_paddr),
    rsdp = const offset_of!(hvm_start_info, rsdp_paddr),
    memmap = const offset_of!(hvm_start_info, memmap_paddr),
    memmap_entries = const offset_of!(hvm_start_info, memmap_entries),

    module_addr = const offset_of!(hvm_modlist_entry, paddr),
    module_size = const offset_of!(hvm_modlist_entry, size),

    range_addr = const offset_of!(hvm_memmap_table_entry, addr),
    range_size = const offset_of!(hvm_memmap_table_entry, size),
    range_type = const offset_of!(hvm_memmap_table_entry, type_),
    range_bytes = const size_of::<hvm_memmap_table_entry>(),
    ram = const XEN_HVM_MEMMAP_TYPE_RAM,
    options(att_syntax),
);

unsafe extern "C" {
    static stub_start: u8;
    static stub_end: u8;
}

fn code() -> &'static [u8] {
    let (start, end) = (&raw const stub_start, &raw const stub_end);
    // SAFETY: stub.S puts the two labels in this order, around bytes of one read-only section.
    unsafe { std::slice::from_raw_parts(start, end.addr() - start.addr()) }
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

/// What is known before the boot; see Documentation/arch/x86/boot.rst. The code adds the rest.
fn zero_page(layout: &Layout) -> boot_params {
    let hdr = setup_header {
        root_flags: 1, // Read-only, as in a bzImage
        boot_flag: 0xaa55,
        header: u32::from_le_bytes(*b"HdrS"),
        version: 0x020c,
        type_of_loader: 0xff, // One with no assigned number
        loadflags: layout.loadflags,
        ..setup_header::default()
    };
    boot_params { hdr, ..boot_params::default() }
}

/// The bytes from `CODE` to `END`
pub fn pages(layout: &Layout, five_levels: bool) -> Vec<u8> {
    let mut pages = vec![0; (END - CODE) as usize];
    let mut put = |address: u64, bytes: &[u8]| {
        pages[(address - CODE) as usize..][..bytes.len()].copy_from_slice(bytes);
    };
    put(CODE, code());
    let settings = Settings {
        entry: layout.entry,
        kernel_start: layout.physical.start,
        kernel_end: layout.physical.end,
        five_levels: five_levels.into(),
    };
    put(SETTINGS, settings.as_slice());
    for (index, pattern) in (0..).zip(patterns(layout)) {
        put(PATTERNS + index * PATTERN_BYTES, pattern.as_bytes());
    }
    put(BOOT_PARAMS, zero_page(layout).as_slice());

    let tables = (0..MAPPED_GIB).map(|gib| (PDPT + 8 * gib, DIRECTORIES + PAGE * gib));
    let leaves = (0..512 * MAPPED_GIB).map(|n| (DIRECTORIES + 8 * n, (2 * MIB * n) | LARGE));
    for (slot, entry) in [(PML5, PML4), (PML4, PDPT)].into_iter().chain(tables).chain(leaves) {
        put(slot, &(entry | PRESENT_WRITABLE).to_le_bytes());
    }
    pages
}
