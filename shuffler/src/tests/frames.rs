// SPDX-License-Identifier: GPL-2.0-only
//! The frame at each instruction, from unwind data or without, and the landing pads.

use fastrand::Rng;

use super::fixture::{Subject, assemble, refusal};
use crate::unwind::{AT_ENTRY, Base, Frame};

fn frame(base: Base, offset: i32, saved_bp: i16) -> Frame {
    Frame::new(base, offset, saved_bp)
}

fn frame_at(subject: &Subject, name: &str) -> Option<Frame> {
    subject.frames[subject.index(name)]
}

/// A random function, and the frame before each of its instructions
struct Function {
    lines: Vec<(String, Frame)>,
    now: Frame,
}

impl Function {
    fn new(rng: &mut Rng) -> Self {
        let mut function = Self { lines: Vec::new(), now: AT_ENTRY };
        let kind = rng.u8(..3);
        if kind > 0 {
            function.add("push %rbp", 8);
            function.now.saved_bp = -16;
        }
        if kind == 1 {
            function.add("mov %rdi, %rbp", 0);
        } else if kind == 2 {
            function.add("mov %rsp, %rbp", 0);
            function.now.base = Base::Bp;
            function.add(["cld", "and $-64, %rsp", "sub %rdi, %rsp"][rng.usize(..3)], 0);
        }
        function.block(rng, 1);
        if kind > 0 {
            function.add(if kind == 1 { "pop %rbp" } else { "leave" }, 0);
            function.now = AT_ENTRY;
        }
        function.add("ret", 0);
        function
    }

    fn add(&mut self, text: &str, lower: i32) {
        self.lines.push((text.into(), self.now));
        self.now.offset += if self.now.base == Base::Sp { lower } else { 0 };
    }

    /// It leaves the stack pointer as it was.
    fn block(&mut self, rng: &mut Rng, depth: u32) {
        for _ in 0..rng.u32(0..=5 - depth) {
            let n = 8 * rng.i32(1..600);
            let (open, close, lower) = match rng.u8(..7) {
                0 => ("push %rbx".into(), "pop %rbx".into(), 8),
                1 => ("pushfq".into(), "popfq".into(), 8),
                2 => (format!("sub ${n}, %rsp"), format!("add ${n}, %rsp"), n),
                3 => (format!("lea -{n}(%rsp), %rsp"), format!("sub $-{n}, %rsp"), n),
                4 => (format!("jz {depth}f"), format!("{depth}: cld"), 0),
                5 => (format!("1{depth}: cld"), format!("jnz 1{depth}b"), 0),
                _ => ("call *%rax".into(), ["cmp %rdi, %rsp", "nop"][rng.usize(..2)].into(), 0),
            };
            self.add(&open, lower);
            self.block(rng, depth + 1);
            self.add(&close, -lower);
        }
    }

    fn source(&self, name: &str, describe: impl Fn(Frame) -> String) -> String {
        let lines =
            self.lines.iter().map(|(text, frame)| format!("{}; {text}\n", describe(*frame)));
        format!("BARE {name}\n{}SIZE {name}\n", lines.collect::<String>())
    }
}

fn directives(Frame { base, offset, saved_bp, .. }: Frame) -> String {
    let base = if base == Base::Sp { "%rsp" } else { "%rbp" };
    let bp = if saved_bp == 0 { "restore %rbp".into() } else { format!("offset %rbp, {saved_bp}") };
    format!(".cfi_def_cfa {base}, {offset}; .cfi_{bp}")
}

#[test]
fn a_frame_is_the_same_with_unwind_data_with_stale_data_and_with_none() {
    let mut rng = Rng::with_seed(1);
    let functions: Vec<_> = (0..120).map(|_| Function::new(&mut rng)).collect();
    let described = |body: String| format!(".p2align 4; .cfi_startproc; {body}.cfi_endproc\n");
    // Inline assembly pushes with no word to the unwinder.
    let stale = |now: Frame| match now.base {
        Base::Sp => directives(Frame { offset: if now.saved_bp == 0 { 8 } else { 16 }, ..now }),
        _ => directives(now),
    };
    let versions = functions.iter().enumerate().flat_map(|(number, function)| {
        [
            described(function.source(&format!("exact{number}"), directives)),
            described(function.source(&format!("stale{number}"), stale)),
            function.source(&format!("bare{number}"), |_| String::new()),
        ]
    });
    let subject = Subject::new(&versions.collect::<String>());
    for (number, function) in functions.iter().enumerate() {
        for name in ["exact", "stale", "bare"].map(|version| format!("{version}{number}")) {
            for (at, (text, expected)) in (subject.index(&name)..).zip(&function.lines) {
                assert_eq!(subject.frames[at], Some(*expected), "{name}: {text}");
            }
        }
    }
}

#[test]
fn each_rule_of_the_unwind_data_has_its_base() {
    let subject = Subject::new(
        "FN f; .cfi_undefined %rip; cld; .cfi_offset %rip, -8
         .cfi_def_cfa %r10, 0; by_r10: cld
         .cfi_escape 0x0f, 3, 0x76, 0x70, 0x06; stored: cld
         .cfi_def_cfa %rsp, 8; .cfi_register %rip, %rdi; in_register: cld; END f; beyond: ud2",
    );
    let described = |name| subject.unwind.frame_at(subject.address(name));
    assert_eq!(described("f"), Some(frame(Base::Outermost, 0, 0)));
    assert_eq!(described("stored"), Some(frame(Base::Stored, -16, 0)));
    assert_eq!(described("by_r10").map(|frame| frame.base), Some(Base::Register));
    assert_eq!(described("in_register"), Some(Frame::default()));
    assert_eq!(described("beyond"), None);
}

