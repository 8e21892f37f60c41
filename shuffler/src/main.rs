// SPDX-License-Identifier: GPL-2.0-only
//! adelie-shuffle check|first|next CACHE PERIOD FLAGS LOG [LIBRARY…] -- FILE ARGV…
//!
//! Analyse a program, and become the runtime that runs it. `adelie shuffle` starts the first, and
//! the runtime each one that the program executes next. `check` only lists the files analysed.
//! FLAGS has the letters of runtime/start.c. An empty LOG stands for standard error.

// Rust's own start-up would ignore SIGPIPE and reopen closed streams, and the program inherit that.
#![no_main]

mod cache;
mod decode;
mod elf;
mod inline;
mod labels;
mod libgcc;
mod plan;
mod program;
mod refusal;
mod role;
mod site;
mod switch;
mod targets;
mod template;
mod translate;
mod unwind;

use std::convert::Infallible;
use std::ffi::{CString, OsStr, OsString, c_char, c_int};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::FromRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use refusal::{Refusal, Result};
use translate::Options;

const REFUSED: c_int = 126;
const LOG: usize = 4;
const SETTINGS: usize = 5;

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

/// Pass strings to the runtime, in a file whose number is the environment's last variable.
fn start_runtime(runtime: &Path, strings: &[&OsStr], argv: &[OsString]) -> io::Result<Infallible> {
    // SAFETY: the name is a string.
    let descriptor = unsafe { libc::memfd_create(c"shuffle".as_ptr(), 0) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: nothing else owns the descriptor.
    let mut file = unsafe { File::from_raw_fd(descriptor) };
    let bytes: Vec<_> = strings.iter().flat_map(|text| [text.as_bytes(), b"\0"]).collect();
    file.write_all(&bytes.concat())?;
    execute(runtime, argv, Some(format!("ADELIE_SHUFFLE={descriptor}")))
}

fn shuffle(options: &[OsString], file: &Path, argv: &[OsString]) -> Result<Infallible> {
    let (program, argv) = match program::shebang(file).map_err(|refusal| refusal.about(file))? {
        Some(line) => (line[0].clone().into(), [&line, &[file.into()][..], &argv[1..]].concat()),
        None => (file.to_owned(), argv.to_vec()),
    };
    let launcher = std::env::current_exe()?;
    let runtime = launcher.with_file_name("adelie-shuffle-runtime");
    let with: Vec<PathBuf> = options[SETTINGS..].iter().map(PathBuf::from).collect();
    let encrypts = !options[3].as_bytes().contains(&b'u');

    let mut objects = Vec::new();
    for path in [runtime.clone()].into_iter().chain(program::files(&program, &with)?) {
        let how = Options { is_runtime: path == runtime, encrypts };
        let plan = cache::plan_for(&path, Path::new(&options[1]), how);
        objects.extend([plan.map_err(|refusal| refusal.about(&path))?, path]);
    }
    if options[0] == "check" {
        for path in objects.iter().skip(3).step_by(2) {
            io::stdout().write_all(&[path.as_os_str().as_bytes(), b"\n"].concat())?;
        }
        std::process::exit(0);
    }
    // As runtime/start.c reads them
    let command = [launcher.as_os_str(), OsStr::new("next")].into_iter();
    let strings: Vec<&OsStr> = command
        .chain(options[1..].iter().map(OsString::as_os_str))
        .chain([OsStr::new("--")])
        .chain(objects.iter().map(|path| path.as_os_str()))
        .collect();
    start_runtime(&runtime, &strings, &argv).map_err(|error| Refusal::from(error).about(&runtime))
}

/// Like the runtime's say(). The program may have closed standard error, which is no reason to stop.
fn say(log: &OsStr, message: &str) {
    let line = format!("adelie: {message}.\n");
    let file = File::options().append(true).open(log);
    if file.and_then(|mut file| file.write_all(line.as_bytes())).is_err() {
        let _ = io::stderr().write_all(line.as_bytes());
    }
}

#[unsafe(no_mangle)]
extern "C" fn main() -> c_int {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    let end = arguments.iter().position(|argument| argument == "--").unwrap_or_default();
    let (options, [_, file, argv @ ..]) = arguments.split_at(end) else { return REFUSED };
    if options.len() < SETTINGS || argv.is_empty() {
        eprintln!("adelie-shuffle is for `adelie shuffle` to start.");
        return REFUSED;
    }

    let Err(refusal) = shuffle(options, Path::new(file), argv);
    if options[0] != "next" {
        eprintln!("adelie: {}.\nNext: {}", refusal.cause, refusal.next_step);
    } else {
        // A program cannot do without the shell and the tools that it starts.
        say(&options[LOG], &format!("running {} unprotected: {}", file.display(), refusal.cause));
        let Err(error) = execute(Path::new(file), argv, None);
        say(&options[LOG], &format!("{}: {error}", file.display()));
    }
    REFUSED
}
