// SPDX-License-Identifier: GPL-2.0-only
//! Check every program in some folders, and run none.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::options::is_executable;
use crate::program;
use crate::refusal::{Refusal, Result};

/// A file with several names counts once, and a script not at all.
fn programs(folders: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for folder in folders {
        let entries = fs::read_dir(folder).map_err(|error| Refusal::from(error).about(folder))?;
        paths.extend(entries.flatten().map(|entry| entry.path()));
    }
    paths.retain(|path| {
        is_executable(path) && program::head(path).is_ok_and(|head| head.starts_with(b"\x7fELF"))
    });
    paths.sort_by_key(|path| (path.is_symlink(), path.clone()));
    let mut seen = BTreeSet::new();
    paths.retain(|path| fs::metadata(path).is_ok_and(|s| seen.insert((s.dev(), s.ino()))));
    Ok(paths)
}

/// Each cause, the commonest first, with the programs that it holds up
pub fn survey(folders: &[PathBuf], mut check: impl FnMut(&Path) -> Result<()>) -> Result<String> {
    let (programs, mut refused) = (programs(folders)?, BTreeMap::<String, Vec<&Path>>::new());
    for program in &programs {
        if let Err(Refusal { cause, .. }) = check(program) {
            let names = [program.clone(), fs::canonicalize(program).unwrap_or_default()];
            let own =
                names.iter().find_map(|name| cause.strip_prefix(&format!("{} ", name.display())));
            let cause = own.map_or(cause.clone(), |own| format!("The program {own}"));
            refused.entry(cause).or_default().push(program);
        }
    }
    let mut refused: Vec<_> = refused.into_iter().collect();
    refused.sort_by_key(|(_, programs)| usize::MAX - programs.len());
    let (mut text, mut accepted) = (String::new(), programs.len());
    for (cause, programs) in refused {
        accepted -= programs.len();
        let _ = writeln!(text, "{}\t{cause}.", programs.len());
        text.extend(programs.iter().map(|program| format!("\t{}\n", program.display())));
    }
    Ok(text + &format!("{accepted} of {} programs are accepted.\n", programs.len()))
}
