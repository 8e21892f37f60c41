# SPDX-License-Identifier: GPL-2.0-only
"""How `adelie suites` judges and compares. tests/server/ runs it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adelie.core.errors import AdelieError
from adelie.defences.adelie.suites import crypto, describe, draw, select, selftests, xfstests
from adelie.defences.adelie.suites.compare import compare


def scripted(*outcomes):
    return lambda tests, attempt, seconds: [outcomes[attempt] for _ in tests]


@pytest.mark.parametrize(
    ("vanilla", "moving", "kind"),
    [
        (["pass"], ["pass"], "pass"),
        (["skip"], [], "skip"),
        (["fail, in 1 checks"], ["fail, in 1 checks"], "fail"),
        (["timeout"], [], "timeout"),
        (["pass"] * 3, ["skip"] * 3, "differ"),
        (["pass"] * 3, ["crash", "pass", "pass"], "differ"),
        (["fail, in 1 checks"] * 3, ["fail, in 2 checks"] * 3, "differ"),
        (["pass", "fail"], ["fail", "pass"], "unsteady"),
    ],
)
def test_only_what_vanilla_does_too_is_no_difference(vanilla, moving, kind):
    (test,) = compare(["one"], scripted(*vanilla), scripted(*moving), 1)
    assert (test.vanilla, test.moving, test.kind) == (vanilla, moving, kind)
    listed = next(describe({"net": [test]})).startswith(f"{kind}\tnet\tone\t")
    assert listed == (kind in ("differ", "unsteady"))


@pytest.mark.parametrize(
    ("suite", "status", "output", "outcome"),
    [
        (xfstests, 0, "Ran: xfs/001\nPassed all 1 tests\n", "pass"),
        (xfstests, 0, "Ran: xfs/001\nNot run: xfs/001\nPassed all 1 tests\n", "skip"),
        (xfstests, 0, "xfs/001 - unknown test, ignored\n", "fail"),
        (selftests, 4, "", "skip"),
        (selftests, 1, "ok 1 a\nnot ok 2 b\nTEST: c [FAIL]\n", "fail, in 2 checks"),
        (crypto, 1, "could not insert 'tcrypt': Resource temporarily unavailable", "pass"),
        (crypto, 1, "could not insert 'tcrypt': Invalid argument", "fail"),
        (crypto, 0, "selftest     : passed\nselftest     : unknown\n", "fail, in 1 algorithms"),
    ],
)
def test_outcomes(suite, status, output, outcome):
    assert suite.judge(status, output) == outcome


def test_a_series_is_split_into_its_tests():
    lines = {
        "generic/001        12s": "pass",
        "generic/002 3s ...  4s": "pass",
        "generic/003       [not run] It needs a quota": "skip",
        "generic/004       - output mismatch\n    +generic/005 1s": "fail",
        "xfs/006       _check_xfs_filesystem: it is inconsistent\n 7s": "fail",
        "xfs/007        7s": "fail",
        "xfs/008       ": "fail",
    }
    summary = ["Ran: generic/001 generic/002", "Failures: generic/004 xfs/007"]
    found = xfstests.split("\n".join(["FSTYP -- xfs", *lines, *summary]))
    assert {name: outcome for name, (outcome, _) in found.items()} == {
        line.split()[0]: outcome for line, outcome in lines.items()
    }


def test_patterns_take_tests_from_any_suite_and_none_is_in_vain():
    tests = {"xfs": ["generic/001", "generic/100", "xfs/001"], "net": ["net/tls"]}
    assert select(tests, []) == tests
    assert select(tests, ["*/001"]) == {"xfs": ["generic/001", "xfs/001"], "net": []}
    with pytest.raises(AdelieError, match="No test matches 'tls'"):
        select(tests, ["net/*", "tls"])


@given(st.sets(st.text(max_size=4)), st.integers(1, 20))
def test_a_larger_sample_holds_the_smaller(names, size):
    smaller, larger = draw(list(names), size), draw(list(names), size + 1)
    assert len(smaller) == min(size, len(names))
    assert set(smaller) <= set(larger)


@pytest.mark.parametrize(
    ("words", "message"),
    [(["nett"], "no suite called"), (["xfs"], "--xfstests"), ([], "Cannot read the kernel in")],
)
def test_a_wrong_request_is_refused_at_once(adelie, tmp_path, words, message):
    (tmp_path / "linux.deb").write_text("<html>")
    done = adelie("suites", tmp_path / "linux.deb", *words)
    assert done.returncode == 1
    assert message in done.stderr
