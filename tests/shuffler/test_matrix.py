# SPDX-License-Identifier: GPL-2.0-only
"""However a program is compiled and linked, it does what it does natively, or is told why not."""

import functools
import itertools
import random
import re
import struct
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest

from adelie.core.paths import data_dir
from adelie.defences.shuffler.experiments.shuffler import transactions
from adelie.defences.shuffler.launch import EXIT_REFUSED, Shuffling
from adelie.defences.shuffler.native import parse_stats
from adelie.defences.shuffler.userland import build_program

pytestmark = pytest.mark.shuffled

SOURCES = Path(__file__).with_name("matrix")
PROGRAMS = Path(__file__).with_name("programs")
INPUTS = data_dir("benchmark") / "shuffler"
SEED = 2016
PARTS = 16

# A build takes one choice from each line. "NAME: FLAGS" is only for that compiler or linker.
AXES = [
    ["gcc", "clang"],
    ["bfd", "gold", "lld"],
    ["-O0", "-O1", "-O2", "-O3", "-Os", "gcc: -Og", "clang: -Oz"],
    ["-pie", "-static-pie"],
    [
        *("", "-fcf-protection=full", "gcc: -mharden-sls=all", "gcc: -Wa,-mlfence-before-ret=not"),
        *("gcc: -mindirect-branch=thunk", "gcc: -mfunction-return=thunk"),
        "gcc: -mindirect-branch=thunk-inline -mfunction-return=thunk-inline",
        *("clang: -mretpoline", "clang: -mspeculative-load-hardening"),
        *("clang: -mlvi-cfi", "clang: -mlvi-hardening"),
    ],
    ["", "gcc: -mcmodel=medium", "-mcmodel=large", "-fno-plt", "-fno-jump-tables", "-fPIC"],
    ["", "-flto", "clang: -flto=thin", "gcc: -fipa-pta -fno-gcse", "clang: -mllvm -enable-ipra"],
    [
        *("", "-fstack-protector-all", "-fstack-clash-protection", "gcc: -fstack-check"),
        *("-D_FORTIFY_SOURCE=2 -ftrapv", "gcc: -fzero-call-used-regs=all"),
    ],
    [
        *("", "-fno-omit-frame-pointer", "-mno-red-zone", "-mstackrealign", "gcc: -mforce-drap"),
        *("gcc: -maccumulate-outgoing-args", "gcc: -mcall-ms2sysv-xlogues"),
    ],
    [
        *("", "-pg", "-pg -mfentry", "-finstrument-functions", "gcc: --coverage"),
        *("-fpatchable-function-entry=5", "-fpatchable-function-entry=7,3"),
    ],
    [
        *("", "-ffunction-sections -Wl,--gc-sections", "-falign-functions=64 -falign-loops=32"),
        *("gcc: -freorder-blocks-and-partition", "clang: -fbasic-block-sections=all -DSCATTERED"),
        *("clang: -mllvm -hot-cold-split", "gcc: -Wa,-mbranches-within-32B-boundaries"),
    ],
    ["", "-fexceptions", "-fno-asynchronous-unwind-tables", "gcc: -fno-dwarf2-cfi-asm", "-g"],
    ["", "-ftls-model=initial-exec", "-ftls-model=local-dynamic", "gcc: -mtls-dialect=gnu2"],
    ["", "-s"],
    ["", "-march=native", "-mtune=k8", "-mtune=atom"],
    [
        *("", "-Wl,-z,now", "-Wl,-z,norelro", "-Wl,-q", "-Wl,--no-relax", "-Wl,-Bsymbolic"),
        *("bfd: -Wl,-z,ibtplt", "lld: -Wl,-z,retpolineplt", "lld: -Wl,-z,retpolineplt,-z,now"),
    ],
    [
        *("", "bfd: -Wl,-z,noseparate-code", "lld: -Wl,--no-rosegment", "gold: -Wl,--rosegment"),
        *("bfd: -Wl,-z,pack-relative-relocs", "lld: -Wl,--shuffle-sections=*=1"),
        *("gold: -ffunction-sections -Wl,--icf=all", "lld: -ffunction-sections -Wl,--icf=all"),
    ],
]
# The tools reject these pairs, or make of them a program that fails natively.
CLASHES = [
    ("gold", "-static-pie"),
    ("-mcmodel=large", "thunk"),
    ("gcc", "lld", "-flto"),
    ("gold", "-pg"),
    (" -s ", "-Wl,-q"),
    ("gold", "-Wl,-q", "--icf"),
    ("gold", "-Wl,-q", "--gc-sections"),
    ("-static-pie", "--no-relax"),
    ("gcc", "lld", "-static-pie", "-mcmodel=large"),
    ("thunk-inline", "-fno-dwarf2-cfi-asm"),
    ("clang", "-static-pie", "-pg"),
    *(("-enable-ipra", other) for other in ("-mretpoline", "-mspeculative", "-mlvi")),
    *(("-enable-ipra", other) for other in ("-mcmodel=large", "-fbasic-block-sections")),
    ("--icf", "-fbasic-block-sections"),
    ("--icf", "gold", "-mcmodel=large"),
    # GCC's unwind data is wrong after such a thunk.
    (".cc", "thunk-inline"),
    (".cc", "-static-pie", "-fbasic-block-sections"),
    ("medley.c", "-enable-ipra", "-pg"),
    ("medley.c", "gold", "-mcmodel=large", "-mspeculative"),
    ("exits.cc", "gold", "--gc-sections"),
    # The profiler's timer interrupts their sleeps.
    ("signals.c", "-pg"),
    ("waits.c", "-pg"),
    # With wrong unwind data and a frame that cannot be followed, shuffling is held up.
    ("medley.c", "thunk-inline", "-fstack-check"),
    # With no names and no unwind data, the labels of a computed goto look like functions.
    ("medley.c", "-fno-asynchronous", " -s "),
    # These are refused, as tested below.
    ("-fno-asynchronous", "-fstack-clash"),
    ("-fno-asynchronous", "-fstack-check"),
]


