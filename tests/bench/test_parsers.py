# SPDX-License-Identifier: GPL-2.0-only
"""The parsers, on output saved from the real programs."""

import random
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adelie.defences.adelie.experiments import dd, exposure, kernbench, modsize, scale
from adelie.defences.adelie.experiments.ioctl import parse_instructions, parse_throughput
from adelie.defences.shuffler import nginx
from adelie.experiments import sysbench
from adelie.experiments.ab import Report, parse_report
from adelie.experiments.base import SampleError
from adelie.experiments.entropy import entropy
from adelie.experiments.meter import Reading, build_meter, parse_reading
from adelie.experiments.programs import parse_rate

DATA = Path(__file__).parent / "data"

PARSERS = {
    "ab-timed.txt": lambda output: parse_report(output, 512),
    "loop-time.txt": parse_throughput,
    "loop-count.txt": parse_instructions,
    "dd.txt": lambda output: dd.parse_seconds(output, 4, 64 << 20),
    "sysbench-fileio.txt": sysbench.parse_reads,
    "sysbench-oltp.txt": sysbench.parse_transactions,
    "compile.txt": lambda output: kernbench.parse_system_seconds(output, 20),
    "reread.txt": lambda output: parse_rate(output, "bytes", "the read loop"),
    "perf-report.txt": scale.parse_profile,
    "watch.txt": exposure.parse_lives,
    "proc-modules.txt": lambda output: exposure.parse_homes(output, ["filler_099", "jbd2"]),
    "meter.txt": lambda output: parse_reading(output, ["e1000e", "e1000"]),
    "wrk.txt": nginx.parse_load,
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


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("dd.txt", 0.177298 + 0.296838 + 0.287925 + 0.22567),
        ("sysbench-fileio.txt", 14031.45),
        ("sysbench-oltp.txt", 25.06),
        ("compile.txt", 1.803),
        ("reread.txt", 3997696 / 1.001357298),
    ],
)
def test_the_value_in_a_report(name, expected):
    assert PARSERS[name](saved(name)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "old", "new", "reason"),
    [
        ("dd.txt", "67108864 bytes", "512 bytes", "dd read 512 bytes"),
        ("sysbench-fileio.txt", "14031.45", "0.00", "is zero"),
        ("sysbench-oltp.txt", "ignored errors: ", "ignored errors: 7", "7 ignored errors"),
        ("sysbench-oltp.txt", "reconnects: ", "reconnects: 2", "2 reconnects"),
        ("compile.txt", "objects 20", "objects 19", "19 objects from 20"),
        ("compile.txt", "1.803", "0.000", "no system time"),
        ("watch.txt", "seen_mapped 160", "seen_mapped 3", "gone before"),
        ("watch.txt", "0xfffffa2475948000 36128043\n", "", "159 of its 160"),
        ("proc-modules.txt", "0xffffffff", "0x00000000", "no address for filler_099"),
    ],
)
def test_a_report_of_trouble_gives_no_value(name, old, new, reason):
    with pytest.raises(SampleError, match=reason):
        PARSERS[name](saved(name).replace(old, new))


@pytest.mark.parametrize("name", ["sysbench-lost.txt", "sysbench-refused.txt"])
def test_a_dead_database_is_named(name):
    with pytest.raises(SampleError, match=r"FATAL: .*onnect"):
        sysbench.parse_transactions(saved(name))


def test_a_profile_merges_clones_and_keeps_no_address():
    profile = scale.parse_profile(saved("perf-report.txt"))
    assert sum(profile.values()) == 897
    assert (profile["finish_task_switch"], profile["(unknown)"]) == (37, 21)


def test_a_modules_size():
    assert modsize.parse_size("139264\n") == 136
    for bad in ("", "1392", "0\n"):
        with pytest.raises(SampleError):
            modsize.parse_size(bad)


@pytest.mark.parametrize("bits", [10, 17, 41])
def test_entropy_is_the_width_of_a_uniform_draw_and_nothing_for_a_counter(bits):
    base, draw = 0xFFDF << 48, random.Random(bits)
    pages = [draw.getrandbits(bits) for _ in range(500)]
    assert bits - 0.2 < entropy([base + 4096 * page for page in pages]) <= bits
    assert entropy([base + 4096 * 37 * page for page in range(500)]) == 0
    assert entropy([base] * 500) == 0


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
