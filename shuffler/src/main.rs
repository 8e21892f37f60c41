// SPDX-License-Identifier: GPL-2.0-only
//! adelie-shuffle check|first|next CACHE PERIOD FLAGS LOG [LIBRARY…] -- FILE ARGV…
//!
//! Analyse a program, and become the runtime that runs it. `adelie shuffle` starts the first, and
//! the runtime each one that the program executes next. `check` only lists the files analysed.
//! FLAGS has the letters of runtime/launch.h. An empty LOG stands for standard error.
//!
//! In LOG's place, `next` gets numbers: the build, the outlet, and the descriptors of any copies
//! that runtime/exec.c has made.

// Rust's own start-up would ignore SIGPIPE and reopen closed streams, and the program inherit that.
#![cfg_attr(not(test), no_main)]

mod abi;
mod cache;
mod decode;
mod elf;
mod inline;
mod labels;
mod libgcc;
mod outlet;
mod plan;
mod program;
mod refusal;
mod role;
mod site;
mod switch;
mod targets;
mod template;
#[cfg(test)]
mod tests;
mod translate;
mod unwind;

use std::convert::Infallible;
use std::ffi::{CString, OsStr, OsString, c_char, c_int};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use abi::{
    FLAG_UNENCRYPTED, VARIABLE, WORD_CACHE, WORD_FLAGS, WORD_LAUNCHER, WORD_LIBRARIES, WORD_MODE,
    WORD_STATE,
};
use cache::{Cache, Source};
use outlet::Outlet;
use refusal::{Refusal, Result};
use translate::Options;

const REFUSED: c_int = abi::REFUSED as c_int;
const RUNTIME: &str = "adelie-shuffle-runtime";

unsafe extern "C" {
    static environ: *const *const c_char;
}

fn execute(
    file: &Path,
    arguments: &[OsString],
    variable: Option<String>,
) -> io::Result<Infallible> {
    let text = |text: &OsStr| CString::new(text.as_bytes());
    let arguments =
        arguments.iter().map(|a| text(a)).collect::<std::result::Result<Vec<_>, _>>()?;
    let (file, variable) = (text(file.as_os_str())?, variable.map(CString::new).transpose()?);
    let argv: Vec<_> = arguments.iter().map(|a| a.as_ptr()).chain([std::ptr::null()]).collect();
    // SAFETY: environ ends with a null pointer, and this process has one thread.
    let inherited = (0..).map(|i| unsafe { *environ.add(i) }).take_while(|entry| !entry.is_null());
    let ours = variable.iter().map(|variable| variable.as_ptr());
    let envp: Vec<_> = inherited.chain(ours).chain([std::ptr::null()]).collect();
    // SAFETY: both arrays end with a null pointer, and their strings outlive the call.
    unsafe { libc::execve(file.as_ptr(), argv.as_ptr(), envp.as_ptr()) };
    Err(io::Error::last_os_error())
}

/// The command line, as far as its "--"
#[derive(Clone, Copy)]
struct Words<'a>(&'a [OsString]);

impl<'a> Words<'a> {
    fn at(self, place: u32) -> &'a OsStr {
        &self.0[place as usize]
    }

    fn from(self, place: u32) -> impl Iterator<Item = PathBuf> {
        self.0[place as usize..].iter().map(PathBuf::from)
    }

    fn is_first(self) -> bool {
        self.at(WORD_MODE) != "next"
    }
}

struct Launch<'a> {
    words: Words<'a>,
    /// In the cache, even if this process runs a copy
    launcher: PathBuf,
    build: u64,
    outlet: Outlet,
}

impl<'a> Launch<'a> {
    fn first(words: Words<'a>) -> io::Result<(Self, Vec<Source>)> {
        let launcher = std::env::current_exe()?;
        let build = cache::identify(&[&launcher, &launcher.with_file_name(RUNTIME)])?;
        let outlet = Outlet::open(Path::new(words.at(WORD_STATE)));
        Ok((Self { words, launcher, build, outlet }, Vec::new()))
    }

    fn next(words: Words<'a>) -> io::Result<(Self, Vec<Source>)> {
        let state = words.at(WORD_STATE).to_string_lossy();
        let numbers: Vec<u64> = state.split(',').map_while(|text| text.parse().ok()).collect();
        let (&[build, outlet @ ..], copies) =
            numbers.split_first_chunk::<6>().ok_or(io::ErrorKind::InvalidInput)?;
        let launcher = words.at(WORD_LAUNCHER).into();
        let launch = Self { words, launcher, build, outlet: Outlet::inherit(outlet) };
        Ok((launch, copies.iter().map(|&number| Source::inherit(number as c_int)).collect()))
    }

