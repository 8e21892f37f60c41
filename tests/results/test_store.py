# SPDX-License-Identifier: GPL-2.0-only
import errno
import json
import shutil
from pathlib import Path

import pytest

from adelie.bench import new_run
from adelie.core.errors import AdelieError
from adelie.results import store
from adelie.settings import Settings

FORMAT_1 = Path(__file__).parent / "released/format-1.json"


@pytest.fixture
def run():
    return new_run(Settings(), [], None)


def test_runs_started_in_the_same_second_get_their_own_folders_in_order(tmp_path, run):
    folders = []
    for _ in range(11):
        with store.create(tmp_path, run) as folder:
            folders.append(folder)
    shutil.copytree(folder, tmp_path / "renamed")
    assert store.newest_first(tmp_path) == folders[::-1]
    assert store.load(folder) == run


def test_a_run_in_progress_cannot_be_resumed(tmp_path, run):
    with (
        store.create(tmp_path, run) as folder,
        pytest.raises(AdelieError, match="still adding"),
        store.reopen(tmp_path),
    ):
        pass
    with store.reopen(tmp_path) as reopened:
        assert reopened == (folder, run)


def test_a_failed_write_leaves_the_previous_version(tmp_path, run, monkeypatch):
    def disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    store.save(tmp_path, run)
    monkeypatch.setattr("os.fsync", disk_full)
    with pytest.raises(AdelieError, match="No space left"):
        store.save(tmp_path, run.model_copy(update={"size": "full"}))
    assert store.load(tmp_path) == run


def test_format_1_is_stored_again_with_nothing_lost(tmp_path):
    store.save(tmp_path, store.load(FORMAT_1))
    before, after = (json.loads(path.read_text()) for path in (FORMAT_1, tmp_path / "run.json"))
    for old, new in zip(before["samples"], after["samples"], strict=True):
        assert old.items() <= new.items()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data.update(format=3), "is in format 3"),
        (lambda data: data["samples"][0].update(later=1), r"samples\.0\.later, which is new"),
        (lambda data: data.pop("format"), "no format number"),
        (lambda data: data["samples"][0].update(seconds="long"), r"samples\.0\.seconds"),
        (lambda data: data["samples"][0].update(variant="other"), "belongs to no plan"),
        (lambda data: data["samples"][0].update(error="bad"), "either values or an error"),
        (lambda data: data["samples"][0].update(values={"x": 1}), "has no usable"),
        (lambda data: data["samples"][0].update(values={"x": float("nan")}), "finite"),
        (lambda data: data["samples"].append(data["samples"][0]), "appears twice"),
        (lambda data: data["boots"].clear(), "no boot"),
        (lambda data: data["plans"][0].update(figure="../fig8"), r"plans\.0\.figure"),
    ],
)
def test_a_newer_or_damaged_file_is_explained(tmp_path, damage, message):
    data = json.loads(FORMAT_1.read_text())
    damage(data)
    (tmp_path / "run.json").write_text(json.dumps(data))
    with pytest.raises(AdelieError, match=message):
        store.load(tmp_path)


@pytest.mark.parametrize("content", [b"", b'{"format": 1, "sam', b"\xff\xfe\x00", b"[]"])
def test_a_cut_or_foreign_file_is_explained(tmp_path, content):
    (tmp_path / "run.json").write_bytes(content)
    with pytest.raises(AdelieError, match=r"run\.json is damaged"):
        store.load(tmp_path)
