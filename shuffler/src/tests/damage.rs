// SPDX-License-Identifier: GPL-2.0-only
//! Whatever a file holds, it is refused or gets a plan that the runtime can trust.

use std::panic::catch_unwind;

use fastrand::Rng;
use iced_x86::OpKind;
use object::{Object, ObjectSection};

use super::fixture::{Subject, USUAL, assemble_with, refusal};
use super::reader::Plan;
use crate::decode::Decoded;
use crate::plan::analyse;
use crate::translate::Options;

/// With no gaps between its parts, so that most damage hits something
fn compact(source: &str) -> Vec<u8> {
    assemble_with(source, "-znoseparate-code -znorelro -zmax-page-size=16 -zcommon-page-size=16")
}

fn sample() -> Vec<u8> {
    compact(
        "FN f; .cfi_lsda 0x1b, pads; FRAME; call g; call *p(%rip); call absent@PLT; lea table(%rip), %rdx
         movslq (%rdx,%rdi,4), %rax; add %rdx, %rax; jmp *%rax
         one: syscall; two: UNFRAME; ret; pad: ud2; END f
         .globl h; FN h; mov (%rsp), %rax; ret; END h
         BARE g; test %edi, %edi; jnz 1f; ret; 1: push %rbx; call f; pop %rbx; ret; SIZE g
         POINTER p, g
         .section .rodata; table: .long one - table, two - table
         pads: .byte 0xff, 0xff, 1, 4, 4, 5, pad - f, 0",
    )
}

/// Make so many files. Some have to be refused and some not, or they show little.
fn try_all(count: u64, make: impl Fn(&mut Rng) -> Vec<u8>) {
    let is_accepted = |&seed: &u64| {
        let mut rng = Rng::with_seed(seed);
        let (file, options) = (make(&mut rng), Options { encrypts: rng.bool(), ..USUAL });
        let outcome =
            catch_unwind(|| analyse(&file, options).map(|plan| Plan::read(&plan).check()));
        outcome.unwrap_or_else(|_| panic!("the file of seed {seed} fails")).is_ok()
    };
    let accepted = (0..count).filter(is_accepted).count() as u64;
    assert!((count / 20..count - count / 20).contains(&accepted), "{accepted} are accepted");
}

#[test]
fn a_file_that_is_cut_short_is_refused() {
    let file = sample();
    for length in 6..file.len() {
        assert!(refusal(&file[..length]).starts_with("is damaged: "), "at {length}");
    }
}

#[test]
fn damaged_bytes_do_no_harm() {
    let whole = sample();
    try_all(10_000, |rng| {
        let mut file = whole.clone();
        for _ in 0..[1, 3, 20][rng.usize(..3)] {
            let (at, any) = (rng.usize(..file.len()), rng.u8(..));
            file[at] = [0, 0x7f, 0xff, any, file[at] ^ 1 << (any % 8)][rng.usize(..5)];
        }
        file
    });
}

#[test]
fn extreme_fields_do_no_harm() {
    let whole = sample();
    try_all(5_000, |rng| {
        let mut file = whole.clone();
        let word = [0, 1, u64::MAX, u64::MAX - 7, 1 << 63, (1 << 32) - 1, 1 << 31, rng.u64(..2048)];
        let (at, width) = (4 * rng.usize(..file.len() / 4 - 1), 4 * rng.usize(1..3));
        file[at..][..width].copy_from_slice(&word[rng.usize(..word.len())].to_le_bytes()[..width]);
        file
    });
}

