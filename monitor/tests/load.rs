// SPDX-License-Identifier: Apache-2.0 OR BSD-3-Clause
//! Loading good files gives a kernel that is whole. Bad ones are refused, or at least do no harm.

mod fixture;

use std::collections::BTreeSet;

use adelie_monitor::{
    Error, Image, Randomize, Seed, Stub, check_command_line, load, make_shuffle_table,
};
use fixture::{Files, Guest, MAP, MIB, USABLE, symbol};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

const FUNCTIONS: usize = 8;
const LINKED: u64 = 0xffff_ffff_8100_0000;

fn function(number: usize) -> u64 {
    symbol(&format!("f{}", number % FUNCTIONS))
}

fn seed(number: u32) -> Seed {
    format!("{number:x}").parse().unwrap()
}

/// Headers are at a file's two ends, so most of the damage goes there.
fn damage() -> impl Strategy<Value = Vec<(u8, Index, u8)>> {
    vec((0..3u8, any::<Index>(), prop_oneof![Just(0), Just(0xff), any::<u8>()]), 1..6)
}

fn spoil(file: &mut [u8], damage: &[(u8, Index, u8)]) {
    for (region, index, byte) in damage {
        let at = match region {
            0 => index.index(file.len().min(256)),
            1 => file.len() - 1 - index.index(file.len().min(3000)),
            _ => index.index(file.len()),
        };
        file[at] = *byte;
    }
}

/// Whatever the outcome, the memory on both sides of the usable range stays as it was.
fn assert_contained(files: &Files) {
    let (guest, usable) = (Guest::new(19 * MIB), 16 * MIB..18 * MIB);
    let _ = files.load_into(&guest, std::slice::from_ref(&usable), seed(1));
    assert!(guest.is_untouched(usable.start - MIB / 8..usable.start));
    assert!(guest.is_untouched(usable.end..usable.end + MIB / 8));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_reference_follows_what_it_names(bytes: [u8; 32], shuffled: bool) {
        let (mut files, guest) = (Files::new(), Guest::new(USABLE.end));
        files.table = files.table.filter(|_| shuffled);
        let layout = files.load_into(&guest, &[USABLE], Seed(bytes)).unwrap();
        let word = |address| guest.word(&layout, address);
        let follow = |address: u64| address.wrapping_add_signed(word(address).into());

        let pointers = layout.translate(symbol("pointers"));
        for number in 0..FUNCTIONS {
            let at = layout.translate(function(number));
            prop_assert_eq!((at % 16, word(at + 1) as u8), (0, number as u8));
            prop_assert_eq!(follow(at + 3) + 4, layout.translate(function(number + 1)));
            prop_assert_eq!(word(at + 10) as u64, pointers);
            prop_assert_eq!(follow(at + 17) + 4, symbol("counter"));
            prop_assert_eq!(word(pointers + 8 * number as u64) as u64, at);
        }

        let table = layout.translate(symbol("__start___ex_table"));
        let rows = (table..).step_by(12).take(FUNCTIONS);
        prop_assert!(rows.clone().map(follow).is_sorted());
        for row in rows {
            let number = word(row + 8) as usize;
            prop_assert_eq!(follow(row), layout.translate(function(number)) + 2);
            prop_assert_eq!(follow(row + 4), layout.translate(function(number + 1)));
        }
    }

    #[test]
    fn a_file_that_is_cut_short_is_refused(which in 0..3, at: Index) {
        let mut files = Files::new();
        let file = match which {
            0 => &mut files.vmlinux,
            1 => &mut files.relocs,
            _ => files.table.as_mut().unwrap(),
        };
        file.truncate(at.index(file.len()));
        prop_assert!(files.load().is_err());
    }

    #[test]
    fn a_map_that_is_cut_short_is_refused_or_says_the_same(at: Index) {
        let files = Files::new();
        let image = Image::parse(&files.vmlinux).unwrap();
        let table = make_shuffle_table(&image, &MAP[..at.index(MAP.len())]).ok();
        prop_assert!(table.is_none() || table == files.table);
    }

    #[test]
    fn a_damaged_kernel_does_no_harm(damage in damage()) {
        let mut files = Files::new();
        spoil(&mut files.vmlinux, &damage);
        if let Ok(image) = Image::parse(&files.vmlinux) {
            files.table = make_shuffle_table(&image, &MAP).ok().or(files.table);
        }
        assert_contained(&files);
    }

    #[test]
    fn damaged_relocations_do_no_harm(damage in damage()) {
        let mut files = Files::new();
        spoil(&mut files.relocs, &damage);
        assert_contained(&files);
    }

    #[test]
    fn a_damaged_map_does_no_harm(damage in damage()) {
        let (mut files, mut map) = (Files::new(), MAP.clone().into_bytes());
        spoil(&mut map, &damage);
        let image = Image::parse(&files.vmlinux).unwrap();
        files.table = make_shuffle_table(&image, &String::from_utf8_lossy(&map)).ok();
        assert_contained(&files);
    }

    #[test]
    fn a_damaged_table_is_refused_and_with_a_new_checksum_does_no_harm(
        words in vec((any::<Index>(), prop_oneof![0..64u32, 0..0x5000u32, any::<u32>()]), 1..8),
    ) {
        let mut files = Files::new();
        let mut table = files.table.clone().unwrap();
        // The first 24 words say where the sorted tables are.
        for (index, word) in words {
            let at = 32 + 4 * index.index(if word % 2 == 0 { 24 } else { (table.len() - 36) / 4 });
            table[at..][..4].copy_from_slice(&word.to_le_bytes());
        }
        prop_assume!(files.table.replace(table.clone()).unwrap() != table);
        prop_assert_eq!(files.load().unwrap_err(), Error::DamagedTable("its checksum is wrong"));

        let (body, checksum) = table[8..].split_last_chunk_mut().unwrap();
        *checksum = crc32fast::hash(body).to_le_bytes();
        files.table = Some(table);
        assert_contained(&files);
    }

    #[test]
    fn a_seed_reads_back_as_it_is_printed(bytes: [u8; 32], text: String) {
        prop_assert_eq!(Seed(bytes).to_string().parse(), Ok(Seed(bytes)));
        let _ = text.parse::<Seed>();
    }
}

