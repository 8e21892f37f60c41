// SPDX-License-Identifier: GPL-2.0-only
//! Turn one unit into code that can run anywhere. Most instructions are copied as they are.

pub mod live;
mod return_address;

use iced_x86::{Code as Opcode, FlowControl, Mnemonic, OpKind, Register};

use crate::abi::ROW_PINNED;
use crate::decode::{Code, Decoded, Idiom};
use crate::elf::Elf;
use crate::inline::Inlines;
use crate::labels::{Label, Labels, Opcodes};
use crate::refusal::{Refusal, Result};
use crate::role::Role;
use crate::site::Site;
use crate::switch::Switches;
use crate::template::{Branch, Fixup, Hook, JMP, R11, Stop, Template};
use crate::unwind::stacks::Stacks;
use crate::unwind::{AT_ENTRY, Base, Frame};
use live::Live;

const OUTERMOST: Frame = Frame::new(Base::Outermost, 0, 0);

#[derive(Clone, Copy, Hash)]
pub struct Options {
    /// Its system calls stay as they are, and it may use GS.
    pub is_runtime: bool,
    pub encrypts: bool,
}

pub struct Translator<'a> {
    pub elf: &'a Elf<'a>,
    pub code: &'a Code<'a>,
    /// By instruction
    pub frames: &'a [Option<Frame>],
    /// The compiler has written unwind data.
    pub is_mostly_described: bool,
    pub stacks: &'a Stacks,
    pub live: &'a Live,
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

impl<'a> Pass<'a> {
    fn refuse(&self, decoded: &Decoded, what: &str) -> Result<()> {
        Err(Refusal::unknown(&self.of.elf.describe(decoded.start()), what))
    }

    /// The thread cannot move during what follows, which holds a live address in an odd place.
    fn pin(&mut self, original: u32) -> &mut Template {
        self.out.mark(original, self.frame, ROW_PINNED);
        &mut self.out
    }

    /// The runtime names the byte before the place that it would return to.
    fn stop(&mut self, at: &Decoded, why: Stop) {
        self.pin(at.end()).stop(why);
    }

    fn run(&mut self) -> Result<()> {
        let code = self.of.code;
        let (range, start) = (code.units[self.unit].clone(), code.start_of(self.unit));
        // Only a call gets here. A jump arrives after this, with whatever frame the unit expects.
        self.out.mark(start, AT_ENTRY, 0);
        let takes_flags = self.of.options.encrypts
            && code.starts_function(range.start)
            && self.of.live.flags(range.start);
        if takes_flags {
            self.labels.branch(&Opcodes::jump(), Label::Entrance, &mut self.out);
            self.out.pad_entrance();
        } else {
            self.out.xor_return_address(false);
        }

        for index in range.clone() {
            let decoded = &code.instructions[index];
            self.out.offsets.push(self.out.here());
            self.labels.place(Label::Own(index, 0), &self.out);
            match self.role {
                Role::Unwinder if index == range.start => {
                    self.out.hook(Hook::CatchUp, false);
                    self.out.mark(start, AT_ENTRY, ROW_PINNED);
                    self.out.hook(Hook::Reveal, false);
                }
                Role::Refused if index == range.start => {
                    self.frame = AT_ENTRY;
                    self.stop(decoded, Stop::Stack);
                }
                _ if index == range.start && self.starts_switch() => {
                    self.out.hook(Hook::CatchUp, self.of.live.flags(index));
                }
                _ => {}
            }
            self.instruction(index, decoded)?;
        }

        let last = &code.instructions[range.end - 1];
        if !last.ends_flow() {
            self.out.mark(last.end(), self.frame, ROW_PINNED);
            // Where no code was found, this faults, and the runtime names the place.
            self.out.put_fixup(&[JMP], Fixup::Jump(last.end()));
        }
        for site in &self.sites {
            site.put_rest(&mut self.out, self.labels);
        }
        for &exit in self.of.inlines.exits.range(range.start + 1..range.end) {
            let address = code.instructions[exit].start();
            self.out.side_entrance(address, AT_ENTRY);
            self.labels.branch(&Opcodes::jump(), Label::Own(exit, 0), &mut self.out);
        }
        if takes_flags {
            self.labels.place(Label::Entrance, &self.out);
            self.out.mark(start, AT_ENTRY, 0);
            self.out.xor_return_address(true);
            self.labels.branch(&Opcodes::jump(), Label::Own(range.start, 0), &mut self.out);
        }
        Ok(())
    }

