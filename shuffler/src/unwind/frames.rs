// SPDX-License-Identifier: GPL-2.0-only
//! The frame at each instruction. Unwind data leaves out what inline assembly pushes, and some
//! functions have none, so the stack pointer is followed through the code as well.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use iced_x86::{Code as Opcode, Instruction, Mnemonic, OpKind, Register};

use super::{AT_ENTRY, Base, Frame, Unwind};
use crate::decode::{Code, Decoded, Idiom, is_at_sp, writes};
use crate::targets::Targets;

/// What the instruction adds to the stack pointer, if that is a constant
pub fn sp_change(decoded: &Decoded) -> Option<i32> {
    let instruction = &decoded.instruction;
    let is_sp = |number| instruction.op_register(number).full_register() == Register::RSP;
    let changes_operand =
        (0..instruction.op_count()).any(is_sp) && writes(instruction, Register::RSP);
    match instruction.mnemonic() {
        Mnemonic::Leave | Mnemonic::Enter => return None,
        Mnemonic::Call => return Some(0),
        mnemonic if mnemonic == Mnemonic::Push || !changes_operand => {
            return Some(instruction.stack_pointer_increment());
        }
        _ if instruction.op0_register() != Register::RSP => return None,
        _ => {}
    }
    let constant = instruction.try_immediate(1).ok().map(|value| value as i32);
    let displacement = instruction.memory_displacement64() as i64;
    match instruction.mnemonic() {
        Mnemonic::Add => constant,
        Mnemonic::Sub => constant?.checked_neg(),
        Mnemonic::Lea if is_at_sp(instruction, displacement) => Some(displacement as i32),
        // Clang's hardening of loads ors it with 0, unless the processor has guessed wrong.
        Mnemonic::Or => Some(0),
        _ => None,
    }
}

/// For an Atom, Clang does so with lea.
fn copies_sp(instruction: &Instruction) -> bool {
    match instruction.mnemonic() {
        Mnemonic::Mov => instruction.op1_register() == Register::RSP,
        mnemonic => mnemonic == Mnemonic::Lea && is_at_sp(instruction, 0),
    }
}

/// The instructions that an indirect jump, an exception, or code with other unwind data leads to
fn entrances(
    code: &Code,
    unwind: &Unwind,
    targets: &Targets,
    described: &[Option<Frame>],
) -> BTreeSet<usize> {
    let crossing = |at: usize| code.target(at).filter(|&to| described[to] != described[at]);
    let pads = unwind.landing_pads.iter().filter_map(|&pad| code.index_of(pad));
    let labels = targets.labels.iter().flatten().copied();
    (0..described.len()).filter_map(crossing).chain(pads).chain(labels).collect()
}

/// Where the stack pointer moves and the unwind data stays the same, the data is out of date.
fn correct(
    code: &Code,
    described: &[Option<Frame>],
    entrances: &BTreeSet<usize>,
) -> Vec<Option<Frame>> {
    let (mut frames, mut seen) = (described.to_vec(), vec![false; described.len()]);
    let (mut waiting, mut doubtful) = (Vec::new(), Vec::new());
    // A call does return if what follows it has its frame, or if nothing else accounts for that.
    let returns = |seen: &[bool], frames: &[Option<Frame>], (next, frame): (usize, Frame)| {
        let mut onward = std::iter::successors(Some(next), |&at| code.next(at));
        let real = onward.find(|&at| !code.instructions[at].is_padding());
        real.is_some_and(|at| {
            if seen[at] { frames[at] == Some(frame) } else { !entrances.contains(&at) }
        })
    };
    for (first, frame) in described.iter().enumerate() {
        waiting.extend(frame.filter(|frame| frame.base == Base::Sp).map(|frame| (first, frame)));
        while let Some((at, frame)) = waiting.pop().or_else(|| {
            std::iter::from_fn(|| doubtful.pop()).find(|&guess| returns(&seen, &frames, guess))
        }) {
            if std::mem::replace(&mut seen[at], true) {
                continue;
            }
            frames[at] = Some(frame);
            let change = sp_change(&code.instructions[at]);
            let Some(offset) = change.and_then(|n| frame.offset.checked_sub(n)) else { continue };
            let instruction = &code.instructions[at].instruction;
            let saved_bp = match (instruction.mnemonic(), instruction.op0_register()) {
                (Mnemonic::Push, Register::RBP) if frame.saved_bp == 0 => {
                    (offset as i16).wrapping_neg()
                }
                (Mnemonic::Pop, Register::RBP) if -i32::from(frame.saved_bp) == frame.offset => 0,
                _ => frame.saved_bp,
            };
            let moved = Frame { offset, saved_bp, ..frame };
            let next = code.successors(at).filter(|&next| described[next] == described[at]);
            for next in next.filter(|&next| !code.starts_function(next)) {
                let list = if code.is_doubtful(at, next) { &mut doubtful } else { &mut waiting };
                list.push((next, moved));
            }
        }
    }
    frames
}

