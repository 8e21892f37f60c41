# SPDX-License-Identifier: GPL-2.0-only
"""The committed runs, and the figures that were drawn from them."""

import csv

import pytest

from adelie.core.paths import data_dir
from adelie.report.plot import run_plot
from adelie.results import store
from adelie.settings import Settings

RUN, FIGURES = data_dir("artifact") / "reference", data_dir("plots") / "reference"


def verdicts(folder):
    with (folder / "claims.csv").open(newline="", encoding="utf-8") as file:
        return [(row["claim"], row["verdict"]) for row in csv.DictReader(file)]


@pytest.mark.parametrize("part", ["", "flare", "split", "shuffler"], ids=lambda p: p or "adelie")
def test_the_reference_run_is_whole_and_redraws_with_no_guest(tmp_path, part):
    assert not store.load(RUN / part).missing()
    run_plot(Settings(), RUN / part, tmp_path)
    drawn = {path.name for path in (FIGURES / part).iterdir() if path.is_file()}
    assert {path.name for path in tmp_path.iterdir()} == drawn
    assert verdicts(tmp_path) == verdicts(FIGURES / part)
