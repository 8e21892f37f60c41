// SPDX-License-Identifier: GPL-2.0-only
//! Write a copy that inline.rs has chosen. Its usual way takes the call's place, and the rest goes
//! after the caller's code.

use iced_x86::{Code as Opcode, FlowControl, Mnemonic};

use crate::decode::Code;
use crate::inline::Inline;
use crate::labels::{Label, Labels, Opcodes};
use crate::template::{Fixup, Template};
use crate::unwind::Frame;

pub struct Site<'a> {
    pub code: &'a Code<'a>,
    pub inline: &'a Inline,
    pub call: usize,
    /// The caller's, which the copy leaves as it is
    pub frame: Frame,
}

impl Site<'_> {
    fn label(&self, index: usize) -> Label {
        match self.code.instructions[index].instruction.code() {
            Opcode::Retnq => Label::After { call: self.call },
            _ => Label::Inlined { call: self.call, index },
        }
    }

    fn return_address(&self) -> u32 {
        self.code.instructions[self.call].end()
    }

    fn put(&self, index: usize, out: &mut Template, labels: &mut Labels) {
        let decoded = &self.code.instructions[index];
        let instruction = &decoded.instruction;
        labels.place(Label::Inlined { call: self.call, index }, out);
        out.mark_inlined(decoded.start(), self.frame, self.return_address());
        match instruction.flow_control() {
            FlowControl::Next if instruction.mnemonic() == Mnemonic::Nop => {}
            FlowControl::Next => out.copy_from(decoded, 0),
            FlowControl::Return => labels.branch(&Opcodes::jump(), self.label(index), out),
            _ => {
                let target = self.code.index_of(instruction.near_branch_target() as u32);
                let target = target.expect("inline.rs has found it");
                labels.branch(&Opcodes::of(decoded), self.label(target), out);
            }
        }
    }

    pub fn put_usual(&self, out: &mut Template, labels: &mut Labels) {
        for index in self.inline.usual.clone() {
            self.put(index, out, labels);
        }
        labels.place(Label::After { call: self.call }, out);
    }

    pub fn put_rest(&self, out: &mut Template, labels: &mut Labels) {
        let others = &self.inline.others;
        for &index in others {
            self.put(index, out, labels);
            if !self.code.instructions[index].ends_flow() && !others.contains(&(index + 1)) {
                labels.branch(&Opcodes::jump(), self.label(index + 1), out);
            }
        }
        for &index in &self.inline.exits {
            labels.place(self.label(index), out);
            out.mark(self.code.instructions[self.call].start(), self.frame, 0);
            out.put_fixup(&[0xe8], Fixup::Call(self.code.instructions[index].start()));
            self.put_return_site(out, labels);
        }
        // A signal handler may lead out of the copy too; see runtime/signals.c.
        if self.inline.exits.is_empty() {
            self.put_return_site(out, labels);
        }
    }

    fn put_return_site(&self, out: &mut Template, labels: &mut Labels) {
        out.after_call(self.return_address(), self.frame, 0);
        labels.branch(&Opcodes::jump(), Label::After { call: self.call }, out);
    }
}
