// SPDX-License-Identifier: GPL-2.0-only
//! Translate the headers that the launcher shares with the runtime, for src/abi.rs.
//!
//! They keep to a small part of C: macros with no parameters whose text reads the same in Rust,
//! enums on one line, and structs of fixed-size integers. Anything else stops the build.

use std::fs;
use std::path::Path;

const HEADERS: [&str; 3] = ["runtime/abi.h", "runtime/launch.h", "runtime/plan.h"];

fn without_comments(text: &str) -> String {
    let mut parts = text.split("/*");
    let first = parts.next().into_iter();
    first.chain(parts.map(|part| part.split_once("*/").expect("a comment ends").1)).collect()
}

/// A number is a u32 unless its suffix says otherwise.
fn constant(name: &str, value: &str) -> String {
    let (kind, value) = match value {
        _ if value.starts_with('"') => ("&str", value.into()),
        _ if value.starts_with('\'') => ("u8", format!("b{value}")),
        _ if value.ends_with("UL") => ("u64", value.replace("UL", "")),
        _ if value.starts_with("(-") => ("i32", value.replace("L)", ")")),
        _ => ("u32", value.replace("UINT32_MAX", "u32::MAX")),
    };
    format!("pub const {name}: {kind} = {value};\n")
}

fn enumeration(names: &str) -> String {
    let names = names.split(',').enumerate();
    names.map(|(number, name)| constant(name.trim(), &number.to_string())).collect()
}

/// With no padding, C and Rust lay it out alike, and all of its bytes can be read.
fn structure<'a>(name: &str, lines: impl Iterator<Item = &'a str>) -> Option<String> {
    let name: String = name.split('_').map(|word| word[..1].to_uppercase() + &word[1..]).collect();
    let (mut fields, mut bytes) = (String::new(), 0);
    for line in lines {
        let (kind, names) = line.strip_suffix(';')?.split_once("_t ")?;
        let (sign, bits) = kind.split_once("int")?;
        let sign = if sign == "u" { 'u' } else { 'i' };
        for field in names.split(", ") {
            fields += &format!("pub {field}: {sign}{bits}, ");
            bytes += bits.parse::<usize>().ok()? / 8;
        }
    }
    Some(format!(
        "#[derive(Clone, Copy)] #[repr(C)] pub struct {name} {{ {fields} }}\n\
         const _: () = assert!(size_of::<{name}>() == {bytes}, \"it has padding\");\n\
         unsafe impl object::Pod for {name} {{}}\n"
    ))
}

fn translate(header: &str) -> String {
    let text = without_comments(&fs::read_to_string(header).expect("the header can be read"));
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let mut rust = String::new();
    while let Some(line) = lines.next() {
        let item = match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["#ifndef" | "#include" | "#define", _] | ["#endif"] => continue,
            ["#define", name, ref value @ ..] => Some(constant(name, &value.join(" "))),
            ["enum", "{", ref names @ .., "};"] => Some(enumeration(&names.concat())),
            ["struct", name, "{"] => structure(name, lines.by_ref().take_while(|&l| l != "};")),
            _ => None,
        };
        rust += &item.unwrap_or_else(|| panic!("{header}: the build cannot translate `{line}`"));
    }
    rust
}

pub fn translate_all(folder: &Path) {
    let rust = HEADERS.map(translate).concat();
    fs::write(folder.join("abi.rs"), rust).expect("cargo's folder can be written");
}
