// SPDX-License-Identifier: GPL-2.0-only
//! Where the flags and r11 have to be kept.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::fixture::{Subject, assemble, refusal};
use crate::template::Branch;

const CARRY: u8 = 1;
const ZERO: u8 = 2;
/// With the flags that each reads, and those that it writes
const PLAIN: [(&str, u8, u8); 7] = [
    ("mov %edi, %eax", 0, 0),
    ("clc", 0, CARRY),
    ("inc %eax", 0, ZERO),
    ("cmp %esi, %edi", 0, CARRY | ZERO),
    ("setc %al", CARRY, 0),
    ("setz %al", ZERO, 0),
    ("adc $0, %eax", CARRY, CARRY | ZERO),
];
const FUNCTIONS: usize = 4;
const LENGTH: usize = 8;

/// The numbers are places in the program. Each function has `LENGTH` of them.
#[derive(Clone, Copy)]
enum Op {
    Plain(usize),
    Jump(usize),
    JumpIfZero(usize),
    Call(usize),
    Return,
}

/// The return addresses, and last of all the place that runs next
type State = Vec<usize>;

/// A function calls only earlier ones, so there are few enough states to try them all.
struct Program(Vec<Op>);

impl Program {
    fn new(rng: &mut Rng) -> Self {
        let op = |at: usize| {
            let (function, near) = (at / LENGTH, at / LENGTH * LENGTH + rng.usize(..LENGTH));
            match rng.u8(..16) {
                _ if at % LENGTH == LENGTH - 1 => Op::Return,
                0 => Op::Return,
                1 => Op::Jump(near),
                2 | 3 => Op::JumpIfZero(near),
                4..8 if function > 0 => Op::Call(LENGTH * rng.usize(..function)),
                _ => Op::Plain(rng.usize(..PLAIN.len())),
            }
        };
        Self((0..FUNCTIONS * LENGTH).map(op).collect())
    }

    fn source(&self, name: &str) -> String {
        let line = |(at, op): (usize, &Op)| {
            let text = match *op {
                Op::Plain(which) => PLAIN[which].0.into(),
                Op::Jump(to) => format!("jmp .L{name}_{to}"),
                Op::JumpIfZero(to) => format!("jz .L{name}_{to}"),
                Op::Call(to) => format!("call .L{name}_{to}"),
                Op::Return => "ret".into(),
            };
            let symbol = format!(".type {name}_{at}, @function; {name}_{at}: ");
            format!("{}.L{name}_{at}: {text}\n", if at % LENGTH == 0 { &symbol } else { "" })
        };
        self.0.iter().enumerate().map(line).collect()
    }

    /// The states that follow from this one, up to an instruction that writes one of these flags
    fn explore(&self, first: &State, flags: u8) -> BTreeSet<State> {
        let (mut seen, mut waiting) = (BTreeSet::new(), vec![first.clone()]);
        while let Some(state) = waiting.pop() {
            let Some((&at, stack)) = state.split_last() else { continue };
            if !seen.insert(state.clone()) {
                continue;
            }
            let mut go = |places: &[usize]| waiting.push([stack, places].concat());
            match self.0[at] {
                Op::Plain(which) if PLAIN[which].2 & flags != 0 => {}
                Op::Plain(_) => go(&[at + 1]),
                Op::Jump(to) => go(&[to]),
                Op::JumpIfZero(to) => [to, at + 1].into_iter().for_each(|next| go(&[next])),
                Op::Call(to) => go(&[at + 1, to]),
                Op::Return => go(&[]),
            }
        }
        seen
    }

    fn needs_flags(&self, state: &State) -> bool {
        let read = |state: &State| match self.0[state[state.len() - 1]] {
            Op::Plain(which) => PLAIN[which].1,
            Op::JumpIfZero(_) => ZERO,
            _ => 0,
        };
        let is_live = |flag| self.explore(state, flag).iter().any(|each| read(each) & flag != 0);
        is_live(CARRY) || is_live(ZERO)
    }
}

/// A callee serves all of its callers, so there the analysis may keep more than one path needs.
#[test]
fn flags_are_live_wherever_some_path_reads_them() {
    let mut rng = Rng::with_seed(2);
    let programs: Vec<_> = (0..300).map(|_| Program::new(&mut rng)).collect();
    let sources = programs.iter().enumerate().map(|(n, each)| each.source(&format!("p{n}")));
    let subject = Subject::new(&sources.collect::<String>());
    let (live, main) = (subject.live(), (FUNCTIONS - 1) * LENGTH);
    let mut kinds = BTreeSet::new();
    for (number, program) in programs.iter().enumerate() {
        for state in program.explore(&vec![main], 0) {
            let found = live.flags(number * FUNCTIONS * LENGTH + state[state.len() - 1]);
            let (needed, in_callee) = (program.needs_flags(&state), state.len() > 1);
            assert!(found == needed || found && in_callee, "{state:?}\n{}", program.source("p"));
            kinds.insert((found, in_callee));
        }
    }
    assert_eq!(kinds.len(), 4);
}

