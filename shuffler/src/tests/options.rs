// SPDX-License-Identifier: GPL-2.0-only
//! The command line.

use std::ffi::OsString;

use fastrand::Rng;

use crate::options::{Options, Task};

fn parse(line: &str) -> Result<Options, String> {
    let words: Vec<OsString> = line.split_whitespace().map(Into::into).collect();
    Options::parse(&words).map_err(|error| error.to_string())
}

#[test]
fn the_programs_words_are_its_own() {
    let mut rng = Rng::with_seed(21);
    let words = ["--", "--stats", "--period", "-h", "--help", "--period=x", "a", "-", "é"];
    for _ in 0..1000 {
        let theirs: Vec<&str> =
            (0..rng.usize(..5)).map(|_| words[rng.usize(..words.len())]).collect();
        let (period, between, end) =
            (rng.u32(..=3_600_000), [" ", "="][rng.usize(..2)], ["", "--"][rng.usize(..2)]);
        let found =
            parse(&format!("--period{between}{period} {end} ls {}", theirs.join(" "))).unwrap();
        assert_eq!((found.task, found.period_ms, found.flags.len()), (Task::Run, period, 0));
        assert_eq!(found.command, [&["ls"], &theirs[..]].concat());
    }
}

#[test]
fn a_mistake_is_named() {
    for (line, cause) in [
        ("", "name a program"),
        ("--survey", "name a folder"),
        ("--period -1 ls", "from 0 to 3600000"),
        ("--period 3600001 ls", "from 0 to 3600000"),
        ("--period 5ms ls", "from 0 to 3600000"),
        ("--log", "--log"),
        ("--perod 5 ls", "--perod"),
    ] {
        assert!(parse(line).unwrap_err().contains(cause), "{line}");
    }
}