/// All that the analysis gives a meaning to. Those in one line stay together.
const PHRASES: [&str; 40] = [
    "ret",
    "ret",
    "nop",
    "nopl 0(%rax)",
    "nopl 0(%rip)",
    "int3",
    "ud2",
    "syscall",
    "stc",
    "setc %al",
    "{disp32} jmp .",
    "{disp32} jz .",
    "jz .",
    "jrcxz .",
    "xbegin .",
    "call .",
    "call .",
    "lea .(%rip), %rdx",
    "call *%rax",
    "call *8(%rsp)",
    "jmp *%rax",
    "jmp *(%rdi)",
    "push %rbp; mov %rsp, %rbp",
    "leave",
    "push %rax",
    "pop %rax",
    "sub $0x7ffffff8, %rsp",
    "lea 8(%rsp), %rsp; ret",
    "mov %rax, (%rsp); ret",
    "mov (%rsp), %rax",
    "push (%rsp)",
    "mov (%rbp), %r9; cmp 8(%r9), %rax",
    "mov -8(%rsp), %rcx",
    "pop %rcx; lfence; jmp *%rcx",
    "mov %rdi, %r11",
    "mov %r11, %rax",
    "lock incl (%rdi)",
    "cmp %esi, %edi",
    "and $-64, %rsp; push -8(%r10)",
    "movslq (%rdx,%rdi,4), %rax; add %rdx, %rax; jmp *%rax",
];
const SLOT: usize = 32;
const NAMES: [&str; 5] = ["f", "f.cold", "bare", "_Unwind_Resume", "__sigsetjmp"];

/// Fill each function with phrases, and aim each distance at one of them or at the table.
fn babble(rng: &mut Rng, phrases: &[&[Decoded]]) -> (Vec<u8>, Vec<usize>) {
    let (mut text, mut starts, mut distances) = (Vec::new(), Vec::new(), Vec::new());
    for end in (1..=NAMES.len()).map(|n| n * SLOT) {
        loop {
            let phrase = phrases[rng.usize(..phrases.len())];
            if text.len() + phrase.iter().map(|each| each.bytes.len()).sum::<usize>() > end {
                break;
            }
            starts.push(text.len());
            for each in phrase {
                text.extend(each.bytes);
                let instruction = &each.instruction;
                if instruction.op0_kind() == OpKind::NearBranch64
                    || instruction.is_ip_rel_memory_operand()
                {
                    distances.push((text.len(), if each.bytes.len() == 2 { 1 } else { 4 }, each));
                }
            }
        }
        text.resize(end, 0x90);
    }
    for (end, width, each) in distances {
        let target = match rng.u8(..3) {
            0 if each.address_taken().is_some() => text.len(),
            1 if each.is_call() => SLOT * rng.usize(..NAMES.len()),
            _ => starts[rng.usize(..starts.len())],
        };
        let distance = target as i32 - end as i32;
        if width == 4 || i8::try_from(distance).is_ok() {
            text[end - width..end].copy_from_slice(&distance.to_le_bytes()[..width]);
        }
    }
    (text, starts)
}

#[test]
fn senseless_code_does_no_harm() {
    let source = PHRASES.iter().enumerate().map(|(n, text)| format!("p{n}: {text}\n"));
    let vocabulary =
        Subject::new(&format!("BARE all; {} p{}: ret", source.collect::<String>(), PHRASES.len()));
    let start = |n: usize| vocabulary.index(&format!("p{n}"));
    let phrases: Vec<_> =
        (0..PHRASES.len()).map(|n| &vocabulary.code.instructions[start(n)..start(n + 1)]).collect();

    let function = |name| match name {
        "bare" => format!("BARE bare; .fill {SLOT}, 1, 0x90; SIZE bare\n"),
        _ => format!("FN {name}; .fill {SLOT}, 1, 0x90; END {name}\n"),
    };
    let data = "POINTER p, f; .section .rodata; table: .skip 16";
    let blank = Subject::of(compact(&(NAMES.map(function).concat() + data)));
    let length = SLOT * NAMES.len();
    assert_eq!(blank.address("table"), blank.address("f") + length as u32);
    let (at, _) = blank.elf.file.section_by_name(".text").unwrap().file_range().unwrap();

    try_all(10_000, |rng| {
        let (mut text, starts) = babble(rng, &phrases);
        let mut case = || (starts[rng.usize(..starts.len())] as i32 - length as i32).to_le_bytes();
        text.extend([case(), case(), case(), case()].concat());
        let mut file = blank.elf.file.data().to_vec();
        file[at as usize..][..text.len()].copy_from_slice(&text);
        file
    });
}
