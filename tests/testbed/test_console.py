# SPDX-License-Identifier: GPL-2.0-only
"""The console parser, on what Linux 6.12 really printed in our guests (logs/)."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adelie.testbed.console import clean_lines, find_reports, judge

HEADLINES = {
    "warning": "WARNING: CPU: ",
    "bug-on": "kernel BUG at faulty.c:",
    "null-pointer": "BUG: kernel NULL pointer dereference",
    "no-execute": "kernel tried to execute NX-protected page",
    "general-protection": "Oops: general protection fault",
    "rcu-stall": "rcu: INFO: rcu_sched self-detected stall",
    "oops-in-interrupt": "BUG: kernel NULL pointer dereference",
}


def log(*names):
    folder = Path(__file__).with_name("logs")
    return [line for name in names for line in clean_lines((folder / f"{name}.log").read_bytes())]


def test_a_clean_boot_has_no_report():
    assert find_reports(log("boot")) == []


@given(st.lists(st.sampled_from([*HEADLINES, "boot"]), max_size=4))
def test_each_event_is_one_report_whatever_surrounds_it(names):
    lines = [line for line in log(*names) if "checkpoint" not in line]
    events = [name for name in names if name != "boot"]
    for name, report in zip(events, find_reports(lines), strict=True):
        assert report.headline.startswith(HEADLINES[name])
        assert "Call Trace:" in report.text
        assert "Linux version" not in report.text
        assert report.fatal == (name == "oops-in-interrupt")


@pytest.mark.parametrize(
    ("message", "is_trouble"),
    [
        ("WARNING: possible circular locking dependency detected", True),
        ("[ BUG: Invalid wait context ]", True),
        ("BUG: sleeping function called from invalid context at mm/slub.c:1", True),
        ("watchdog: BUG: soft lockup - CPU#0 stuck for 22s! [insmod:80]", True),
        ("INFO: task sync:90 blocked for more than 120 seconds.", True),
        ("e1000 0000:00:04.0 eth1: NETDEV WATCHDOG: CPU: 0: transmit queue 0 timed out", True),
        ("Speculative Return Stack Overflow: WARNING: kernel not compiled with X", False),
        ("DEBUG: BUGS=0", False),
    ],
)
def test_other_headlines(message, is_trouble):
    assert bool(find_reports([f"[   12.345678] {message}"])) == is_trouble


def test_an_expectation_excuses_only_the_report_that_it_matches():
    verdict = judge(log("warning", "null-pointer"), ["^faulty: asked to warn$"])
    assert [report.headline[:16] for report in verdict.unexpected] == ["BUG: kernel NULL"]
    assert verdict.missing == []


def test_an_ordinary_line_meets_an_expectation_but_excuses_nothing():
    verdict = judge(log("warning", "boot"), ["NIC Link is Up"])
    assert (len(verdict.unexpected), verdict.missing) == (1, [])


@pytest.mark.parametrize("pattern", ["never printed", "checkpoint", "unknown_nmi_panic"])
def test_our_own_words_meet_no_expectation(pattern):
    assert judge(log("boot"), [pattern]).missing == [pattern]


def test_a_panic_belongs_to_the_oops_that_caused_it():
    verdict = judge(log("oops-in-interrupt"), ["NULL pointer"])
    assert (verdict.unexpected, verdict.expected_panic) == ([], True)


@given(st.binary())
def test_any_bytes_become_harmless_text_and_hide_no_later_report(noise):
    lines = clean_lines(noise + b"\x1b[2J\r\n[    1.000000] BUG: here\r\n")
    assert not set("".join(lines)) & set("\x1b\r\0")
    assert find_reports(lines)[-1].headline == "BUG: here"
