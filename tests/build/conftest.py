# SPDX-License-Identifier: GPL-2.0-only
"""A project with a three-file kernel, for testing builds in a fraction of a second."""

import difflib
import shutil
from pathlib import Path

import pytest

from adelie.build.kernel import build_kernel
from adelie.build.recipe import read_recipe
from adelie.build.source import source_home
from adelie.core import paths
from adelie.settings import Settings

CATALOGUE = paths.data_dir("kernel-src") / "kernels.toml"


class Project:
    def __init__(self, root):
        self.root = root
        self.linux = root / "linux source"
        shutil.copytree(Path(__file__).with_name("fake-linux"), self.linux)
        self.catalogue = self.write("kernel-src/kernels.toml", CATALOGUE.read_text())
        self.write("kernel-src/configs/base.config", "CONFIG_SMP=y\n")
        for name in ("vanilla", "kaslr", "debug"):
            self.write(f"kernel-src/configs/{name}.config", f'CONFIG_LOCALVERSION="-{name}"\n')

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def patch(self, name, file, old, new, *, before=None, series="adelie"):
        """Add a patch that replaces `old` with `new` in a file of the kernel."""
        before = before or (self.linux / file).read_text()
        texts = (text.splitlines(keepends=True) for text in (before, before.replace(old, new)))
        diff = "".join(difflib.unified_diff(*texts, f"a/{file}", f"b/{file}", n=1))
        return self.write(
            f"kernel-src/patches/{series}/{name}", f"Subject: {name}\n\n---\n{diff}-- \n2.39\n"
        )

    def build(self, kernel="kaslr", **settings):
        return build_kernel(read_recipe(kernel, Settings(kernel_source=self.linux, **settings)))

    def tree(self, kernel="kaslr"):
        return source_home(self.linux) / kernel

    def compiled(self, kernel="kaslr"):
        """The files compiled since the last call."""
        log = self.tree(kernel) / "obj/compiled"
        names = sorted(log.read_text().split())
        log.write_text("")
        return names


@pytest.fixture
def project(tmp_path, monkeypatch):
    root = tmp_path / "a checkout with spaces"
    monkeypatch.setattr(paths, "data_root", lambda: root)
    monkeypatch.delenv("CC", raising=False)
    return Project(root)