def is_possible(build):
    tools = {choice.partition(": ")[0] for choice in build if ": " in choice}
    text = " ".join(build)
    return tools <= set(build) and not any(all(word in text for word in c) for c in CLASHES)


def draw(chance):
    build = ()
    for axis in AXES:
        choices = chance.sample(axis, len(axis))
        build += (next(each for each in choices if is_possible((*build, each))),)
    return build


def cover(aspects, draws):
    """Few builds that have between them every aspect that so many random ones have"""
    chance, bits = random.Random(SEED), defaultdict(lambda: 1 << len(bits))
    builds = [draw(chance) for _ in range(draws)]
    pool = {build: sum(bits[aspect] for aspect in set(aspects(build))) for build in builds}
    missing, chosen = sum(bits.values()), []
    while missing:
        chosen.append(max(pool, key=lambda build: (pool[build] & missing).bit_count()))
        missing &= ~pool[chosen[-1]]
    return chosen


def flags_of(build):
    compiler, linker, *choices = build
    flags = [flag for choice in choices for flag in choice.rpartition(": ")[2].split()]
    return compiler, [f"-fuse-ld={linker}", "-w", "-fPIE", *flags]


def compile_in(folder, build, sources, *extra):
    compiler, flags = flags_of(build)
    if any(source.suffix == ".cc" for source in sources):
        compiler = {"gcc": "g++", "clang": "clang++"}[compiler]
    program = folder / sources[0].stem
    subprocess.run([compiler, *flags, "-o", program, *sources, *extra], cwd=folder, check=True)
    return program


def build_library(folder, build):
    compiler, flags = flags_of(build)
    is_static = "-static-pie" in flags
    flags = [flag for flag in flags if not flag.endswith("-pie")]
    library = folder / ("library.o" if is_static else "library.so")
    command = [compiler, *flags, "-fPIC", "-fexceptions", "-c" if is_static else "-shared"]
    subprocess.run([*command, "-o", library, SOURCES / "library.c"], cwd=folder, check=True)
    return library


def assert_as_native(run, folder, *argv):
    native = run(*argv, cwd=folder)
    assert (native.returncode, bool(native.stdout)) == (0, True), "it fails natively"
    done = run(*argv, cwd=folder, period_ms=3, stats=True)
    assert (done.returncode, done.stdout) == (0, native.stdout), done.stderr
    assert "held up" not in done.stderr
    assert parse_stats(done.stderr, Shuffling(0), "it")


def check(run, folder, build, sources):
    print(name_of(build))
    library = build_library(folder, build)
    for source in (each for each in sources if is_possible((*build, each.name))):
        assert_as_native(run, folder, compile_in(folder, build, [source], library))


def name_of(build):
    return " ".join(filter(None, (choice.rpartition(": ")[2] for choice in build)))


@functools.cache
def every_pair():
    return cover(lambda build: itertools.combinations(enumerate(build), 2), 10_000)


QUICK = cover(lambda build: [(build[0], choice) for choice in build], 300)
# These wait for a shuffle at each depth, so they end only if all their stacks can be moved.
OURS = [SOURCES / "medley.c", SOURCES / "objects.cc"]
MEDLEY = [SOURCES / "medley.c", SOURCES / "library.c"]


