// SPDX-License-Identifier: GPL-2.0-only
//! Turn one unit into code that can run anywhere. Most instructions are copied as they are.

use iced_x86::{Code as Opcode, FlowControl, Instruction, Mnemonic, OpKind, Register};

use crate::decode::{Code, Decoded};
use crate::elf::Elf;
use crate::inline::Inlines;
use crate::labels::{Label, Labels, Opcodes};
use crate::refusal::{Refusal, Result};
use crate::role::Role;
use crate::site::Site;
use crate::switch::Switches;
use crate::targets::Targets;
use crate::template::{Fixup, Hook, JMP, PINNED, R11, Template};
use crate::unwind::{Base, Frame, Unwind};

const AT_ENTRY: Frame = Frame { base: Base::Sp, offset: 8, saved_bp: 0 };
const OUTERMOST: Frame = Frame { base: Base::Outermost, offset: 0, saved_bp: 0 };
const UD2: [u8; 2] = [0x0f, 0x0b];

#[derive(Clone, Copy, Hash)]
pub struct Options {
    /// Its system calls stay as they are, and it may use GS.
    pub is_runtime: bool,
    pub encrypts: bool,
}

pub struct Translator<'a> {
    pub elf: &'a Elf<'a>,
    pub code: &'a Code<'a>,
    pub unwind: &'a Unwind,
    pub targets: &'a Targets,
    pub switches: &'a Switches,
    pub inlines: &'a Inlines,
    pub options: Options,
}

/// One attempt at a unit
struct Pass<'a> {
    of: &'a Translator<'a>,
    unit: usize,
    role: Role,
    labels: &'a mut Labels,
    sites: Vec<Site<'a>>,
    out: Template,
    frame: Frame,
    flags: u32,
}

fn reads_return_address(instruction: &Instruction, frame: Frame) -> bool {
    let base = match frame.base {
        Base::Sp => Register::RSP,
        Base::Bp => Register::RBP,
        _ => return false,
    };
    instruction.memory_base() == base
        && instruction.memory_index() == Register::None
        && instruction.memory_displacement64() as i64 == i64::from(frame.offset) - 8
        && !matches!(instruction.mnemonic(), Mnemonic::Lea | Mnemonic::Nop)
}

impl<'a> Pass<'a> {
    fn refuse(&self, decoded: &Decoded, what: &str) -> Result<()> {
        Err(Refusal::unknown(&self.of.elf.describe(decoded.start()), what))
    }

    fn run(&mut self) -> Result<()> {
        let code = self.of.code;
        let (range, start) = (code.units[self.unit].clone(), code.start_of(self.unit));
        // Only a call gets here. A jump arrives after this, with whatever frame the unit expects.
        self.out.mark(start, AT_ENTRY, 0);
        self.out.xor_return_address();

        for index in range.clone() {
            let decoded = &code.instructions[index];
            self.out.offsets.push(self.out.here());
            self.labels.place(Label::Own(index, 0), &self.out);
            match self.role {
                Role::Unwinder if index == range.start => {
                    self.out.hook(Hook::CatchUp, start, AT_ENTRY, 0);
                    self.out.hook(Hook::Reveal, start, AT_ENTRY, PINNED);
                }
                Role::Refused if index == range.start => {
                    self.out.hook(Hook::Refuse, start, AT_ENTRY, PINNED);
                }
                _ => {}
            }
            self.instruction(index, decoded)?;
        }

        let last = &code.instructions[range.end - 1];
        if !last.ends_flow() {
            self.out.mark(last.end(), self.frame, PINNED);
            match code.find(last.end()) {
                Some(_) => self.out.put_fixup(&[JMP], Fixup::Jump(last.end())),
                None => self.out.put(&UD2),
            }
        }
        for site in &self.sites {
            site.put_rest(&mut self.out, self.labels);
        }
        for &exit in self.of.inlines.exits.range(range.start + 1..range.end) {
            let address = code.instructions[exit].start();
            self.out.side_entrance(address, AT_ENTRY);
            self.labels.branch(&Opcodes::jump(), Label::Own(exit, 0), &mut self.out);
        }
        Ok(())
    }

