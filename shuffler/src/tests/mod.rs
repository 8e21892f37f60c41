// SPDX-License-Identifier: GPL-2.0-only
//! The analyser's tests. Their files come from the real assembler and linker, and their random
//! choices from fixed seeds.

mod fixture;
mod listing;
mod reader;

mod damage;
mod decode;
mod elf;
mod frames;
mod liveness;
mod options;
mod plan;
mod stripped;
mod switches;
mod templates;
