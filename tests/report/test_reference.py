# SPDX-License-Identifier: GPL-2.0-only
"""The committed run, and the figures and pages that `make reference` makes of it."""

import importlib.util

import pandas as pd
import pytest

from adelie.core.paths import data_root
from adelie.figures import wording
from adelie.figures.projection import summarize_with_model
from adelie.report.claims import read_claims
from adelie.report.plot import run_plot
from adelie.report.verdicts import Verdict, find
from adelie.results import store

spec = importlib.util.spec_from_file_location("reference", data_root() / "scripts/reference.py")
reference = importlib.util.module_from_spec(spec)
spec.loader.exec_module(reference)


def test_the_docs_have_the_reference_runs_numbers():
    for path, text in reference.Reference().pages().items():
        assert path.read_text(encoding="utf-8") == text, "run `make reference`"


@pytest.mark.drawn
def test_the_reference_run_is_whole_and_redraws_with_no_guest(tmp_path):
    assert not store.load(reference.RUN).missing()
    run_plot(reference.RUN, tmp_path)
    shown = data_root() / "plots/reference"
    kept = {path.name for glob in reference.KEPT for path in tmp_path.glob(glob)}
    assert kept == {path.name for path in shown.iterdir() if path.is_file()}
    for name in ("claims.csv", "summary.csv"):
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / name), pd.read_csv(shown / name))


def test_what_is_modelled_is_titled_so_even_from_exact_counts():
    models = [
        s for s in summarize_with_model(store.load(reference.RUN)) if s.series.clock == "model"
    ]
    assert "IOCTL" in {model.plan.name for model in models}
    assert {wording.accelerator(model) for model in models} == {"modelled"}


def test_no_reference_verdict_is_the_emulators_and_each_open_one_says_what_it_lacks():
    summaries = summarize_with_model(store.load(reference.RUN))
    for found in (find(claim, summaries) for claim in read_claims()):
        if found.verdict in (Verdict.HOLDS, Verdict.FAILS) and not found.claim.timeless:
            assert not found.decisive.summary.emulated
            assert found.decisive.basis in ("measured", "modelled")
        assert ("would decide" in found.reason) == (found.verdict is Verdict.INCONCLUSIVE)