    fn instruction(&mut self, index: usize, decoded: &Decoded) -> Result<()> {
        let instruction = &decoded.instruction;
        let described = match self.role {
            Role::Entry => Some(OUTERMOST),
            _ => self.of.unwind.frame_at(decoded.start()),
        };
        // The unwind data of clone() pauses at its system call, where the last row still holds.
        self.frame = described.unwrap_or(self.frame);
        let pinned = described.is_none() || self.role == Role::Unwinder;
        self.flags = if pinned { PINNED } else { 0 };
        self.out.mark(decoded.start(), self.frame, self.flags);

        if let Some(switch) = self.of.switches.at.get(&index).filter(|_| !pinned) {
            self.out.shortcut(switch);
            self.out.mark(decoded.start(), self.frame, self.flags);
        }

        let uses_gs = instruction.segment_prefix() == Register::GS;
        if !self.of.options.is_runtime && (uses_gs || instruction.mnemonic() == Mnemonic::Wrgsbase)
        {
            return self.refuse(decoded, "uses the GS register");
        }
        let calls = instruction.is_call_near() || instruction.is_call_near_indirect();
        if calls && described.is_none() && self.role != Role::Brief {
            return self.refuse(decoded, "has no unwind data");
        }

        if let Some(site) = self.site(index).filter(|_| !pinned) {
            site.put_usual(&mut self.out, self.labels);
            self.sites.push(site);
            return Ok(());
        }

        match instruction.flow_control() {
            _ if instruction.mnemonic() == Mnemonic::Syscall => self.system_call(decoded),
            _ if uses_gs => self.out.copy_from(decoded, 0),
            // The compiler's padding no longer aligns what follows it.
            _ if instruction.mnemonic() == Mnemonic::Nop => {
                let next = self.of.code.instructions.get(index + 1);
                if decoded.end().is_multiple_of(8) && next.is_some_and(|next| !next.is_padding()) {
                    self.out.align();
                }
            }
            FlowControl::Call if calls => {
                self.out.put_fixup(&[0xe8], Fixup::Call(instruction.near_branch_target() as u32));
            }
            FlowControl::IndirectCall | FlowControl::IndirectBranch => self.indirect(decoded)?,
            FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch => {
                self.branch(decoded);
            }
            FlowControl::XbeginXabortXend if instruction.mnemonic() == Mnemonic::Xbegin => {
                let target = instruction.near_branch_target() as u32;
                self.out.put_fixup(&[0xc7, 0xf8], Fixup::Jump(target));
            }
            FlowControl::Return if instruction.code() == Opcode::Retnq => {
                self.leave_unwinder(decoded);
                self.out.xor_return_address();
                self.out.put(decoded.bytes);
            }
            FlowControl::Return | FlowControl::Call => {
                return self.refuse(decoded, "has a far or unusual transfer of control");
            }
            FlowControl::Interrupt if instruction.mnemonic() == Mnemonic::Int => {
                return self.refuse(decoded, "makes a 32-bit system call");
            }
            _ if described.is_some_and(|frame| reads_return_address(instruction, frame)) => {
                self.return_address(decoded);
            }
            _ => self.out.copy_from(decoded, 0),
        }
        if calls {
            self.out.after_call(decoded.end(), self.frame, self.flags);
        }
        Ok(())
    }

