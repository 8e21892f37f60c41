// SPDX-License-Identifier: GPL-2.0-only
//! Plans are kept, so that a file is analysed once. A plan is code that will run, so none is taken
//! from where another user could have written it.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::hash::{BuildHasher, DefaultHasher, Hash, Hasher, RandomState};
use std::io;
use std::mem::offset_of;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use object::pod;

use crate::abi::{FNV_BASIS, FNV_PRIME, LINKS, Stamp};
use crate::outlet::write_quietly;
use crate::plan::analyse;
use crate::program::read;
use crate::refusal::{Refusal, Result};
use crate::translate::Options;

const KEPT_FOR: Duration = Duration::from_secs(14 * 24 * 3600);
/// The coarsest that a file system's times are
const COARSE_SECONDS: i64 = 2;
const OTHERS_WRITE: u32 = 0o022;

/// A file for the runtime to map
pub enum Source {
    Path(PathBuf),
    Memory(File),
}

pub fn inherit(descriptor: RawFd) -> File {
    // SAFETY: the runtime has passed it to this process alone.
    unsafe { File::from_raw_fd(descriptor) }
}

impl Source {
    pub fn path(&self) -> PathBuf {
        match self {
            Self::Path(path) => path.clone(),
            Self::Memory(file) => format!("{LINKS}{}", file.as_raw_fd()).into(),
        }
    }

    /// From the stamp that ends a plan
    fn key(&self) -> Option<u64> {
        let (Self::Memory(file), mut bytes) = (self, [0; size_of::<Stamp>()]) else { return None };
        let at = file.metadata().ok()?.len().checked_sub(bytes.len() as u64)?;
        file.read_exact_at(&mut bytes, at).ok()?;
        Some(u64::from_le_bytes(*bytes[offset_of!(Stamp, key)..].first_chunk()?))
    }
}

/// It stays open across an exec.
pub fn in_memory(bytes: &[u8]) -> io::Result<File> {
    // SAFETY: the name is a string.
    let descriptor = unsafe { libc::memfd_create(c"adelie-shuffle".as_ptr(), 0) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: nothing else owns the descriptor.
    let file = unsafe { File::from_raw_fd(descriptor) };
    write_quietly(&file, bytes)?;
    Ok(file)
}

fn version(s: &Metadata) -> [u64; 5] {
    [s.dev(), s.ino(), s.len(), s.ctime() as u64, s.ctime_nsec() as u64]
}

/// A second change within the same tick would leave the time as it is.
fn has_settled(status: &Metadata) -> bool {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64;
    status.ctime_nsec() != 0 || (now - status.ctime()).abs() > COARSE_SECONDS
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Any change to these files leads to another number.
pub fn identify(files: &[&Path]) -> io::Result<u64> {
    let versions = files.iter().map(|file| Ok(version(&fs::metadata(file)?)));
    Ok(hash(versions.collect::<io::Result<Vec<_>>>()?))
}

/// Whoever owns the launcher has our trust already.
fn is_trusted(path: &Path) -> bool {
    // SAFETY: it has no preconditions.
    let user = unsafe { libc::geteuid() };
    let owners = [0, user, fs::metadata("/proc/self/exe").map_or(0, |status| status.uid())];
    fs::metadata(path).is_ok_and(|s| owners.contains(&s.uid()) && s.mode() & OTHERS_WRITE == 0)
}

pub struct Cache {
    /// Empty if there is none
    folder: PathBuf,
    build: u64,
    /// Otherwise a plan that cannot be stored is passed on in memory.
    has_to_store: bool,
    /// The plans of the program that executed this one
    copies: Vec<Source>,
    /// By key. A survey meets the same library again and again.
    refusals: BTreeMap<u64, Refusal>,
}

impl Cache {
    pub fn new(folder: PathBuf, build: u64, has_to_store: bool, copies: Vec<Source>) -> Self {
        Self { folder, build, has_to_store, copies, refusals: BTreeMap::new() }
    }

    /// The program is not to inherit those that it has no use for.
    pub fn close_copies(&mut self) {
        self.copies.clear();
    }

    fn prune(&self) -> io::Result<()> {
        for entry in fs::read_dir(&self.folder)?.flatten() {
            let used = entry.metadata().and_then(|status| status.accessed());
            if used.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > KEPT_FOR)) {
                // Another launcher may have been quicker.
                let _ = fs::remove_file(entry.path());
            }
        }
        Ok(())
    }

    fn prepare_folder(&self) -> io::Result<()> {
        if (self.has_to_store || !self.folder.exists()) && !is_trusted(&self.folder) {
            DirBuilder::new().recursive(true).mode(0o755).create(&self.folder)?;
            let mode = fs::metadata(&self.folder)?.mode() & !OTHERS_WRITE;
            fs::set_permissions(&self.folder, Permissions::from_mode(mode))?;
        }
        is_trusted(&self.folder).then_some(()).ok_or(io::Error::other("it is another user's"))
    }

    /// The plan has the file's code, so it is no more readable than that.
    fn store(&self, plan: &Path, bytes: &[u8], of: &Metadata) -> io::Result<()> {
        self.prepare_folder()?;
        self.prune()?;
        let partial = plan.with_extension(format!("{:x}", RandomState::new().hash_one(plan)));
        let mode = if of.mode() & 0o004 == 0 { 0o600 } else { 0o644 };
        let file = File::options().write(true).create_new(true).mode(mode).open(&partial)?;
        write_quietly(&file, bytes)
            .and_then(|()| file.sync_data())
            .and_then(|()| fs::rename(&partial, plan))
            .inspect_err(|_| drop(fs::remove_file(&partial)))
    }

    pub fn plan_for(&mut self, file: &File, options: Options) -> Result<Source> {
        let status = file.metadata()?;
        // The runtime is part of the build, and may be a copy.
        let key = hash((self.build, options, (!options.is_runtime).then(|| version(&status))));
        let plan = self.folder.join(format!("{key:016x}"));
        if let Some(at) = self.copies.iter().position(|copy| copy.key() == Some(key)) {
            return Ok(self.copies.swap_remove(at));
        }
        if is_trusted(&self.folder) && is_trusted(&plan) && File::open(&plan).is_ok() {
            return Ok(Source::Path(plan));
        }

        if let Some(refusal) = self.refusals.get(&key) {
            return Err(refusal.clone());
        }

        let (settled, file) = (has_settled(&status), read(file)?);
        let remember = |refusal: &Refusal| drop(self.refusals.insert(key, refusal.clone()));
        let mut bytes = analyse(&file, options).inspect_err(remember)?;
        // With no time, the runtime compares the checksum.
        let [device, inode, _, seconds, nanoseconds] = version(&status);
        let (seconds, key) = if settled { (seconds, key) } else { (0, 0) };
        let checksum = file
            .iter()
            .fold(FNV_BASIS, |sum, &byte| (sum ^ u64::from(byte)).wrapping_mul(FNV_PRIME));
        let size = file.len() as u64;
        let stamp = Stamp { device, inode, size, seconds, nanoseconds, checksum, key };
        bytes.extend(pod::bytes_of(&stamp));

        match settled.then(|| self.store(&plan, &bytes, &status)) {
            Some(Ok(())) => Ok(Source::Path(plan)),
            Some(Err(error)) if self.has_to_store => Err(Refusal::new(
                format!("cannot have its analysis stored in {}: {error}", self.folder.display()),
                "Set ADELIE_CACHE, or --cache, to a folder of your own.",
            )),
            _ => Ok(Source::Memory(in_memory(&bytes)?)),
        }
    }
}
