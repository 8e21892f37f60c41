# SPDX-License-Identifier: GPL-2.0-only
"""The committed run, and the figures that were drawn from it."""

import csv

from adelie.paths import data_dir
from adelie.plot import run_plot
from adelie.results import store
from adelie.settings import Settings

RUN, FIGURES = data_dir("artifact") / "reference", data_dir("plots") / "reference"


def verdicts(folder):
    with (folder / "claims.csv").open(newline="", encoding="utf-8") as file:
        return [(row["claim"], row["verdict"]) for row in csv.DictReader(file)]


def test_the_reference_run_is_whole_and_redraws_with_no_guest(tmp_path):
    assert not store.load(RUN).missing()
    run_plot(Settings(), RUN, tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {path.name for path in FIGURES.iterdir()}
    assert verdicts(tmp_path) == verdicts(FIGURES)
