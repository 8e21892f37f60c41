# SPDX-License-Identifier: GPL-2.0-only
"""The parsers, on output saved from the real programs."""

import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adelie.experiments.ab import Report, parse_report
from adelie.experiments.base import SampleError
from adelie.experiments.ioctl import parse_instructions, parse_throughput
from adelie.experiments.meter import Reading, build_meter, parse_reading

DATA = Path(__file__).parent / "data"

PARSERS = {
    "ab-timed.txt": lambda output: parse_report(output, 512),
    "loop-time.txt": parse_throughput,
    "loop-count.txt": parse_instructions,
    "meter.txt": lambda output: parse_reading(output, ["e1000e", "e1000"]),
}


def saved(name):
    return (DATA / name).read_text()


def test_ab_reports():
    assert parse_report(saved("ab-timed.txt"), 512) == Report(2167, 2164.44)
    assert parse_report(saved("ab-counted.txt"), 512, requests=200).requests == 200


@pytest.mark.parametrize(
    ("name", "size", "requests", "reason"),
    [
        ("ab-not-found.txt", 236, 50, "50 replies had a status other than 2xx"),
        ("ab-wrong-length.txt", 512, None, "1065 of 1870 requests failed"),
        ("ab-counted.txt", 8192, 200, "replies had 512 bytes, and the file has 8192"),
        ("ab-counted.txt", 512, 300, "only 200 of 300"),
    ],
)
def test_ab_reports_of_bad_replies(name, size, requests, reason):
    with pytest.raises(SampleError, match=reason):
        parse_report(saved(name), size, requests)


def test_ab_report_with_too_few_bytes():
    with pytest.raises(SampleError, match="brought only"):
        parse_report(saved("ab-timed.txt").replace("1109504", "1109503"), 512)


def test_loop_output():
    assert parse_throughput(saved("loop-time.txt")) == pytest.approx(410000 / 0.501387066 / 1e6)
    assert parse_instructions(saved("loop-count.txt")) == 285
    with pytest.raises(SampleError, match="measured nothing"):
        parse_throughput("calls 2000\nelapsed_ns 0\n")


@pytest.mark.parametrize("name", PARSERS)
def test_output_cut_anywhere_fails_or_gives_the_same_answer(name):
    parse, output = PARSERS[name], saved(name)
    whole, refused = parse(output), 0
    for length in range(len(output)):
        try:
            assert parse(output[:length]) == whole
        except SampleError:
            refused += 1
    assert refused > len(output) / 2


@given(st.text())
def test_noise_never_becomes_a_number(noise):
    for parse in PARSERS.values():
        with pytest.raises(SampleError):
            parse(noise)


@given(st.integers(1, 10**12), st.integers(0, 10**13), st.integers(1, 64), st.integers(0, 10**6))
def test_cpu_use_is_a_percentage(elapsed, idle, cpus, moves):
    before = Reading(7, 5, cpus, {"e1000": 3})
    window = Reading(7 + elapsed, 5 + idle, cpus, {"e1000": 3 + moves}).since(before)
    assert 0 <= window.cpu_percent <= 100
    assert window.moves == {"e1000": moves}


def test_the_meter_reads_this_machine_and_refuses_a_module_that_cannot_move(tmp_path):
    meter = build_meter(tmp_path)
    first, second = (
        parse_reading(subprocess.check_output([meter], text=True), []) for _ in range(2)
    )
    assert 0 < second.since(first).seconds < 60
    refused = subprocess.run([meter, "no_such_module"], capture_output=True, text=True)
    assert refused.returncode == 1
    assert "no_such_module/randmod/moves" in refused.stderr
