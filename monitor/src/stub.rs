// SPDX-License-Identifier: Apache-2.0 OR BSD-3-Clause
//! The pages that run before the kernel: the code of stub.S, and all that it reads.

use std::mem::offset_of;
use std::ops::Range;

use linux_loader::bootparam::{
    E820_MAX_ENTRIES_ZEROPAGE, boot_e820_entry, boot_params, setup_header,
};
use linux_loader::start_info::{
    XEN_HVM_MEMMAP_TYPE_RAM, hvm_memmap_table_entry, hvm_modlist_entry, hvm_start_info,
};
use vm_memory::{ByteValued, Bytes, GuestAddress, GuestMemoryBackend};

use crate::command_line::patterns;
use crate::{Error, Layout, Result};

const PAGE: u64 = 4096;
const MIB: u64 = 1 << 20;

const CODE: u64 = MIB;
const SETTINGS: u64 = CODE + PAGE;
const PATTERNS: u64 = SETTINGS + size_of::<Settings>() as u64;
const PATTERN_BYTES: u64 = 16;
const BOOT_PARAMS: u64 = SETTINGS + PAGE;
const PML5: u64 = BOOT_PARAMS + PAGE;
const PML4: u64 = PML5 + PAGE;
const PDPT: u64 = PML4 + PAGE;
const DIRECTORIES: u64 = PDPT + PAGE;
const MAPPED_GIB: u64 = 4;
const END: u64 = DIRECTORIES + MAPPED_GIB * PAGE;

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
    static adelie_stub_start: u8;
    static adelie_stub_end: u8;
}

fn code() -> &'static [u8] {
    let (start, end) = (&raw const adelie_stub_start, &raw const adelie_stub_end);
    // SAFETY: stub.S puts the two labels in this order, around bytes of one read-only section.
    unsafe { std::slice::from_raw_parts(start, end.addr() - start.addr()) }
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

/// The way from a PVH entry to a kernel that [`crate::load`] has placed.
///
/// The kernel's own PVH entry would leave its direct map and its modules where they always are, and
/// fails above 1 GiB. This one takes the command line, the memory map, ACPI's tables and the
/// initramfs from `hvm_start_info`. The initramfs has to be above the kernel. If it cannot boot,
/// it says why on the first serial port, and resets the machine.
#[derive(Debug)]
pub struct Stub(Vec<u8>);

impl Stub {
    /// The guest memory that it takes until the kernel runs. Its entry point is the first byte.
    pub const PAGES: Range<u64> = CODE..END;

    /// With `five_levels`, it turns those on if the CPU has them and `no5lvl` does not object.
    pub fn new(layout: &Layout, five_levels: bool) -> Result<Self> {
        if layout.physical.start < END || layout.physical.end >= MAPPED_GIB << 30 {
            return Err(Error::OutOfReach(layout.physical.start));
        }
        Ok(Self(pages(layout, five_levels)))
    }

    /// What belongs in [`Self::PAGES`].
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// Put it into guest memory, and return its entry point.
    pub fn write<M: GuestMemoryBackend>(&self, memory: &M) -> Result<GuestAddress> {
        let entry = GuestAddress(CODE);
        let place = memory.get_slice(entry, self.0.len()).ok();
        let written = place.and_then(|place| place.write_slice(&self.0, 0).ok());
        written.map(|()| entry).ok_or(Error::NotGuestMemory(CODE))
    }
}

fn pages(layout: &Layout, five_levels: bool) -> Vec<u8> {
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
    for (index, pattern) in (0..).zip(patterns(layout.loadflags != 0)) {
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
