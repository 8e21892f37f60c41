# SPDX-License-Identifier: GPL-2.0-only
"""Shuffled programs do what they do natively."""

import functools
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from adelie.core.paths import data_dir
from adelie.defences.shuffler import nginx
from adelie.defences.shuffler.experiments.shuffler import (
    build_transactions,
    rounds_of,
    transactions,
)
from adelie.defences.shuffler.launch import Shuffling
from adelie.defences.shuffler.native import parse_stats
from adelie.defences.shuffler.userland import build_program
from adelie.tools import tools

pytestmark = pytest.mark.shuffled
slow = pytest.mark.slow

FAST = {"period_ms": 5, "stats": True}
OURS = (
    *("children.c", "copies.c", "exceptions.cc", "exits.cc"),
    *("signals.c", "switches.c", "threads.c", "waits.c"),
)


def shuffles(done):
    """The most that any of its processes had. Some end before their first."""
    return max(stats["shuffles"] for stats in parse_stats(done.stderr, Shuffling(0), "it"))


@functools.cache
def native_output(run, *argv):
    native = run(*argv)
    assert (native.returncode, bool(native.stdout)) == (0, True)
    return native.stdout


def assert_prints(run, expected, argv, at_least=0, **options):
    """Each run has to be right. One that was over before so many shuffles is not the last."""
    for _ in range(20):
        done = run(*argv, **FAST | options)
        assert (done.returncode, done.stdout) == (0, expected), done.stderr
        lines = done.stderr.splitlines()
        assert all(line.startswith("adelie: pid=") for line in lines), done.stderr
        if not at_least or shuffles(done) >= at_least:
            return done
    pytest.fail(f"No run had {at_least} shuffles.")


def assert_as_native(run, *argv, **options):
    return assert_prints(run, native_output(run, *argv), argv, **options)


@pytest.mark.parametrize("linking", ["static", "dynamic"])
@pytest.mark.parametrize("name", OURS)
def test_our_own_programs(run, compiled, name, linking):
    assert_as_native(run, compiled(name, linking), at_least=2)


@pytest.mark.parametrize(
    "case", ["respawn", "stuck", "overflow", "signal-stack", "own-file", "arguments"]
)
def test_the_runtime_keeps_out_of_the_way(run, compiled, monkeypatch, tmp_path, case):
    monkeypatch.chdir(tmp_path)
    assert_as_native(run, compiled("corners.c"), case, period_ms=1)


def test_shuffling_goes_on_under_a_handler_that_interrupted_the_vdso(run, compiled):
    assert_as_native(run, compiled("corners.c"), "clock", at_least=20)


@pytest.mark.parametrize("name", ["exceptions.cc", "signals.c", "children.c"])
@pytest.mark.parametrize("how", [{"period_ms": 0}, {"unencrypted": True}], ids=["once", "plain"])
def test_the_modes_for_comparison(run, compiled, name, how):
    moves = "period_ms" not in how
    done = assert_as_native(run, compiled(name), at_least=int(moves), **how)
    assert (shuffles(done) > 0) == moves


@pytest.fixture(scope="module")
def dynamic_bzip2(unpacked):
    """Built by the host, for the host's own C library."""
    script = "make CFLAGS=-O2 bzip2.o libbz2.so && gcc -Wl,-rpath,$PWD -o bzip2 bzip2.o libbz2.so"
    subprocess.run(["sh", "-c", script], cwd=unpacked("bzip2"), check=True)
    return unpacked("bzip2")


@pytest.mark.parametrize("linking", ["static", "dynamic"])
@pytest.mark.parametrize("sample", [1, 2, 3])
def test_bzip2_passes_the_tests_of_its_makefile(run, dynamic_bzip2, linking, sample):
    folder = build_program("bzip2") if linking == "static" else dynamic_bzip2
    plain, packed = folder / f"sample{sample}.ref", folder / f"sample{sample}.bz2"
    for option, given, expected in [(f"-{sample}", plain, packed), ("-d", packed, plain)]:
        for copies in (8, 32, 128, 512):  # A fast CPU unpacks eight within one period.
            argv = [folder / "bzip2", "--stdout", option, *[given] * copies]
            done = assert_prints(run, copies * expected.read_bytes().decode("latin-1"), argv)
            if shuffles(done) >= 2:
                break
        assert shuffles(done) >= 2


def test_dynamic_lua_with_its_libraries(run, unpacked, tmp_path):
    (tmp_path / "lua5.4-deb-multiarch.h").write_text('#define DEB_HOST_MULTIARCH ""\n')
    sources = sorted(path for path in unpacked("lua").glob("src/*.c") if path.stem != "luac")
    command = ["gcc", "-O2", "-I.", "-DLUA_USE_POSIX", "-o", "lua", *sources, "-lm"]
    subprocess.run(command, cwd=tmp_path, check=True)
    script = data_dir("benchmark") / "shuffler/rounds.lua"
    assert_as_native(run, tmp_path / "lua", script, 2, at_least=2)


@slow
@pytest.mark.parametrize("name", ["sqlite", "lua", "bzip2", "duktape", "cpython", "perl"])
def test_the_experiments_programs(run, name, tmp_path):
    assert_as_native(run, *rounds_of(name, tmp_path)(10), at_least=20)


