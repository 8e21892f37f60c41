# SPDX-License-Identifier: GPL-2.0-only
"""What leaves the checkout: the wheel, the patch series and the archive for deposit."""

import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from adelie.build.files import File, snapshot
from adelie.build.patches import apply_series, named_files
from adelie.build.recipe import read_recipe
from adelie.core.errors import AdelieError
from adelie.defences.adelie.series import export_series, new_files_patch

from ..checkout import commit_all, copy_checkout, git


@given(st.lists(st.sampled_from([b"a", b"\n", b"From ", b"--- ", b"\xe9", b"\\"])), st.booleans())
def test_any_new_file_survives_git_am(tmp_path_factory, pieces, executable):
    tree, files = tmp_path_factory.mktemp("tree"), {"a/b.c": File(b"".join(pieces), executable)}
    git(tree, "init", "-q")
    git(tree, "am", "-q", input=new_files_patch("Add it\n\nWhy.", files))
    assert snapshot(tree) == files


@pytest.mark.vm
def test_the_series_gives_the_tree_that_we_build(adelie, settings, tmp_path):
    recipe, tree = read_recipe("kaslr", settings), tmp_path / "linux"
    with recipe.source.unpacked() as pristine:
        for name in set().union(*(named_files(patch.content) for patch in recipe.patches.values())):
            File.read(pristine / name).write(tree / name)
        expected = apply_series(pristine, recipe.patches) | recipe.overlay
    commit_all(tree)
    assert adelie("export", cwd=tmp_path).stdout == "adelie.mbox\n"
    git(tree, "am", "-q", tmp_path / "adelie.mbox")
    assert snapshot(tree) == expected


def test_an_export_replaces_an_export_and_nothing_else(tmp_path):
    assert export_series(tmp_path) == export_series(tmp_path) == tmp_path / "adelie.mbox"
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(AdelieError, match="not an earlier export"):
        export_series(tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "mine"


@pytest.fixture
def clone(tmp_path):
    commit_all(copy_checkout(tmp_path / "a clone"))
    return tmp_path / "a clone"


def test_the_archive_is_checksummed_repeatable_and_never_partial(clone):
    def archive():
        command = [sys.executable, clone / "scripts/archive.py"]
        return subprocess.run(command, capture_output=True, text=True)

    packed, checksum = (clone / line for line in archive().stdout.splitlines())
    first = checksum.read_text()
    subprocess.run(["sha256sum", "--check", checksum], cwd=checksum.parent, check=True)
    with tarfile.open(packed) as tar:
        assert (
            f"{packed.name.removesuffix('.tar.gz')}/artifact/reference/run.json" in tar.getnames()
        )
    assert (archive().returncode, checksum.read_text()) == (0, first)

    (clone / "config.py").write_text("")
    assert "differ from the last commit" in archive().stderr


def test_a_checkout_and_its_archive_know_their_commit(clone, tmp_path):
    def told(root):
        code = "from adelie.core.commit import commit; print(commit())"
        return subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True).strip()

    head = git(clone, "rev-parse", "HEAD", capture_output=True, text=True).stdout[:12]
    git(clone, "archive", "--prefix=unpacked/", f"--output={tmp_path / 'all.tar'}", "HEAD")
    subprocess.run(["tar", "xf", "all.tar"], cwd=tmp_path, check=True)
    (clone / "config.py").write_text("REPEATS = 2")
    (clone / "my figures").mkdir()
    for name in ("plots/fig9.pdf", "my figures/fig9.pdf", "notes"):
        (clone / name).touch()
    assert told(clone) == told(tmp_path / "unpacked") == head

    (clone / "kernel-src/patches/adelie/9999-mine.patch").touch()
    assert told(clone) == f"{head}-changed"
    shutil.rmtree(clone / ".git")
    assert told(clone) == ""


@pytest.mark.vm
@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_measures_and_plots(source, clone, adelie_command, tmp_path):
    def uv(*arguments):
        subprocess.run([sys.executable, "-m", "uv", *arguments], cwd=tmp_path, check=True)

    package = f"git+{clone.as_uri()}"
    if source == "wheel":
        uv("build", "--quiet", "--wheel", "--out-dir", "dist", clone)
        (package,) = tmp_path.glob("dist/*.whl")
    uv("venv", "--quiet", "--python", sys.executable, "venv")
    uv("pip", "install", "--quiet", "--python", "venv", package)
    shutil.rmtree(clone)

    (tmp_path / "config.py").write_text(Path(adelie_command[2]).read_text() + "REPEATS = 2\n")
    for arguments in (["bench", "IOCTL", "--quick", "--counted"], ["plot"]):
        command = [tmp_path / "venv/bin/adelie", *arguments]
        subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": ""}, check=True)
    assert {"fig9.pdf", "report.html"} <= {path.name for path in (tmp_path / "plots").iterdir()}
