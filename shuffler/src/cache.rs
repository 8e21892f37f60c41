// SPDX-License-Identifier: GPL-2.0-only
//! Plans are kept, so that a file is analysed once.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use crate::plan::analyse;
use crate::program::read;
use crate::refusal::{Refusal, Result};
use crate::translate::Options;

const KEPT_FOR: Duration = Duration::from_secs(14 * 24 * 3600);

fn prune(cache: &Path) -> io::Result<()> {
    for entry in fs::read_dir(cache)?.flatten() {
        let used = entry.metadata().and_then(|status| status.accessed());
        if used.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > KEPT_FOR)) {
            // Another launcher may have been quicker.
            let _ = fs::remove_file(entry.path());
        }
    }
    Ok(())
}

fn store(cache: &Path, plan: &Path, bytes: &[u8]) -> io::Result<()> {
    let partial = plan.with_extension(std::process::id().to_string());
    fs::create_dir_all(cache)?;
    prune(cache)?;
    fs::write(&partial, bytes)?;
    fs::File::open(&partial)?.sync_data()?;
    fs::rename(&partial, plan)
}

/// The file of its plan. Any change to it or to this program leads to another.
pub fn plan_for(path: &Path, cache: &Path, options: Options) -> Result<PathBuf> {
    let mut identity = DefaultHasher::new();
    options.hash(&mut identity);
    for file in [path, Path::new("/proc/self/exe")] {
        let s = fs::metadata(file)?;
        (s.dev(), s.ino(), s.len(), s.ctime(), s.ctime_nsec()).hash(&mut identity);
    }
    let plan = cache.join(format!("{:016x}", identity.finish()));
    if !plan.exists() {
        store(cache, &plan, &analyse(&read(path)?, options)?).map_err(|error| {
            let cause = format!("cannot have its analysis stored in {}: {error}", cache.display());
            Refusal::new(cause, "Set ADELIE_CACHE to a folder that you can write to.")
        })?;
    }
    Ok(plan)
}