@pytest.mark.parametrize("build", QUICK, ids=name_of)
def test_each_option_with_each_compiler(run, tmp_path, build):
    check(run, tmp_path, build, OURS)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (("gcc", "gold", "-fsplit-stack"), r"switches stacks(?s:.*)#0 \S+medley 0x"),
        (("gcc", "bfd", "-fsanitize=address -static-libasan"), r"has a sanitizer .*__asan_init"),
        (("clang", "bfd", "-mcmodel=medium"), r"has the loader change its code, at \w+\+0x"),
        *(
            (("gcc", "bfd", "-fno-asynchronous-unwind-tables", option), r"\w+\+\w+ has no unwind")
            for option in ("-fstack-clash-protection", "-fstack-check")
        ),
    ],
    ids=lambda value: name_of(value) if isinstance(value, tuple) else "",
)
def test_an_option_that_cannot_work_is_explained(run, tmp_path, build, cause):
    program = compile_in(tmp_path, (*build, "-O1"), MEDLEY)
    assert run(program).returncode == 0
    done = run(program, period_ms=3)
    assert (done.returncode, bool(re.search(cause, done.stderr))) == (EXIT_REFUSED, True), done


def test_a_retpoline_still_traps_the_guess(run, tmp_path):
    """Each becomes a call that is followed by pause and lfence, and no indirect jump."""
    trap, counts = bytes.fromhex("e807000000 f390 0faee8 ebf9 892424"), []
    plans, earlier = tmp_path / "plans", set()
    for option in ["", "-mindirect-branch=thunk", "-mfunction-return=thunk"]:
        program = compile_in(tmp_path, ("gcc", "bfd", option), MEDLEY)
        command = Shuffling().prefix("--check", f"--cache={plans}")
        assert run(*command, program).returncode == 0
        new = set(plans.iterdir()) - earlier
        counts.append(sum(plan.read_bytes().count(trap) for plan in new))
        earlier |= new
    assert [count > 0 for count in counts] == [False, True, True]


def arcs_of(profile):
    """Caller, callee and count, which follow the header and one histogram; see <sys/gmon_out.h>."""
    (bins,) = struct.unpack_from("<I", profile, 37)
    return sorted(struct.iter_unpack("<xQQI", profile[61 + 2 * bins :]))


@pytest.mark.parametrize("option", ["-pg", "-pg -mfentry"])
def test_a_profile_has_the_native_call_graph(run, tmp_path, option):
    program, graphs = compile_in(tmp_path, ("gcc", "bfd", option), MEDLEY), []
    for how in ({}, {"period_ms": 3}):
        assert run(program, cwd=tmp_path, **how).returncode == 0
        graphs.append(arcs_of((tmp_path / "gmon.out").read_bytes()))
    assert graphs[1] == graphs[0]
    assert 100_000 in [count for _, _, count in graphs[0]]


@pytest.mark.slow
@pytest.mark.parametrize("part", range(PARTS))
def test_each_pair_of_options(run, tmp_path, part):
    for build in every_pair()[part::PARTS]:
        check(run, tmp_path, build, OURS)


@pytest.mark.slow
@pytest.mark.parametrize("build", QUICK, ids=name_of)
def test_the_runtimes_own_tests(run, tmp_path, build):
    names = ["children.c", "exceptions.cc", "exits.cc", "signals.c", "threads.c", "waits.c"]
    check(run, tmp_path, build, [PROGRAMS / name for name in names])


@pytest.mark.slow
@pytest.mark.parametrize("build", QUICK, ids=name_of)
def test_lua(run, tmp_path, unpacked, build):
    (tmp_path / "lua5.4-deb-multiarch.h").write_text('#define DEB_HOST_MULTIARCH ""\n')
    sources = sorted(path for path in unpacked("lua").glob("src/*.c") if path.stem != "luac")
    # With no names and no unwind data, the labels of a computed goto look like functions.
    is_bare = {"-s", "-fno-asynchronous-unwind-tables"} <= set(build)
    gotos = f"-DLUA_USE_JUMPTABLE={not is_bare:d}"
    program = compile_in(tmp_path, build, sources, "-I.", "-DLUA_USE_POSIX", gotos, "-lm")
    assert_as_native(run, tmp_path, program, SOURCES / "medley.lua")


@pytest.mark.slow
@pytest.mark.parametrize("build", QUICK, ids=name_of)
def test_bzip2(run, tmp_path, unpacked, build):
    folder = unpacked("bzip2")
    others = {"bzip2recover", "dlltest", "mk251", "spewG", "unzcrash"}
    sources = sorted(path for path in folder.glob("*.c") if path.stem not in others)
    program = compile_in(tmp_path, build, sources)
    assert_as_native(run, tmp_path, program, "--stdout", *sorted(folder.glob("sample?.ref")))
    assert_as_native(run, tmp_path, program, "-dc", *sorted(folder.glob("sample?.bz2")))


@pytest.mark.slow
@pytest.mark.parametrize("build", {build[0]: build for build in QUICK}.values(), ids=name_of)
def test_threaded_sqlite(run, tmp_path, build):
    folder = build_program("sqlite")
    sources = [INPUTS / "transactions.c", folder / "sqlite3.c"]
    options = [f"-I{folder}", "-DSQLITE_OMIT_LOAD_EXTENSION", "-lm"]
    assert_as_native(
        run, tmp_path, *transactions(compile_in(tmp_path, build, sources, *options), 4, 2)
    )