    fn instruction(&mut self, index: usize, decoded: &Decoded) -> Result<()> {
        let instruction = &decoded.instruction;
        let described = match self.role {
            Role::Entry => Some(OUTERMOST),
            // Once it is popped, the return address may be anywhere.
            _ => self.of.frames[index].map(|f| if f.is_popped() { Frame::default() } else { f }),
        };
        // The unwind data of clone() pauses at its system call, where the last row still holds.
        self.frame = described.unwrap_or(self.frame);
        let pinned = described.is_none() || self.role == Role::Unwinder;
        self.flags = if pinned { ROW_PINNED } else { 0 };
        self.out.mark(decoded.start(), self.frame, self.flags);

        if let Some(switch) = self.of.switches.at.get(&index).filter(|_| !pinned) {
            self.out.shortcut(switch);
        }

        let uses_gs = decoded.uses_gs();
        if uses_gs && !self.of.options.is_runtime {
            return self.refuse(decoded, "uses the GS register");
        }
        let calls = decoded.is_call();
        if calls && described.is_none() && self.is_lost() {
            let what = "has no unwind data, and a frame that cannot be followed";
            let next_step = "Compile it with -fasynchronous-unwind-tables, or describe it with .cfi directives.";
            return self.refuse(decoded, what).map_err(|refusal| Refusal { next_step, ..refusal });
        }

        if let Some(site) = self.site(index).filter(|_| !pinned) {
            site.put_usual(&mut self.out, self.labels);
            self.sites.push(site);
            self.leave_return_address(index);
            return Ok(());
        }

        match instruction.flow_control() {
            _ if instruction.mnemonic() == Mnemonic::Syscall => self.system_call(index, decoded),
            _ if decoded.idiom == Some(Idiom::OwnAddress) => self.out.push_address(decoded.end()),
            _ if uses_gs => self.out.copy_from(decoded, 0),
            _ if self.of.stacks.switches.contains(&index) => self.switch_stacks(decoded),
            _ if self.of.stacks.arrivals.contains(&index) => self.out.arrive(decoded),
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
            FlowControl::IndirectCall | FlowControl::IndirectBranch => {
                self.indirect(index, decoded)?
            }
            FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch => {
                self.branch(decoded);
            }
            FlowControl::XbeginXabortXend if instruction.mnemonic() == Mnemonic::Xbegin => {
                let target = instruction.near_branch_target() as u32;
                self.out.put_fixup(&[0xc7, 0xf8], Fixup::Jump(target));
            }
            FlowControl::Return if instruction.code() == Opcode::Retnq => {
                self.leave_unwinder(decoded);
                if self.frame.is_empty() {
                    self.out.mark(decoded.start(), AT_ENTRY, self.flags);
                }
                self.out.xor_return_address(self.of.live.flags(index));
                match decoded.idiom {
                    Some(_) => self.pin(decoded.start()).retpoline(None),
                    None => self.out.put(decoded.bytes),
                }
            }
            FlowControl::Return | FlowControl::Call => {
                return self.refuse(decoded, "has a far or unusual transfer of control");
            }
            FlowControl::Interrupt if instruction.mnemonic() == Mnemonic::Int => {
                return self.refuse(decoded, "makes a 32-bit system call");
            }
            _ if described.is_some() && self.touches_return_address(index) => {}
            _ => self.out.copy_from(decoded, 0),
        }
        if calls {
            self.out.after_call(decoded.end(), self.frame, self.flags);
            self.leave_return_address(index);
            if self.of.live.loses_flags(index) {
                self.stop(decoded, Stop::Flags);
            }
        }
        Ok(())
    }

