// SPDX-License-Identifier: GPL-2.0-only
//! The user's files, and errors that name them.

use std::fmt::Display;
use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use memmap2::Mmap;

/// What went wrong, and what to do about it.
pub struct Failure {
    pub cause: String,
    pub next_step: &'static str,
}

impl Failure {
    pub fn at(path: &Path, cause: impl Display, next_step: &'static str) -> Self {
        Self { cause: format!("{}: {cause}", path.display()), next_step }
    }
}

impl From<adelie_monitor::Error> for Failure {
    fn from(error: adelie_monitor::Error) -> Self {
        Self { cause: error.to_string(), next_step: error.next_step() }
    }
}

pub fn inaccessible(path: &Path) -> impl Fn(io::Error) -> Failure {
    move |error| Failure::at(path, error, "Check the path, its permissions and the free space.")
}

pub fn refused(path: &Path) -> impl Fn(adelie_monitor::Error) -> Failure {
    move |error| Failure::at(path, &error, error.next_step())
}

pub fn map(path: &Path) -> Result<Mmap, Failure> {
    // Before opening it, which would wait for ever on a named pipe.
    if !fs::metadata(path).map_err(inaccessible(path))?.is_file() {
        return Err(Failure::at(path, "it is not an ordinary file", "Name a file on a disk."));
    }
    let file = File::open(path).map_err(inaccessible(path))?;
    // SAFETY: nothing may change the file in the milliseconds for which this program runs.
    unsafe { Mmap::map(&file) }.map_err(inaccessible(path))
}

/// Write a file that only its owner can read. It appears whole or not at all.
///
/// What is not an ordinary file's own name, such as /dev/null or /dev/fd/3, is written in place.
pub fn write(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> Result<(), Failure> {
    let mut options = OpenOptions::new();
    options.write(true).mode(0o600);
    if fs::symlink_metadata(path).is_ok_and(|found| !found.is_file()) {
        let file = options.create(true).truncate(true).open(path);
        return file.and_then(|mut file| fill(&mut file)).map_err(inaccessible(path));
    }
    let mut partial = path.as_os_str().to_owned();
    partial.push(format!(".{}.partial", std::process::id()));
    let mut file = options.create_new(true).open(&partial).map_err(inaccessible(path))?;
    let written = fill(&mut file).and_then(|()| fs::rename(&partial, path));
    if written.is_err() {
        let _ = fs::remove_file(&partial);
    }
    written.map_err(inaccessible(path))
}

/// Refuse to write over a file that is being read.
pub fn check_apart(output: &Path, inputs: &[Option<&Path>]) -> Result<(), Failure> {
    let real = |path: &Path| fs::canonicalize(path).ok();
    match real(output) {
        Some(target) if inputs.iter().flatten().any(|i| real(i).as_ref() == Some(&target)) => {
            Err(Failure::at(output, "it is also an input", "Name another file to write."))
        }
        _ => Ok(()),
    }
}
