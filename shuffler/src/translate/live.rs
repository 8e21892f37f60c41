// SPDX-License-Identifier: GPL-2.0-only
//! Where the flags and r11 are live. The ABI says that neither outlasts a call, and the code that
//! is put in changes both. But assembly has conventions of its own, GCC knows which registers a
//! callee leaves alone, and a computed goto is no call at all.

mod step;

use std::collections::{BTreeMap, BTreeSet};

use iced_x86::{Code as Opcode, InstructionInfoFactory, Mnemonic, Register};
use object::elf::R_X86_64_TLSDESC;
use object::{Object, ObjectSymbol, RelocationFlags};

use crate::decode::{Code, reads};
use crate::elf::Elf;
use crate::refusal::{Refusal, Result};
use crate::targets::Targets;
use crate::template::Branch;
use crate::unwind::Frame;
use step::{Step, jump_step, passes_r11, plain_step, takes_r11};

type Set = u16;

/// The six arithmetic flags, as iced numbers them
const FLAGS: Set = 0x3f;
/// Some flag may be read. That is a reason to keep them, and none to stop the program.
const PERHAPS: Set = 0x40;
const R11_BYTE: Set = 0x80;
const R11: Set = R11_BYTE | 0x100;
/// Nothing writes this, so it reaches every return.
const RETURNS: Set = 0x200;
/// A caller certainly counts on r11. Only this is believed of a call that the ABI covers.
const R11_WANTED: Set = 0x400;
const ALL: Set = FLAGS | PERHAPS | R11 | RETURNS;

fn weakened(set: Set) -> Set {
    if set & FLAGS == 0 { set } else { set & !FLAGS | PERHAPS }
}

/// What happens from an instruction until its function returns
#[derive(Clone, Copy, Default, PartialEq)]
struct Summary {
    /// Read before it is written
    read: Set,
    /// Perhaps left as it is
    kept: Set,
    /// The flags that may come back from code that is not known, and r11 if it may be changed
    foreign: Set,
}

impl Summary {
    const RETURN: Self = Self { read: 0, kept: ALL, foreign: 0 };

    fn or(self, other: Self) -> Self {
        let Self { read, kept, foreign } = other;
        Self { read: self.read | read, kept: self.kept | kept, foreign: self.foreign | foreign }
    }

    fn then(self, next: Self) -> Self {
        let later = if self.kept & RETURNS == 0 { 0 } else { next.foreign };
        Self {
            read: self.read | self.kept & next.read,
            kept: self.kept & next.kept,
            foreign: self.foreign & next.kept | later,
        }
    }
}

/// Its nodes are the instructions, and then one for the labels of each family.
#[derive(Default)]
struct Graph {
    steps: Vec<Step>,
    /// The calls and tail calls that have an argument in r11
    with_r11: BTreeSet<usize>,
    /// The indirect branches that find their target by it
    by_r11: BTreeSet<usize>,
    /// Where each node's part of `successors` starts
    first: Vec<u32>,
    successors: Vec<u32>,
}

impl Graph {
    fn new(elf: &Elf, code: &Code, targets: &Targets, frames: &[Option<Frame>]) -> Self {
        let mut graph = Self { first: vec![0], ..Self::default() };
        let mut taken =
            targets.taken.intersection(&code.functions).filter_map(|&at| code.index_of(at));
        let any_takes_r11 = taken.any(|entry| takes_r11(code, entry));
        let mut factory = InstructionInfoFactory::new();
        for (index, decoded) in code.instructions.iter().enumerate() {
            let instruction = &decoded.instruction;
            let callee = || code.index_of(instruction.near_branch_target() as u32);
            // Padding between units never runs.
            let family = Some(code.family_at(index)).filter(|&family| family < code.families.len());
            let step = match instruction.code() {
                _ if family.is_none() => Step::Plain { read: 0, written: 0 },
                Opcode::Retnq => Step::Return,
                Opcode::Call_rel32_64 => {
                    callee().map_or(Step::UnknownCall, |at| Step::Call(at as u32))
                }
                Opcode::Call_rm64 => Step::UnknownCall,
                Opcode::Jmp_rm64 => jump_step(elf, code, targets, index, frames[index]),
                _ => plain_step(instruction, &mut factory),
            };
            if match step {
                Step::Call(callee) => takes_r11(code, callee as usize) || passes_r11(code, index),
                Step::UnknownCall | Step::Jump { leaves: true, .. } => {
                    any_takes_r11 || passes_r11(code, index)
                }
                _ => false,
            } {
                graph.with_r11.insert(index);
            }
            if matches!(step, Step::UnknownCall | Step::Jump { .. })
                && reads(instruction, Register::R11)
            {
                graph.by_r11.insert(index);
            }
            let stays = match step {
                Step::Jump { stays, .. } => stays,
                _ => code.jumps_indirectly(index),
            };
            let labels = family.filter(|_| stays).map(|family| code.instructions.len() + family);
            graph.add(step, code.successors(index).chain(labels));
        }
        for labels in &targets.labels {
            graph.add(Step::Labels, labels.iter().copied());
        }
        graph
    }

