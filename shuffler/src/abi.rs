// SPDX-License-Identifier: GPL-2.0-only
//! The constants and structs of runtime/abi.h, launch.h and plan.h, as build/headers.rs translates them.

// The runtime has some of them to itself, and C wants the parentheses.
#![allow(dead_code, unused_parens)]

include!(concat!(env!("OUT_DIR"), "/abi.rs"));
