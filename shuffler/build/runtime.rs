// SPDX-License-Identifier: GPL-2.0-only
//! Compile the runtime, which has no C library, for cargo to link.

use std::fs;
use std::path::Path;
use std::process::Command;

const FLAGS: [&str; 4] = [
    "-O2 -std=gnu11 -Wall -ffreestanding -fPIE",
    // It runs between any two of the program's instructions, and before there is a canary.
    "-mgeneral-regs-only -fno-stack-protector -fcf-protection=none -U_FORTIFY_SOURCE",
    // Its memcpy must not become a call to itself.
    "-fno-tree-loop-distribute-patterns -fno-strict-aliasing -fasynchronous-unwind-tables",
    "-nostdlib -r",
];
const LINKING: [&str; 5] =
    ["-fuse-ld=bfd", "-nostdlib", "-static-pie", "-Wl,-z,separate-code", "-Wl,-z,norelro"];

pub fn compile(folder: &Path) {
    let files = fs::read_dir("runtime").expect("it is part of the crate").flatten();
    let mut sources: Vec<_> = files.map(|file| file.path()).collect();
    sources.retain(|path| path.extension().is_some_and(|kind| kind == "c" || kind == "S"));
    sources.sort();
    let object = folder.join("runtime.o");
    let mut gcc = Command::new("gcc");
    gcc.args(FLAGS.join(" ").split(' ')).args(sources).arg("-o").arg(&object);
    // Another compiler's warnings are no reason for a user's build to fail, but they fail the lint.
    gcc.args(cfg!(clippy).then_some("-Werror"));
    assert!(gcc.status().expect("the runtime needs gcc").success(), "gcc has failed");
    for word in LINKING.into_iter().chain(object.to_str()) {
        println!("cargo::rustc-link-arg-bin=adelie-shuffle-runtime={word}");
    }
}
