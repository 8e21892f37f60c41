// SPDX-License-Identifier: GPL-2.0-only
//! The new code, instruction by instruction.

use fastrand::Rng;
use iced_x86::{Code as Opcode, FlowControl, Instruction, Mnemonic, Register};

use super::fixture::{REGISTERS, Subject, USUAL, assemble, refusal};
use super::listing::lines;
use super::reader::Plan;
use crate::abi::{self, BASE_SP};
use crate::translate::Options;

const XOR: &str = "xor $KEY, (%rsp)";
const SCRUB: &str = "mov %esp, -8(%rsp)";
const DOWN: &str = "lea -128(%rsp), %rsp";
const UP: &str = "lea 128(%rsp), %rsp";
/// It uses the stack, so no caller gets a copy.
const CALLEE: &str = "FN g; SAVE %rbx; RESTORE %rbx; ret; END g; POINTER p, g";

fn hook(slot: u32) -> String {
    format!("call %gs:{slot:#x}; {SCRUB}")
}

/// A thread may be moved between any two instructions, so each row has to follow the stack pointer.
fn check_rows(plan: &Plan, unit: u32) {
    for each in plan.instructions(unit).iter().filter(|i| i.flow_control() == FlowControl::Next) {
        let change = match (each.mnemonic(), each.op0_register()) {
            (Mnemonic::Lea, Register::RSP) => each.memory_displacement64() as i32,
            _ => each.stack_pointer_increment(),
        };
        let [before, after] = [each.ip32(), each.next_ip32()].map(|at| plan.row_at(unit, at));
        if [before.base, after.base] == [BASE_SP as u8; 2] {
            assert_eq!(after.frame, before.frame - change, "{:?} at {}", each.code(), each.ip());
        }
    }
}

fn listing(source: &str, name: &str, options: Options) -> String {
    let subject = Subject::new(&format!("{source}; {CALLEE}"));
    let plan = subject.plan_with(options);
    check_rows(&plan, plan.unit_at(subject.address(name)));
    lines(&subject, &plan, name).join("; ")
}

/// What stands for these instructions, between a function's start and its return
fn translated(body: &str) -> String {
    let all = listing(&format!("FN f; {body}; ret; END f"), "f", USUAL);
    let rest = all.strip_prefix(&format!("{XOR}; "));
    rest.and_then(|rest| rest.strip_suffix(&format!("; {XOR}; ret"))).expect(&all).into()
}

#[test]
fn a_call_arrives_before_the_encryption_and_a_jump_after_it() {
    assert_eq!(
        translated("call g; inc %eax; jz g"),
        format!("call g+0; {SCRUB}; inc %eax; je g+8")
    );
    let plain = Options { encrypts: false, ..USUAL };
    assert_eq!(listing("FN f; call g; jmp g; END f", "f", plain), "call g+0; nop; jmp g+0");
}

#[test]
fn an_operand_relative_to_rip_keeps_its_target() {
    let body = "lea g(%rip), %rax; movl $7, p(%rip); cmpb $1, p(%rip); pshufd $2, p(%rip), %xmm9";
    assert_eq!(translated(body), "lea g, %rax; mov $7, p; cmp $1, p; pshufd $2, p, %xmm9");
}

#[test]
fn a_function_that_has_no_end_goes_on_to_the_next_or_traps() {
    let source = "FN f; cld; END f; .type h, @function; h: ret; .section other, \"ax\"; last: cld";
    assert_eq!(listing(source, "f", USUAL), format!("{XOR}; cld; jmp h+8"));
    assert!(listing(source, "last", USUAL).starts_with(&format!("{XOR}; cld; jmp 0x")));
}

#[test]
fn a_branch_to_a_register_goes_through_its_table() {
    let each = |pattern: &str| REGISTERS.map(|name| pattern.replace('R', name)).join("; ");
    assert_eq!(translated(&each("call *%R")), each(&format!("call %gs:(,%R,8); {SCRUB}")));
    assert_eq!(translated(&each("jmp *%R")), each("jmp %gs:-2147483648(,%R,8)"));
}

#[test]
fn a_branch_through_memory_reads_the_same_operand() {
    let mut operands = vec!["%fs:0x10".to_owned(), "%fs:8(%r9)".into(), "8(%eax)".into()];
    for base in REGISTERS.iter().chain(&["rsp"]) {
        operands.extend(["", "-8", "4096"].map(|distance| format!("{distance}(%{base})")));
        operands.extend(REGISTERS.map(|index| format!("16(%{base},%{index},4)")));
    }
    let calls: String = operands.iter().map(|operand| format!("call *{operand}; ")).collect();
    let subject =
        Subject::new(&format!("FN f; syscall; {calls} call *p(%rip); ret; END f; {CALLEE}"));
    let found = lines(&subject, &subject.plan(), "f");
    let loads = found.windows(2).filter(|pair| pair[1] == "call %gs:(,%r11,8)");
    let expected = operands.iter().map(String::as_str).chain(["p"]);
    assert_eq!(
        loads.map(|pair| pair[0].clone()).collect::<Vec<_>>(),
        expected.map(|operand| format!("mov {operand}, %r11")).collect::<Vec<_>>()
    );
}

