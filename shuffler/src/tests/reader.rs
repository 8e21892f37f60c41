// SPDX-License-Identifier: GPL-2.0-only
//! Read a plan as the runtime does, and check all that the runtime takes on trust.

use std::collections::BTreeSet;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, OpKind, Register};
use object::pod::{self, Pod};

use crate::abi::{self, Entry, Fixup, Row, SwitchCase, Unit};

pub struct Plan<'a> {
    pub header: &'a abi::Plan,
    pub units: &'a [Unit],
    fixups: &'a [Fixup],
    rows: &'a [Row],
    pub entries: &'a [Entry],
    pub cases: &'a [SwitchCase],
    text: &'a [u8],
}

fn take<'a, T: Pod>(bytes: &mut &'a [u8], count: u32) -> &'a [T] {
    let items;
    (items, *bytes) = pod::slice_from_bytes(bytes, count as usize).unwrap();
    items
}

impl<'a> Plan<'a> {
    pub fn read(mut bytes: &'a [u8]) -> Self {
        let header: &abi::Plan = &take(&mut bytes, 1)[0];
        Self {
            header,
            units: take(&mut bytes, header.units + 1),
            fixups: take(&mut bytes, header.fixups),
            rows: take(&mut bytes, header.rows),
            entries: take(&mut bytes, header.entries),
            cases: take(&mut bytes, header.cases),
            text: bytes,
        }
    }

    fn part<T>(&self, all: &'a [T], unit: u32, first: fn(&Unit) -> u32) -> &'a [T] {
        let [start, end] = [unit, unit + 1].map(|at| first(&self.units[at as usize]) as usize);
        &all[start..end]
    }

    pub fn fixups(&self, unit: u32) -> &'a [Fixup] {
        self.part(self.fixups, unit, |unit| unit.first_fixup)
    }

    pub fn rows(&self, unit: u32) -> &'a [Row] {
        self.part(self.rows, unit, |unit| unit.first_row)
    }

    /// Their addresses are offsets in the unit. The padding is among them.
    pub fn instructions(&self, unit: u32) -> Vec<Instruction> {
        let bytes = self.part(self.text, unit, |unit| unit.code);
        Decoder::new(64, bytes, DecoderOptions::NONE).into_iter().collect()
    }

    pub fn instruction_at(&self, unit: u32, offset: u32) -> Instruction {
        self.instructions(unit).into_iter().find(|each| each.ip32() == offset).unwrap()
    }

    pub fn unit_at(&self, original: u32) -> u32 {
        self.units.iter().position(|unit| unit.original == original).unwrap() as u32
    }

    pub fn row_at(&self, unit: u32, offset: u32) -> &'a Row {
        self.rows(unit).iter().rfind(|row| row.offset <= offset).unwrap()
    }

    pub fn fixup_in(&self, unit: u32, instruction: &Instruction) -> Option<&'a Fixup> {
        let all = self.fixups(unit);
        let next = all.get(all.partition_point(|fixup| fixup.at < instruction.ip32()));
        next.filter(|fixup| fixup.at + 4 <= instruction.next_ip32())
    }

    pub fn check(&self) {
        let (header, last) = (self.header, self.units.last().unwrap());
        assert_eq!(header.magic.to_le_bytes(), *b"shuf");
        assert!(header.alignment.is_power_of_two() && header.alignment >= 4096);
        assert_eq!(last.code as usize, self.text.len());
        assert_eq!((last.first_fixup, last.first_row), (header.fixups, header.rows));
        assert!(self.units.is_sorted_by(|a, b| a.original < b.original && a.code < b.code));
        assert!(self.units.iter().all(|unit| unit.code % 16 == 0 && unit.original <= header.span));
        assert!(self.entries.is_sorted_by(|a, b| a.original < b.original));
        assert!(self.entries.iter().all(|entry| entry.original < header.span));
        assert!(8 * header.cases <= header.span);

        let (mut starts, mut targets) = (BTreeSet::new(), Vec::new());
        for unit in 0..header.units {
            let instructions = self.instructions(unit);
            self.check_unit(unit, &instructions);
            for each in &instructions {
                starts.insert((unit, each.ip32()));
                starts.extend(each.has_lock_prefix().then_some((unit, each.ip32() + 1)));
                if each.op0_kind() == OpKind::NearBranch64 && self.fixup_in(unit, each).is_none() {
                    targets.push((unit, each.near_branch_target() as u32));
                }
            }
        }
        let branches = self.fixups.iter().filter(|fixup| fixup.unit < abi::FIXUP_ADDRESS);
        targets.extend(branches.map(|fixup| (fixup.unit, fixup.offset)));
        targets.extend(self.entries.iter().map(|entry| (entry.unit, entry.offset)));
        let cases = self.cases.iter().filter(|case| case.unit != abi::NO_UNIT);
        targets.extend(cases.map(|case| (case.unit, case.offset)));
        assert_eq!(targets.iter().find(|target| !starts.contains(target)), None);
    }

    fn check_unit(&self, unit: u32, instructions: &[Instruction]) {
        let rows = self.rows(unit);
        assert!(rows[0].offset == 0 && rows.is_sorted_by(|a, b| a.offset < b.offset));
        let patched = instructions.iter().filter(|each| self.fixup_in(unit, each).is_some());
        assert_eq!(patched.count(), self.fixups(unit).len());
        for each in instructions {
            let place = format!("{:?} at {} in unit {unit}", each.code(), each.ip());
            assert!(!each.is_invalid(), "{place}");
            if each.is_ip_rel_memory_operand() {
                let aim = self.fixup_in(unit, each).map(|fixup| fixup.unit);
                assert_eq!(aim, Some(abi::FIXUP_DATA), "{place}");
            }
            if self.row_at(unit, each.ip32()).flags as u32 & abi::ROW_PINNED != 0 {
                continue;
            }
            let flow = each.flow_control();
            if matches!(flow, FlowControl::IndirectCall | FlowControl::IndirectBranch) {
                assert_eq!(each.segment_prefix(), Register::GS, "{place}");
            }
            if each.is_call_near() || each.is_call_near_indirect() {
                let row = self.row_at(unit, each.next_ip32());
                let is_site = row.flags as u32 & abi::ROW_RETURN_SITE != 0;
                assert!(is_site && row.offset == each.next_ip32(), "{place}");
            }
        }
    }
}