/// GCC keeps the frame's end in a register while it realigns the stack, and then stores it.
#[derive(Clone, Copy)]
enum Realigned {
    In(Register),
    /// With the distance from rbp to the stack pointer
    Framed(Register, i32),
    /// At this distance from rbp
    Stored(Register, i32),
}

/// The distances from the two registers to the frame's end, where they are known
#[derive(Clone, Copy)]
struct State {
    sp: Option<i32>,
    bp: Option<i32>,
    saved_bp: i16,
    realigned: Option<Realigned>,
    /// Another register that has been set from the stack pointer, and its distance
    copy: Option<(Register, i32)>,
}

impl State {
    const AT_ENTRY: Self =
        Self { sp: Some(AT_ENTRY.offset), bp: None, saved_bp: 0, realigned: None, copy: None };

    fn frame(self) -> Frame {
        let (base, offset) = match (self.realigned, self.bp, self.sp) {
            (Some(Realigned::Stored(_, offset)), ..) => (Base::Stored, offset),
            (None, Some(offset), _) => (Base::Bp, offset),
            (None, None, Some(offset)) => (Base::Sp, offset),
            (None, None, None) if self.copy.is_some_and(|copy| copy.0 == Register::RBP) => {
                (Base::Bp, self.copy.map_or(0, |copy| copy.1))
            }
            _ => return Frame::default(),
        };
        Frame::new(base, offset, self.saved_bp)
    }

    fn after_realigned(self, was: Realigned, decoded: &Decoded) -> Option<Self> {
        use Realigned::{Framed, In, Stored};
        use Register::{RBP, RSP};
        let instruction = &decoded.instruction;
        let (base, distance) =
            (instruction.memory_base(), instruction.memory_displacement64() as i32);
        let operands = (instruction.op0_register(), instruction.op1_register());
        let realigned = Some(match (was, instruction.mnemonic(), operands) {
            (In(end), _, (RBP, _)) if copies_sp(instruction) => Framed(end, 0),
            (In(end), Mnemonic::Lea, (RSP, _)) if base == end => {
                return Some(Self { sp: distance.checked_neg(), ..Self::AT_ENTRY });
            }
            (Framed(end, at), Mnemonic::Push, (pushed, _)) if pushed == end => {
                Stored(end, at.checked_sub(8)?)
            }
            (Framed(end, at), Mnemonic::Mov, (_, stored))
                if stored == end && is_at_sp(instruction, distance.into()) =>
            {
                Stored(end, at.checked_add(distance)?)
            }
            (Framed(end, _), Mnemonic::Mov, (_, stored)) if stored == end && base == RBP => {
                Stored(end, distance)
            }
            (Framed(end, at), ..) => Framed(end, at.checked_add(sp_change(decoded)?)?),
            (Stored(end, _), ..) if writes(instruction, RBP) => In(end),
            _ => was,
        });
        Some(Self { realigned, ..self })
    }

