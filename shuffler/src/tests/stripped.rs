// SPDX-License-Identifier: GPL-2.0-only
//! What is found with no symbols.

use super::fixture::{Subject, assemble_with, gcc};
use crate::role::Role;
use crate::switch::Switches;
use crate::template::Branch;
use crate::unwind::stacks::Stacks;
use crate::unwind::{Base, Via};

/// The first has the names for the second.
fn both(source: &str) -> (Subject, Subject) {
    (Subject::new(source), Subject::of(assemble_with(source, "-s")))
}

#[test]
fn a_function_is_known_by_its_unwind_data_a_call_or_its_address() {
    let (whole, stripped) = both(
        "FN described; call called; lea formed(%rip), %rax; ret; END described
         BARE called; ret; BARE formed; ret; BARE stored; ret; BARE unused; ret; POINTER p, stored
         FN cold; .cfi_def_cfa_offset 32; ud2; END cold",
    );
    let functions = stripped.code.functions.iter().copied().filter(|&at| at != 0);
    assert_eq!(whole.names(functions), "described called formed stored");
    assert_eq!(stripped.code.units.len(), 5);
}

#[test]
fn in_the_large_code_model_an_address_is_a_distance_from_the_got() {
    let (whole, stripped) = both(
        "FN f; 1: lea 1b(%rip), %rax; movabs $_GLOBAL_OFFSET_TABLE_ - 1b, %rcx; add %rcx, %rax
         movabs $far@GOTOFF, %rcx; add %rcx, %rax; call *%rax; ret; END f; BARE far; ret",
    );
    assert!(stripped.code.functions.contains(&whole.address("far")));
}

#[test]
fn code_may_run_off_its_functions_end_into_zeros() {
    let subject =
        Subject::new("FN f; call *%rax; .fill 15, 1, 0xfc; END f; .skip 15; FN g; ret; END g");
    assert_eq!(subject.index("g"), 16);
}

#[test]
fn constants_among_the_code_are_passed_over() {
    for constants in [".quad 0, 1", ".asciz \"Montgomery\"; .byte 6", ".byte 0xe8, 1, 2, 3, 4"] {
        let (whole, stripped) = both(&format!(
            "FN f; lea table(%rip), %rax; lea g(%rip), %rdx; jmp over; table: {constants}
             over: ret; END f; {constants}; BARE g; ret"
        ));
        let starts = stripped.code.instructions.iter().map(|each| each.start());
        assert_eq!(whole.names(starts.skip(3)), "over g", "{constants}");
        assert_eq!(stripped.plan().entries.len(), 1);
    }
}

#[test]
fn a_block_is_found_behind_nops_and_zeros() {
    let (whole, stripped) = both(
        "FN f; lea first(%rip), %rax; add %rdi, %rax; jmp *%rax
         first: ret; nopl (%rax); .skip 8; second: cld; ret; END f",
    );
    assert!(stripped.targets.computed.contains(&whole.address("second")));
}

#[test]
fn anything_may_follow_a_call_that_never_returns() {
    let (whole, stripped) = both("FN f; jz over; call *%rax; .byte 5, 5, 5; over: cld; ret; END f");
    assert_eq!(stripped.code.index_of(whole.address("over")), Some(2));
}

#[test]
fn a_cold_part_that_only_a_table_leads_to_keeps_r11() {
    let (whole, stripped) = both(
        "FN f; lea table(%rip), %rdx; mov %rsi, %r11; cld; hot: mov %r11, %rax; jmp *(%rdx,%rdi,8); END f
         FN cold; jmp *(%rdx,%rcx,8); END cold
         .section .data.rel.ro; .p2align 3; table: .quad hot, cold, 0, hot",
    );
    let (jump, live) = (stripped.code.index_of(whole.address("cold")).unwrap(), stripped.live());
    assert_eq!(live.keeping_r11(jump), Some(Branch::Goto));
    let found = Switches::find(&stripped.elf, &stripped.code, &stripped.targets, &live);
    assert_eq!(found.at[&jump].table, whole.address("table"));
    assert_eq!(whole.names(found.cases), "hot cold 0x0 hot".replace("0x0", &whole.name(0)));
}

#[test]
fn a_static_program_has_the_same_roles_without_its_names() {
    let source = "#include <execinfo.h>\n#include <pthread.h>\n#include <setjmp.h>
        int main() { jmp_buf b; setjmp(b); backtrace(0, 0); pthread_exit(0); }";
    let [whole, stripped] =
        ["", "-s"].map(|option| Subject::of(gcc(source, &format!("-xc -O2 -static-pie {option}"))));
    let with = |subject: &Subject, role| -> Vec<u32> {
        subject
            .code
            .functions
            .iter()
            .copied()
            .filter(|&at| subject.code.role_at(at) == role)
            .collect()
    };
    for (role, least) in [(Role::Setjmp, 1), (Role::Unwinder, 5)] {
        let [named, found] = [&whole, &stripped].map(|subject| with(subject, role));
        assert!(found == named && found.len() >= least, "{}", whole.names(found));
    }
}

#[test]
fn the_rules_of_hand_written_assembly_are_understood() {
    let none = Via::default();
    for (rule, base, offset, via) in [
        (".cfi_def_cfa %r11, 8", Base::Register, 8, Via { register: 11, ..none }),
        (
            ".cfi_escape 15, 5, 0x77, 40, 6, 0x23, 8",
            Base::Loaded,
            40,
            Via { register: 4, addend: 8, ..none },
        ),
        (
            ".cfi_escape 15, 10, 0x77, 8, 0x79, 0, 0x38, 0x1e, 0x22, 6, 0x23, 8",
            Base::Loaded,
            8,
            Via { register: 4, index: 9, addend: 8, ..none },
        ),
        (".cfi_escape 15, 3, 0x77, 8, 0x12", Base::Unknown, 0, none),
    ] {
        let subject = Subject::new(&format!("FN f; {rule}; ud2; END f"));
        let frame = subject.frames[0].unwrap();
        assert_eq!((frame.base, frame.offset, frame.via), (base, offset, via), "{rule}");
    }
}

#[test]
fn only_a_stack_pointer_from_elsewhere_is_a_switch() {
    for (body, count) in [
        ("push %rbx; mov %rsp, (%rdi); mov (%rsi), %rsp; pop %rbx; ret", 1),
        ("mov 8(%rdi), %r8; mov %r8, %rsp; jmp *(%rdi)", 1),
        ("mov %rsp, %rax; sub $64, %rsp; mov %rax, %rsp; ret", 0),
        ("mov %rsp, %rax; and $-64, %rsp; mov %rax, (%rdi); mov (%rdi), %rsp; ret", 0),
        ("mov %rsp, %rbx; mov %rdi, %rsp; call *%rsi; mov %rbx, %rsp; ret", 0),
    ] {
        let mut subject = Subject::new(&format!("FN f; {body}; END f"));
        let found = Stacks::find(&subject.code, &mut subject.frames);
        assert_eq!([found.switches.len(), found.arrivals.len()], [count; 2], "{body}");
    }
}
