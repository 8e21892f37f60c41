// SPDX-License-Identifier: Apache-2.0 OR BSD-3-Clause
//! The library's front end for QEMU.

mod files;
mod qemu;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use adelie_monitor::{Image, Layout, Randomize, Relocations, Seed, ShuffleTable, Stub};
use clap::{Args, Parser, value_parser};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSymbol, SymbolKind};
use vm_memory::{GuestAddress, GuestMemoryMmap};

use files::{Draft, Failure, inaccessible, refused};

/// Randomize a guest's kernel from the host.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Load a kernel, write a file for QEMU's -kernel, and print the layout as JSON.
    Load(Load),
    /// Make the table with which `load --shuffle` reorders one build's functions.
    Plan(Plan),
}

#[derive(Args)]
struct Load {
    /// An uncompressed kernel.
    vmlinux: PathBuf,
    /// Write the file for QEMU here.
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
    /// The guest's memory, as for QEMU's -m.
    #[arg(long, value_name = "MIB", value_parser = value_parser!(u32).range(1..))]
    memory: u32,
    /// The initramfs that QEMU will load, so that the kernel keeps clear of it.
    #[arg(long, value_name = "FILE")]
    initrd: Option<PathBuf>,
    /// The build's vmlinux.relocs. A kernel unpacked from a bzImage carries its own.
    #[arg(long, value_name = "FILE")]
    relocs: Option<PathBuf>,
    /// Shuffle functions too, with this table from `plan`.
    #[arg(long, value_name = "FILE")]
    shuffle: Option<PathBuf>,
    /// Up to 64 hexadecimal digits, instead of a seed from the operating system.
    #[arg(long, value_name = "HEX")]
    seed: Option<Seed>,
    /// Load the kernel where it was linked.
    #[arg(long, conflicts_with_all = ["relocs", "shuffle", "seed"])]
    no_randomize: bool,
    /// Keep to four levels of page tables, as no5lvl does for a bzImage.
    #[arg(long)]
    four_levels: bool,
    /// Write each function's new address and name here.
    #[arg(long, value_name = "FILE")]
    symbols: Option<PathBuf>,
}

#[derive(Args)]
struct Plan {
    /// The build's vmlinux.unstripped.
    unstripped: PathBuf,
    /// The build's vmlinux.map.
    map: PathBuf,
    /// Write the table here.
    #[arg(long, short, value_name = "FILE")]
    out: PathBuf,
}

impl Load {
    /// A file that is named takes the place of what the kernel carries.
    fn randomize<'a>(
        &self,
        image: &Image<'a>,
        relocs: Option<&'a [u8]>,
        table: Option<&'a [u8]>,
    ) -> Result<Randomize<'a>, Failure> {
        let (own_relocs, own_table) = image.appendix();
        let relocs = relocs.or(own_relocs).ok_or_else(|| {
            Failure::at(
                &self.vmlinux,
                "it carries no relocations",
                "Name its build's arch/x86/boot/compressed/vmlinux.relocs with --relocs.",
            )
        })?;
        let path = self.relocs.as_ref().unwrap_or(&self.vmlinux);
        Ok(Randomize {
            seed: self.seed.map_or_else(Seed::from_os, Ok)?,
            relocations: Relocations::parse(relocs).map_err(refused(path))?,
            functions: table.or(own_table).map(ShuffleTable::parse).transpose()?,
        })
    }

    fn run(&self) -> Result<(), Failure> {
        let optional = [&self.initrd, &self.relocs, &self.shuffle].map(Option::as_deref);
        let inputs = [&optional[..], &[Some(&self.vmlinux)]].concat();
        files::check_apart(&self.out, &[&inputs[..], &[self.symbols.as_deref()]].concat())?;
        self.symbols.iter().try_for_each(|path| files::check_apart(path, &inputs))?;
        let initrd = self.initrd.as_deref().map_or(Ok(0), files::size)?;
        let usable = qemu::usable(u64::from(self.memory) << 20, initrd);
        let region = (GuestAddress(0), usable.end.max(usable.start) as usize);
        let memory = GuestMemoryMmap::from_ranges(&[region]).map_err(|error| Failure {
            cause: format!("cannot map the guest's memory: {error}"),
            next_step: "Raise the limit on virtual memory, or pass a smaller --memory.",
        })?;

        let started = Instant::now();
        let vmlinux = files::map(&self.vmlinux)?;
        let image = Image::parse(&vmlinux).map_err(refused(&self.vmlinux))?;
        let relocs = self.relocs.as_deref().map(files::map).transpose()?;
        let table = self.shuffle.as_deref().map(files::map).transpose()?;
        let randomize = (!self.no_randomize)
            .then(|| self.randomize(&image, relocs.as_deref(), table.as_deref()))
            .transpose()?;
        let layout = adelie_monitor::load(&memory, &[usable], &image, randomize.as_ref())?;
        let load_ns = started.elapsed().as_nanos();

        let list = |file: &mut File| write_symbols(BufWriter::new(file), &vmlinux, &layout);
        let symbols = self.symbols.as_deref().map(|path| Draft::write(path, list)).transpose()?;
        let stub = Stub::new(&layout, image.has_five_levels() && !self.four_levels)?;
        Draft::write(&self.out, |file| qemu::write(file, &memory, &layout, &stub))?.finish()?;
        symbols.map_or(Ok(()), Draft::finish)?;

        // As text, because many readers of JSON round numbers this large.
        let seed = randomize.map_or("null".into(), |randomize| format!("\"{}\"", randomize.seed));
        writeln!(
            io::stdout(),
            r#"{{"seed": {seed}, "virtual_base": "{:#x}", "physical_base": "{:#x}", "pieces": {}, "load_ns": {load_ns}}}"#,
            layout.virtual_base,
            layout.physical.start,
            layout.pieces(),
        )
        .map_err(inaccessible("standard output".as_ref()))
    }
}

fn write_symbols(mut out: impl Write, vmlinux: &[u8], layout: &Layout) -> io::Result<()> {
    let elf = ElfFile64::<LittleEndian>::parse(vmlinux).map_err(io::Error::other)?;
    let mut functions: Vec<_> = (elf.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text))
        .filter_map(|symbol| Some((layout.translate(symbol.address()), symbol.name().ok()?)))
        .collect();
    if functions.is_empty() {
        return Err(io::Error::other("the kernel has been stripped of its symbols"));
    }
    functions.sort_unstable();
    functions.iter().try_for_each(|(address, name)| writeln!(out, "{address:016x} {name}"))?;
    out.flush()
}

impl Plan {
    fn run(&self) -> Result<(), Failure> {
        files::check_apart(&self.out, &[Some(&self.unstripped), Some(&self.map)])?;
        let (kernel, map) = (files::map(&self.unstripped)?, files::map(&self.map)?);
        let image = Image::parse(&kernel).map_err(refused(&self.unstripped))?;
        let table = adelie_monitor::make_shuffle_table(&image, &String::from_utf8_lossy(&map))?;
        Draft::write(&self.out, |file| file.write_all(&table))?.finish()
    }
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Load(load) => load.run(),
        Command::Plan(plan) => plan.run(),
    };
    let Err(Failure { cause, next_step }) = outcome else {
        return ExitCode::SUCCESS;
    };
    eprintln!("adelie-monitor: {cause}.\nNext: {next_step}");
    ExitCode::FAILURE
}
