# SPDX-License-Identifier: GPL-2.0-only
"""The `adelie` command. It parses arguments and reports errors; the work is done elsewhere."""

import errno
import json
import os
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from adelie.build import build_all, export_module
from adelie.build.box import build_box
from adelie.build.kernel import build_kernel
from adelie.build.recipe import read_recipe
from adelie.configfile import load_settings
from adelie.core.errors import AdelieError, GuestError
from adelie.core.paths import typed_path
from adelie.core.progress import note
from adelie.defences.adelie.package import build_packages
from adelie.defences.adelie.series import export_series
from adelie.defences.monitor.build import build_monitor
from adelie.defences.shuffler.launch import (
    DEFAULT_PERIOD_MS,
    MAX_PERIOD_MS,
    Shuffling,
    run_shuffled,
)
from adelie.defences.split.twins.command import linked_files, run_twins
from adelie.doctor import run_doctor
from adelie.settings import Settings
from adelie.testbed.loader import Method
from adelie.testbed.remote.vagrant import describe_pair
from adelie.testbed.session import Session, run_command, run_shell

EXIT_ERROR = 1
EXIT_EXPOSED = 3
EXIT_GUEST = 125  # As with timeout(1) and env(1): not a status that commands use themselves.

app = typer.Typer(
    help="Build, boot and measure Linux kernels whose drivers keep moving.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _path(text: str) -> Path:
    try:
        return typed_path(str(text))
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


_KERNEL = typer.Option("--kernel", metavar="K", help="Such as vanilla, kaslr, fgkaslr or split.")
Kernel = Annotated[str, _KERNEL]
BootedKernel = Annotated[str | None, _KERNEL]
Boot = Annotated[Method, typer.Option(help="How the kernel is loaded.")]
Seed = Annotated[str | None, typer.Option(metavar="HEX", help="Have the monitor repeat a layout.")]
Cpus = Annotated[int | None, typer.Option(metavar="N", help="CPUs, instead of SERVER_CPUS.")]
Icount = Annotated[
    bool, typer.Option("--icount", help="One emulated CPU, on which 1 ns is one instruction.")
]
Append = Annotated[
    list[str] | None, typer.Option(metavar="ARGS", help="Add to the kernel's command line.")
]
Copy = Annotated[
    list[Path] | None,
    typer.Option(parser=_path, metavar="PATH", help="Copy into the guest's working folder."),
]
Qemu = Annotated[list[str] | None, typer.Option(metavar="ARG", help="Pass one argument to QEMU.")]
Timeout = Annotated[
    float, typer.Option(metavar="S", min=0, help="Fail after this many seconds; 0 for never.")
]
Expect = Annotated[
    list[str] | None, typer.Option(metavar="REGEX", help="A kernel report that has to appear.")
]


@app.callback()
def options(
    context: typer.Context,
    config: Annotated[
        Path | None,
        typer.Option(parser=_path, metavar="FILE", help="Read this instead of config.py."),
    ] = None,
) -> None:
    context.obj = config


def _settings(context: typer.Context) -> Settings:
    return load_settings(context.obj)


@app.command()
def doctor(context: typer.Context) -> None:
    """Say what this host has and lacks, each with its remedy."""
    raise typer.Exit(0 if run_doctor(_settings(context)) else EXIT_ERROR)


@app.command()
def build(
    context: typer.Context,
    kernels: Annotated[list[str] | None, typer.Argument(metavar="[KERNEL]...")] = None,
) -> None:
    """Build the guest image and kernels (by default vanilla and kaslr)."""
    for name, kernel in build_all(kernels or ["vanilla", "kaslr"], _settings(context)).items():
        print(f"{name}\t{kernel.release}\t{kernel.folder}")


@app.command()
def module(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(parser=_path, metavar="DIR")],
    variables: Annotated[list[str] | None, typer.Argument(metavar="[NAME=VALUE]...")] = None,
    kernel: Kernel = "kaslr",
    out: Annotated[
        Path | None,
        typer.Option(parser=_path, metavar="DIR", help="Put the .ko files here, not in DIR."),
    ] = None,
) -> None:
    """Build an out-of-tree kbuild folder; movable on the kaslr kernels."""
    for path in export_module(folder, kernel, out or folder, _settings(context), variables or []):
        print(path)


@app.command("exec", context_settings={"allow_interspersed_args": False})
def exec_(
    context: typer.Context,
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...")],
    kernel: BootedKernel = None,
    cpus: Cpus = None,
    icount: Icount = False,
    append: Append = None,
    copy: Copy = None,
    qemu: Qemu = None,
    timeout: Timeout = 600,
    expect: Expect = None,
    boot: Boot = Method.BZIMAGE,
    seed: Seed = None,
) -> None:
    """Boot the server, run a command in it, and fail if its kernel complains."""
    lists = append or [], copy or [], qemu or []
    session = Session(
        kernel or boot.usual_kernel, cpus, icount, *lists, timeout or None, expect or [], boot, seed
    )
    raise typer.Exit(run_command(_settings(context), session, command))


