// SPDX-License-Identifier: GPL-2.0-only
//! The runtime is C and assembly, which build/runtime.rs compiles. This has cargo link and install it.

#![no_std]
#![no_main]

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