    fn add(&mut self, step: Step, successors: impl Iterator<Item = usize>) {
        self.steps.push(step);
        self.successors.extend(successors.map(|node| node as u32));
        self.first.push(self.successors.len() as u32);
    }

    fn after(&self, node: usize) -> impl Iterator<Item = usize> {
        let range = self.first[node] as usize..self.first[node + 1] as usize;
        self.successors[range].iter().map(|&next| next as usize)
    }

    fn callee(&self, node: usize) -> Option<usize> {
        if let Step::Call(callee) = self.steps[node] { Some(callee as usize) } else { None }
    }

    fn arguments(&self, node: usize) -> Set {
        if self.with_r11.contains(&node) { R11 } else { 0 }
    }

    fn next(&self, node: usize, summaries: &[Summary]) -> Summary {
        self.after(node).fold(Summary::default(), |all, next| all.or(summaries[next]))
    }

    /// `taken` is what a function that is called through a pointer may read.
    fn summarize(&self, summaries: &mut [Summary], taken: Set) {
        let nodes = 0..self.steps.len();
        let inputs =
            |node| self.after(node).chain(self.callee(node)).map(move |input| (input, node));
        let mut users: Vec<(usize, usize)> =
            nodes.clone().flat_map(inputs).filter(|&(input, node)| input != node + 1).collect();
        users.sort_unstable();
        let unknown = |node| Summary {
            read: taken | self.arguments(node),
            kept: R11 | RETURNS,
            foreign: FLAGS,
        };
        let (mut waiting, mut queued): (Vec<usize>, _) =
            (nodes.collect(), vec![true; summaries.len()]);
        while let Some(node) = waiting.pop() {
            queued[node] = false;
            let next = self.next(node, summaries);
            let own =
                |read, written: Set| Summary { read, kept: ALL & !written, foreign: written & R11 };
            let mut summary = match self.steps[node] {
                Step::Plain { read, written } => own(read, written).then(next),
                Step::Counted { read, written } => {
                    let summary = own(read, written).then(next);
                    let read = summary.read | weakened(next.read & (FLAGS | PERHAPS));
                    Summary { read, kept: summary.kept | next.kept & PERHAPS, ..summary }
                }
                Step::Return => Summary::RETURN,
                Step::Call(callee) => {
                    let callee = summaries[callee as usize];
                    Summary { read: callee.read & !R11 | self.arguments(node), ..callee }.then(next)
                }
                Step::UnknownCall => unknown(node).then(next),
                Step::Jump { leaves: true, .. } => next.or(unknown(node)),
                Step::Jump { .. } => next,
                // Some of them are only guesses.
                Step::Labels => Summary { read: weakened(next.read), ..next },
            };
            if self.by_r11.contains(&node) {
                summary.read |= R11;
            }
            if summary != summaries[node] {
                summaries[node] = summary;
                let far = users[users.partition_point(|user| user.0 < node)..].iter();
                let far = far.take_while(|user| user.0 == node).map(|user| user.1);
                let all = far.chain(node.checked_sub(1));
                waiting.extend(all.filter(|&user| !std::mem::replace(&mut queued[user], true)));
            }
        }
    }

    /// For each node, whether every path to it has put something in r11 that is still there
    fn has_r11(&self, code: &Code, summaries: &[Summary]) -> Vec<bool> {
        let entries = code.functions.iter().filter_map(|&at| code.index_of(at));
        let mut waiting: Vec<usize> = entries.filter(|&at| !takes_r11(code, at)).collect();
        for (node, decoded) in code.instructions.iter().enumerate() {
            let changes = self.callee(node).is_some_and(|at| summaries[at].foreign & R11 != 0);
            if changes || decoded.instruction.mnemonic() == Mnemonic::Syscall {
                waiting.extend(self.after(node));
            }
        }
        let mut has = vec![true; self.steps.len()];
        while let Some(node) = waiting.pop() {
            let sets = matches!(self.steps[node],
                Step::Plain { written, .. } | Step::Counted { written, .. } if written & R11 != 0);
            if std::mem::take(&mut has[node]) && !sets {
                waiting.extend(self.after(node));
            }
        }
        has
    }

    /// This call or tail call passes something in r11, or has to leave it as it is.
    fn wants_r11(&self, node: usize, summaries: &[Summary], has_r11: bool, demand: Set) -> bool {
        let next = match self.steps[node] {
            Step::Jump { .. } => Summary::RETURN,
            _ => self.next(node, summaries),
        };
        let survives = self.callee(node).is_none_or(|at| summaries[at].foreign & R11 == 0);
        let by_caller = next.kept & R11 != 0 && demand & R11_WANTED != 0;
        self.with_r11.contains(&node) || survives && (by_caller || has_r11 && next.read & R11 != 0)
    }

