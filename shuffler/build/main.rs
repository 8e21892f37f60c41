// SPDX-License-Identifier: GPL-2.0-only
mod headers;
mod runtime;

fn main() {
    println!("cargo::rerun-if-changed=runtime");
    let folder = std::path::PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets it"));
    headers::translate_all(&folder);
    runtime::compile(&folder);
}
