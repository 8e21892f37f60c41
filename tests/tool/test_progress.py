# SPDX-License-Identifier: GPL-2.0-only
"""Estimates of the time left, on a clock that the tests set."""

from adelie.core import progress


def test_progress_estimates_the_time_left(monkeypatch):
    monkeypatch.setattr(progress.Task, "elapsed", 65)
    counted = progress.Task("", total=8, seconds=None)
    counted.advance(2)
    assert counted.status() == "25%, 1 min 05 s so far, about 3 min 15 s left"
    assert progress.Task("", total=None, seconds=100).status().endswith("about 35 s left")
    assert progress.Task("", total=None, seconds=60).status() == "1 min 05 s so far"


def test_the_estimate_holds_through_a_long_step(monkeypatch):
    task = progress.Task("", total=300, seconds=300)
    for now, steps, left in [(1, 1, 299), (90, 0, 210), (110, 99, 220), (200, 0, 130)]:
        monkeypatch.setattr(progress.Task, "elapsed", now)
        if steps:
            task.advance(steps)
        assert task.status().endswith(f"about {progress.format_duration(left)} left")


def test_a_slow_start_gives_no_estimate_and_does_not_spoil_the_later_ones(monkeypatch):
    """As in a first build: one file after a minute of configuring, and then two a second."""
    task = progress.Task("", total=1301, seconds=None)
    for done in range(1, 1301):
        monkeypatch.setattr(progress.Task, "elapsed", 59.5 + done / 2)
        task.advance()
        if done <= 130:
            assert "left" not in task.status()
        elif done % 2:
            left = progress.format_duration((1301 - done) / 2)
            assert task.status().endswith(f"about {left} left")
