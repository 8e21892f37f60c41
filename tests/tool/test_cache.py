# SPDX-License-Identifier: GPL-2.0-only
"""Runs that share a cache, and runs that are cut short."""

import os
import subprocess
import sys
import threading

import pytest

from adelie.core import cache, process
from adelie.core.errors import AdelieError
from adelie.core.paths import cache_dir


def python(script):
    return subprocess.Popen(
        [sys.executable, "-uc", f"from adelie.core import cache, process\n{script}"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def store(key):
    with python(f"cache.entry('things', {key!r}, lambda folder: None, keep=1)") as run:
        assert run.wait() == 0


def test_a_second_run_queues_with_a_message():
    with cache.lock("job", "working"):
        second = python("with cache.lock('job', 'working'): print('my turn')")
        assert second.stdout.readline() == "Waiting for another run that is working ...\n"
        assert second.poll() is None
    assert second.communicate()[0] == "my turn\n"


def test_old_entries_are_pruned_unless_a_run_uses_them():
    store("unused")
    in_use = cache.entry("things", "in-use", lambda folder: None, keep=9)
    store("newest")
    assert sorted(path.name for path in in_use.parent.iterdir()) == ["in-use", "newest"]


def test_a_killed_run_leaves_no_entry_lock_or_scratch():
    fill = "lambda folder: [(folder / 'half').touch(), print('filling'), input()]"
    with python(f"cache.entry('things', 'key', {fill}, keep=1)") as run:
        assert run.stdout.readline() == "filling\n"
        run.kill()

    folder = cache.entry("things", "key", lambda folder: (folder / "whole").touch(), keep=1)

    assert [path.name for path in folder.glob("[a-z]*")] == ["whole"]
    assert list((cache_dir() / "scratch").iterdir()) == []


def test_a_killed_run_takes_its_build_with_it(tmp_path):
    script = "trap 'touch stopped; exit' TERM; echo up; for _ in $(seq 999); do sleep 0.1; done"
    command = ["sh", "-c", script]
    options = f"cwd={str(tmp_path)!r}, failure='', next_step='', on_line=print"
    with python(f"with cache.lock('job', ''): process.run({command}, {options})") as run:
        assert run.stdout.readline() == "up\n"
        run.kill()
    with cache.lock("job", "working"):
        assert (tmp_path / "stopped").exists()


def test_a_failure_stops_the_work_beside_it():
    pids = []

    def slow():
        command = ["sh", "-c", "echo $$; exec sleep 600"]
        process.run(command, failure="", next_step="", on_line=pids.append)

    def failing():
        while not pids:
            process.pause(0.01)
        process.run(["sh", "-c", "echo why; false"], failure="It failed.", next_step="Retry.")

    with pytest.raises(AdelieError) as caught:
        process.side_by_side([slow, failing])

    assert str(caught.value) == "It failed.\n  | why\nNext: Retry."
    with pytest.raises(ProcessLookupError):
        os.kill(int(pids[0]), 0)


def test_a_disk_that_fills_up_midway_is_named_as_the_cause():
    with pytest.raises(AdelieError, match="Next: Free some disk space"):
        process.run(["cp", __file__, "/dev/full"], failure="It failed.", next_step="Retry.")


def test_an_interrupt_cancels_the_items_that_have_begun():
    begun, finished = threading.Event(), []

    def work(is_first):
        if is_first:
            begun.wait()
            raise KeyboardInterrupt
        begun.set()
        process.pause(60)
        finished.append(True)

    with pytest.raises(KeyboardInterrupt):
        list(process.in_threads(work, [True, False], 2))
    assert not finished
