// SPDX-License-Identifier: GPL-2.0-only
//! Shuffler's launcher. Users start it with the options of options.rs. The runtime starts it with
//! the words of runtime/launch.h, for each program that it executes and each library that it loads.

// Rust's own start-up would ignore SIGPIPE and reopen closed streams, and the program inherit that.
#![cfg_attr(not(test), no_main)]

mod abi;
mod cache;
mod decode;
mod elf;
mod inline;
mod labels;
mod launch;
mod options;
mod outlet;
mod plan;
mod program;
mod refusal;
mod role;
mod site;
mod survey;
mod switch;
mod targets;
mod template;
#[cfg(test)]
mod tests;
mod translate;
mod unwind;

#[cfg(not(target_feature = "crt-static"))]
compile_error!("The launcher has to be static. Add -Ctarget-feature=+crt-static to RUSTFLAGS.");

use std::ffi::{OsString, c_int};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use abi::{MODE_NEXT, MODE_PLAN, WORD_LIBRARIES, WORD_MODE};
use launch::{Launch, Words};
use options::{Options, Task};
use refusal::Result;

/// These are the shell's.
const MISUSED: c_int = 2;
const REFUSED: c_int = abi::REFUSED as c_int;
const NOT_FOUND: c_int = 127;

fn complain(cause: &str, next_step: &str, status: c_int) -> c_int {
    let _ = writeln!(io::stderr(), "adelie: {cause}.\nNext: {next_step}");
    status
}

fn print(text: &[u8]) -> Result<c_int> {
    io::stdout().write_all(text)?;
    Ok(0)
}

fn for_user(options: &Options) -> Result<c_int> {
    match options.task {
        Task::Help => return print(options::USAGE.as_bytes()),
        Task::Version => {
            return print(concat!("adelie-shuffle ", env!("CARGO_PKG_VERSION"), "\n").as_bytes());
        }
        _ => {}
    }
    let mut launch = Launch::first(options)?;
    if options.task == Task::Survey {
        let folders: Vec<PathBuf> = options.command.iter().map(PathBuf::from).collect();
        return print(
            survey::survey(&folders, |program| launch.plans(program).map(drop))?.as_bytes(),
        );
    }
    let name = &options.command[0];
    let Some(file) = options::find_program(name).transpose()? else {
        let next_step = "Check its name. For one in this folder, put ./ in front.";
        return Ok(complain(&format!("There is no program {name:?}"), next_step, NOT_FOUND));
    };
    if options.task == Task::Check {
        launch.own_plan()?;
        let plans = launch.plans(&program::interpret(&file, &options.command)?.0)?;
        let lines = plans.iter().flat_map(|(_, path)| [path.as_os_str().as_bytes(), b"\n"]);
        return print(&lines.collect::<Vec<_>>().concat());
    }
    match launch.shuffle(&file, &options.command)? {}
}

/// The words end at a "--", which the file and its arguments follow.
fn for_runtime(arguments: &[OsString]) -> io::Result<c_int> {
    if arguments[WORD_MODE as usize] == MODE_PLAN {
        return Words(arguments.to_vec()).answer().map(|()| 0);
    }
    let end = arguments.iter().position(|argument| argument == "--").unwrap_or_default();
    let (words, [_, file, argv @ ..]) = arguments.split_at(end) else { return Ok(REFUSED) };
    if words.len() < WORD_LIBRARIES as usize || argv.is_empty() {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    let mut launch = Launch::next(Words(words.to_vec()))?;
    let Err(refusal) = launch.shuffle(Path::new(file), argv);
    // A program cannot do without the tools that it starts.
    let outlet = launch.into_outlet();
    outlet.say(&format!("running {} unprotected: {}", file.display(), refusal.cause));
    outlet.close_on_exec();
    let Err(error) = launch::execute(Path::new(file), argv, None);
    outlet.say(&format!("{}: {error}", file.display()));
    Ok(REFUSED)
}

#[cfg_attr(not(test), unsafe(no_mangle))]
extern "C" fn main() -> c_int {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let mode =
        arguments.get(WORD_MODE as usize).filter(|_| arguments.len() >= WORD_LIBRARIES as usize);
    if mode.is_some_and(|mode| mode == MODE_NEXT || mode == MODE_PLAN) {
        return for_runtime(&arguments).unwrap_or_else(|error| {
            complain(
                &format!("the launcher cannot start: {error}"),
                "Start the program again.",
                REFUSED,
            )
        });
    }
    match Options::parse(arguments.get(1..).unwrap_or_default()) {
        Ok(options) => {
            for_user(&options).unwrap_or_else(|r| complain(&r.cause, r.next_step, REFUSED))
        }
        Err(error) => complain(&error.to_string(), "See `adelie-shuffle --help`.", MISUSED),
    }
}