#[test]
fn every_slot_and_every_first_function_is_drawn_and_nothing_else() {
    let (files, guest) = (Files::new(), Guest::new(64 * MIB));
    let usable = [0..20 * MIB + 5, 31 * MIB..37 * MIB, 40 * MIB..41 * MIB];
    let (mut physical, mut moved, mut first) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for number in 0..6000 {
        let layout = files.load_into(&guest, &usable, seed(number)).unwrap();
        physical.insert(layout.physical.start / MIB);
        moved.insert((layout.virtual_base - LINKED) / MIB);
        first.insert(guest.word(&layout, layout.virtual_base + 17) as u8);
    }
    assert_eq!(physical, BTreeSet::from([16, 18, 32, 34]));
    assert_eq!(moved, (0..1024 - 16).step_by(2).collect());
    // The last function stays in place.
    assert_eq!(first, (0..FUNCTIONS as u8 - 1).collect());
}

/// People store seeds, so no release may draw differently.
#[test]
fn a_seed_keeps_its_layout() {
    let layout = Files::new().load_into(&Guest::new(64 * MIB), &[USABLE], seed(0x2a)).unwrap();
    let mut order: Vec<_> = (0..FUNCTIONS).collect();
    order.sort_by_key(|&number| layout.translate(function(number)));
    assert_eq!((layout.virtual_base, layout.physical.start / MIB), (0xffff_ffff_82e0_0000, 18));
    assert_eq!(order, [5, 4, 6, 3, 0, 1, 2, 7]);
}

#[test]
fn with_nothing_to_randomize_the_kernel_stays_where_it_was_linked() {
    let files = Files::new();
    let image = Image::parse(&files.vmlinux).unwrap();
    let layout = load(&Guest::new(USABLE.end).0, &[USABLE], &image, None).unwrap();
    assert_eq!((layout.virtual_base, layout.entry, layout.loadflags), (LINKED, 16 * MIB, 0));
    assert_eq!(files.load().unwrap().loadflags, 2);
    assert!(image.has_five_levels());
}

