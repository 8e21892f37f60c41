// SPDX-License-Identifier: GPL-2.0-only
//! Where messages go once the program has started. runtime/outlet.c has the rules.

use std::fmt::{self, Display};
use std::fs::File;
use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use crate::abi::{HIGH_DESCRIPTOR, LINKS};
use crate::refusal::{Refusal, Result};

pub struct Outlet {
    /// A descriptor, or 0
    kept: RawFd,
    is_log: bool,
    /// Descriptor 2 may no longer be `standard_error`.
    moved: bool,
    standard_error: (u64, u64),
}

fn borrow(descriptor: RawFd) -> ManuallyDrop<File> {
    // SAFETY: it is never closed. If it is not open, each use fails.
    ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) })
}

fn identity(descriptor: RawFd) -> Option<(u64, u64)> {
    borrow(descriptor).metadata().ok().map(|status| (status.dev(), status.ino()))
}

/// A broken pipe or a limit on files' size sends no signal, since the write is not the program's.
pub fn write_quietly(mut file: &File, bytes: &[u8]) -> io::Result<()> {
    // SAFETY: the launcher has no handlers.
    let set = |signal, action| unsafe { libc::signal(signal, action) };
    let signals = [libc::SIGPIPE, libc::SIGXFSZ, libc::SIGTTOU];
    let inherited = signals.map(|signal| (signal, set(signal, libc::SIG_IGN)));
    let written = file.write_all(bytes);
    for (signal, action) in inherited {
        set(signal, action);
    }
    written
}

impl Outlet {
    pub fn open(log: Option<&Path>) -> Result<Self> {
        let standard_error = identity(2);
        let open = |log: &Path| {
            File::options().append(true).create(true).open(log).map_err(|error| {
                let cause = format!("Cannot write to the log {}: {error}", log.display());
                Refusal::new(cause, "Give --log a file that you can write to.")
            })
        };
        let kept = log.map(open).transpose()?.and_then(|file| {
            // SAFETY: this only makes a new descriptor.
            let copy = |from: RawFd| unsafe { libc::fcntl(file.as_raw_fd(), libc::F_DUPFD, from) };
            [HIGH_DESCRIPTOR as RawFd, 3].into_iter().map(copy).find(|&copy| copy > 0)
        });
        Ok(Self {
            kept: kept.unwrap_or(0),
            is_log: kept.is_some(),
            moved: standard_error.is_none(),
            standard_error: standard_error.unwrap_or_default(),
        })
    }

    pub fn inherit([kept, is_log, moved, device, inode]: [u64; 5]) -> Self {
        let (is_log, moved) = (is_log != 0, moved != 0);
        Self { kept: kept as RawFd, is_log, moved, standard_error: (device, inode) }
    }

    /// To fail is no reason to stop.
    pub fn say(&self, message: &str) {
        let line = format!("adelie: {message}.\n");
        let write = |file: &File| write_quietly(file, line.as_bytes()).is_ok();
        let done = self.is_log && write(&borrow(self.kept))
            || identity(2) == Some(self.standard_error) && write(&borrow(2));
        if !done && self.kept != 0 && !self.is_log && !write(&borrow(self.kept)) {
            let (link, flags) =
                (format!("{LINKS}{}", self.kept), libc::O_NOCTTY | libc::O_NONBLOCK);
            if let Ok(file) = File::options().write(true).custom_flags(flags).open(link) {
                write(&file);
            }
        }
    }

    pub fn close_on_exec(&self) {
        if self.kept != 0 {
            // SAFETY: the descriptor is ours.
            unsafe { libc::fcntl(self.kept, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
}

/// As `inherit` and runtime/start.c read it
impl Display for Outlet {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let ((device, inode), kept) = (self.standard_error, self.kept);
        write!(out, "{kept},{},{},{device},{inode}", u8::from(self.is_log), u8::from(self.moved))
    }
}
