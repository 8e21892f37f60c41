# SPDX-License-Identifier: GPL-2.0-only
"""The `adelie` command. It parses arguments and reports errors; the work is done elsewhere."""

import errno
import json
import os
import signal
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from adelie.build import build_all, export_module
from adelie.build.box import build_box
from adelie.core import parts
from adelie.core.errors import AdelieError, GuestError
from adelie.core.progress import note
from adelie.doctor import run_doctor
from adelie.options import (
    EXIT_ERROR,
    EXIT_GUEST,
    USUAL_BOOT,
    Append,
    Boot,
    BootedKernel,
    Kernel,
    Qemu,
    path_argument,
    path_option,
    settings_of,
)
from adelie.testbed.loader import boot_method
from adelie.testbed.qemu import BootRequest
from adelie.testbed.remote.vagrant import describe_pair
from adelie.testbed.session import Session, run_command, run_shell
from adelie.tools import packages, tools

app = typer.Typer(
    help="Build, boot and measure Linux kernels whose drivers keep moving.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


Seed = Annotated[str | None, typer.Option(metavar="HEX", help="Have --boot repeat a layout.")]
Cpus = Annotated[int | None, typer.Option(metavar="N", help="CPUs, instead of SERVER_CPUS.")]
Icount = Annotated[
    bool, typer.Option("--icount", help="One emulated CPU, on which 1 ns is one instruction.")
]
Copy = Annotated[list[Path] | None, path_option("PATH", "Copy into the guest's working folder.")]
Timeout = Annotated[
    float, typer.Option(metavar="S", min=0, help="Fail after this many seconds; 0 for never.")
]
Expect = Annotated[
    list[str] | None, typer.Option(metavar="REGEX", help="A kernel report that has to appear.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Print the QEMU line, and boot nothing.")]
Gdb = Annotated[bool, typer.Option("--gdb", help="Wait for a debugger, with no time limit.")]


@app.callback()
def options(
    context: typer.Context,
    config: Annotated[Path | None, path_option("FILE", "Read this instead of config.py.")] = None,
) -> None:
    context.obj = config


@app.command()
def doctor(context: typer.Context) -> None:
    """Try the compiler, QEMU and the rest, and give the remedy for what fails."""
    raise typer.Exit(0 if run_doctor(settings_of(context)) else EXIT_ERROR)


@app.command("tools")
def tools_(
    update: Annotated[
        bool, typer.Option("--update", help="Take Debian's current packages, and list the changes.")
    ] = False,
) -> None:
    """Make the tools tree, and print the PATH that runs its compiler, QEMU and Rust."""
    if update:
        print("\n".join(packages.update()) or "All packages are current.")
    else:
        print(os.pathsep.join([tools("rust").path, tools().path, tools("qemu").path]))


@app.command()
def build(
    context: typer.Context,
    kernels: Annotated[list[str] | None, typer.Argument(metavar="[KERNEL]...")] = None,
) -> None:
    """Build the guest image and kernels (by default vanilla and kaslr)."""
    for name, kernel in build_all(kernels or ["vanilla", "kaslr"], settings_of(context)).items():
        print(f"{name}\t{kernel.release}\t{kernel.folder}")


@app.command()
def module(
    context: typer.Context,
    folder: Annotated[Path, path_argument("DIR")],
    variables: Annotated[list[str] | None, typer.Argument(metavar="[NAME=VALUE]...")] = None,
    kernel: Kernel = "kaslr",
    out: Annotated[Path | None, path_option("DIR", "Put the .ko files here, not in DIR.")] = None,
) -> None:
    """Build an out-of-tree kbuild folder with what the kernel's own modules get."""
    for path in export_module(folder, kernel, out or folder, settings_of(context), variables or []):
        print(path)


def _session(**given: Any) -> Session:
    """From the options that `exec` and `shell` share."""
    if given["dry_run"] and given["gdb"]:
        raise typer.BadParameter("With --dry-run there is no guest for --gdb. Leave one out.")
    boot = BootRequest(
        kernel=given["kernel"] or boot_method(given["boot"]).usual_kernel,
        cpus=given["cpus"],
        icount=given["icount"],
        append=" ".join(given["append"] or []),
        qemu_arguments=given["qemu"] or [],
        method=given["boot"],
        seed=given["seed"],
        debugged=given["gdb"],
    )
    timeout = None if given["gdb"] else given["timeout"] or None
    return Session(boot, given["copy"] or [], timeout, given["expect"] or [], given["dry_run"])


@app.command("exec", context_settings={"allow_interspersed_args": False})
def exec_(
    context: typer.Context,
    command: Annotated[list[str] | None, typer.Argument(metavar="-- COMMAND...")] = None,
    kernel: BootedKernel = None,
    cpus: Cpus = None,
    icount: Icount = False,
    append: Append = None,
    copy: Copy = None,
    qemu: Qemu = None,
    timeout: Timeout = 600,
    expect: Expect = None,
    boot: Boot = USUAL_BOOT,
    seed: Seed = None,
    dry_run: DryRun = False,
    gdb: Gdb = False,
) -> None:
    """Boot the server, run a command in it, and fail if its kernel complains."""
    if not command and not dry_run:
        raise typer.BadParameter("Name a command, as in `adelie exec -- uname -r`.")
    session = _session(**context.params)
    raise typer.Exit(run_command(settings_of(context), session, command or []))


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
    boot: Boot = USUAL_BOOT,
    seed: Seed = None,
    dry_run: DryRun = False,
    gdb: Gdb = False,
) -> None:
    """Boot the server, and open a shell in it."""
    session = _session(**context.params)
    raise typer.Exit(run_shell(settings_of(context), session))


