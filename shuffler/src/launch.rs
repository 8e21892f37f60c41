// SPDX-License-Identifier: GPL-2.0-only
//! Analyse a program, and become the runtime that runs it.

use std::convert::Infallible;
use std::ffi::{CString, OsStr, OsString, c_char, c_int};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use crate::abi::{
    FLAG_UNENCRYPTED, MODE_NEXT, VARIABLE, WORD_CACHE, WORD_FLAGS, WORD_LAUNCHER, WORD_LIBRARIES,
    WORD_STATE,
};
use crate::cache::{self, Cache, Source};
use crate::options::{Options, default_cache};
use crate::outlet::{Outlet, write_quietly};
use crate::refusal::{Refusal, Result};
use crate::{program, translate};

const RUNTIME: &str = "adelie-shuffle-runtime";

unsafe extern "C" {
    static environ: *const *const c_char;
}

pub fn execute(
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

/// What the runtime passes on to each launcher, in the order of runtime/launch.h
pub struct Words(pub Vec<OsString>);

impl Words {
    fn at(&self, place: u32) -> &OsStr {
        &self.0[place as usize]
    }

    /// The runtime puts numbers here.
    fn state(&self) -> Vec<u64> {
        let state = self.at(WORD_STATE).to_string_lossy();
        state.split(',').map_while(|text| text.parse().ok()).collect()
    }

    fn how(&self, is_runtime: bool) -> translate::Options {
        let encrypts = !self.at(WORD_FLAGS).as_bytes().contains(&FLAG_UNENCRYPTED);
        translate::Options { is_runtime, encrypts }
    }

    fn cache(&self, build: u64, has_to_store: bool, copies: Vec<Source>) -> Cache {
        Cache::new(self.at(WORD_CACHE).into(), build, has_to_store, copies)
    }

    /// For runtime/analysis.c. The state has the build, and descriptors of a library and an answer.
    pub fn answer(&self) -> io::Result<()> {
        let [build, library, answer] = self.state()[..] else {
            return Err(io::ErrorKind::InvalidInput.into());
        };
        let [library, answer] = [library, answer].map(|number| cache::inherit(number as c_int));
        match self.cache(build, false, Vec::new()).plan_for(&library, self.how(false)) {
            Ok(Source::Path(path)) => write_quietly(&answer, path.as_os_str().as_bytes()),
            Ok(Source::Memory(plan)) => {
                write_quietly(&answer, &program::read(&plan).unwrap_or_default())
            }
            Err(refusal) => write_quietly(&answer, refusal.cause.as_bytes()),
        }
    }
}

pub struct Launch {
    words: Words,
    build: u64,
    outlet: Outlet,
    is_first: bool,
    cache: Cache,
    /// The launcher and the runtime, which may be copies
    images: [Source; 2],
}

impl Launch {
    pub fn first(options: &Options) -> Result<Self> {
        let launcher = std::env::current_exe()?;
        let runtime = launcher.with_file_name(RUNTIME);
        let build = cache::identify(&[&launcher, &runtime]).map_err(|error| {
            let refusal =
                Refusal::new(format!("cannot be used: {error}"), "Install it beside the launcher.");
            refusal.about(&runtime)
        })?;
        let outlet = Outlet::open(options.log.as_deref())?;
        let folder = options.cache.clone().or_else(default_cache).unwrap_or_default();
        let period = options.period_ms.to_string().into();
        let flags = OsString::from_vec(options.flags.clone());
        let mut words = vec![
            launcher.clone().into(),
            MODE_NEXT.into(),
            folder.into(),
            period,
            flags,
            "".into(),
        ];
        words.extend(options.with.iter().map(OsString::from));
        let words = Words(words);
        let cache = words.cache(build, options.cache.is_some(), Vec::new());
        let images = [launcher, runtime].map(Source::Path);
        Ok(Self { words, build, outlet, is_first: true, cache, images })
    }

    /// The state has the build, the outlet, and the descriptors of any copies that runtime/exec.c has made.
    pub fn next(words: Words) -> io::Result<Self> {
        let numbers = words.state();
        let (&[build, outlet @ ..], copies) =
            numbers.split_first_chunk::<6>().ok_or(io::ErrorKind::InvalidInput)?;
        let mut copies =
            copies.iter().map(|&number| Source::Memory(cache::inherit(number as c_int)));
        let launcher = PathBuf::from(words.at(WORD_LAUNCHER));
        let images = [launcher.clone(), launcher.with_file_name(RUNTIME)]
            .map(|path| copies.next().unwrap_or(Source::Path(path)));
        let cache = words.cache(build, false, copies.collect());
        Ok(Self { words, build, outlet: Outlet::inherit(outlet), is_first: false, cache, images })
    }

    fn plan_for(&mut self, path: &Path, is_runtime: bool) -> Result<Source> {
        let how = self.words.how(is_runtime);
        let plan = program::open(path).and_then(|file| self.cache.plan_for(&file, how));
        plan.map_err(|refusal| refusal.about(path))
    }

    /// Each file with its plan. A library for `dlopen` that has gone is no reason to give up a child.
    pub fn plans(&mut self, program: &Path) -> Result<Vec<(Source, PathBuf)>> {
        let with: Vec<PathBuf> =
            self.words.0[WORD_LIBRARIES as usize..].iter().map(PathBuf::from).collect();
        let files = program::files(program, &with)?;
        let needed = files.needed.len();
        let mut plans: Vec<(Source, PathBuf)> = Vec::new();
        for (index, file) in files.needed.into_iter().map(Ok).chain(files.optional).enumerate() {
            if file.as_ref().is_ok_and(|path| plans.iter().any(|(_, known)| known == path)) {
                continue;
            }
            let planned = file.and_then(|path| Ok((self.plan_for(&path, false)?, path)));
            if planned.is_ok() || index < needed || self.is_first {
                plans.push(planned?);
            }
        }
        Ok(plans)
    }

    pub fn own_plan(&mut self) -> Result<Source> {
        self.plan_for(&self.images[1].path(), true)
    }

    /// The strings for runtime/start.c go in a file, whose number ends the last variable.
    pub fn shuffle(&mut self, file: &Path, argv: &[OsString]) -> Result<Infallible> {
        let (program, argv) = program::interpret(file, argv)?;
        let (plans, own_plan) = (self.plans(&program)?, self.own_plan()?);
        self.cache.close_copies();

        let runtime = Path::new(self.words.at(WORD_LAUNCHER)).with_file_name(RUNTIME);
        let mut strings: Vec<PathBuf> = self.words.0.iter().map(PathBuf::from).collect();
        strings.extend(["--".into(), self.images[0].path(), self.images[1].path()]);
        strings.extend([own_plan.path(), runtime.clone()]);
        strings.extend(plans.iter().flat_map(|(plan, path)| [plan.path(), path.clone()]));
        let bytes = strings.iter().flat_map(|text| [text.as_os_str().as_bytes(), b"\0"]);
        let start = |settings: File| {
            let number = settings.as_raw_fd();
            let variable = format!("{VARIABLE}{},{},{number}", self.build, self.outlet);
            execute(&self.images[1].path(), &argv, Some(variable))
        };
        let started = cache::in_memory(&bytes.collect::<Vec<_>>().concat()).and_then(start);
        started.map_err(|error| Refusal::from(error).about(&runtime))
    }

    /// All but the outlet is closed, before a program is executed as it is.
    pub fn into_outlet(self) -> Outlet {
        self.outlet
    }
}
