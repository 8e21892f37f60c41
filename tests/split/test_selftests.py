# SPDX-License-Identifier: GPL-2.0-only
"""Reading what a selftest prints."""

from hypothesis import given
from hypothesis import strategies as st

from adelie.defences.split.experiments.selftests import count_checks

LINES = {
    "ok 1 works": (1, 0),
    "[OK]\tworks": (1, 0),
    "not ok 2 breaks": (0, 1),
    "[FAIL]\tbreaks": (0, 1),
    "ok 3 # SKIP needs more": (0, 0),
    "ok 12 known # XFAIL": (0, 0),
    "# ok 4 is a comment": (0, 0),
    "[RUN]\tstarts": (0, 0),
}


@given(st.lists(st.sampled_from(list(LINES))), st.sampled_from([(0, 1, 0), (4, 0, 0), (139, 0, 1)]))
def test_each_verdict_and_the_status_count_once(lines, ending):
    status, *last = ending
    passed, failed = map(sum, zip(last, *(LINES[line] for line in lines), strict=True))
    assert count_checks("\n".join(lines), status) == {"passed": passed, "failed": failed}
