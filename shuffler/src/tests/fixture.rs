// SPDX-License-Identifier: GPL-2.0-only
//! Files to analyse, and the stages of their analysis.

use std::io::Write;
use std::os::fd::AsRawFd;
use std::process::{Command, Stdio};

use object::{Object, ObjectSymbol};

use super::reader::Plan;
use crate::cache::in_memory;
use crate::decode::Code;
use crate::elf::Elf;
use crate::plan::analyse;
use crate::targets::Targets;
use crate::translate::Options;
use crate::translate::live::Live;
use crate::unwind::{Frame, Unwind, frames};

pub const USUAL: Options = Options { is_runtime: false, encrypts: true };
/// All but rsp
pub const REGISTERS: [&str; 15] = [
    "rax", "rcx", "rdx", "rbx", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14",
    "r15",
];

/// FN and END make a function with unwind data, and BARE and SIZE one without.
const MACROS: &str = r"
    .macro BARE name; .text; .p2align 4; .type \name, @function; \name:; .endm
    .macro SIZE name; .size \name, . - \name; .endm
    .macro FN name; BARE \name; .cfi_startproc; .endm
    .macro END name; .cfi_endproc; SIZE \name; .endm
    .macro POINTER name, target; .data; .p2align 3; \name: .quad \target; .text; .endm
    .macro SAVE register; push \register; .cfi_adjust_cfa_offset 8; .endm
    .macro RESTORE register; pop \register; .cfi_adjust_cfa_offset -8; .endm
    .macro FRAME; SAVE %rbp; .cfi_offset %rbp, -16; mov %rsp, %rbp; .cfi_def_cfa_register %rbp; .endm
    .macro UNFRAME; leave; .cfi_def_cfa %rsp, 8; .cfi_restore %rbp; .endm
";

pub fn gcc(source: &str, options: &str) -> Vec<u8> {
    let out = in_memory(&[]).unwrap();
    let path = format!("/proc/self/fd/{}", out.as_raw_fd());
    let mut command = Command::new("gcc");
    command.args(options.split_whitespace()).args(["-", "-o", &path]);
    let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    let done = child.wait_with_output().unwrap();
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    std::fs::read(path).unwrap()
}

/// A shared library with nothing else in it
pub fn assemble_with(source: &str, options: &str) -> Vec<u8> {
    let options = format!("-xassembler -shared -nostdlib -znoexecstack {options}");
    gcc(&format!("{MACROS}{source}\n"), &options)
}

pub fn assemble(source: &str) -> Vec<u8> {
    assemble_with(source, "")
}

pub fn refusal(file: &[u8]) -> String {
    analyse(file, USUAL).map(|_| "it is accepted").unwrap_err().cause
}

pub struct Subject {
    pub elf: Elf<'static>,
    pub code: Code<'static>,
    pub unwind: Unwind,
    pub targets: Targets,
    pub frames: Vec<Option<Frame>>,
}

impl Subject {
    pub fn new(source: &str) -> Self {
        Self::of(assemble(source))
    }

    pub fn of(file: Vec<u8>) -> Self {
        let elf = Elf::read(file.leak()).unwrap();
        let unwind = Unwind::read(&elf).unwrap();
        let code = Code::read(&elf, &unwind).unwrap();
        let targets = Targets::find(&elf, &code);
        let frames = frames::find(&code, &unwind, &targets);
        Self { elf, code, unwind, targets, frames }
    }

    pub fn address(&self, name: &str) -> u32 {
        self.elf.file.symbol_by_name(name).expect(name).address() as u32
    }

    /// Of the instruction at this symbol
    pub fn index(&self, name: &str) -> usize {
        self.code.index_of(self.address(name)).expect(name)
    }

    pub fn name(&self, address: u32) -> String {
        let mut found = self.elf.file.symbols().filter(|each| each.address() == address.into());
        found.next().map_or(format!("{address:#x}"), |symbol| symbol.name().unwrap().into())
    }

    pub fn names(&self, addresses: impl IntoIterator<Item = u32>) -> String {
        addresses.into_iter().map(|address| self.name(address)).collect::<Vec<_>>().join(" ")
    }

    pub fn live(&self) -> Live {
        Live::find(&self.elf, &self.code, &self.targets, &self.frames).unwrap()
    }

    pub fn plan_with(&self, options: Options) -> Plan<'static> {
        let plan = Plan::read(analyse(self.elf.file.data(), options).unwrap().leak());
        plan.check();
        plan
    }

    pub fn plan(&self) -> Plan<'static> {
        self.plan_with(USUAL)
    }
}