@app.command()
def bench(
    context: typer.Context,
    tests: Annotated[list[str] | None, typer.Argument(metavar="[TEST]...")] = None,
    full: Annotated[
        bool | None,
        typer.Option("--full/--quick", help="The paper's sizes, or small ones; instead of FULL."),
    ] = None,
    counted: Annotated[
        bool, typer.Option("--counted", help="Leave out the guests' timings.")
    ] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Finish the latest run.")] = False,
    remark: Annotated[
        str | None, typer.Option("--note", metavar="TEXT", help="Store this with the results.")
    ] = None,
) -> None:
    """Run experiments (by default TESTS_TO_RUN), and store their results."""
    from adelie.bench import run_bench  # pandas and SciPy take a second to import.

    run_bench(settings_of(context), tests or [], full, resume, remark, counted)


@app.command()
def plot(
    results: Annotated[Path | None, path_argument("[RESULTS]")] = None,
    out: Annotated[Path | None, path_option("DIR", "Put the figures here.")] = None,
) -> None:
    """Draw the figures and the report of a stored run (by default the latest)."""
    from adelie.report.plot import run_plot

    # config.py is code, and the working folder may be somebody else's results.
    run_plot(results, out)


@app.command()
def compare(
    first: Annotated[Path, path_argument("A")],
    second: Annotated[Path, path_argument("B")],
) -> None:
    """Set two stored runs side by side."""
    from adelie.report.compare import run_compare

    run_compare(first, second)


@app.command()
def combine(
    runs: Annotated[list[Path], path_argument("RUN...")],
    out: Annotated[Path, path_option("DIR", "Store the result here.")],
) -> None:
    """Make one run of several, with each experiment from the last that has it."""
    from adelie.results.combine import run_combine

    run_combine(runs, out)


@app.command()
def box(
    context: typer.Context,
    provider: Annotated[str, typer.Argument(metavar="PROVIDER", help="libvirt or virtualbox.")],
) -> None:
    """Build the Vagrant box. `vagrant up` does this by itself."""
    print(build_box(provider, settings_of(context)))


@app.command(hidden=True)
def describe_machines(context: typer.Context, try_kvm: bool = False) -> None:
    """What the Vagrantfile needs of config.py, as JSON."""
    print(json.dumps(describe_pair(settings_of(context), try_kvm)))


for part in parts.modules("commands"):
    app.add_typer(part.app)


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
