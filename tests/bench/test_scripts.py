# SPDX-License-Identifier: GPL-2.0-only
"""`python benchmark.py && python plots.py`, with every experiment."""

import csv
import subprocess
import sys
from pathlib import Path

import pytest

from adelie.core.paths import data_root
from adelie.experiments.definition import load_plan
from adelie.results import store
from adelie.settings import Settings, known_tests

pytestmark = [pytest.mark.vm, pytest.mark.slow]

FIGURES = """fig5a fig5b fig5c fig5d fig6 fig7 fig8 fig9 fig10 table2
    scale scale-profile exposure moves control flare-fig8 flare-fig9 flare-costs syscalls
    boot-fig3 boot-fig4 boot-fig5 boot-fig6 boot-fig9 boot-memory boot-loader prices validate
    split-table2 split-fig3 split-fig4 shuffler-fig5 shuffler-fig6 shuffler-fig7 shuffler-fig8
    shuffler-fig9 shuffler-fig10 shuffler-fig11 fig9-model fig9-cost scale-model"""


def test_the_two_scripts_give_every_figure_and_the_model_speaks_to_its_claims(
    adelie_command, tmp_path
):
    (tmp_path / "config.py").write_text(Path(adelie_command[2]).read_text() + "REPEATS = 1\n")
    for script in ("benchmark.py", "plots.py"):
        subprocess.run([sys.executable, data_root() / script], cwd=tmp_path, check=True)
    assert not store.load(store.find(tmp_path / "results")).missing()
    assert {path.stem for path in tmp_path.glob("plots/*.pdf")} >= set(FIGURES.split())
    with (tmp_path / "plots/claims.csv").open(newline="") as file:
        modelled = {row["experiment"] for row in csv.DictReader(file) if row["basis"] == "modelled"}
    assert modelled == {
        name for name in known_tests() if load_plan(name, Settings(), "quick").model
    }
