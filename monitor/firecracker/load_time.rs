// SPDX-License-Identifier: Apache-2.0 OR BSD-3-Clause
//! What the patch adds to loading a kernel, with no KVM. In a patched tree, put this in
//! `src/vmm/examples/`, and run `cargo run --release -p vmm --example load_time -- KERNEL...`.

use std::fs::File;
use std::time::Instant;

use linux_loader::cmdline::Cmdline;
use vmm::arch::load_kernel;
use vmm::arch::x86_64::kaslr::load_randomized;
use vmm::test_utils::single_region_mem;
use vmm::vmm_config::boot_source::BootConfig;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let cmdline = Cmdline::try_from("console=ttyS0", 100)?;
    for path in std::env::args().skip(1) {
        let config =
            BootConfig { cmdline: None, kernel_file: File::open(&path)?, initrd_file: None };
        let mut times = [Vec::new(), Vec::new()];
        for turn in 0..202 {
            let (memory, start) = (single_region_mem(256 << 20), Instant::now());
            match turn % 2 {
                0 => load_kernel(&config.kernel_file, &memory)?,
                _ => load_randomized(&config, &cmdline, &memory)?,
            };
            times[turn % 2].push(start.elapsed());
        }
        let [before, after] = times.map(|mut each| *each.select_nth_unstable(50).1);
        println!("{path}: the median is {before:.1?} without the patch, and {after:.1?} with it");
    }
    Ok(())
}
