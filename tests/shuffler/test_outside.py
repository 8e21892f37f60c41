# SPDX-License-Identifier: GPL-2.0-only
"""The defence, seen through /proc and ptrace. Each test has a control without it."""

import ctypes
import os
import re
import signal
import subprocess
import time
from collections import namedtuple
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from adelie.defences.shuffler.launch import DEFAULT_PERIOD_MS, EXIT_REFUSED, Shuffling
from adelie.defences.shuffler.native import command_for

pytestmark = pytest.mark.shuffled

MARK = re.compile(rb"\x48\xb8([\0-\7])\0\xed\x5e\x1e\xab\xa1\x5c")
MARKED = 8
PAGE = 4096
Mapping = namedtuple("Mapping", "start end rights name")


def wait_for(find):
    deadline = time.monotonic() + 120
    while not (found := find()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return found


class Subject:
    """A process of programs/subject.c"""

    def __init__(self, line):
        pid, *addresses = line.split()
        self.pid, self.data = int(pid), [int(address, 16) for address in addresses]

    def mappings(self):
        rows = (line.split() for line in Path(f"/proc/{self.pid}/maps").read_text().splitlines())
        return [
            Mapping(*(int(n, 16) for n in row[0].split("-")), row[1], "".join(row[5:]))
            for row in rows
        ]

    def code(self):
        """Not the kernel's, nor the gate"""
        ours = [m for m in self.mappings() if "x" in m.rights and not m.name.startswith("[v")]
        return [m for m in ours if m.name or m.end - m.start > PAGE]

    def read(self, mapping):
        with Path(f"/proc/{self.pid}/mem").open("rb", buffering=0) as memory:
            return os.pread(memory.fileno(), mapping.end - mapping.start, mapping.start)

    def words(self, mapping):
        """Those that are not zero, each after its address"""
        words = enumerate(memoryview(self.read(mapping)).cast("Q"))
        return [(mapping.start + 8 * index, word) for index, word in words if word]

    def marks(self, mappings):
        return {
            hit[1][0]: m.start + hit.start()
            for m in mappings
            for hit in MARK.finditer(self.read(m))
        }

    def _is_stopped(self):
        states = Path(f"/proc/{self.pid}/task").glob("*/stat")
        return all(path.read_text().rpartition(") ")[2][0] == "T" for path in states)

    @contextmanager
    def stopped(self):
        """Between two shuffles, when there is one copy of the code"""
        for _ in range(1000):
            os.kill(self.pid, signal.SIGSTOP)
            wait_for(self._is_stopped)
            copies = sum(len(MARK.findall(self.read(m))) for m in self.code()) / MARKED
            if copies == 1:
                break
            os.kill(self.pid, signal.SIGCONT)
            time.sleep(0.003)
        assert copies == 1
        yield
        os.kill(self.pid, signal.SIGCONT)

    def layout(self):
        with self.stopped():
            return self.marks(self.code())

    def next_layout(self, old):
        return wait_for(lambda: (new := self.layout()) != old and new)

    def is_waiting(self):
        """Its main thread is in read, and its other one in pause."""
        calls = [path.read_text() for path in Path(f"/proc/{self.pid}/task").glob("*/syscall")]
        return {"0", "34"} <= {call.split()[0] for call in calls}


@pytest.fixture
def start(compiled):
    """start("static", period_ms=5) gives a Popen with its `subjects`."""
    with ExitStack() as stack:

        def launch(linking, *arguments, **how):
            argv = [compiled("subject.c", linking), *arguments]
            command = command_for(argv, Shuffling(**how) if how else None)
            child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            stack.enter_context(child)
            stack.callback(child.kill)
            child.subjects = [Subject(child.stdout.readline()) for _ in argv]
            return child

        yield launch


def order(layout):
    return tuple(sorted(layout, key=layout.get))


both_ways = pytest.mark.parametrize("linking", ["static", "dynamic"])


@both_ways
def test_functions_change_place_and_order(start, linking):
    (subject,) = start(linking, period_ms=20).subjects
    layouts = [subject.layout()]
    for _ in range(5):
        layouts.append(subject.next_layout(layouts[-1]))
    assert len({layout[0] for layout in layouts}) == 6
    assert len(set(map(order, layouts))) >= 5


def test_shuffled_once_they_stay(start):
    (subject,) = start("static", period_ms=0).subjects
    layout = subject.layout()
    (control,) = start("static", period_ms=DEFAULT_PERIOD_MS).subjects
    for _ in range(5):
        control.next_layout(control.layout())
        assert subject.layout() == layout


def test_an_idle_process_keeps_a_layout_that_it_has_never_run_in(start, monkeypatch):
    (control,) = start("static", period_ms=20).subjects
    monkeypatch.setenv("IDLE", "1")
    (subject,) = start("static", period_ms=20).subjects

    def settled():
        layout = subject.layout()
        for _ in range(5):
            control.next_layout(control.layout())
        return subject.layout() == layout and layout

    wait_for(subject.is_waiting)
    layout = wait_for(settled)

    def sleeps():
        threads = list(Path(f"/proc/{subject.pid}/task").glob("*/schedstat"))
        before = list(map(Path.read_text, threads))
        for _ in range(5):
            control.next_layout(control.layout())
        return list(map(Path.read_text, threads)) == before

    wait_for(sleeps)
    os.kill(subject.pid, signal.SIGUSR1)
    assert subject.next_layout(layout)


@both_ways
def test_no_file_is_executable_and_no_code_is_writable(start, linking):
    (native,), (subject,) = start(linking).subjects, start(linking, period_ms=1).subjects
    assert any(mapping.name for mapping in native.code())
    seen = set()

    def has_seen_many():
        seen.update(m for _ in range(2000) for m in subject.mappings() if "x" in m.rights)
        return len(seen) > 5

    wait_for(has_seen_many)
    assert {mapping.name for mapping in seen} <= {"", "[vdso]", "[vsyscall]"}
    assert not any("w" in mapping.rights for mapping in seen)


def resume_at(child, address):
    """Point a stopped process's main thread somewhere, as a debugger would, and see how it ends."""
    ptrace = ctypes.CDLL(None).ptrace
    ptrace.argtypes = [ctypes.c_long] * 4
    attach, detach, poke_user, orig_rax, rip = 16, 17, 6, 15 * 8, 16 * 8
    assert ptrace(attach, child.pid, 0, 0) == 0
    os.waitpid(child.pid, 0)
    assert (
        ptrace(poke_user, child.pid, orig_rax, -1)
        == ptrace(poke_user, child.pid, rip, address)
        == 0
    )
    assert ptrace(detach, child.pid, 0, 0) == 0
    child.send_signal(signal.SIGCONT)
    return child.wait(60)


@both_ways
@pytest.mark.parametrize(
    ("copy", "how", "status"),
    [
        ("original", {}, 43),
        ("original", {"period_ms": 0}, EXIT_REFUSED),
        ("current", {"period_ms": 0}, 43),
        ("earlier", {"period_ms": 300}, EXIT_REFUSED),
    ],
    ids=["native", "original", "current", "earlier"],
)
def test_only_the_current_copy_runs(start, linking, copy, how, status):
    child = start(linking, **how)
    (subject,) = child.subjects
    layout = subject.layout()
    if copy == "original":
        layout = subject.marks(m for m in subject.mappings() if m.name.endswith("/subject"))
    while copy == "earlier" and any(m.start <= layout[3] < m.end for m in subject.code()):
        subject.next_layout(subject.layout())
    os.kill(child.pid, signal.SIGSTOP)
    assert resume_at(child, layout[3]) == status


def addresses_in(code, words):
    """
    A used return address keeps its high half. Its low half becomes the stack pointer's, and later
    perhaps a small variable. In one layout of 2,048, such a word points into the code by chance.
    """
    return {
        hex(word)
        for at, word in words.items()
        if any(m.start <= word < m.end for m in code)
        and (word - at - 8) % 2**32
        and abs(ctypes.c_int32(word).value) > 255
    }


@both_ways
@pytest.mark.parametrize(
    ("how", "hidden"),
    [
        ({}, False),
        ({"period_ms": 5, "unencrypted": True}, False),
        # Here any address that was ever left behind is still live.
        ({"period_ms": 0}, True),
        ({"period_ms": 5}, True),
    ],
    ids=["native", "unencrypted", "once", "moving"],
)
def test_stacks_heap_and_data_hold_no_address_of_live_code(start, linking, how, hidden):
    (subject,) = start(linking, **how).subjects
    wait_for(subject.is_waiting)  # Just after a call, one address is plain.
    with subject.stopped():
        code, mappings = subject.code(), subject.mappings()
        data = [m for m in mappings if any(m.start <= at < m.end for at in subject.data)]
        assert len(data) == 4
        data += [m for m in mappings if m.name.startswith("/") and "w" in m.rights]
        words = {at: word for m in data for at, word in subject.words(m)}
    found = addresses_in(code, words)
    assert found == set() if hidden else len(found) > 3, found


def test_an_erased_address_that_falls_in_the_code_by_chance_does_not_count():
    code = [Mapping(0x3C0_0000_0000, 0x3C0_0020_0000, "r-xp", "")]
    words = {0x7FFC_0013_44C8: 0x3C0_0013_44D0, 0x7FFC_0013_44D0: 0x3C0_0000_0000}
    assert addresses_in(code, words) == set()
    assert addresses_in(code, {0x7FFC_0013_44D8: 0x3C0_0013_44D0}) == {"0x3c0001344d0"}


@pytest.mark.parametrize(("how", "differ"), [({}, False), ({"period_ms": 60_000}, True)])
def test_a_child_gets_a_layout_of_its_own_at_once(start, how, differ):
    first, second = start("static", "fork", **how).subjects
    assert (first.layout() != second.layout()) == differ