@slow
def test_threaded_sqlite(run, tmp_path):
    assert_as_native(run, *transactions(build_transactions(tmp_path), 8, 5), at_least=20)


@slow
def test_sqlites_own_suite(run, tmp_path, monkeypatch):
    folder, results = build_program("testfixture"), []
    monkeypatch.setenv("TCL_LIBRARY", str(tools().root / "usr/share/tcltk/tcl8.6"))
    # It stops if it can read a file that has no permissions.
    under = [] if os.getuid() else ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
    # To Tcl, a child that writes to standard error has failed.
    log = tmp_path / "log"
    log.touch()
    for name, how in {"native": {}, "shuffled": FAST | {"log": log}}.items():
        # Some tests are named after the length of their folder's path.
        here = tmp_path / name[0]
        here.mkdir()
        suite = folder / "testfixture", folder / "test/veryquick.test"
        done = run(*suite, cwd=here, timeout=3600, under=under, **how)
        summary = re.findall(r"^(\d+) errors out of (\d+) tests", done.stdout, re.M)[-1:]
        assert summary, done.stdout[-1000:] + done.stderr[-1000:]
        failures = re.findall(r"^!Failures on these tests:.*", done.stdout, re.M)
        print(name, summary, failures)
        # These fail each allocation in turn. Natively too, their number differs from run to run.
        listing = re.sub(r"(-oom-\w+)\.\d+", r"\1", done.stdout)
        results.append((set(re.findall(r"^(\S+)\.\.\. Ok$", listing, re.M)), failures))
    (native, native_failures), (shuffled, shuffled_failures) = results
    assert (native ^ shuffled, shuffled_failures) == (set(), native_failures)
    assert len(shuffled) > 100_000
    assert parse_stats(log.read_text(), Shuffling(0), "it")[-1]["shuffles"] > 1000
    assert "testfixture unprotected" not in log.read_text()


@slow
def test_nginx_loads_none_of_the_hosts_libraries_to_look_up_its_workers(monkeypatch):
    maps = []
    monkeypatch.setattr(
        nginx, "peak_mib", lambda pid: maps.append(Path(f"/proc/{pid}/maps").read_text()) or 0
    )
    load = nginx.Load(workers=1, server_cpus=[0], client_cpus=[0], connections=1, seconds=1)
    nginx.serve(build_program("nginx") / "nginx", None, load)
    assert [".so" in text for text in maps] == [False]


@slow
def test_nginx_serves_ten_minutes_with_no_failed_request():
    cpus = sorted(os.sched_getaffinity(0))
    load = nginx.Load(workers=4, server_cpus=cpus, client_cpus=cpus, connections=32, seconds=600)
    served = nginx.serve(build_program("nginx") / "nginx", Shuffling(**FAST), load)
    print(served)
    assert served.requests > 100_000
    *workers, master = (stats["shuffles"] for stats in served.stats)
    assert [count > 10_000 for count in workers] == [True] * 4
    assert 0 < master < 100, "it is idle, and keeps a layout that it has not run in"


def inherit_oddities():
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGCHLD])


@pytest.mark.parametrize("linking", ["static", "dynamic"])
@pytest.mark.parametrize("prepare", [inherit_oddities, lambda: os.close(0)], ids=["odd", "closed"])
def test_what_a_process_inherits_passes_through(adelie_command, compiled, run, linking, prepare):
    program = compiled("echoes.c", linking)
    run(program, period_ms=5)  # The first build says what it does.
    kept = {
        name: os.environ[name]
        for name in ("HOME", "XDG_CACHE_HOME", "ADELIE_CACHE")
        if name in os.environ
    }
    environment = kept | {"PATH": f"{program.parent}:/usr/bin", "ODD": b"a=b\n\xff", "EMPTY": ""}
    argv = ["echoes", "", "--", "--period", "-h", "two words", b"\xff\xfe", "$HOME*"]
    options = {"env": environment, "input": b"\0in\xff", "capture_output": True, "timeout": 120}
    native, shuffled = (
        subprocess.run([*before, *argv], preexec_fn=prepare, **options)
        for before in ([], [*adelie_command, "shuffle", "--"])
    )
    assert shuffled.stdout.splitlines() == native.stdout.splitlines()
    assert (shuffled.returncode, shuffled.stderr) == (37, b"to standard error\n")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGPIPE])
def test_a_signal_ends_it_as_it_would(adelie_command, compiled, number):
    command = [*adelie_command, "shuffle", "--period", "5", compiled("subject.c")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert int(child.stdout.readline().split()[0]) == child.pid
        child.send_signal(number)
        assert child.wait(60) == -number


def test_a_script_has_its_interpreter_shuffled(run, compiled, tmp_path):
    script = tmp_path / "script"
    script.write_text(f"#! {compiled('echoes.c')} one argument \n")
    script.chmod(0o755)
    native, shuffled = run(script, "x"), run(script, "x", **FAST)
    assert shuffled.stdout.splitlines()[:4] == native.stdout.splitlines()[:4]
    assert shuffled.returncode == 37