@app.command()
def shell(
    context: typer.Context,
    kernel: BootedKernel = None,
    cpus: Cpus = None,
    icount: Icount = False,
    append: Append = None,
    copy: Copy = None,
    qemu: Qemu = None,
    timeout: Timeout = 0,
    expect: Expect = None,
    boot: Boot = Method.BZIMAGE,
    seed: Seed = None,
) -> None:
    """Boot the server, and open a shell in it."""
    lists = append or [], copy or [], qemu or []
    session = Session(
        kernel or boot.usual_kernel, cpus, icount, *lists, timeout or None, expect or [], boot, seed
    )
    raise typer.Exit(run_shell(_settings(context), session))


@app.command(add_help_option=False, context_settings={"ignore_unknown_options": True})
def monitor(arguments: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Randomize a kernel of your own for QEMU, from the host."""
    program = str(build_monitor())
    os.execv(program, [program, *(arguments or [])])


@app.command()
def bench(
    context: typer.Context,
    tests: Annotated[list[str] | None, typer.Argument(metavar="[TEST]...")] = None,
    full: Annotated[
        bool | None,
        typer.Option("--full/--quick", help="The paper's sizes, or small ones; instead of FULL."),
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Finish the latest run.")] = False,
    remark: Annotated[
        str | None, typer.Option("--note", metavar="TEXT", help="Store this with the results.")
    ] = None,
) -> None:
    """Run experiments (by default TESTS_TO_RUN), and store their results."""
    from adelie.bench import run_bench  # pandas and SciPy take a second to import.

    run_bench(_settings(context), tests or [], full, resume, remark)


@app.command()
def plot(
    results: Annotated[Path | None, typer.Argument(parser=_path, metavar="[RESULTS]")] = None,
    out: Annotated[
        Path | None, typer.Option(parser=_path, metavar="DIR", help="Put the figures here.")
    ] = None,
) -> None:
    """Draw the figures and the report of a stored run (by default the latest)."""
    from adelie.report.plot import run_plot

    # config.py is code, and the working folder may be somebody else's results.
    run_plot(Settings(), results, out)


@app.command()
def compare(
    first: Annotated[Path, typer.Argument(parser=_path, metavar="A")],
    second: Annotated[Path, typer.Argument(parser=_path, metavar="B")],
) -> None:
    """Set two stored runs side by side."""
    from adelie.report.compare import run_compare

    run_compare(first, second)


@app.command()
def combine(
    runs: Annotated[list[Path], typer.Argument(parser=_path, metavar="RUN...")],
    out: Annotated[Path, typer.Option(parser=_path, metavar="DIR", help="Store the result here.")],
) -> None:
    """Make one run of several, with each experiment from the last that has it."""
    from adelie.results.combine import run_combine

    run_combine(runs, out)


@app.command()
def gadgets(
    paths: Annotated[list[Path], typer.Argument(parser=_path, metavar="PATH...")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not tables.")] = False,
    cross_check: Annotated[
        bool, typer.Option("--cross-check", help="Count with ROPgadget too.")
    ] = False,
) -> None:
    """Count and classify the gadgets in modules, kernels and folders of modules."""
    from adelie.defences.adelie.gadgets.command import run_gadgets

    run_gadgets(paths, as_json, cross_check)


@app.command()
def torture(
    context: typer.Context,
    minutes: Annotated[float, typer.Option(metavar="N", help="How long the load lasts.")] = 10,
    kernel: Annotated[str, typer.Option(metavar="K", help="kaslr or kaslr-debug.")] = "kaslr",
    append: Append = None,
) -> None:
    """Put every kind of load on drivers that move each millisecond, and check the result."""
    from adelie.defences.adelie.torture import run_torture

    run_torture(_settings(context), kernel, minutes, append or [])


@app.command()
def audit(
    context: typer.Context,
    kernel: Kernel = "kaslr",
    append: Append = None,
    qemu: Qemu = None,
    boots: Annotated[int, typer.Option(metavar="N", min=2, max=1000, help="Boots to compare.")] = 2,
    stops: Annotated[
        int, typer.Option(metavar="N", min=0, max=100_000, help="Random stops in each boot.")
    ] = 20,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")] = False,
) -> None:
    """Boot with flare=on, walk the page tables from outside, and say what they give away."""
    from adelie.defences.flare.audit.command import run_audit

    hidden = run_audit(_settings(context), kernel, append or [], qemu or [], boots, stops, as_json)
    raise typer.Exit(0 if hidden else EXIT_EXPOSED)


@app.command()
def twins(
    context: typer.Context,
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            parser=_path, metavar="[FILE]...", help="A vmlinux or modules, instead of the kernel's."
        ),
    ] = None,
    kernel: Kernel = "split",
) -> None:
    """Check that no branch leads from Split Kernel's hardened code to its base code."""
    files = files or linked_files(build_kernel(read_recipe(kernel, _settings(context))).folder)
    raise typer.Exit(0 if run_twins(files) else EXIT_EXPOSED)


@app.command(context_settings={"allow_interspersed_args": False})
def shuffle(
    command: Annotated[list[str], typer.Argument(metavar="-- PROGRAM [ARG]...")],
    period: Annotated[
        int, typer.Option(metavar="MS", min=0, max=MAX_PERIOD_MS, help="0 shuffles only once.")
    ] = DEFAULT_PERIOD_MS,
    stats: Annotated[
        bool, typer.Option("--stats", help="Have each process say what shuffling cost it.")
    ] = False,
    backtrace: Annotated[
        bool, typer.Option("--backtrace", help="After a crash, print addresses for addr2line.")
    ] = False,
    log: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Add its messages here, not to stderr.")
    ] = None,
    libraries: Annotated[
        list[Path] | None,
        typer.Option("--with", metavar="LIBRARY", exists=True, help="Let it dlopen this file."),
    ] = None,
    unencrypted: Annotated[
        bool, typer.Option("--unencrypted", help="Leave return addresses plain, to compare.")
    ] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Analyse and list its files, and run nothing.")
    ] = False,
) -> None:
    """Run a program on this host while its functions keep moving."""
    shuffling = Shuffling(period, stats, backtrace, libraries or [], unencrypted, log)
    run_shuffled(shuffling, command, check)


