# SPDX-License-Identifier: GPL-2.0-only
"""`make test-all` runs each slow test in one part, and records how each part ended."""

import csv
import importlib.util
from pathlib import Path

import pytest

from adelie.core.commit import commit
from adelie.core.paths import data_root

spec = importlib.util.spec_from_file_location("parts", data_root() / "scripts/parts.py")
parts = importlib.util.module_from_spec(spec)
spec.loader.exec_module(parts)


def files_under(command, prefix):
    paths = [word.removeprefix(prefix) for word in command if word.startswith(f"{prefix}tests")]
    found = [data_root() / path for path in paths]
    assert all(map(Path.exists, found))
    return {file for at in found for file in (at.rglob("test_*.py") if at.is_dir() else [at])}


def test_each_file_is_in_one_part():
    run = [
        file
        for command in parts.commands().values()
        for file in files_under(command, "") - files_under(command, "--ignore=")
    ]
    assert sorted(run) == sorted((data_root() / "tests").rglob("test_*.py"))


def test_a_failure_is_recorded_and_the_other_parts_still_run(monkeypatch, tmp_path):
    monkeypatch.setattr(parts, "LOG", tmp_path / "results/tests.csv")
    monkeypatch.setattr(parts, "commands", lambda: {"bad": ["false"], "good": ["true"]})
    with pytest.raises(SystemExit, match="Choose from bad, good"):
        parts.main(["good", "god"])
    with pytest.raises(SystemExit, match="PARTS='bad'"):
        parts.main([])
    parts.main(["good"])
    rows = list(csv.DictReader(parts.LOG.read_text().splitlines()))
    assert [(row["part"], row["outcome"]) for row in rows] == [
        ("bad", "failed"),
        ("good", "passed"),
        ("good", "passed"),
    ]
    assert {row["commit"] for row in rows} == {commit()}
