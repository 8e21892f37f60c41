// SPDX-License-Identifier: Apache-2.0 OR BSD-3-Clause
//! The user's files, and errors that name them.

use std::fmt::Display;
use std::fs::{self, File, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use memmap2::Mmap;

const PRIVATE: u32 = 0o600;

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

pub fn size(path: &Path) -> Result<u64, Failure> {
    match fs::metadata(path).map_err(inaccessible(path))? {
        found if found.is_file() => Ok(found.len()),
        _ => Err(Failure::at(path, "it is not an ordinary file", "Name a file on a disk.")),
    }
}

pub fn map(path: &Path) -> Result<Mmap, Failure> {
    size(path)?; // Opening a named pipe would wait for ever.
    let file = File::open(path).map_err(inaccessible(path))?;
    // SAFETY: nothing may change the file in the milliseconds for which this program runs.
    unsafe { Mmap::map(&file) }.map_err(inaccessible(path))
}

/// A file that only its owner can read. It takes its name on `finish`, or else never.
pub struct Draft<'a> {
    path: &'a Path,
    target: PathBuf,
    partial: Option<PathBuf>,
}

impl<'a> Draft<'a> {
    /// A link is followed. A device, a pipe or a descriptor such as /dev/fd/3 is written in place.
    pub fn write(
        path: &'a Path,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> Result<Self, Failure> {
        let descriptor = path.starts_with("/dev") || path.starts_with("/proc");
        let resolved = fs::canonicalize(path).ok().filter(|_| !descriptor);
        let target = resolved.unwrap_or_else(|| path.into());
        let in_place = fs::symlink_metadata(&target).is_ok_and(|found| !found.is_file());
        let mut partial = target.as_os_str().to_owned();
        partial.push(format!(".{}.partial", std::process::id()));
        let draft = Self { path, target, partial: (!in_place).then(|| partial.into()) };

        let mut options = OpenOptions::new();
        options.write(true).create(true).truncate(true).create_new(!in_place).mode(PRIVATE);
        let written =
            options.open(draft.partial.as_deref().unwrap_or(path)).and_then(|mut file| {
                if file.metadata()?.is_file() {
                    file.set_permissions(Permissions::from_mode(PRIVATE))?;
                }
                fill(&mut file)
            });
        written.map(|()| draft).map_err(inaccessible(path))
    }

    pub fn finish(self) -> Result<(), Failure> {
        let renamed = self.partial.as_ref().map_or(Ok(()), |from| fs::rename(from, &self.target));
        renamed.map_err(inaccessible(self.path))
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        if let Some(partial) = &self.partial {
            let _ = fs::remove_file(partial);
        }
    }
}

/// Refuse to write over another of the files that the command names.
pub fn check_apart(output: &Path, others: &[Option<&Path>]) -> Result<(), Failure> {
    let real = |path: &Path| fs::canonicalize(path).or_else(|_| std::path::absolute(path)).ok();
    if others.iter().flatten().any(|other| real(other) == real(output)) {
        return Err(Failure::at(output, "it is named twice", "Name another file to write."));
    }
    Ok(())
}
