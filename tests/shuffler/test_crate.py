# SPDX-License-Identifier: GPL-2.0-only
"""The analyser's unit and property tests, which are in shuffler/src/tests."""

import pytest

from adelie.build.crate import cargo, open_crate

pytestmark = pytest.mark.shuffled


def test_the_crate_passes_its_own_tests():
    with open_crate("shuffler") as crate:
        cargo(crate, "test", failure="The analyser's tests fail.")