#[test]
fn a_branch_that_keeps_r11_goes_by_the_stack() {
    let lookup = |load: &str, table: &str| {
        format!(
            "push %r11; mov {load}, %r11; push %r11; mov %gs:{table}(,%r11,8), %r11; \
             mov %r11, 16(%rsp); movzx (%r11), %r11d; pop %r11; pop %r11"
        )
    };
    let call = lookup("24(%rsp)", "");
    assert_eq!(
        translated("mov %rdi, %r11; call *8(%rsp)"),
        format!(
            "mov %rdi, %r11; lea -8(%rsp), %rsp; {call}; lea 8(%rsp), %rsp; call -8(%rsp); {SCRUB}"
        )
    );
    let goto = lookup("136(%rsp)", "-2147483648");
    assert_eq!(
        translated("mov %rdi, %r11; lea to(%rip), %rax; jmp *-8(%rsp); to: mov %r11, %rax"),
        format!(
            "mov %rdi, %r11; lea to, %rax; lea -136(%rsp), %rsp; {goto}; ret $128; mov %r11, %rax"
        )
    );
}

#[test]
fn a_system_call_goes_through_the_runtime_unless_it_is_the_runtimes() {
    let [before, after] = [abi::SLOT_SYSCALL, abi::SLOT_AFTER_CLONE].map(hook);
    let expected = format!("{DOWN}; {before}; {UP}; jrcxz @11; syscall; {DOWN}; {after}; {UP}");
    assert_eq!(translated("syscall"), expected);
    let kept = format!("{DOWN}; pushfq; {before}; popfq; {UP}; jrcxz");
    assert!(translated("stc; syscall; setc %al").contains(&kept));
    let own = listing("FN f; syscall; ret; END f", "f", Options { is_runtime: true, ..USUAL });
    assert_eq!(own, format!("{XOR}; syscall; {XOR}; ret"));
}

#[test]
fn the_encryption_keeps_flags_that_are_an_argument_or_a_result() {
    let source =
        "FN f; SAVE %rbx; cmc; RESTORE %rbx; ret; END f; FN h; stc; call f; setc %al; ret; END h";
    let keeping = "pushfq; xor $KEY, 8(%rsp); popfq";
    let padding = "int3; ".repeat(6);
    assert_eq!(
        listing(source, "f", USUAL),
        format!("jmp @14; {padding}push %rbx; cmc; pop %rbx; {keeping}; ret; {keeping}; jmp @7")
    );
}

#[test]
fn a_short_callee_is_copied_and_its_other_way_is_called() {
    let source = "FN f; call short; cld; ret; END f
        FN short; test %edi, %edi; jnz 1f; mov %esi, %eax; ret; 1: SAVE %rbx; RESTORE %rbx; ret; END short";
    let subject = Subject::new(source);
    let plan = subject.plan();
    let entrance = plan.instructions(1)[10].ip();
    assert_eq!(
        lines(&subject, &plan, "f").join("; "),
        format!(
            "{XOR}; test %edi, %edi; jne @7; mov %esi, %eax; cld; {XOR}; ret; \
             call short+{entrance}; {SCRUB}; jmp @4"
        )
    );
    assert_eq!(
        lines(&subject, &plan, "short")[6..],
        ["push %rbx", "pop %rbx", XOR, "ret", XOR, "jmp @6"]
    );
    let copy = plan.row_at(0, plan.instructions(0)[1].ip32());
    assert_eq!((copy.original, copy.caller), (subject.address("short"), subject.address("f") + 5));
}

#[test]
fn a_retpoline_keeps_its_trap() {
    let source = "FN f; call 1f; 0: pause; lfence; jmp 0b; 1: mov %r9, (%rsp); ret; END f";
    let trap = "call @5; pause; lfence; jmp @2; mov %esp, (%rsp); lea 8(%rsp), %rsp";
    let expected = format!("{XOR}; {trap}; push %gs:-2147483648(,%r9,8); ret");
    assert_eq!(listing(source, "f", USUAL)[..expected.len()], expected);
}