#[test]
fn memory_that_is_too_small_or_not_there_is_refused() {
    let attempt = |usable| Files::new().load_into(&Guest::new(16 * MIB), &[usable], seed(1));
    let too_little = Error::TooLittleMemory { mib: 2, from_mib: 16 };
    assert_eq!(attempt(0..18 * MIB - 1).unwrap_err(), too_little);
    assert_eq!(attempt(0..18 * MIB).unwrap_err(), Error::NotGuestMemory(16 * MIB));
}

#[test]
fn one_misplaced_relocation_or_another_build_id_is_refused() {
    let mut files = Files::new();
    let last = files.relocs.len() - 4;
    files.relocs[last] -= 1;
    assert_eq!(files.load().unwrap_err(), Error::ForeignRelocations(function(7) + 9));

    let mut files = Files::new();
    let note = files.vmlinux.windows(4).position(|name| name == b"GNU\0").unwrap();
    files.vmlinux[note + 4] ^= 1;
    assert_eq!(files.load().unwrap_err(), Error::ForeignTable);
}

#[test]
fn what_follows_a_kernel_in_its_file_does_as_separate_files_do() {
    let files = Files::new();
    let order = |parts: &[&[u8]]| {
        let (file, guest) = (parts.concat(), Guest::new(USABLE.end));
        let image = Image::parse(&file).unwrap();
        let randomize = Randomize::appended(&image, Seed([1; 32]))?;
        let layout = load(&guest.0, &[USABLE], &image, randomize.as_ref())?;
        Ok((layout.translate(function(0)), layout.pieces()))
    };
    let (kernel, relocs, table) = (&files.vmlinux, &files.relocs, files.table.as_ref().unwrap());
    let shuffled = files.load().unwrap();
    assert_eq!(order(&[kernel]), Ok((function(0), 0)));
    assert_eq!(order(&[kernel, relocs]), Ok((function(0) - LINKED + shuffled.virtual_base, 0)));
    assert_eq!(order(&[kernel, relocs, table]), Ok((shuffled.translate(function(0)), 7)));
    assert!(matches!(order(&[kernel, table]), Err(Error::DamagedRelocations(_))));
    for length in 1..table.len() {
        assert!(order(&[kernel, relocs, &table[..length]]).is_err(), "{length}");
    }
}

#[test]
fn a_newer_kernels_relocations_have_no_list_for_per_cpu_data() {
    let (mut files, guest) = (Files::new(), Guest::new(USABLE.end));
    let list = 4 * (1 + FUNCTIONS);
    files.relocs.drain(list..2 * list);
    let layout = files.load_into(&guest, &[USABLE], seed(1)).unwrap();
    let (first, pointers) = (layout.translate(function(0)), layout.translate(symbol("pointers")));
    assert_ne!(layout.virtual_base, LINKED);
    assert_eq!(guest.word(&layout, first + 10) as u64, pointers);
    assert_eq!(guest.word(&layout, pointers) as u64, first);
}

#[test]
fn the_stub_goes_only_where_it_can_work() {
    let (files, guest) = (Files::new(), Guest::new(4200 * MIB));
    let stub = |usable| Stub::new(&files.load_into(&guest, &[usable], seed(1)).unwrap(), true);
    assert_eq!(stub(4096 * MIB..4098 * MIB).unwrap_err(), Error::OutOfReach(4096 * MIB));

    let stub = stub(USABLE).unwrap();
    assert!(guest.is_untouched(Stub::PAGES));
    assert_eq!(stub.write(&guest.0).unwrap().0, Stub::PAGES.start);
    assert!(!guest.is_untouched(Stub::PAGES));
    assert_eq!(stub.write(&Guest::new(MIB + 4096).0), Err(Error::NotGuestMemory(MIB)));
}

#[test]
fn a_command_line_is_refused_for_what_only_a_bzimage_can_honour() {
    let harmless = "no5lvl mem_encrypt=off iomem=strict nokaslr2 hugepagesz=2M";
    assert_eq!(check_command_line(harmless, true), Ok(()));
    for word in ["mem_encrypt=on", "nokaslr", "mem=64M", "memmap=16M!32M", "hugepagesz=1G"] {
        let line = format!("quiet\t\"{word}\" ro");
        assert_eq!(check_command_line(&line, true), Err(Error::Unheeded(word.into())));
        assert_eq!(check_command_line(&line, false).is_err(), word == "mem_encrypt=on");
    }
}