    /// The distance from the instruction's memory operand to the frame's end
    fn below(self, instruction: &Instruction) -> Option<i32> {
        let base = match (instruction.memory_base(), instruction.memory_index()) {
            (Register::RSP, Register::None) => self.sp,
            (Register::RBP, Register::None) => self.bp,
            _ => None,
        };
        base?.checked_sub(instruction.memory_displacement64() as i32)
    }

    /// For small code, GCC takes arguments off the stack by such a copy. Assembly realigns it so.
    fn after(self, decoded: &Decoded) -> Option<Self> {
        let instruction = &decoded.instruction;
        let (to, from) = (instruction.op0_register(), instruction.op1_register());
        let is_kept = matches!(to, Register::RBX | Register::RBP)
            || (Register::R12..=Register::R15).contains(&to);
        let mut next = self.after_usual(decoded)?;
        let distance = match instruction.mnemonic() {
            Mnemonic::Mov if from == Register::RSP => self.sp,
            Mnemonic::Lea if instruction.memory_base() == Register::RSP => self.below(instruction),
            _ => None,
        };
        let unchanged = self.copy.filter(|&(register, _)| !writes(instruction, register));
        next.copy = distance.filter(|_| is_kept).map(|distance| (to, distance)).or(unchanged);
        if let Some((register, distance)) = self.copy
            && to == Register::RSP
        {
            let added = instruction.memory_displacement64() as i32;
            next.sp = next.sp.or(match (instruction.mnemonic(), instruction.memory_index()) {
                (Mnemonic::Mov, _) if from == register => Some(distance),
                (Mnemonic::Lea, Register::None) if instruction.memory_base() == register => {
                    distance.checked_sub(added)
                }
                _ => None,
            });
        }
        Some(next)
    }

    fn after_usual(self, decoded: &Decoded) -> Option<Self> {
        use Register::{RBP, RSP};
        let instruction = &decoded.instruction;
        if let Some(was) = self.realigned {
            return self.after_realigned(was, decoded);
        }
        let sp = sp_change(decoded).and_then(|change| self.sp?.checked_sub(change));
        let slot = |distance: Option<i32>| i16::try_from(distance?).ok()?.checked_neg();
        let restored = |sp| Self { sp, ..Self::AT_ENTRY };
        let is_saved = self.saved_bp != 0;
        let operands = (instruction.op0_register(), instruction.op1_register());
        Some(match (instruction.mnemonic(), operands) {
            // It copies the return address.
            (Mnemonic::Push, _)
                if self.frame().base == Base::Unknown
                    && instruction.memory_displacement64() as i64 == -8 =>
            {
                Self { realigned: Some(Realigned::In(instruction.memory_base())), ..self }
            }
            (Mnemonic::Push, (RBP, _)) if !is_saved => Self { sp, saved_bp: slot(sp)?, ..self },
            (Mnemonic::Mov, (_, RBP)) if !is_saved && instruction.op0_kind() == OpKind::Memory => {
                Self { saved_bp: slot(self.below(instruction))?, ..self }
            }
            (Mnemonic::Pop, (RBP, _)) if slot(self.sp) == Some(self.saved_bp) => restored(sp),
            (Mnemonic::Leave, _) | (Mnemonic::Pop, (RBP, _))
                if slot(self.bp) == Some(self.saved_bp) =>
            {
                restored(self.bp?.checked_sub(8))
            }
            (Mnemonic::Mov, (RBP, _)) if slot(self.below(instruction)) == Some(self.saved_bp) => {
                restored(sp)
            }
            // At any other time, it only points to a variable.
            (Mnemonic::Mov | Mnemonic::Lea, (RBP, _))
                if copies_sp(instruction) && slot(self.sp) == Some(self.saved_bp) =>
            {
                Self { bp: self.sp, ..self }
            }
            (Mnemonic::Mov, (RSP, RBP)) => Self { sp: self.bp, ..self },
            (Mnemonic::Lea, (RSP, _)) => Self { sp: self.below(instruction), ..self },
            _ if writes(instruction, RBP) => Self { sp, bp: None, ..self },
            _ => Self { sp, ..self },
        })
    }
}