    /// For each node, what is read after its function has returned
    fn demands(&self, summaries: &[Summary], has_r11: &[bool]) -> Vec<Set> {
        let mut demands = vec![0; self.steps.len()];
        let mut waiting: Vec<usize> =
            (0..demands.len()).filter(|&n| self.callee(n).is_some()).collect();
        while let Some(node) = waiting.pop() {
            let demand = demands[node];
            let callee = self.callee(node).map(|at| {
                let wanted = self.wants_r11(node, summaries, has_r11[node], demand);
                let wanted = if wanted { R11_WANTED } else { 0 };
                (at, live(self.next(node, summaries), demand) | wanted)
            });
            for (next, demand) in self.after(node).map(|next| (next, demand)).chain(callee) {
                if demand & !demands[next] != 0 {
                    demands[next] |= demand;
                    waiting.push(next);
                }
            }
        }
        demands
    }
}

fn live(summary: Summary, demand: Set) -> Set {
    summary.read | summary.kept & (demand | weakened(demand))
}

pub struct Live {
    /// Before each instruction
    before: Vec<Set>,
    keeping_r11: BTreeMap<usize, Branch>,
    losing_flags: Vec<usize>,
}

impl Live {
    pub fn find(
        elf: &Elf,
        code: &Code,
        targets: &Targets,
        frames: &[Option<Frame>],
    ) -> Result<Self> {
        let graph = Graph::new(elf, code, targets, frames);
        let mut summaries = vec![Summary::default(); graph.steps.len()];
        let read_at =
            |summaries: &[Summary], at: u32| code.index_of(at).map_or(0, |i| summaries[i].read);
        graph.summarize(&mut summaries, 0);
        let functions = targets.taken.intersection(&code.functions);
        let taken = weakened(functions.fold(0, |all, &at| all | read_at(&summaries, at)) & FLAGS);
        if taken != 0 {
            graph.summarize(&mut summaries, taken);
        }
        // The PLT of another file would not know to keep them.
        let exported = elf.file.dynamic_symbols().filter_map(|s| u32::try_from(s.address()).ok());
        let mut exported = exported.filter(|at| code.functions.contains(at));
        if let Some(at) = exported.find(|&at| read_at(&summaries, at) & FLAGS != 0) {
            let what = "is exported, and takes an argument in the flags";
            return Err(Refusal::unknown(&elf.describe(at), what));
        }

        let has_r11 = graph.has_r11(code, &summaries);
        let demands = graph.demands(&summaries, &has_r11);
        let descriptor = RelocationFlags::Elf { r_type: R_X86_64_TLSDESC };
        let mut relocations = elf.file.dynamic_relocations().into_iter().flatten();
        let has_descriptors = relocations.any(|(_, each)| each.flags() == descriptor);
        let before: Vec<Set> = summaries.iter().zip(&demands).map(|(&s, &d)| live(s, d)).collect();
        let (mut keeping_r11, mut losing_flags) = (BTreeMap::new(), Vec::new());
        for (node, &step) in graph.steps.iter().enumerate() {
            let (how, foreign) = match step {
                Step::Call(callee) => (None, summaries[callee as usize].foreign),
                Step::UnknownCall => (Some(Branch::Call), FLAGS),
                Step::Jump { stays: true, .. } => (Some(Branch::Goto), 0),
                Step::Jump { .. } => (Some(Branch::TailCall), 0),
                _ => continue,
            };
            // A call of a TLS descriptor keeps every register but rax.
            let is_outside_abi = how == Some(Branch::Goto)
                || has_descriptors && code.instructions[node].bytes == [0xff, 0x10];
            let next = graph.next(node, &summaries);
            if is_outside_abi && live(next, demands[node]) & R11 != 0
                || graph.wants_r11(node, &summaries, has_r11[node], demands[node])
            {
                keeping_r11.extend(how.map(|how| (node, how)));
            }
            if next.read & foreign & FLAGS != 0 {
                losing_flags.push(node);
            }
        }
        Ok(Self { before, keeping_r11, losing_flags })
    }

    /// Before this instruction. At a return, they are the caller's.
    pub fn flags(&self, index: usize) -> bool {
        self.before[index] & (FLAGS | PERHAPS) != 0
    }

    /// For a branch through memory, if r11 is live
    pub fn keeping_r11(&self, index: usize) -> Option<Branch> {
        self.keeping_r11.get(&index).copied()
    }

    /// After this call, flags are read that come from a callee which cannot know that.
    pub fn loses_flags(&self, call: usize) -> bool {
        self.losing_flags.binary_search(&call).is_ok()
    }
}
