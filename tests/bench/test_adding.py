# SPDX-License-Identifier: GPL-2.0-only
"""CONTRIBUTING.md's walk through adding an experiment, followed in a copy of the project."""

import re
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from adelie.bench import new_run
from adelie.core.errors import AdelieError
from adelie.core.paths import data_root
from adelie.experiments import find_experiment
from adelie.settings import Settings


def shown_files():
    """Each block of code whose first line is a comment with a path."""
    text = (data_root() / "CONTRIBUTING.md").read_text()
    files = dict(re.findall(r"```\w+\n# (\S*sorting\S*)\n(.*?)```", text, re.DOTALL))
    assert sorted(files) == ["adelie/experiments/sorting.py", "benchmark/sorting/experiment.toml"]
    return files


@pytest.mark.drawn
def test_an_experiment_is_one_folder_and_one_module(tmp_path):
    for folder in ("adelie", "artifact", "benchmark", "kernel-src", "plots"):
        leave = shutil.ignore_patterns("reference")
        shutil.copytree(data_root() / folder, tmp_path / folder, ignore=leave)
    for name, text in shown_files().items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)

    for words in (["bench", "SORTING"], ["plot"]):
        command = [sys.executable, "-c", "from adelie.cli import main; main()", *words]
        subprocess.run(command, cwd=tmp_path, check=True)
    assert (tmp_path / "plots/sorting.png").exists()
    means = pd.read_csv(tmp_path / "plots/summary.csv", index_col="variant")["mean"]
    assert means["ordered"] == 999
    assert means["shuffled"] > 8000


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('["lists"]', '["list"]', "no variants called list"),
        ('["lists"]', '["lists", "lists"]', "two variants of one series are called ordered"),
        ("baseline =", "basline =", "basline"),
        ("figure =", "clinet = true\nfigure =", "clinet"),
        ("figure =", 'layout = "pie"\nfigure =', "layouts are bars, "),
    ],
)
def test_a_mistake_in_a_definition_is_named(tmp_path, monkeypatch, old, new, message):
    (file := tmp_path / "sorting/experiment.toml").parent.mkdir()
    file.write_text(shown_files()["benchmark/sorting/experiment.toml"].replace(old, new))
    monkeypatch.setattr("adelie.settings.data_dir", lambda name: tmp_path)
    with pytest.raises(AdelieError) as caught:
        new_run(Settings(), ["sorting"], None)
    assert message in str(caught.value)


def test_a_folder_with_no_module_is_explained():
    with pytest.raises(AdelieError, match="SORTING has no modules that set EXPERIMENT"):
        find_experiment("SORTING")
