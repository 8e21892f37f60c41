// SPDX-License-Identifier: Apache-2.0 OR BSD-3-Clause
//! People store tables and seeds, so no release may read or draw differently.
//! The expected values are what the program of commit 215d97d writes.

#[allow(dead_code)]
mod fixture;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use fixture::{Files, MAP};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSegment};

/// A folder with the fixture's files, and the table that the program makes of them
fn prepare(name: &str) -> PathBuf {
    let (folder, files) = (Path::new(env!("CARGO_TARGET_TMPDIR")).join(name), Files::new());
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("vmlinux"), files.vmlinux).unwrap();
    fs::write(folder.join("relocs"), files.relocs).unwrap();
    fs::write(folder.join("map"), &*MAP).unwrap();
    run(&folder, "plan vmlinux map --out table");
    folder
}

fn run(folder: &Path, line: &str) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_adelie-monitor"));
    let done = command.args(line.split_whitespace()).current_dir(folder).output().unwrap();
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    String::from_utf8(done.stdout).unwrap()
}

/// What the program prints, the stub's pages, and the kernel
fn load(folder: &Path, options: &str) -> (String, Vec<u8>, Vec<u8>) {
    let printed = run(folder, &format!("load vmlinux --out guest {options}"));
    let file = fs::read(folder.join("guest")).unwrap();
    let elf = ElfFile64::<LittleEndian>::parse(&file[..]).unwrap();
    let mut segments = elf.segments().map(|segment| segment.data().unwrap().to_vec());
    (printed, segments.next().unwrap(), segments.next().unwrap())
}

#[test]
fn a_kernel_keeps_its_table() {
    let table = fs::read(prepare("table").join("table")).unwrap();
    assert_eq!(&table[..12], b"ADELIEF1\x14\0\0\0");
    // The sum of a body together with its own sum would be the same for any body.
    let (body, checksum) = table[8..].split_last_chunk().unwrap();
    assert_eq!(u32::from_le_bytes(*checksum), crc32fast::hash(body));
    assert_eq!((table.len(), crc32fast::hash(body)), (424, 0x71ca_1260));
}

#[test]
fn a_seed_keeps_its_bases_and_every_byte_of_its_kernel() {
    let folder = prepare("seeds");
    let widest = format!("--seed {} --memory 4096 --shuffle table", "fedcba9876543210".repeat(4));
    let cases: [(&str, u64, u64, u32); 5] = [
        ("--seed 2a --memory 256", 0xffff_ffff_82e0_0000, 0x940_0000, 0x14b6_2c51),
        ("--seed 2a --memory 256 --shuffle table", 0xffff_ffff_82e0_0000, 0x940_0000, 0x3c9e_b769),
        (
            "--seed 2a --memory 2048 --shuffle table",
            0xffff_ffff_82e0_0000,
            0x49e0_0000,
            0x3c9e_b769,
        ),
        (
            "--seed 0 --memory 64 --initrd relocs --shuffle table",
            0xffff_ffff_a460_0000,
            0x160_0000,
            0x4e4f_54df,
        ),
        (&widest, 0xffff_ffff_9680_0000, 0xa80_0000, 0x8950_1eb3),
    ];
    for (options, virtual_base, physical_base, checksum) in cases {
        let (printed, _, kernel) = load(&folder, &format!("--relocs relocs {options}"));
        let bases = format!(
            r#""virtual_base": "{virtual_base:#x}", "physical_base": "{physical_base:#x}""#
        );
        assert!(printed.contains(&bases), "{options}: {printed}");
        assert_eq!(crc32fast::hash(&kernel), checksum, "{options}");
    }
}

/// The offsets are those of Documentation/arch/x86/boot.rst.
#[test]
fn the_boot_parameters_have_their_header_and_nothing_else() {
    let folder = prepare("parameters");
    for (options, loadflags) in [("--relocs relocs", 2), ("--no-randomize", 0)] {
        let mut expected = [0; 4096];
        expected[0x1f2] = 1;
        expected[0x1fe..0x208].copy_from_slice(b"\x55\xaa\0\0HdrS\x0c\x02");
        expected[0x210..0x212].copy_from_slice(&[0xff, loadflags]);
        let (_, stub, _) = load(&folder, &format!("--memory 64 {options}"));
        assert_eq!(stub[0x2000..0x3000], expected);
    }
}