    /// Each file with its plan. A library for `dlopen` that has gone is no reason to give up a child.
    fn plans(&self, program: &Path, cache: &mut Cache) -> Result<Vec<(Source, PathBuf)>> {
        let with: Vec<PathBuf> = self.words.from(WORD_LIBRARIES).collect();
        let files = program::files(program, &with)?;
        let needed = files.needed.len();
        let mut plans: Vec<(Source, PathBuf)> = Vec::new();
        for (index, file) in files.needed.into_iter().map(Ok).chain(files.optional).enumerate() {
            if file.as_ref().is_ok_and(|path| plans.iter().any(|(_, known)| known == path)) {
                continue;
            }
            let planned = file.and_then(|path| {
                let plan = cache.plan_for(&path, self.how(false));
                Ok((plan.map_err(|refusal| refusal.about(&path))?, path))
            });
            if planned.is_ok() || index < needed || self.words.is_first() {
                plans.push(planned?);
            }
        }
        Ok(plans)
    }

    fn how(&self, is_runtime: bool) -> Options {
        Options {
            is_runtime,
            encrypts: !self.words.at(WORD_FLAGS).as_bytes().contains(&FLAG_UNENCRYPTED),
        }
    }

    fn shuffle(&self, copies: Vec<Source>, file: &Path, argv: &[OsString]) -> Result<Infallible> {
        let (program, argv) = program::interpret(file, argv)?;
        let runtime_path = self.launcher.with_file_name(RUNTIME);
        let mut copies = copies.into_iter();
        let [launcher, runtime] = [&self.launcher, &runtime_path]
            .map(|path| copies.next().unwrap_or_else(|| Source::Path(path.clone())));
        let folder = Path::new(self.words.at(WORD_CACHE));
        let mut cache = Cache::new(folder, self.build, self.words.is_first(), copies.collect());

        let plans = self.plans(&program, &mut cache)?;
        let own_plan = cache.plan_for(&runtime.path(), self.how(true));
        let own_plan = own_plan.map_err(|refusal| refusal.about(&runtime_path))?;
        drop(cache);
        if self.words.at(WORD_MODE) == "check" {
            for (_, path) in plans {
                io::stdout().write_all(&[path.as_os_str().as_bytes(), b"\n"].concat())?;
            }
            std::process::exit(0);
        }

        // As runtime/start.c reads them
        let mut strings = vec![self.launcher.clone(), "next".into()];
        strings.extend(self.words.from(WORD_CACHE));
        strings.extend(["--".into(), launcher.path(), runtime.path()]);
        strings.extend([own_plan.path(), runtime_path.clone()]);
        strings.extend(plans.iter().flat_map(|(plan, path)| [plan.path(), path.clone()]));
        self.start(&runtime.path(), &strings, &argv)
            .map_err(|error| Refusal::from(error).about(&runtime_path))
    }

    /// The strings go in a file, whose number ends the environment's last variable.
    fn start(
        &self,
        runtime: &Path,
        strings: &[PathBuf],
        argv: &[OsString],
    ) -> io::Result<Infallible> {
        let bytes = strings.iter().flat_map(|text| [text.as_os_str().as_bytes(), b"\0"]);
        let settings = cache::in_memory(&bytes.collect::<Vec<_>>().concat())?;
        let variable = format!("{VARIABLE}{},{},{}", self.build, self.outlet, settings.as_raw_fd());
        execute(runtime, argv, Some(variable))
    }
}

#[cfg_attr(not(test), unsafe(no_mangle))]
extern "C" fn main() -> c_int {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let end = arguments.iter().position(|argument| argument == "--").unwrap_or_default();
    let (words, [_, file, argv @ ..]) = arguments.split_at(end) else { return REFUSED };
    if words.len() < WORD_LIBRARIES as usize || argv.is_empty() {
        eprintln!("adelie-shuffle is for `adelie shuffle` to start.");
        return REFUSED;
    }

    let words = Words(words);
    let (launch, copies) =
        match if words.is_first() { Launch::first(words) } else { Launch::next(words) } {
            Ok(launch) => launch,
            Err(error) => {
                eprintln!("adelie: the launcher cannot start: {error}.");
                return REFUSED;
            }
        };
    let Err(refusal) = launch.shuffle(copies, Path::new(file), argv);
    if words.is_first() {
        eprintln!("adelie: {}.\nNext: {}", refusal.cause, refusal.next_step);
    } else {
        // A program cannot do without the shell and the tools that it starts.
        launch.outlet.say(&format!("running {} unprotected: {}", file.display(), refusal.cause));
        launch.outlet.close_on_exec();
        let Err(error) = execute(Path::new(file), argv, None);
        launch.outlet.say(&format!("{}: {error}", file.display()));
    }
    REFUSED
}
