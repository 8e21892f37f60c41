# SPDX-License-Identifier: GPL-2.0-only
"""A sample of the suites that come with the kernel. docs/adelie/stress.md has the whole run."""

import re

import pytest

pytestmark = [pytest.mark.vm, pytest.mark.slow]


def test_a_sample_differs_in_no_test(adelie, image, tmp_path):
    done = adelie("suites", image, "--sample=4", "--timeout=60", "--out", tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    passed = dict(re.findall(r"^(\w+) +(\d+) ", done.stdout, re.M))
    assert passed.keys() == {"crypto", "net", "netfilter", "filesystems", "modules", "All"}
    assert "0" not in passed.values(), done.stdout