#[test]
fn a_return_address_that_is_loaded_is_made_the_original() {
    let expected = |slot| {
        format!("mov (%rsp), %r9; {DOWN}; pushfq; push %r9; {}; pop %r9; popfq; {UP}", hook(slot))
    };
    let first = format!("{DOWN}; pushfq; {}; popfq; {UP}", hook(abi::SLOT_CATCH_UP));
    assert_eq!(translated("mov (%rsp), %r9"), format!("{first}; {}", expected(abi::SLOT_ORIGINAL)));
    let setjmp = "FN __sigsetjmp; mov (%rsp), %r9; ret; END __sigsetjmp";
    assert!(listing(setjmp, "__sigsetjmp", USUAL).contains(&expected(abi::SLOT_SETJMP)));
    for harmless in ["mov 8(%rsp), %r9", "lea (%rsp), %r9", "mov %fs:(%rsp), %r9"] {
        assert_eq!(translated(harmless), harmless);
    }
}

/// The operand is the return address of the caller's frame, by way of any register.
#[test]
fn any_reader_of_a_return_address_is_aimed_at_the_copy() {
    let readers = [
        ("cmp 8(%R), %r10", "cmp (%rsp), %r10"),
        ("cmp 8(%R,%riz), %r10", "cmp (%rsp), %r10"),
        ("rex.x cmp 8(%R), %r10", "cmp (%rsp), %r10"),
        ("{disp32} cmpw $300, 8(%R)", "cmp $300, (%rsp)"),
        ("cs cmpq $3, 8(%R)", "cmp $3, %cs:(%rsp)"),
        ("ds cmpq $3, 8(%R)", "cmp $3, %ds:(%rsp)"),
        ("movq 8(%R), %xmm9", "movq (%rsp), %xmm9"),
        ("crc32q 8(%R), %r10", "crc32 (%rsp), %r10"),
        ("pinsrq $1, 8(%R), %xmm1", "pinsrq $1, (%rsp), %xmm1"),
        ("vmovq 8(%R), %xmm9", "vmovq (%rsp), %xmm9"),
        ("vmovq 8(%R), %xmm19", "vmovq (%rsp), %xmm19"),
        ("blcfill 8(%R), %r10", "blcfill (%rsp), %r10"),
    ];
    // With r12 there is a byte for an index, and REX.X would name one.
    let bases = |reader: &str| {
        let has_x = reader.starts_with("rex.x");
        REGISTERS.into_iter().filter(move |&base| !(has_x && base == "r12"))
    };
    let cases =
        || readers.iter().flat_map(|each| bases(each.0).map(move |base| (each, base))).enumerate();
    let function = |(n, ((reader, _), base)): (usize, (&(&str, &str), &str))| {
        let reader = reader.replace('R', base);
        format!("FN f{n}; FRAME; mov (%rbp), %{base}; {reader}; UNFRAME; ret; END f{n}\n")
    };
    let subject =
        Subject::new(&format!(".allow_index_reg\n{}", cases().map(function).collect::<String>()));
    let plan = subject.plan();
    for (n, ((reader, expected), base)) in cases() {
        let found = lines(&subject, &plan, &format!("f{n}"));
        assert_eq!(found[4..6], [DOWN, &format!("push 8(%{base})")], "{reader}");
        assert_eq!(found[14..16], [expected, "lea 136(%rsp), %rsp"], "{reader} by {base}");
    }
}

#[test]
fn what_cannot_run_stops_the_program_with_the_cause() {
    let stop = |why: u32| format!("mov ${why}, %edi; {DOWN}; {}; {UP}", hook(abi::SLOT_REFUSE));
    assert_eq!(translated("addq $2, (%rsp)"), stop(abi::REFUSE_STACK));
    let switch = "mov %rsp, (%rdi); mov %rsi, %rsp; call *%rax";
    assert!(translated(switch).contains(&stop(abi::REFUSE_STACK)));
    assert!(translated("call *%rax; setc %al").contains(&stop(abi::REFUSE_FLAGS)));
    assert_eq!(translated("orq $0, (%rsp)"), "or $0, (%rsp)");
}

#[test]
fn a_thread_that_is_behind_moves_before_it_switches_stacks() {
    let source = "FN f; mov 8(%rdi), %r8; mov %r8, %rsp; jmp *(%rdi); END f";
    let start = format!("{XOR}; {DOWN}; {}; {UP}; mov 8(%rdi), %r8", hook(abi::SLOT_CATCH_UP));
    assert!(listing(source, "f", USUAL).starts_with(&start));
}

