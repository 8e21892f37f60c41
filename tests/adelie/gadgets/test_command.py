# SPDX-License-Identifier: GPL-2.0-only
import json
import lzma
import os
import shutil

import pytest

from adelie.core.errors import AdelieError
from adelie.defences.adelie.gadgets import census, report
from adelie.defences.adelie.gadgets.command import find_files, run_gadgets


@pytest.fixture
def folder(assemble, tmp_path):
    """Two modules with 4 and 2 gadgets, among what else such a folder may hold."""
    folder = tmp_path / "lib modules"
    (folder / "net").mkdir(parents=True)
    rich = assemble("pop %rsi; return; pop %rdi; return; pop %rdi; return; nop; return")
    (folder / "net/rich.ko.xz").write_bytes(lzma.compress(rich.read_bytes(), preset=0))
    shutil.copy(assemble("pop %rax; return"), folder / "poor\x1b[2J\n\udcff.ko")
    (folder / "cut.ko").write_bytes(rich.read_bytes()[:200])
    (folder / "gone.ko").symlink_to("nothing")
    os.mkfifo(folder / "pipe.ko")
    (folder / "modules.dep").write_text("net/rich.ko.xz:\n")
    (folder / "build").symlink_to(rich.parent)
    return folder


def test_json_has_a_total_and_a_row_for_each_file(adelie, folder):
    done = adelie("gadgets", folder, folder / "net/../net/rich.ko.xz", "--json")
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)

    assert found["total"] == 6
    assert [(r["gadgets"], r["places"], r["category"]) for r in found["files"]] == [
        (2, 2, "lacks a kind"),
        (4, 8, "every kind, without side effects"),
    ]
    assert found["files"][0]["path"] == str(folder / "poor\x1b[2J\n\udcff.ko")
    assert found["classes"]["stack"] == 3
    assert list(found["categories"].values()) == [1, 0, 1]
    assert len(found["skipped"]) == 3
    assert "cut.ko, which is truncated" in done.stderr
    assert "gone.ko, which cannot be read" in done.stderr
    assert "pipe.ko, which is not a regular file" in done.stderr
    assert "pop" not in done.stdout.replace(str(folder), "")


def test_a_second_census_counts_nothing_again(folder, monkeypatch):
    modules = [path for path in find_files([folder]) if path.name.startswith(("poor", "rich"))]
    first = census.take_census(modules, cross_check=True)
    moved = modules[1].rename(folder / "renamed")
    monkeypatch.setattr(census, "_count_file", None)
    second = census.take_census([modules[0], moved], cross_check=True)
    assert list(second.counts.values()) == list(first.counts.values())

    lines = list(report.as_tables(second))
    assert lines[1].endswith(r"poor\x1b[2J\n\udcff.ko")
    assert lines[3].split() == ["6", "10", "30", "6", "Total"]
    assert "confirms 10 of the 10 " in lines[-1]


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent", "does not exist"), ("empty", "no module in"), ("pipe.ko", "No file could")],
)
def test_nothing_to_count_is_an_error(folder, name, message):
    (folder / "empty").mkdir()
    with pytest.raises(AdelieError, match=message):
        run_gadgets([folder / name], as_json=True, cross_check=False)