@app.command()
def survey(
    context: typer.Context,
    kconfig: Annotated[
        Path | None,
        typer.Option(parser=_path, metavar="FILE", help="A kernel's .config, instead of Debian's."),
    ] = None,
    sample: Annotated[int, typer.Option(metavar="N", min=0, help="Modules to draw.")] = 510,
    seed: Annotated[int, typer.Option(metavar="S", help="Draw another sample.")] = 1,
    every: Annotated[bool, typer.Option("--all", help="Every module, not a sample.")] = False,
) -> None:
    """Build a distribution's modules as movable, load and move each, and list the failures."""
    from adelie.defences.adelie.survey import run_survey

    unharmed = run_survey(_settings(context), kconfig, None if every else sample, seed)
    raise typer.Exit(0 if unharmed else EXIT_GUEST)


@app.command()
def package(
    context: typer.Context,
    kconfig: Annotated[
        Path | None,
        typer.Option(parser=_path, metavar="FILE", help="Your own .config, instead of ours."),
    ] = None,
    out: Annotated[
        Path, typer.Option(parser=_path, metavar="DIR", help="Put the packages here.")
    ] = Path("dist"),
) -> None:
    """Build Debian packages of the Adelie kernel and its headers."""
    for path in build_packages(_settings(context), kconfig, out):
        print(path)


@app.command()
def export(
    out: Annotated[
        Path, typer.Option(parser=_path, metavar="FILE", help="Write this file.")
    ] = Path("adelie.mbox"),
) -> None:
    """Write the kernel changes as one series for `git am`."""
    print(export_series(out))


@app.command()
def box(
    context: typer.Context,
    provider: Annotated[str, typer.Argument(metavar="PROVIDER", help="libvirt or virtualbox.")],
) -> None:
    """Build the Vagrant box. `vagrant up` does this by itself."""
    print(build_box(provider, _settings(context)))


@app.command(hidden=True)
def describe_machines(context: typer.Context, starting: bool = False) -> None:
    """What the Vagrantfile needs of config.py, as JSON."""
    print(json.dumps(describe_pair(_settings(context), starting)))


def _explain(error: OSError) -> AdelieError:
    where = f"{error.filename}: " if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        next_step = "Free some disk space, or set ADELIE_CACHE to a folder on a larger disk."
    else:
        next_step = "Check the path and its permissions, then run the command again."
    return AdelieError(f"{where}{error.strerror or error}.", next_step)


def _flush_output() -> None:
    try:
        print(end="", flush=True)
    except OSError as error:
        # Or Python would try again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if error.errno == errno.EPIPE:
            sys.exit(EXIT_ERROR)
        raise AdelieError(
            f"Cannot write the output: {error.strerror}.", "Free some space, or send it elsewhere."
        ) from None


def main() -> None:
    # If a standard stream is closed, the next socket or lock that we open would take its place.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)

    # Unwind as for Ctrl-C, so that guests and builds are stopped and results are kept.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    try:
        try:
            app(prog_name="adelie")
        finally:
            _flush_output()
    except (AdelieError, OSError) as error:
        note(f"adelie: {_explain(error) if isinstance(error, OSError) else error}")
        sys.exit(EXIT_GUEST if isinstance(error, GuestError) else EXIT_ERROR)