#[test]
fn flags_outlast_what_may_leave_them_alone() {
    for (between, is_live) in [
        ("shl %cl, %rax", true),
        ("shld %cl, %rsi, %rax", true),
        ("repe cmpsb", true),
        ("syscall", true),
        ("shl $3, %rax", false),
        ("call *%rax", false),
    ] {
        let subject = Subject::new(&format!("FN f; {between}; setc %al; ret; END f"));
        assert_eq!(subject.live().flags(subject.index("f")), is_live, "{between}");
    }
}

#[test]
fn flags_are_lost_only_across_code_that_is_not_known() {
    let subject = Subject::new(
        "FN known; stc; ret; END known
         FN passes_on; jmp *(%rdi); END passes_on
         FN f; call known; jc 1f; tail: call passes_on; jc 1f; pointer: call *%rax; jc 1f
         unread: call *%rax; test %eax, %eax; jz 1f; 1: ret; END f",
    );
    let live = subject.live();
    let lost = ["f", "tail", "pointer", "unread"].map(|name| live.loses_flags(subject.index(name)));
    assert_eq!(lost, [false, true, true, false]);
}

#[test]
fn an_exported_function_may_take_no_argument_in_the_flags() {
    let cause = refusal(&assemble(".globl f; FN f; setc %al; ret; END f"));
    assert_eq!(cause, "cannot be shuffled: f+0x0 is exported, and takes an argument in the flags");
}

#[test]
fn a_branch_through_memory_keeps_r11_only_where_it_is_live() {
    let descriptor = "lea x@tlsdesc(%rip), %rax; here: call *x@tlscall(%rax)";
    let goto = "lea 1f(%rip), %rax; mov %rax, (%rdi); here: jmp *(%rdi); 1:";
    for (body, expected) in [
        ("here: call *(%rdi)", None),
        ("mov $1, %r11d; here: call *(%rdi)", Some(Branch::Call)),
        ("mov $1, %r11d; here: jmp *(%rdi)", Some(Branch::TailCall)),
        ("mov $1, %r11d; mov %r11, %rsi; here: call *(%rdi)", None),
        ("mov $1, %r11d; mov %r11, %rsi; here: call *(%rdi); mov %r11, %rax", Some(Branch::Call)),
        ("mov %rdi, %r11; here: call *(%r11)", None),
        (&format!("syscall; {goto} mov %r11, %rax"), Some(Branch::Goto)),
        (&format!("syscall; {goto} mov %rsi, %r11; mov %r11, %rax"), None),
        // Only one path has set it. That is no sign of life, but a TLS descriptor keeps it anyway.
        ("jz 1f; mov $1, %r11d; jz 1f; 1: here: call *(%rax); mov %r11, %rax", None),
        (
            &format!("jz 1f; mov $1, %r11d; jz 1f; 1: {descriptor}; mov %r11, %rax"),
            Some(Branch::Call),
        ),
        (descriptor, None),
    ] {
        let subject = Subject::new(&format!("FN f; {body}; ret; END f"));
        assert_eq!(subject.live().keeping_r11(subject.index("here")), expected, "{body}");
    }
}

#[test]
fn a_call_through_a_pointer_passes_flags_if_a_function_that_it_may_reach_takes_them() {
    for (pointer, is_live) in [("POINTER p, g", true), ("", false)] {
        let subject = Subject::new(&format!(
            "FN f; call *%rax; ret; END f; FN g; setc %al; ret; END g; {pointer}"
        ));
        assert_eq!(subject.live().flags(subject.index("f")), is_live, "{pointer}");
    }
}

#[test]
fn a_callee_keeps_r11_for_a_caller_that_counts_on_it() {
    for (after, expected) in [("mov %r11, %rax", Some(Branch::TailCall)), ("", None)] {
        let subject = Subject::new(&format!(
            "FN f; mov %rsi, %r11; mov %r11, %rdx; call g; {after}; ret; END f; FN g; jmp *(%rdi); END g"
        ));
        assert_eq!(subject.live().keeping_r11(subject.index("g")), expected, "{after}");
    }
}