    fn site(&self, call: usize) -> Option<Site<'a>> {
        let (code, frame) = (self.of.code, self.frame);
        let instruction =
            Some(&code.instructions[call].instruction).filter(|i| i.is_call_near())?;
        let inline = self.of.inlines.of.get(&(instruction.near_branch_target() as u32))?;
        Some(Site { code, inline, call, frame })
    }

    /// The hook makes the call, unless it leaves rcx set: a clone has to return to this place.
    fn system_call(&mut self, decoded: &Decoded) {
        if self.of.options.is_runtime {
            return self.out.put(decoded.bytes);
        }
        self.out.hook(Hook::Syscall, decoded.start(), self.frame, 0);
        self.out.put(&[0xe3, 0]); // jrcxz
        let after_jump = self.out.here();
        self.out.mark(decoded.start(), self.frame, PINNED);
        self.out.put(decoded.bytes);
        self.out.hook(Hook::AfterClone, decoded.end(), self.frame, self.flags);
        self.out.bytes[after_jump as usize - 1] = (self.out.here() - after_jump) as u8;
    }

    /// The program gets the address that it would have got without us.
    fn return_address(&mut self, decoded: &Decoded) {
        let instruction = &decoded.instruction;
        self.out.mark(decoded.start(), self.frame, PINNED);
        if instruction.code() == Opcode::Mov_r64_rm64 {
            let hook = if self.role == Role::Setjmp { Hook::Setjmp } else { Hook::Original };
            self.out.copy_from(decoded, 0);
            self.out.hook_on(hook, instruction.op0_register().number() as u8);
        } else {
            self.out.hook(Hook::Refuse, decoded.start(), self.frame, PINNED);
        }
    }

    fn leave_unwinder(&mut self, decoded: &Decoded) {
        if self.role == Role::Unwinder {
            self.out.hook(Hook::Conceal, decoded.start(), self.frame, PINNED);
        }
    }

    fn has_computed_gotos(&self) -> bool {
        let unit = &self.of.code.instructions[self.of.code.units[self.unit].clone()];
        let inside = unit[0].start() + 1..=unit[unit.len() - 1].end();
        self.of.targets.taken.range(inside).any(|&label| label < unit[unit.len() - 1].end())
    }

    /// At a call or a tail call through a pointer, r11 is free. At a computed goto it may not be.
    fn indirect(&mut self, decoded: &Decoded) -> Result<()> {
        let instruction = &decoded.instruction;
        let call = instruction.code() == Opcode::Call_rm64;
        if !call && instruction.code() != Opcode::Jmp_rm64 {
            return self.refuse(decoded, "has a far or unusual transfer of control");
        }
        if !call {
            self.leave_unwinder(decoded);
        }
        if instruction.op0_kind() == OpKind::Register {
            self.out.through_table(instruction.op0_register().number() as u8, call);
        } else if call || instruction.is_ip_rel_memory_operand() || !self.has_computed_gotos() {
            self.out.load_target(decoded);
            self.out.through_table(R11, call);
        } else if instruction.memory_base() == Register::RSP {
            return self.refuse(decoded, "has a computed goto through the stack");
        } else {
            self.out.mark(decoded.start(), self.frame, PINNED);
            self.out.jump_by_return(decoded);
        }
        Ok(())
    }

    fn branch(&mut self, decoded: &Decoded) {
        let (opcodes, address) = (Opcodes::of(decoded), decoded.instruction.near_branch_target());
        match self.of.code.find_branch_target(address as u32) {
            Some((unit, target, skipped)) if unit == self.unit => {
                self.labels.branch(&opcodes, Label::Own(target, skipped), &mut self.out);
            }
            _ => self.out.put_fixup(&opcodes.long, Fixup::Jump(address as u32)),
        }
    }
}

impl Translator<'_> {
    pub fn translate(&self, unit: usize) -> Result<Template> {
        let role = Role::of(self.elf.names_at(self.code.start_of(unit)));
        let labels = &mut Labels::default();
        loop {
            let (sites, frame) = Default::default();
            let out = Template { encrypts: self.options.encrypts, ..Template::default() };
            let mut pass = Pass { of: self, unit, role, labels, sites, out, frame, flags: 0 };
            pass.run()?;
            if pass.labels.link(&mut pass.out) {
                return Ok(pass.out);
            }
        }
    }
}
