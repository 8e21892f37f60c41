// SPDX-License-Identifier: GPL-2.0-only
//! The plan as a whole.

use iced_x86::Code as Opcode;

use super::fixture::{Subject, USUAL, gcc};
use crate::abi::{BASE_BP, BASE_OUTERMOST, BASE_SP, ROW_PINNED, ROW_RETURN_SITE};
use crate::plan::analyse;
use crate::translate::Options;

#[test]
fn a_return_site_has_its_original_address_and_its_frame() {
    let subject = Subject::new(
        "FN _start; call *%rax; outermost: ud2; END _start
         FN f; SAVE %rbx; call *%rax; by_sp: RESTORE %rbx; FRAME; call *(%rax); by_bp: UNFRAME; ret; END f",
    );
    let plan = subject.plan();
    let rows = plan.rows(0).iter().chain(plan.rows(1));
    let sites = rows.filter(|row| u32::from(row.flags) == ROW_RETURN_SITE);
    let found: Vec<_> = sites
        .map(|row| (subject.name(row.original), row.base.into(), row.frame, row.saved_bp))
        .collect();
    let expected = [
        ("outermost", BASE_OUTERMOST, 0, 0),
        ("by_sp", BASE_SP, 16, 0),
        ("by_bp", BASE_BP, 16, -16),
    ];
    assert_eq!(found, expected.map(|(name, base, frame, bp)| (name.to_owned(), base, frame, bp)));
}

#[test]
fn a_thread_is_pinned_while_a_register_holds_a_live_address() {
    let plan = Subject::new("FN f; cld; mov (%rsp), %rax; cld; ret; END f").plan();
    let instructions = plan.instructions(0).into_iter().take(19);
    let is_pinned = |offset| u32::from(plan.row_at(0, offset).flags) & ROW_PINNED != 0;
    let pinned: String =
        instructions.map(|each| if is_pinned(each.ip32()) { 'P' } else { '.' }).collect();
    assert_eq!(pinned, "........PPPPPPPPP..");
}

#[test]
fn a_call_of_an_absent_weak_function_leads_to_address_zero() {
    let source = ".type _start, @function; _start: .byte 0xe8; .long __ehdr_start - . - 4; ud2\n";
    let plan = Subject::of(gcc(source, "-xassembler -nostdlib -static-pie -znoexecstack")).plan();
    let call = plan.fixups(0)[1];
    assert_eq!((call.unit, call.offset), (crate::abi::FIXUP_DATA, 0));
}

/// All that a static program takes from glibc, with its assembly for each kind of processor
#[test]
fn the_c_library_has_a_sound_plan_that_is_the_same_each_time() {
    let source = "#include <stdio.h>\nint main(int n) { return printf(\"%d\", n); }";
    let subject = Subject::of(gcc(source, "-xc -O2 -static-pie"));
    let plan = subject.plan();
    assert!(plan.header.units > 500 && plan.header.cases > 100);

    // A fault in an instruction that was copied is reported at its original address.
    let mut count = 0;
    for unit in 0..plan.header.units {
        for each in plan.instructions(unit).iter().filter(|i| i.code() == Opcode::Test_rm64_r64) {
            let row = plan.row_at(unit, each.ip32());
            let index = subject.code.index_of(row.original + each.ip32() - row.offset).unwrap();
            assert_eq!(subject.code.instructions[index].instruction, *each);
            count += 1;
        }
    }
    assert!(count > 1000);

    let plain = Options { encrypts: false, ..USUAL };
    assert_eq!(subject.plan_with(plain).entries.len(), plan.entries.len());
    let [one, other] = [(); 2].map(|()| analyse(subject.elf.file.data(), USUAL).unwrap());
    assert!(one == other);
}
