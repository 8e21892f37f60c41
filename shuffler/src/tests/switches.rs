// SPDX-License-Identifier: GPL-2.0-only
//! Which addresses an indirect branch may reach, and the hidden copies of switches' tables.

use fastrand::Rng;

use super::fixture::{REGISTERS, Subject};
use super::listing::lines;
use crate::abi::NO_UNIT;
use crate::switch::Switches;

fn entries(source: &str) -> String {
    let subject = Subject::new(source);
    subject.names(subject.plan().entries.iter().map(|entry| entry.original))
}

fn switch(dispatch: &str, first_case: &str, table: &str) -> String {
    format!(
        "FN f; lea table(%rip), %rdx; {dispatch}; one: {first_case}; ret; two: ret; past: END f
         .section .rodata; table: {table}"
    )
}

const DISPATCH: &str = "movslq (%rdx,%rdi,4), %rax; add %rdx, %rax; jmp *%rax";
const TABLE: &str = ".long one - table, two - table";

#[test]
fn only_an_address_that_is_taken_has_an_entry() {
    let found = entries(
        "FN f; lea by_code(%rip), %rax; call called; ret; END f; POINTER p, by_data; .globl exported
         .irp name, by_code, by_data, called, exported, unused; FN \\name; ret; END \\name; .endr",
    );
    assert_eq!(found, "by_code by_data exported");
}

#[test]
fn tables_of_each_form_give_their_cases_entries() {
    let from_label = "lea one(%rip), %rcx; movslq (%rdx,%rdi,4), %rax; add %rcx, %rax; jmp *%rax";
    for (dispatch, table) in [
        (DISPATCH, TABLE),
        ("add (%rdx,%rdi,8), %rdx; jmp *%rdx", ".quad one - table, two - table"),
        (from_label, ".long 0, two - one"),
    ] {
        assert_eq!(entries(&switch(dispatch, "cld", table)), "one two", "{table}");
    }
}

#[test]
fn the_large_code_model_takes_an_address_by_its_distance_from_the_got() {
    let found = entries(
        "FN f; cld; 1: lea 1b(%rip), %rax; movabs $_GLOBAL_OFFSET_TABLE_ - 1b, %r11; add %r11, %rax
         movabs $g@GOTOFF, %rdx; add %rdx, %rax; ret; END f
         FN g; ret; END g; FN unused; ret; END unused",
    );
    assert_eq!(found, "g");
}

#[test]
fn a_case_past_the_functions_end_is_a_hole_in_the_copy() {
    let subject =
        Subject::new(&switch(DISPATCH, "cld", ".long one - table, past - table, two - table"));
    let units: Vec<u32> = subject.plan().cases.iter().map(|case| case.unit).collect();
    assert_eq!(units, [0, NO_UNIT, 0]);
}

#[test]
fn only_the_plain_dispatch_gets_a_shortcut() {
    for (dispatch, first_case, count) in [
        (DISPATCH, "cld", 1),
        (DISPATCH, "push %rax; pop %rcx", 1),
        (DISPATCH, "cmp %rax, %rcx", 0),
        (&DISPATCH.replace("(%rdx", "4(%rdx"), "cld", 0),
        (&DISPATCH.replace("(%rdx", "%fs:(%rdx"), "cld", 0),
        (&DISPATCH.replace(",4)", ",8)"), "cld", 0),
        (&DISPATCH.replace("add %rdx", "add %rcx"), "cld", 0),
        (&DISPATCH.replace("*%rax", "*%rcx"), "cld", 0),
        (&DISPATCH.replace("rax", "rdx"), "cld", 0),
    ] {
        let subject = Subject::new(&switch(dispatch, first_case, TABLE));
        let found = Switches::find(&subject.elf, &subject.code, &subject.targets, &subject.live());
        assert_eq!(found.at.len(), count, "{dispatch}; {first_case}");
    }
}

#[test]
fn a_shortcut_leads_to_the_case_that_the_table_does() {
    let mut rng = Rng::with_seed(3);
    let (mut source, mut switches) = (String::new(), Vec::new());
    for n in 0..100 {
        let mut registers = REGISTERS;
        rng.shuffle(&mut registers);
        let [base, index, case, ..] = registers;
        let table: Vec<u64> = (0..rng.usize(1..20)).map(|_| rng.u64(..6)).collect();
        source += &format!(
            "FN f{n}; lea t{n}(%rip), %{base}
             movslq (%{base},%{index},4), %{case}; add %{base}, %{case}; jmp *%{case}
             .irp k, 0, 1, 2, 3, 4, 5; .L{n}_\\k: mov $\\k, %eax; ret; .endr; END f{n}
             .section .rodata; t{n}:\n"
        );
        source.extend(table.iter().map(|k| format!(".long .L{n}_{k} - t{n}\n")));
        switches.push((base, index, table));
    }
    let subject = Subject::new(&source);
    let plan = subject.plan();
    for (n, (base, index, table)) in switches.into_iter().enumerate() {
        let (name, unit) = (format!("f{n}"), n as u32);
        let distance = plan.instructions(unit)[4].memory_displacement64() as i32;
        let jump = format!("jmp %gs:{distance}(%{base},%{index},8)");
        let found = lines(&subject, &plan, &name);
        assert!(found[2].starts_with(&format!("cmp $t{n}, ")), "{found:?}");
        assert_eq!(
            format!("{:?}", plan.instructions(unit)[2].op0_register().full_register()),
            base.to_uppercase()
        );
        assert_eq!(found[3..5], ["jne @5", &jump]);

        // The register holds the image's base and the table's address, and the copies start at that base.
        let first = subject.address(&format!("t{n}")).wrapping_add_signed(distance) as usize / 8;
        for (case, k) in plan.cases[first..][..table.len()].iter().zip(table) {
            assert_eq!((case.unit, plan.instruction_at(unit, case.offset).immediate(1)), (unit, k));
        }
    }
}