#[test]
fn what_cannot_be_translated_is_refused_with_its_place() {
    for (body, cause) in [
        ("mov %gs:0, %rax", "f+0x1 uses the GS register"),
        ("wrgsbase %rax", "f+0x1 uses the GS register"),
        ("mov %eax, %gs", "f+0x1 uses the GS register"),
        ("pop %gs", "f+0x1 uses the GS register"),
        ("lgs (%rdi), %eax", "f+0x1 uses the GS register"),
        ("int $0x80", "f+0x1 makes a 32-bit system call"),
        ("ret $8", "f+0x1 has a far or unusual transfer of control"),
        ("ljmp *(%rax)", "f+0x1 has a far or unusual transfer of control"),
        ("mov %rdi, %r11; call *-8(%rsp)", "f+0x4 calls through its red zone"),
        ("jz 1f + 1; 1: mov $1, %eax", "where no instruction starts"),
    ] {
        // A caller's copy is no way round it.
        let source = format!("FN f; cld; {body}; ret; END f; FN h; call f; ret; END h");
        let found = refusal(&assemble(&source));
        assert!(found.ends_with(cause), "{body}: {found}");
    }
}

/// Each block starts with its number. Their sizes put many a branch at the edge of a byte's reach.
#[test]
fn every_branch_reaches_its_block() {
    const BLOCKS: u64 = 12;
    const BRANCHES: [&str; 7] = ["jmp", "je", "jb", "jo", "jg", "jle", "jnp"];
    let mut rng = Rng::with_seed(4);
    let (mut source, mut expected) = (String::new(), Vec::new());
    for n in 0..150 {
        source += &format!("FN f{n}\n");
        for block in 0..BLOCKS {
            let (branch, to) = (BRANCHES[rng.usize(..BRANCHES.len())], rng.u64(..BLOCKS));
            let (fill, calls) = (rng.u8(..20), rng.u8(..3));
            source += &format!(
                ".L{n}_{block}: cmp ${block}, %eax; .fill {fill}, 1, 0xfc
                 .rept {calls}; call *%rax; .endr; test %edi, %edi; {branch} .L{n}_{to}\n"
            );
            expected.push((branch.to_owned(), to));
        }
        source += &format!("ret; END f{n}\n");
    }
    let (plan, mut found, mut lengths) = (Subject::new(&source).plan(), Vec::new(), [0; 7]);
    let is_branch = |i: &Instruction| i.is_jcc_short_or_near() || i.is_jmp_short_or_near();
    for unit in 0..plan.header.units {
        for branch in plan.instructions(unit).into_iter().filter(is_branch) {
            let target = plan.instruction_at(unit, branch.near_branch_target() as u32);
            assert_eq!(target.code(), Opcode::Cmp_rm32_imm8);
            found.push((format!("{:?}", branch.mnemonic()).to_lowercase(), target.immediate(1)));
            lengths[branch.len()] += 1;
        }
    }
    assert_eq!(found, expected);
    assert!([2, 5, 6].iter().all(|&length| lengths[length] > 50), "{lengths:?}");
}

#[test]
fn a_branch_with_no_long_form_hops_and_one_past_a_lock_still_skips_it() {
    let far = translated("jrcxz 1f; .rept 20; call *%rax; .endr; 1: cld");
    assert!(far.starts_with("jrcxz @3; jmp @4; jmp @44; call"), "{far}");
    assert_eq!(translated("loop 1f + 1; 1: lock incl (%rdi)"), "loop @2+1; inc (%rdi)");
}

#[test]
fn a_callee_whose_other_way_needs_the_flags_is_not_copied() {
    let source = "FN f; call short; ret; END f
        FN short; cmp %esi, %edi; jne 1f; ret; 1: SAVE %rbx; setc %al; RESTORE %rbx; ret; END short";
    assert_eq!(listing(source, "f", USUAL), format!("{XOR}; call short+0; {SCRUB}; {XOR}; ret"));
}

#[test]
fn a_caller_that_looks_at_the_used_return_address_finds_the_original() {
    let original = "push %rax; lea back, %rax; xchg %rax, (%rsp); lea 8(%rsp), %rsp";
    assert_eq!(
        translated("call g; back: mov -8(%rsp), %rcx"),
        format!("call g+0; {SCRUB}; {original}; mov -8(%rsp), %rcx")
    );
}

#[test]
fn the_unwinder_runs_pinned_between_revealing_the_stack_and_concealing_it() {
    let source = "FN _Unwind_Resume; cld; ret; END _Unwind_Resume";
    let [catch_up, reveal, conceal] = [abi::SLOT_CATCH_UP, abi::SLOT_REVEAL, abi::SLOT_CONCEAL]
        .map(|slot| format!("{DOWN}; {}; {UP}", hook(slot)));
    let expected = format!("{XOR}; {catch_up}; {reveal}; cld; {conceal}; {XOR}; ret");
    assert_eq!(listing(source, "_Unwind_Resume", USUAL), expected);
    let plan = Subject::new(source).plan();
    assert_eq!(u32::from(plan.row_at(0, plan.instructions(0)[9].ip32()).flags), abi::ROW_PINNED);
}