/// Follow a family's code that has no unwind data. None if its frames cannot be told.
fn infer(
    code: &Code,
    targets: &Targets,
    family: usize,
    frames: &[Option<Frame>],
    found: &mut Vec<(usize, Frame)>,
) -> Option<()> {
    let units = &code.families[family];
    let starts = units.iter().map(|&unit| code.units[unit].start);
    let (entries, mut parts): (Vec<usize>, Vec<usize>) =
        starts.filter(|&at| frames[at].is_none()).partition(|&at| code.starts_function(at));
    // A part that nothing is seen to lead to can only be called through a pointer.
    parts.reverse();
    let mut sure: Vec<_> = entries.into_iter().map(|at| (at, State::AT_ENTRY)).collect();
    // In falling order of trust. A jump from an empty frame may be a tail call.
    let mut guesses = [(); 5].map(|()| VecDeque::new());
    let [cases, returns, leaf_cases, labels, leaf_labels] = [0, 1, 2, 3, 4];
    let mut seen = BTreeMap::new();

    loop {
        let is_sure = !sure.is_empty();
        let next = sure.pop().or_else(|| guesses.iter_mut().find_map(VecDeque::pop_front));
        let Some((at, state)) = next.or_else(|| Some((parts.pop()?, State::AT_ENTRY))) else {
            found.extend(seen);
            return Some(());
        };
        if frames[at].is_some() || code.family_at(at) != family {
            continue;
        }
        if let Some(&known) = seen.get(&at) {
            (!is_sure || known == state.frame()).then_some(())?;
            continue;
        }
        let (decoded, frame) = (&code.instructions[at], state.frame());
        seen.insert(at, frame);
        if decoded.instruction.code() == Opcode::Retnq {
            (frame == AT_ENTRY).then_some(())?;
        } else if decoded.is_call() {
            (frame.base != Base::Unknown).then_some(())?;
        } else if code.jumps_indirectly(at)
            && !(decoded.idiom.is_some() && code.starts_function(at))
            && !frame.is_popped()
        {
            let (cases, labels) =
                if frame.is_empty() { (leaf_cases, leaf_labels) } else { (cases, labels) };
            guesses[cases].extend(targets.likely_cases(code, at).iter().map(|&case| (case, state)));
            if guesses[labels].is_empty() {
                guesses[labels].extend(targets.labels[family].iter().map(|&label| (label, state)));
            }
        }
        let after = state.after(decoded)?;
        // A path that never runs may lead off the end, into the next function.
        let onward = code.next(at).filter(|&next| !code.starts_function(next));
        for next in onward.into_iter().chain(code.target(at)) {
            if code.is_doubtful(at, next) {
                guesses[returns].push_back((next, after));
            } else if !is_sure && decoded.is_padding() {
                // To pass padding makes a guess no surer.
                guesses[returns].push_front((next, after));
            } else {
                sure.push((next, after));
            }
        }
    }
}

pub fn find(code: &Code, unwind: &Unwind, targets: &Targets) -> Vec<Option<Frame>> {
    let described: Vec<_> = code.instructions.iter().map(|i| unwind.frame_at(i.start())).collect();
    let entrances = entrances(code, unwind, targets, &described);
    let (mut frames, mut found) = (correct(code, &described, &entrances), Vec::new());
    // After a retpoline of its own, GCC describes the rest of a function wrongly.
    let mut trusted = frames.clone();
    for units in &code.families {
        let members = || units.iter().flat_map(|&unit| code.units[unit].clone());
        if members().any(|at| code.instructions[at].idiom == Some(Idiom::Retpoline)) {
            members().for_each(|at| trusted[at] = None);
        }
    }
    for family in 0..code.families.len() {
        infer(code, targets, family, &trusted, &mut found);
    }
    for (at, frame) in found {
        frames[at] = Some(frame);
    }
    frames
}