    /// This is a function for certain, and none of its frames is known. Code that nothing leads to,
    /// or a constant that has been taken for code, is no reason to refuse a file. Nor is a library's
    /// own assembly, which is brief or never runs. The thread moves once it has left that.
    fn is_lost(&self) -> bool {
        let code = self.of.code;
        let family = &code.families[code.family_at(code.units[self.unit].start)];
        family.iter().map(|&unit| code.units[unit].start).any(|first| {
            let start = code.instructions[first].start();
            let is_assembly =
                self.of.is_mostly_described && !self.of.elf.functions.contains_key(&start);
            let is_doubted = is_assembly || code.presumed.contains(&start);
            code.starts_function(first) && !is_doubted && self.of.frames[first].is_none()
        })
    }

    /// This unit is the start of a function that switches stacks.
    fn starts_switch(&self) -> bool {
        let range = self.of.code.units[self.unit].clone();
        !self.of.options.is_runtime
            && self.of.code.starts_function(range.start)
            && self.of.stacks.switches.range(range).next().is_some()
    }

    /// The runtime is told the new stack pointer if that is in a register.
    fn switch_stacks(&mut self, decoded: &Decoded) {
        let source = Some(decoded.instruction.op1_register()).filter(|each| each.is_gpr64());
        self.pin(decoded.start())
            .hook_on(Hook::Leave, source.unwrap_or(Register::RSP).number() as u8);
        self.out.copy_from(decoded, 0);
    }

    fn site(&self, call: usize) -> Option<Site<'a>> {
        let (code, frame) = (self.of.code, self.frame);
        let instruction =
            Some(&code.instructions[call].instruction).filter(|i| i.is_call_near())?;
        let inline = self.of.inlines.of.get(&(instruction.near_branch_target() as u32))?;
        Some(Site { code, inline, call, frame })
    }

    /// The hook makes the call, unless it leaves rcx set: a clone has to return to this place.
    fn system_call(&mut self, index: usize, decoded: &Decoded) {
        if self.of.options.is_runtime {
            return self.out.put(decoded.bytes);
        }
        let keeps_flags = self.of.live.flags(index);
        self.out.mark(decoded.start(), self.frame, 0);
        self.out.hook(Hook::Syscall, keeps_flags);
        self.out.put(&[0xe3, 0]); // jrcxz
        let after_jump = self.out.here();
        self.pin(decoded.start()).put(decoded.bytes);
        self.out.mark(decoded.end(), self.frame, self.flags);
        self.out.hook(Hook::AfterClone, keeps_flags);
        self.out.bytes[after_jump as usize - 1] = (self.out.here() - after_jump) as u8;
    }

    fn leave_unwinder(&mut self, decoded: &Decoded) {
        if self.role == Role::Unwinder {
            self.pin(decoded.start()).hook(Hook::Conceal, false);
        }
    }

    /// A target in memory goes through r11, unless that is live.
    fn indirect(&mut self, index: usize, decoded: &Decoded) -> Result<()> {
        let instruction = &decoded.instruction;
        let call = instruction.code() == Opcode::Call_rm64;
        if !call && instruction.code() != Opcode::Jmp_rm64 {
            return self.refuse(decoded, "has a far or unusual transfer of control");
        }
        if !call {
            self.leave_unwinder(decoded);
        }
        let register = instruction.op0_register().number() as u8;
        if decoded.idiom.is_some() {
            // A thunk's unwind data knows nothing of the frame that has jumped to it.
            self.out.mark(decoded.start(), Frame::default(), ROW_PINNED);
            self.out.retpoline(Some(register));
        } else if instruction.op0_kind() == OpKind::Register {
            self.out.through_table(register, call);
        } else if let Some(how) = self.of.live.keeping_r11(index) {
            let on_stack = instruction.memory_base() == Register::RSP;
            if how == Branch::Call && on_stack && (instruction.memory_displacement64() as i64) < 0 {
                return self.refuse(decoded, "calls through its red zone");
            }
            self.pin(decoded.start()).branch_by_stack(decoded, how);
        } else {
            self.out.load_target(decoded, 0);
            self.out.through_table(R11, call);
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
        let role = self.code.role_at(self.code.start_of(unit));
        let labels = &mut Labels::default();
        loop {
            let (sites, frame) = Default::default();
            let out = Template::new(self.options.encrypts);
            let mut pass = Pass { of: self, unit, role, labels, sites, out, frame, flags: 0 };
            pass.run()?;
            if pass.labels.link(&mut pass.out) {
                return Ok(pass.out);
            }
        }
    }
}