#[test]
fn a_realigned_frame_is_followed_with_no_unwind_data() {
    let subject = Subject::new(
        "BARE f; lea 8(%rsp), %r10; and $-64, %rsp; push -8(%r10); push %rbp; mov %rsp, %rbp
         push %rbx; push %r10; sub %rdi, %rsp; body: call *%rax
         mov -16(%rbp), %r10; leave; lea -8(%r10), %rsp; last: ret; SIZE f",
    );
    assert_eq!(frame_at(&subject, "body"), Some(frame(Base::Stored, -16, 0)));
    assert_eq!(frame_at(&subject, "last"), Some(AT_ENTRY));
}

#[test]
fn a_case_and_a_cold_part_have_the_frame_that_leads_to_them() {
    let subject = Subject::new(
        "BARE f; sub $24, %rsp; js f.cold; lea table(%rip), %rdx
         movslq (%rdx,%rdi,4), %rax; add %rdx, %rax; jmp *%rax
         case: call *%rsi; back: add $24, %rsp; ret; SIZE f
         BARE f.cold; call *%rsi; jmp back; SIZE f.cold
         .section .rodata; table: .long case - table",
    );
    let found = ["case", "f.cold"].map(|name| frame_at(&subject, name));
    assert_eq!(found, [Some(frame(Base::Sp, 32, 0)); 2]);
}

#[test]
fn what_follows_a_call_that_never_returns_has_the_frame_of_its_own_path() {
    let switch = "lea table(%rip), %rdx; movslq (%rdx,%rdi,4), %rax; add %rdx, %rax; jmp *%rax";
    let table = ".section .rodata; table: .long other - table";
    for source in [
        "BARE f; jz other; push %rax; call *%rsi; other: ret; SIZE f",
        "BARE f; jz other; push %rax; call *%rsi; nop; nop; other: ret; SIZE f",
        "FN f; jz other; push %rax; call *%rsi; other: ret; END f",
        "FN f; jz 1f; push %rax; call *%rsi; nop; other: ret; 1: jmp other; END f",
        "BARE f; jz 1f; push %rax; call *%rsi; cld; SIZE f; BARE other; cld; 1: ret; SIZE other",
        "BARE g; jmp other; SIZE g; FN f; push %rax; call *%rsi; other: ret; END f",
        &format!(
            "FN f; js 1f; {switch}; 1: push %rax; call *%rsi; nop; other: ret; END f; {table}"
        ),
    ] {
        assert_eq!(frame_at(&Subject::new(source), "other"), Some(AT_ENTRY), "{source}");
    }
}

#[test]
fn a_call_in_a_frame_that_cannot_be_followed_is_refused() {
    for body in [
        "sub %rdi, %rsp; call *%rax; ud2",
        "mov %edi, %esp; call *%rax; ud2",
        "xadd %rsp, %rdi; call *%rax; ud2",
        "1: push %rax; dec %edi; jnz 1b; call *%rax; ud2",
        "push %rax; call *%rax; ret",
    ] {
        let cause = refusal(&assemble(&format!("BARE f; {body}; SIZE f")));
        assert!(
            cause.ends_with("has no unwind data, and a frame that cannot be followed"),
            "{body}"
        );
    }
}

fn with_exception_table(header: &str, sites: &str) -> String {
    format!(
        "FN f; .cfi_lsda 0x1b, table; call *%rax; call *%rax; ret; one: ud2; two: ud2; END f
         .section .gcc_except_table, \"a\"; table: {header}; .uleb128 2f - 1f; 1: {sites}; 2:"
    )
}

#[test]
fn landing_pads_are_read_in_each_form_and_get_entries() {
    for (header, sites) in [
        (".byte 0xff, 0xff, 1", ".uleb128 0, 2, one - f, 0, 2, 1, 0, 0, 3, 1, two - f, 1"),
        (".byte 0xff, 0x9b, 9, 3", ".long 0, 2, one - f; .byte 0; .long 2, 2, two - f; .byte 1"),
        (".byte 0x1b; .long one - 1 - .; .byte 0xff, 1", ".byte 0, 2, 1, 0, 2, 2, 3, 0"),
        (".byte 0x1c; .quad one - 1 - .; .byte 0xff, 1", ".byte 0, 2, 1, 0, 2, 2, 3, 0"),
    ] {
        let subject = Subject::new(&with_exception_table(header, sites));
        assert_eq!(subject.names(subject.unwind.landing_pads.clone()), "one two", "{header}");
        let entries = subject.plan().entries.iter().map(|entry| entry.original);
        assert_eq!(subject.names(entries), "one two", "{header}");
    }
}

#[test]
fn a_sections_exception_table_ends_where_the_next_one_starts() {
    let header = ".byte 0x10; .quad pad - 1 - .; .byte 0x9b, 9, 1; .uleb128 2f - 1f; 1:";
    let subject = Subject::new(&format!(
        "FN f; .cfi_lsda 0x1b, first; call *%rax; jmp part; END f
         FN part; .cfi_lsda 0x1b, second; call *%rax; ret; pad: ud2; END part
         .section .gcc_except_table, \"a\"
         .p2align 2; first: {header} .byte 0, 2, 1, 0; .p2align 2
         of_an_empty_section: {header}; second: {header} .byte 0, 2, 1, 0; 2:"
    ));
    assert_eq!(subject.names(subject.unwind.landing_pads.clone()), "pad pad");
}

#[test]
fn an_exception_table_of_another_form_is_refused() {
    for header in [".byte 0, 0xff, 1", ".byte 0xff, 0xff, 4"] {
        let cause = refusal(&assemble(&with_exception_table(header, "")));
        assert_eq!(cause, "cannot be shuffled: f+0x0 has an exception table of an odd form");
    }
}
