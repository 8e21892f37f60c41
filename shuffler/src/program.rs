// SPDX-License-Identifier: GPL-2.0-only
//! The files that a program runs from.

use std::ffi::{CString, OsStr, OsString};
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use crate::abi::LINKS;
use crate::elf;
use crate::refusal::{Refusal, Result};

const MAX_FILE_BYTES: u64 = 1 << 30;
/// More than the kernel reads of a script
const HEAD_BYTES: u64 = 4096;
/// glibc loads it for `pthread_exit` and `backtrace`, perhaps when a sandbox allows no analysis.
const LIBGCC: &str = "libgcc_s.so.1";
const MAX_SCRIPTS: usize = 5;
const SET_ID_BITS: u32 = 0o6000;

fn path_of(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// A pipe is not waited for.
pub fn open(path: &Path) -> Result<File> {
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let status = file.metadata()?;
    if !status.is_file() || status.len() > MAX_FILE_BYTES {
        return Err(Refusal::new("is not a file of at most 1 GiB", "Name a program."));
    }
    Ok(file)
}

/// Its position stays as it is, since the loader may share that.
pub fn read(file: &File) -> Result<Vec<u8>> {
    let mut bytes = vec![0; file.metadata()?.len().min(MAX_FILE_BYTES) as usize];
    file.read_exact_at(&mut bytes, 0)?;
    Ok(bytes)
}

pub fn head(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path)?.take(HEAD_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// The kernel grants these to the file that it executes, which is the runtime.
fn has_privileges(program: &Path) -> Result<bool> {
    let path = CString::new(program.as_os_str().as_bytes()).unwrap_or_default();
    let name = c"security.capability";
    // SAFETY: both are strings, and no value is asked for.
    let size = unsafe { libc::getxattr(path.as_ptr(), name.as_ptr(), std::ptr::null_mut(), 0) };
    Ok(size > 0 || fs::metadata(program)?.mode() & SET_ID_BITS != 0)
}

/// If this is a script, its interpreter and that one's argument, as the kernel would read them
fn shebang(path: &Path) -> Result<Option<Vec<OsString>>> {
    let bytes = head(path)?;
    let Some(rest) = bytes.strip_prefix(b"#!") else { return Ok(None) };
    let line = rest.split(|&byte| byte == b'\n').next().unwrap_or_default().trim_ascii();
    let words = line.splitn(2, |&byte| byte == b' ' || byte == b'\t');
    Ok(Some(words.map(|word| OsStr::from_bytes(word.trim_ascii()).into()).collect()))
}

/// The program that runs this file, and its arguments. An interpreter may be a script itself.
pub fn interpret(file: &Path, argv: &[OsString]) -> Result<(PathBuf, Vec<OsString>)> {
    let (mut program, mut argv) = (file.to_owned(), argv.to_vec());
    for _ in 0..=MAX_SCRIPTS {
        let Some(line) = shebang(&program).map_err(|refusal| refusal.about(&program))? else {
            return Ok((program, argv));
        };
        argv = [&line, &[program.into()][..], &argv[1..]].concat();
        program = line[0].clone().into();
    }
    Err(Refusal::new("has too many scripts as interpreters", "Name a program after #!.")
        .about(file))
}

/// The program inherits SIGCHLD as it was: ignored perhaps, and not pending because of us.
fn output_of(command: &mut Command) -> std::io::Result<Output> {
    // SAFETY: the launcher has no handlers. To set the default action discards the signal.
    let set = |action| unsafe { libc::signal(libc::SIGCHLD, action) };
    let inherited = set(libc::SIG_DFL);
    let output = command.stdin(Stdio::null()).output();
    set(inherited);
    output
}

/// The loader lists what it would load, and runs none of it.
fn libraries(loader: &Path, file: &Path) -> Result<Vec<PathBuf>> {
    let listed = output_of(Command::new(loader).arg("--list").arg(file))?;
    if !listed.status.success() {
        let cause = format!("cannot be loaded: {}", String::from_utf8_lossy(&listed.stderr).trim());
        return Err(Refusal::new(cause, "Install what it needs."));
    }
    let paths = listed.stdout.split(|&byte| byte == b'\n').filter_map(|line| {
        let line = &line[..line.windows(4).rposition(|part| part == b" (0x")?];
        let arrow = line.windows(4).position(|part| part == b" => ");
        let path = line[arrow.map_or(0, |at| at + 4)..].trim_ascii_start();
        path.contains(&b'/').then(|| path_of(path))
    });
    Ok(paths.collect())
}

/// A file that has no name, or none that we may use, stays known by its descriptor.
fn real_path(file: &Path) -> Result<PathBuf> {
    match fs::canonicalize(file) {
        Err(_) if file.starts_with(LINKS) && file.exists() => Ok(file.to_owned()),
        real => real.map_err(|error| Refusal::from(error).about(file)),
    }
}

/// What a program runs from
pub struct Files {
    /// The program, then its loader if it has one, then its libraries
    pub needed: Vec<PathBuf>,
    /// Those that it may load later
    pub optional: Vec<Result<PathBuf>>,
}

pub fn files(program: &Path, with: &[PathBuf]) -> Result<Files> {
    let loader = (|| {
        if has_privileges(program)? {
            let cause = "is set-user-ID or set-group-ID, or has capabilities";
            return Err(Refusal::new(cause, "Run a plain copy."));
        }
        Ok(elf::interpreter(&open(program)?)?.as_deref().map(path_of))
    })();
    let (mut needed, mut optional) = (vec![real_path(program)?], Vec::new());
    let Some(loader) = loader.map_err(|refusal| refusal.about(program))? else {
        return Ok(Files { needed, optional });
    };
    let with_libraries = |file: &Path| -> Result<Vec<PathBuf>> {
        let real = real_path(file)?;
        let mut found = libraries(&loader, &real).map_err(|refusal| refusal.about(file))?;
        found.push(real);
        Ok(found)
    };
    let mut linked = [vec![loader.clone()], with_libraries(program)?].concat();
    if !linked.iter().any(|file| file.ends_with(LIBGCC)) {
        let libc = linked.iter().find(|file| file.ends_with("libc.so.6"));
        linked.extend(libc.map(|libc| libc.with_file_name(LIBGCC)).filter(|f| f.exists()));
    }
    for file in linked {
        needed.push(real_path(&file)?);
    }
    for library in with {
        match with_libraries(library) {
            Ok(found) => optional.extend(found.iter().map(|file| real_path(file))),
            Err(refusal) => optional.push(Err(refusal)),
        }
    }
    Ok(Files { needed, optional })
}
