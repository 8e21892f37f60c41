// SPDX-License-Identifier: GPL-2.0-only
//! What is read of a file, and which files are refused.

use super::fixture::{Subject, assemble, assemble_with, gcc, refusal};
use crate::elf;

const ONE: &str = "FN f; ret; END f";

#[test]
fn a_place_is_described_by_its_function() {
    let subject = Subject::new("FN f; cld; cld; ret; END f; .type alias, @function; alias = f");
    let (elf, f) = (&subject.elf, subject.address("f"));
    assert_eq!(elf.functions[&f].names, ["f", "alias"]);
    assert_eq!(elf.describe(f + 2), "f+0x2");
    assert_eq!(elf.describe(0x10), "the code at 0x10");
    let inside = [0, 1, 2, 3].map(|offset| elf.is_inside_function(f + offset));
    assert_eq!(inside, [false, true, true, false]);
}

#[test]
fn data_is_read_to_its_sections_end_and_code_is_no_data() {
    let subject = Subject::new("FN f; ret; END f; .section .rodata; .byte 1; rest: .byte 2, 3");
    assert_eq!(subject.elf.data_from(subject.address("rest")), [2, 3]);
    assert_eq!(subject.elf.data_from(subject.address("f")), [0; 0]);
}

#[test]
fn the_span_takes_in_the_bss_and_the_alignment_is_the_strictest() {
    let source = format!("{ONE}; .bss; .p2align 16; .skip 80000; last:");
    let subject = Subject::new(&source);
    let header = subject.plan().header;
    assert_eq!((header.span, header.alignment), (subject.address("last"), 1 << 16));
}

#[test]
fn only_a_dynamic_program_has_an_interpreter() {
    let program = gcc("_start: ret\n", "-xassembler -nostdlib -pie -Wl,--dynamic-linker=/a/loader");
    let interpreter = |file| elf::interpreter(std::io::Cursor::new(file)).unwrap();
    let library = assemble(ONE);
    assert_eq!([interpreter(&program), interpreter(&library)], [Some(b"/a/loader".to_vec()), None]);
}

#[test]
fn a_file_that_cannot_be_shuffled_is_refused_with_the_cause() {
    let with_byte = |at: usize, byte| {
        let mut file = assemble(ONE);
        file[at] = byte;
        file
    };
    for (file, cause) in [
        (b"#!/bin/sh".to_vec(), "is not an x86-64 ELF file"),
        (with_byte(4, 1), "is not an x86-64 ELF file"),
        (with_byte(18, 0xb7), "is not an x86-64 ELF file"),
        (with_byte(16, 2), "is not position-independent"),
        (assemble_with(ONE, "-zexecstack"), "both writable and executable"),
        (assemble("FN f; movabs $f, %rax; ret; END f"), "has the loader change its code, at f+0x2"),
        (assemble("FN __tsan_init; ret; END __tsan_init"), "has a sanitizer"),
        (assemble(".bss; .skip 800 << 20"), "takes more than 768 MiB"),
    ] {
        assert!(refusal(&file).contains(cause), "{cause}: {}", refusal(&file));
    }
}

#[test]
fn sections_of_code_that_overlap_are_refused() {
    let source = format!("{ONE}; .skip 16; .section other, \"ax\"; ret");
    let file = assemble_with(
        &source,
        "-Wl,--no-check-sections,-Ttext=0x1000,--section-start=other=0x1008",
    );
    assert_eq!(refusal(&file), "is damaged: its sections overlap");
}
