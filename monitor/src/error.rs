// SPDX-License-Identifier: Apache-2.0 OR BSD-3-Clause
//! Why a kernel is refused.

/// The result of everything in this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// A refusal. After one, do not start the guest: its memory may hold part of a kernel.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)] // The messages say it.
pub enum Error {
    #[error("the kernel is a bzImage, not an uncompressed vmlinux")]
    Compressed,
    #[error("the kernel is not an x86-64 Linux vmlinux: {0}")]
    NotAKernel(&'static str),
    #[error("the kernel is truncated: its headers describe {needed} bytes, and it has {found}")]
    Truncated { needed: u64, found: u64 },
    #[error("the relocations are truncated or damaged: {0}")]
    DamagedRelocations(&'static str),
    #[error("the relocations are from another build: this kernel has no address at {0:#x}")]
    ForeignRelocations(u64),
    #[error("the shuffle table is truncated or damaged: {0}")]
    DamagedTable(&'static str),
    #[error("the shuffle table is from another build of the kernel")]
    ForeignTable,
    #[error("the kernel's functions cannot be shuffled: {0}")]
    CannotShuffle(String),
    #[error("too little memory: the kernel needs {mib} MiB in one piece, from {from_mib} MiB up")]
    TooLittleMemory { mib: u64, from_mib: u64 },
    #[error("the range at {0:#x} was given as usable, and is not in one region of guest memory")]
    NotGuestMemory(u64),
    #[error("the stub cannot enter a kernel at {0:#x}")]
    OutOfReach(u64),
    #[error("only a bzImage's own loader can honour {0}")]
    Unheeded(String),
    #[error("a seed is 1 to 64 hexadecimal digits")]
    BadSeed,
    #[error("the operating system gave no random numbers: {0}")]
    NoEntropy(String),
}

impl Error {
    /// What the user can do about it, as a sentence.
    pub fn next_step(&self) -> &'static str {
        match self {
            Self::Compressed => {
                "Name the build's vmlinux, or unpack this file with the kernel's \
                 scripts/extract-vmlinux."
            }
            Self::NotAKernel(_) => "Name the vmlinux of an x86-64 build of Linux 5.10 or later.",
            Self::Truncated { .. } => "Copy or build it again.",
            Self::DamagedRelocations(_) | Self::ForeignRelocations(_) => {
                "Take arch/x86/boot/compressed/vmlinux.relocs from the build that made this kernel."
            }
            Self::DamagedTable(_) | Self::ForeignTable => {
                "Make the table again, from this build's vmlinux.unstripped and vmlinux.map."
            }
            Self::CannotShuffle(_) => {
                "Build with CONFIG_MONITOR_FGKASLR, and name that build's vmlinux.unstripped and \
                 vmlinux.map."
            }
            Self::TooLittleMemory { .. } => "Give the guest more memory, or a smaller initramfs.",
            Self::NotGuestMemory(_) => "Pass ranges that each lie inside one region.",
            Self::OutOfReach(_) => "Pass usable ranges between Stub::PAGES and 4 GiB.",
            Self::Unheeded(_) => "Take that off the kernel's command line, or boot the bzImage.",
            Self::BadSeed => "Pass one such as 2a, or none for a random one.",
            Self::NoEntropy(_) => "Allow the getrandom system call, or pass a seed.",
        }
    }
}
