// SPDX-License-Identifier: GPL-2.0-only
//! The command line that users write.

use std::env;
use std::ffi::{CString, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use lexopt::prelude::{Long, Short, Value, ValueExt};

use crate::abi::{FLAG_BACKTRACE, FLAG_STATS, FLAG_UNENCRYPTED};
use crate::refusal::{Refusal, Result};

pub const USAGE: &str = "\
Usage: adelie-shuffle [OPTION]... [--] PROGRAM [ARG]...
       adelie-shuffle --survey FOLDER...

Run a program while its functions keep moving.

  --period MS     Up to an hour; by default 50. With 0 it shuffles only once.
  --stats         Have each process say what shuffling cost it.
  --backtrace     After a crash, print addresses for addr2line.
  --log FILE      Add its messages here, not to standard error.
  --with LIBRARY  Analyse this file now, for a dlopen in a sandbox.
  --cache FOLDER  Keep the analyses here.
  --unencrypted   Leave return addresses plain, to compare.
  --check         Analyse and list its files, and run nothing.
  --survey        Check every program in these folders, and list each refusal by cause.
  --version       Print the version.
";
const DEFAULT_PERIOD_MS: u32 = 50;
const MAX_PERIOD_MS: u32 = 3_600_000;
const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Task {
    #[default]
    Run,
    Check,
    Survey,
    Help,
    Version,
}

#[derive(Debug, Default)]
pub struct Options {
    pub task: Task,
    pub period_ms: u32,
    /// The letters of runtime/launch.h
    pub flags: Vec<u8>,
    pub log: Option<PathBuf>,
    pub with: Vec<PathBuf>,
    /// Where the user wants it. One that is only the default need not be usable.
    pub cache: Option<PathBuf>,
    pub command: Vec<OsString>,
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// A service has the first, from `CacheDirectory=`. The others are where `adelie` has its cache.
pub fn default_cache() -> Option<PathBuf> {
    let service = variable("CACHE_DIRECTORY").and_then(|all| env::split_paths(&all).next());
    let user = variable("XDG_CACHE_HOME").filter(|path| path.is_absolute());
    let user = user.or_else(|| Some(variable("HOME")?.join(".cache")));
    Some(service.or(user.map(|user| user.join("adelie-lts")))?.join("shuffle-plans"))
}

impl Options {
    pub fn parse(words: &[OsString]) -> std::result::Result<Self, lexopt::Error> {
        let cache = variable("ADELIE_CACHE").map(|cache| cache.join("shuffle-plans"));
        let mut options = Self { period_ms: DEFAULT_PERIOD_MS, cache, ..Self::default() };
        let mut parser = lexopt::Parser::from_args(words);
        // A child may have another working folder.
        let path = |value: OsString| std::path::absolute(&value).unwrap_or_else(|_| value.into());
        while let Some(word) = parser.next()? {
            match word {
                Long("period") => {
                    let period = parser.value()?.parse().ok().filter(|&ms| ms <= MAX_PERIOD_MS);
                    options.period_ms =
                        period.ok_or("--period takes a number from 0 to 3600000")?;
                }
                Long("stats") => options.flags.push(FLAG_STATS),
                Long("backtrace") => options.flags.push(FLAG_BACKTRACE),
                Long("unencrypted") => options.flags.push(FLAG_UNENCRYPTED),
                Long("log") => options.log = Some(path(parser.value()?)),
                Long("with") => options.with.push(path(parser.value()?)),
                Long("cache") => options.cache = Some(path(parser.value()?)),
                Long("check") => options.task = Task::Check,
                Long("survey") => options.task = Task::Survey,
                Long("help") | Short('h') => return Ok(Self { task: Task::Help, ..options }),
                Long("version") => return Ok(Self { task: Task::Version, ..options }),
                Value(first) => {
                    options.command = [first].into_iter().chain(parser.raw_args()?).collect();
                    options.cache = options.cache.map(|cache| path(cache.into()));
                    return Ok(options);
                }
                _ => return Err(word.unexpected()),
            }
        }
        Err(if options.task == Task::Survey { "name a folder" } else { "name a program" }.into())
    }
}

pub fn is_executable(path: &Path) -> bool {
    let name = CString::new(path.as_os_str().as_bytes());
    // SAFETY: the name is a string.
    path.is_file() && name.is_ok_and(|name| unsafe { libc::access(name.as_ptr(), libc::X_OK) } == 0)
}

/// As a shell would. None if there is no such file.
pub fn find_program(name: &OsStr) -> Option<Result<PathBuf>> {
    let places: Vec<PathBuf> = match name.as_bytes().contains(&b'/') {
        true => vec![name.into()],
        false => {
            let path = env::var_os("PATH").unwrap_or(DEFAULT_PATH.into());
            env::split_paths(&path)
                .map(|folder| folder.join(name))
                .filter(|f| f.is_file())
                .collect()
        }
    };
    let refusal = Refusal::new("is not executable", "Name a program.").about(Path::new(name));
    let found = places.iter().find(|place| is_executable(place)).cloned();
    places.iter().any(|place| place.exists()).then(|| found.ok_or(refusal))
}
