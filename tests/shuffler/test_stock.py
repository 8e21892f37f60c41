# SPDX-License-Identifier: GPL-2.0-only
"""The host's own programs, as Debian has stripped them. debian/ has the long runs."""

import hashlib
import re
import shutil

import pytest

from adelie.defences.shuffler.build import build_shuffler

from .test_programs import assert_as_native

pytestmark = pytest.mark.shuffled

SCRIPTS = {
    "shell": "f() { return 3; }; f; echo $?; trap 'echo got' USR1; kill -USR1 $$; seq 9 | sort -r",
    "perl": "perl -MPOSIX -MList::Util=sum -e 'eval { die }; print floor(sum(1 .. 99999) / 7)'",
    "git": "git init -q . && seq 99999 >f && git add f && git write-tree && git fsck 2>&1",
    "iconv": "printf 'caf\\351' | iconv -f latin1 -t utf-16le | od -x; getent passwd root",
}
CLOSURES = """#include <ffi.h>
    void add(ffi_cif *cif, void *sum, void **terms, void *more) {
        usleep(3000);
        *(long *)sum = *(long *)terms[0] + (long)more;
    }
    int main() {
        ffi_type *types[] = { &ffi_type_slong };
        long sum = 0, (*function)(long);
        ffi_closure *closure = ffi_closure_alloc(sizeof(*closure), (void **)&function);
        ffi_cif cif;
        ffi_prep_cif(&cif, FFI_DEFAULT_ABI, 1, *types, types);
        ffi_prep_closure_loc(closure, &cif, add, (void *)2, function);
        for (int i = 0; i < 10; i++)
            ffi_call(&cif, (void *)function, &sum, (void *[]){ &(long){ function(sum) } });
        printf("%ld", sum);
    }"""


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_and_all_its_children(run, tmp_path, name):
    for side in ("native", "shuffled"):
        (tmp_path / side).mkdir()
    native = run("bash", "-c", SCRIPTS[name], cwd=tmp_path / "native")
    done = run("bash", "-c", SCRIPTS[name], cwd=tmp_path / "shuffled", period_ms=5)
    assert (native.returncode, bool(native.stdout)) == (0, True)
    assert (done.returncode, done.stdout, done.stderr) == (0, native.stdout, "")


@pytest.mark.parametrize(("how", "shuffled"), [({}, False), ({"period_ms": 5}, True)])
def test_protection_lasts_through_env_and_a_shell(run, tmp_path, how, shuffled):
    script = tmp_path / "script"
    script.write_text("#!/usr/bin/env sh\nsh -c 'cat /proc/self/maps'\n")
    script.chmod(0o755)
    maps = run(script, **how).stdout
    assert "/libc.so.6" in maps
    assert (not re.search(r" r-xp .* /", maps)) == shuffled


def test_a_thread_moves_within_openssls_assembly(run, tmp_path):
    data = bytes(range(256)) * (1 << 19)
    (tmp_path / "data").write_bytes(data)
    done = run("openssl", "sha512", "-r", tmp_path / "data", period_ms=5, stats=True)
    assert done.stdout.split()[0] == hashlib.sha512(data).hexdigest()
    assert int(re.search(r"shuffles=(\d+)", done.stderr)[1]) > 0
    assert "held up" not in done.stderr


def test_libffi_calls_and_is_called(run, gcc, tmp_path):
    program = gcc(tmp_path / "closures", CLOSURES, "-s", "-lffi")
    assert assert_as_native(run, program, period_ms=1, at_least=2).stdout == "40"


def test_the_launcher_takes_nothing_from_the_programs_environment(run, gcc, tmp_path):
    source = '__attribute__((constructor)) void f() { write(1, "preloaded\\n", 10); }'
    preload = gcc(tmp_path / "preload.so", source, "-shared", "-fPIC")
    variables = [f"LD_PRELOAD={preload}", "PYTHONHOME=/absent", "HOME=/proc", "PATH=/bin"]
    done = run("env", "-i", *variables, build_shuffler(), "--period", "5", "echo", "--help!")
    assert (done.returncode, done.stdout, done.stderr) == (0, "preloaded\n--help!\n", "")


def test_a_survey_lists_each_refusal_by_cause(adelie, gcc, tmp_path):
    folder = tmp_path / "the programs"
    folder.mkdir()
    shutil.copy(shutil.which("true"), folder)
    (folder / "alias").symlink_to("true")
    (folder / "script").write_text("#!/bin/sh\n")
    (folder / "script").chmod(0o755)
    for name, flag in {"one": "-no-pie", "two": "-no-pie", "three": "-zexecstack"}.items():
        gcc(folder / name, 'int main() { creat("ran", 0); }', flag)
    done = adelie("shuffle", "--survey", folder, cwd=tmp_path)
    assert done.stdout.splitlines() == [
        "2\tThe program is not position-independent.",
        *(f"\t{folder / name}" for name in ("one", "two")),
        "1\tThe program has a stack or a segment that is both writable and executable.",
        f"\t{folder / 'three'}",
        "1 of 4 programs are accepted.",
    ]
    assert not (tmp_path / "ran").exists()
