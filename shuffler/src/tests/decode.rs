// SPDX-License-Identifier: GPL-2.0-only
//! Where instructions and units start, and which belong together.

use iced_x86::{Code as Opcode, Register};

use super::fixture::{Subject, assemble, refusal};
use crate::decode::Idiom;

fn starts(subject: &Subject, units: impl IntoIterator<Item = usize>) -> String {
    subject.names(units.into_iter().map(|unit| subject.code.start_of(unit)))
}

#[test]
fn a_unit_starts_at_a_function_at_a_calls_target_and_at_a_label_that_nothing_runs_into() {
    let subject = Subject::new(
        "FN f; call inner; inside: ret; inner: ret; END f
         untyped: cld; run_into: ret
         FN g; ret; END g",
    );
    assert_eq!(starts(&subject, 0..subject.code.units.len()), "f inner untyped g");
}

#[test]
fn padding_is_left_out_only_where_it_cannot_run() {
    let subject = Subject::new("FN f; ret; dead: nop; END f; FN g; cld; live: nop; END g");
    let [dead, live] = ["dead", "live"].map(|name| subject.address(name));
    assert_eq!(subject.code.find(dead), None);
    assert!(subject.code.is_boundary(dead));
    assert_eq!(subject.code.find(live), Some((1, subject.index("live"))));
}

#[test]
fn zeros_and_data_between_functions_are_not_decoded() {
    let subject = Subject::new(
        "FN f; ret; END f; .byte 0, 0x90, 0; .p2align 4, 0
         FN g; ret; END g; .byte 6, 7
         FN h; ret; END h",
    );
    assert_eq!(subject.names(subject.code.instructions.iter().map(|each| each.start())), "f g h");
}

#[test]
fn data_within_a_function_is_refused() {
    let cause = refusal(&assemble("FN f; cld; .byte 6; ret; END f"));
    assert_eq!(cause, "cannot be shuffled: f+0x1 is not an instruction");
}

#[test]
fn the_parts_of_a_function_are_one_family_and_a_callee_is_not() {
    let subject = Subject::new(
        "FN f; call g; jz part; jmp g; END f
         FN g; ret; END g
         FN f.cold.1; ud2; END f.cold.1
         FN g.__part.2; ud2; END g.__part.2
         part: ret",
    );
    let families = subject.code.families.iter();
    let mut families: Vec<_> = families.map(|units| starts(&subject, units.clone())).collect();
    families.sort();
    assert_eq!(families, ["f f.cold.1 part", "g g.__part.2"]);
}

#[test]
fn a_call_at_a_functions_end_does_not_return_into_the_next() {
    let subject = Subject::new(
        ".macro TIGHT name; .type \\name, @function; \\name:; .endm
         TIGHT f; call h; last: call h; SIZE f; TIGHT g; cld; TIGHT h; ret",
    );
    let next = |name| subject.code.next(subject.index(name));
    assert_eq!(next("f"), Some(subject.index("last")));
    assert_eq!([next("last"), next("g"), next("h")], [None, Some(subject.index("h")), None]);
}

#[test]
fn a_branch_may_skip_a_lock_prefix_and_no_other_byte() {
    let subject = Subject::new("FN f; lock incl (%rdi); wide: incq (%rdi); ret; END f");
    let after = |name| subject.code.find_branch_target(subject.address(name) + 1);
    assert_eq!([after("f"), after("wide")], [Some((0, 0, 1)), None]);
}

#[test]
fn a_call_that_is_no_call_becomes_what_it_amounts_to() {
    let subject = Subject::new(
        "FN jumps; call 1f; trap: pause; lfence; jmp trap; 1: mov %r9, (%rsp); ret; END jumps
         FN returns; call 1f; 0: pause; jmp 0b; 1: lea 8(%rsp), %rsp; ret; END returns
         FN locates; call 1f; 1: pop %rax; ret; END locates
         FN calls; call stores; ret; END calls
         FN stores; mov %r9, (%rsp); ret; END stores",
    );
    let at = |name| &subject.code.instructions[subject.index(name)];
    let meaning = |name| (at(name).idiom, at(name).instruction.code());
    assert_eq!(meaning("jumps"), (Some(Idiom::Retpoline), Opcode::Jmp_rm64));
    assert_eq!(at("jumps").instruction.op0_register(), Register::R9);
    assert!(subject.code.traps.contains(&subject.address("trap")));
    assert_eq!(meaning("returns"), (Some(Idiom::Retpoline), Opcode::Retnq));
    assert_eq!(meaning("locates"), (Some(Idiom::OwnAddress), Opcode::Pushq_imm32));
    assert_eq!(meaning("calls"), (None, Opcode::Call_rel32_64));
}
