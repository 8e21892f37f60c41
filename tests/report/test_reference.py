# SPDX-License-Identifier: GPL-2.0-only
"""The committed runs, and the figures and pages that `make reference` makes of them."""

import importlib.util

import pandas as pd
import pytest

from adelie.core.paths import data_root
from adelie.report.plot import run_plot
from adelie.results import store

spec = importlib.util.spec_from_file_location("reference", data_root() / "scripts/reference.py")
reference = importlib.util.module_from_spec(spec)
spec.loader.exec_module(reference)


def test_the_docs_have_the_reference_runs_numbers():
    for path, text in reference.Reference().pages().items():
        assert path.read_text(encoding="utf-8") == text, "run `make reference`"


@pytest.mark.drawn
@pytest.mark.parametrize("folder", reference.run_folders(), ids=lambda folder: folder.name)
def test_the_reference_run_is_whole_and_redraws_with_no_guest(tmp_path, folder):
    assert not store.load(folder).missing()
    run_plot(folder, tmp_path)
    shown = data_root() / "plots/reference" / folder.relative_to(reference.RUNS)
    kept = {path.name for glob in reference.KEPT for path in tmp_path.glob(glob)}
    assert kept == {path.name for path in shown.iterdir() if path.is_file()}
    for name in ("claims.csv", "summary.csv"):
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / name), pd.read_csv(shown / name))
