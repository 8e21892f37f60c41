// SPDX-License-Identifier: GPL-2.0-only
//! The forms of DWARF's rules that compilers and hand-written assembly use to find a frame's end.

use gimli::{
    CfaRule, EhFrame, Encoding, Format, Operation, Register, RegisterRule, UnwindExpression,
    UnwindTableRow, X86_64,
};

use super::{Base, Frame, Slice, Via};

const ENCODING: Encoding = Encoding { address_size: 8, format: Format::Dwarf32, version: 4 };
/// By DWARF's number, the one that a register has in instructions
const NUMBERS: [u8; 16] = [0, 2, 1, 3, 6, 7, 5, 4, 8, 9, 10, 11, 12, 13, 14, 15];
const RBP: u8 = 5;

fn number(register: Register) -> Option<u8> {
    NUMBERS.get(usize::from(register.0)).copied()
}

fn operations<'a>(
    section: &EhFrame<Slice<'a>>,
    expression: UnwindExpression<usize>,
) -> Option<Vec<Operation<Slice<'a>>>> {
    let mut all = expression.get(section).ok()?.operations(ENCODING);
    std::iter::from_fn(|| all.next().transpose()).collect::<gimli::Result<_>>().ok()
}

/// A register and an offset, perhaps an index, a load, and perhaps an addend
fn loaded(operations: &[Operation<Slice>]) -> Option<(i64, Via)> {
    use Operation::{Deref, Mul, Plus, PlusConstant, RegisterOffset, UnsignedConstant};
    let [RegisterOffset { register, offset, .. }, ref rest @ ..] = *operations else { return None };
    let (index, rest) = match *rest {
        [
            RegisterOffset { register, offset: 0, .. },
            UnsignedConstant { value: 8 },
            Mul,
            Plus,
            ..,
        ] => (number(register).filter(|&index| index != 0)?, &rest[4..]),
        _ => (0, rest),
    };
    let addend = match *rest {
        [Deref { size: 8, .. }] => 0,
        [Deref { size: 8, .. }, PlusConstant { value }] => value.try_into().ok()?,
        _ => return None,
    };
    Some((offset, Via { register: number(register)?, index, addend, bp_from_sp: false }))
}

pub fn reduce(section: &EhFrame<Slice>, row: &UnwindTableRow<usize>) -> Option<Frame> {
    match row.register(X86_64::RA) {
        RegisterRule::Offset(-8) => {}
        RegisterRule::Undefined => return Some(Frame::new(Base::Outermost, 0, 0)),
        _ => return None,
    }
    let none = Via::default();
    let (base, offset, mut via) = match *row.cfa() {
        CfaRule::RegisterAndOffset { register: X86_64::RSP, offset } => (Base::Sp, offset, none),
        CfaRule::RegisterAndOffset { register: X86_64::RBP, offset } => (Base::Bp, offset, none),
        CfaRule::RegisterAndOffset { register, offset } => {
            (Base::Register, offset, Via { register: number(register)?, ..none })
        }
        CfaRule::Expression(expression) => match loaded(&operations(section, expression)?)? {
            (offset, via) if via == Via { register: RBP, ..none } => (Base::Stored, offset, none),
            (offset, via) => (Base::Loaded, offset, via),
        },
    };
    let saved_bp = match row.register(X86_64::RBP) {
        RegisterRule::Undefined | RegisterRule::SameValue => 0,
        RegisterRule::Offset(offset) => offset,
        RegisterRule::Expression(_) if base == Base::Stored => 0,
        RegisterRule::Expression(place) => match *operations(section, place)? {
            [Operation::RegisterOffset { register: X86_64::RSP, offset, .. }]
                if base == Base::Loaded =>
            {
                via.bp_from_sp = true;
                offset
            }
            _ => return None,
        },
        _ => return None,
    };
    Some(Frame { base, offset: offset.try_into().ok()?, saved_bp: saved_bp.try_into().ok()?, via })
}
