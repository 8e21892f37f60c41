# SPDX-License-Identifier: GPL-2.0-only
import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ttest_ind

from adelie.results.statistics import (
    mean,
    paired_difference,
    paired_ratio,
    unpaired_difference,
    unpaired_ratio,
)

positive = st.floats(1e-3, 1e6)


def test_intervals_match_the_t_table():
    # The standard error is 1/sqrt(2). With four degrees of freedom, t is 2.776 and 4.604.
    for comparisons, t in [(1, 2.776), (5, 4.604)]:
        margin = t / math.sqrt(2)
        found = mean([1, 2, 3, 4, 5], comparisons).interval
        assert found == pytest.approx((3 - margin, 3 + margin), abs=1e-3)


def test_one_observation_has_no_interval_and_is_never_significant():
    estimate = paired_ratio([(4, 2)])
    assert estimate.value == pytest.approx(2)
    assert estimate.interval is None
    assert not estimate.excludes(1)


def test_pairing_removes_drift():
    assert paired_difference([(12, 10), (102, 100), (1002, 1000)]).interval == (2, 2)


def test_an_interval_too_wide_for_a_float_is_unbounded():
    assert paired_ratio([(1, 100), (100, 1)], comparisons=500).interval == (0, math.inf)


@given(st.lists(st.tuples(positive, positive), min_size=2, max_size=10))
def test_swapping_the_sides_inverts_the_ratio(pairs):
    forward, backward = paired_ratio(pairs), paired_ratio([(b, a) for a, b in pairs])
    assert forward.value * backward.value == pytest.approx(1)
    assert forward.interval[0] <= forward.value <= forward.interval[1]


def test_a_family_of_equal_variants_rarely_shows_any_difference():
    noise = random.Random(0)

    def significant(comparisons):
        pairs = [(noise.gauss(100, 5), noise.gauss(100, 5)) for _ in range(5)]
        return paired_ratio(pairs, comparisons).excludes(1)

    def false_alarms(comparisons):
        return sum(any(significant(comparisons) for _ in range(8)) for _ in range(200)) / 200

    assert false_alarms(comparisons=8) < 0.1 < 0.2 < false_alarms(comparisons=1)


def test_unpaired_intervals_are_welchs():
    ours, theirs = [10.0, 12.0, 11.5, 9.0], [7.0, 7.2, 6.9, 7.4, 7.1]
    expected = ttest_ind(ours, theirs, equal_var=False).confidence_interval()
    assert unpaired_difference(ours, theirs).interval == pytest.approx(tuple(expected))
    assert unpaired_ratio([4.0, 4.0], [2.0, 2.0]).bounds == pytest.approx((2, 2))
    assert unpaired_ratio([4.0], [2.0, 3.0]).interval is None
