# SPDX-License-Identifier: GPL-2.0-only
"""Writing the user's files when there is no room for them."""

import os
import resource
import subprocess
from contextlib import contextmanager

import pytest

from adelie.core.errors import AdelieError
from adelie.core.paths import data_root
from adelie.defences.adelie.series import export_series
from adelie.report.plot import run_plot
from adelie.results import store

RUN = data_root() / "tests/results/released/format-1.json"


@contextmanager
def room_for(size):
    """A write past this size of a file fails, as one on a full disk does."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_plot_that_does_not_fit_leaves_the_last_one(tmp_path, capsys):
    run_plot(RUN, tmp_path)
    sizes = {name: len(content) for name, content in contents(tmp_path).items()}
    for path in tmp_path.iterdir():
        path.write_text(f"the last {path.name}")
    before = contents(tmp_path)
    for size in (sizes["samples.csv"] // 2, sizes["fig8.pdf"] // 2, sizes["report.html"] - 1):
        with pytest.raises(AdelieError, match="Cannot write to"), room_for(size):
            run_plot(RUN, tmp_path)
        assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "write", [export_series, lambda to: store.save(to, store.load(RUN))], ids=["export", "run"]
)
def test_a_file_that_does_not_fit_leaves_the_last_one_and_no_draft(tmp_path, write):
    write(tmp_path)
    before = contents(tmp_path)
    with pytest.raises(AdelieError, match="Cannot write to"), room_for(1000):
        write(tmp_path)
    assert contents(tmp_path) == before


def test_a_link_and_a_files_mode_are_kept(tmp_path):
    (tmp_path / "private").touch(0o600)
    (tmp_path / "link").symlink_to("private")
    export_series(tmp_path / "link")
    assert (tmp_path / "private").read_bytes().startswith(b"From ")
    assert (tmp_path / "private").stat().st_mode & 0o777 == 0o600


def test_output_that_does_not_fit_is_an_error(adelie_command, tmp_path):
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    with open("/dev/full", "w") as full:  # noqa: PTH123
        command = [*adelie_command, "export", "--out", tmp_path]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, env=buffered)
    assert done.returncode == 1
    assert done.stderr.startswith("adelie: Cannot write the output: No space left on device.")
