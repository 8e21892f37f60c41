# SPDX-License-Identifier: GPL-2.0-only
"""Programs that change their descriptors, their files and their rights."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from adelie.defences.shuffler.launch import EXIT_REFUSED, Shuffling

pytestmark = pytest.mark.shuffled

PROGRAMS = Path(__file__).with_name("programs")
NOBODY = 65534
WAYS_TO_REUSE_2 = ["close", "dup2", "close-range", "close-each open", "dup2 take-each"]


@pytest.fixture
def folder(compiled, monkeypatch):
    """The working folder. Anybody can use it, and ./daemons in it. ./fixed cannot be shuffled."""
    with tempfile.TemporaryDirectory() as name:
        path = Path(name)
        path.chmod(0o777)
        monkeypatch.chdir(path)
        shutil.copy(compiled("daemons.c", "dynamic"), path)
        subprocess.run(["gcc", "-no-pie", "-o", "fixed", PROGRAMS / "daemons.c"], check=True)
        for program in path.iterdir():
            program.chmod(0o755)
        yield path


def command(steps, **how):
    return [*Shuffling(**how).prefix(), "./daemons", *steps.split()]


def shuffle(steps, **how):
    return subprocess.run(command(steps, **how), capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize("outlet", ["file", "pipe", "log", "log by descriptor"])
@pytest.mark.parametrize(
    "steps",
    [
        *(f"{way} offend exec ./daemons offend exec ./fixed" for way in WAYS_TO_REUSE_2),
        "offend spawn ./daemons offend exec ./fixed",
    ],
)
def test_messages_stay_out_of_the_programs_files(folder, steps, outlet):
    messages, (reader, writer) = folder / "messages", os.pipe()
    log = {"log": messages, "log by descriptor": Path("/dev/stderr")}.get(outlet)
    with messages.open("ab") as file:
        errors = {"pipe": writer, "log": subprocess.DEVNULL}.get(outlet, file)
        subprocess.run(command(steps, stats=True, log=log), stderr=errors, check=True, timeout=300)
    os.close(writer)
    with os.fdopen(reader) as pipe:
        said = pipe.read() + messages.read_text()
    assert (folder / "data").read_text() == ""
    assert (said.count("refused executable memory"), said.count("fixed unprotected")) == (2, 1)


@pytest.mark.parametrize("way", WAYS_TO_REUSE_2)
def test_statistics_come_once_and_stay_out_too(folder, way):
    with (folder / "messages").open("wb") as file:
        subprocess.run(command(way, stats=True), stderr=file, check=True, timeout=300)
    assert (folder / "data").read_text() == ""
    assert (folder / "messages").read_text().count("adelie: pid=") == 1


def test_a_program_that_starts_with_no_standard_error(folder):
    words = command("open offend exec ./fixed", stats=True)
    subprocess.run(words, preexec_fn=lambda: os.close(2), check=True, timeout=300)
    assert (folder / "data").read_text() == ""


def test_a_pipe_ends_when_the_program_closes_it_and_our_messages_do_not_kill(folder):
    words = command("close wait offend exec ./fixed report", stats=True)
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(words, text=True, **pipes) as child:
        assert child.stderr.read().startswith("adelie: pid=")
        child.stderr.close()
        child.stdin.close()
        assert (child.stdout.read(), child.wait(300)) == (f"{os.getuid()} native\n", 0)


def test_a_program_that_runs_natively_inherits_nothing_of_ours(folder):
    (folder / "log").touch()
    assert shuffle("exec ./fixed count", log=folder / "log").stdout == "0 more descriptors\n"


@pytest.mark.parametrize(
    ("steps", "answers", "message"),
    [
        ("overwrite 2.so 1.so load ./1.so", "2", ""),
        ("load ./1.so overwrite 2.so 1.so load ./1.so", "1 2", ""),
        ("rename 2.so 1.so load ./1.so", "2", ""),
        ("link 1.so 3.so load ./1.so", "1", ""),
        ("overwrite 2.so 1.so exec ./daemons load ./1.so", "2", ""),
        ("rename 1.so 3.so exec ./daemons report", f"{os.getuid()} shuffled", ""),
        ("rename fixed daemons exec /proc/self/exe", "exec: Stale file handle", "replaced"),
    ],
)
def test_one_builds_code_never_runs_for_anothers(folder, gcc, steps, answers, message):
    for number in "12":
        gcc(f"{number}.so", f"int answer() {{ return {number}; }}", "-shared")
    done = shuffle(steps, libraries=[folder / "1.so"])
    assert done.stdout.split() == answers.split()
    assert message in done.stderr if message else not done.stderr


@pytest.mark.parametrize("call", ["exec", "fexecve", "fexecve-open", "memfd", "execveat"])
@pytest.mark.parametrize("file", ["daemons", "script", "nested", "link", "absent", "text"])
def test_every_kind_of_exec_is_shuffled_or_fails_as_it_would(folder, call, file):
    texts = {"script": "#!./daemons word\n", "nested": "#!./script more\n", "text": "words\n"}
    for name, text in texts.items():
        (folder / name).write_text(text)
        (folder / name).chmod(0o755)
    (folder / "link").symlink_to("daemons")
    steps = f"{call} {file} report exec /proc/self/exe report"
    native = subprocess.run(["./daemons", *steps.split()], capture_output=True, text=True)
    done = shuffle(steps)
    assert (done.returncode, done.stderr) == (native.returncode, "")
    assert done.stdout == native.stdout.replace("native", "shuffled")


def test_a_limit_on_file_size_kills_no_child(folder):
    done = shuffle("no-files exec ./daemons report")
    assert (done.returncode, "native" in done.stdout) == (0, True)
    assert "unprotected" in done.stderr


def with_private_cache(folder, steps, **how):
    """A command whose launcher and plans are where only their owner can go"""
    words, home = command(steps, **how), folder / "home"
    home.mkdir(mode=0o700, exist_ok=True)
    shutil.copytree(Path(words[0]).parent, home / "build")
    words[:2] = str(home / "build" / Path(words[0]).name), f"--cache={home}/plans"
    return words


def test_a_daemon_that_has_lost_the_cache_still_shuffles_what_it_executes(folder):
    """Only root can become another user. Anybody else loses the cache by its being moved."""
    shutil.copy("daemons", "another")
    log, user = folder / "log", os.getuid() or NOBODY
    log.touch(0o600)
    lose = "rename home gone" if os.getuid() else "drop"
    steps = f"{lose} exec ./daemons report count exec ./another report count"
    words = with_private_cache(folder, steps, stats=True, log=log)
    done = subprocess.run(words, capture_output=True, text=True, timeout=300)
    # The one is the log's.
    assert (done.stdout, done.stderr) == (f"{user} shuffled\n1 more descriptors\n" * 2, "")
    assert log.read_text().startswith("adelie: pid=")


@pytest.mark.parametrize("loosened", ["plans", "plans/*"])
def test_a_plan_that_others_can_write_is_not_used(folder, loosened):
    words = with_private_cache(folder, "wait exec ./daemons report")
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*words[:-4], "ready", *words[-4:]], text=True, **pipes) as child:
        assert child.stdout.readline() == "[ready]\n"
        for plan in folder.glob("home/plans/*"):
            plan.unlink()
            plan.write_text("not a plan")
        for path in folder.glob(f"home/{loosened}"):
            path.chmod(0o777)
        assert child.communicate(timeout=300) == (f"{os.getuid()} shuffled\n", "")


def test_a_plan_is_as_private_as_its_file(folder):
    (folder / "daemons").chmod(0o700)
    assert subprocess.run(with_private_cache(folder, "")).returncode != EXIT_REFUSED
    modes = [plan.stat().st_mode & 0o777 for plan in folder.glob("home/plans/*")]
    assert 0o600 in modes
    assert not any(mode & 0o022 for mode in modes)
