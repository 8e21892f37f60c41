# SPDX-License-Identifier: GPL-2.0-only
"""Kernels and series as data: adding one, and what each mistake says."""

import shutil
from pathlib import Path

import pytest

from adelie.build.module import ModuleSource, build_module
from adelie.build.recipe import KERNELS, read_recipe
from adelie.build.workspace import Workspace
from adelie.core import paths
from adelie.core.errors import AdelieError
from adelie.defences.adelie.series import export_series
from adelie.defences.split import build as split_build
from adelie.settings import Settings

DATA = paths.data_root()


def add(project, text):
    project.catalogue.write_text(f"{project.catalogue.read_text()}\n{text}\n")


def test_a_kernel_is_one_entry_and_its_fragment(project):
    for folder in ("kernel-src", "plugin"):
        shutil.copytree(DATA / folder, project.root / folder, dirs_exist_ok=True)
    add(project, '[kernels.mine]\nseries = ["adelie"]\nfragments = ["base", "kaslr", "mine"]')
    add(project, '[kernels.tiny]\nfragments = ["mine"]')
    project.write("kernel-src/configs/mine.config", 'CONFIG_LOCALVERSION="-mine"\n')

    mine, kaslr = (read_recipe(k, Settings(kernel_source=project.linux)) for k in ("mine", "kaslr"))
    assert KERNELS["mine"].series == ("common", "adelie")
    assert KERNELS["mine"].serves
    assert {name for name in mine.options if mine.options[name] != kaslr.options[name]} == {
        "CONFIG_LOCALVERSION"
    }
    others = ("flare/", "fgkaslr/")
    assert list(mine.patches) == [name for name in kaslr.patches if not name.startswith(others)]
    assert "scripts/gcc-plugins/adelie_plugin.c" in mine.overlay
    assert 'CONFIG_LOCALVERSION="-mine"' in (project.build("tiny").folder / "config").read_text()


def test_a_series_applies_after_those_that_it_needs(project):
    add(project, '[series.a]\nneeds = ["z"]\nplugin = { init = ["a/*.c"] }\n[series.z]')
    add(project, '[kernels.mine]\nseries = ["a", "z"]\nfragments = ["base"]')
    once = (project.linux / "init/main.c").read_text().replace("int main;", "int one;")
    project.patch("0002.patch", "init/main.c", "int main;", "int one;", series="z")
    project.patch("0001.patch", "init/main.c", "int one;", "int two;", before=once, series="a")
    project.patch("0001.patch", "drivers/nic.c", "int nic;", "int other;")
    project.write("kernel-src/overlay/z/init/new.c", "int added;\n")
    for name in ("a/taken.c", "a/left.h", "b/a/left.c"):
        project.write(f"plugin/{name}", "")

    words = set(project.build("mine").image.read_text().split())

    assert words & {"one;", "two;", "added;", "other;"} == {"two;", "added;"}
    source = project.tree("mine") / "src"
    assert [*source.rglob("taken.*"), *source.rglob("left.*")] == [source / "init/a/taken.c"]


def test_a_further_product_is_kept_if_its_option_is_on(project):
    add(project, 'CONFIG_SMP = ["init/main.o"]\nCONFIG_IGB = ["absent"]')
    assert "int main;" in (project.build().folder / "main.o").read_text()
    with pytest.raises(AdelieError, match="made no absent"):
        project.build(extra_kconfig=["CONFIG_IGB=y"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[kernels.mine", r"line \d+"),
        ('[kernels.kaslr]\nfragments = ["base"]', "twice"),
        ("[kernels.mine]", r"kernels\.mine\.fragments: Field required"),
        ("[kernels.mine]\nfragments = []", r"kernels\.mine\.fragments: .*at least 1"),
        ('[kernels.mine]\nfragments = "base"', r"kernels\.mine\.fragments"),
        ('[kernels.mine]\nfragments = ["base"]\nserve = false', r"kernels\.mine\.serve: Extra"),
        ('[kernels.mine]\nfragments = ["base"]\nserves = "no"', r"kernels\.mine\.serves"),
        ('[kernels."../up"]\nfragments = ["base"]', r"kernels\.\.\./up"),
        ('[kernels.pristine]\nfragments = ["base"]', "another use for that name"),
        ('[kernels.mine]\nfragments = ["base"]\nseries = ["x"]', r"mine: there is no \[series\.x"),
        ('[series.a]\nneeds = ["x"]', r"series\.a: there is no \[series\.x"),
        ('[series.a]\nneeds = ["b"]\n[series.b]\nneeds = ["a"]', "a needs b needs a"),
        ('[series.a]\nplugin = { "../up" = ["*"] }', r"series\.a\.plugin"),
    ],
)
def test_a_mistake_in_the_file_is_named(project, text, message):
    add(project, text)
    with pytest.raises(AdelieError, match=rf"(?s)kernels\.toml cannot be used.*{message}"):
        project.build("vanilla")


def test_a_missing_file_is_named(project):
    project.catalogue.unlink()
    with pytest.raises(AdelieError, match=r"(?s)kernels\.toml cannot be used.*No such file"):
        project.build()


def test_the_box_holds_only_kernels_that_exist(project):
    project.catalogue.write_text('box = ["other"]\n[kernels.mine]\nfragments = ["base"]')
    with pytest.raises(AdelieError, match=r"box: there is no \[kernels\.other"):
        project.build("mine")


def test_a_missing_fragment_is_named(project):
    add(project, '[kernels.mine]\nfragments = ["base", "mien"]')
    with pytest.raises(AdelieError, match=r"fragment kernel-src/configs/mien\.config"):
        project.build("mine")


@pytest.mark.parametrize(
    "stray",
    [
        "patches/0031-mine.patch",
        "patches/unlisted/0001.patch",
        "patches/adelie/deeper/0001.patch",
        "overlay/arch/x86/adelie/mine.c",
        "overlay/adelie",
        "overlay-split/fs/mine.c",
    ],
)
def test_a_file_that_is_in_no_series_is_refused(project, stray):
    project.write(f"kernel-src/{stray}", "")
    for use in (project.build, lambda: export_series(project.root)):
        with pytest.raises(AdelieError, match="No kernel would have") as caught:
            use()
        assert caught.value.excerpt == stray


def test_two_series_cannot_add_the_same_file(project):
    for series in ("adelie", "flare"):
        project.write(f"kernel-src/overlay/{series}/init/ours.c", "int ours;\n")
    with pytest.raises(AdelieError, match=r"flare adds init/ours\.c"):
        project.build()


def test_a_defence_checks_what_was_linked_for_its_own_kernels(project, monkeypatch):
    checked = []
    monkeypatch.setattr(split_build, "require_confined", checked.extend)
    project.write("linux source/Kconfig", "CONFIG_SMP\nCONFIG_LOCALVERSION\nCONFIG_SPLIT_KERNEL\n")
    project.build("vanilla")
    assert checked == []

    kernel = project.build("vanilla", extra_kconfig=["CONFIG_SPLIT_KERNEL=y"])
    assert [file.name for file in checked] == ["vmlinux"]

    def make(workspace, folder, *arguments, **options):
        stage = Path(folder.removeprefix("M="))
        (stage / "modules.order").write_text(f"{stage}/mine.o\n")
        (stage / "mine.ko").touch()
        (stage / "Module.symvers").touch()

    monkeypatch.setattr(Workspace, "make", make)
    build_module(ModuleSource.read(project.write("driver/Kbuild", "").parent), kernel)
    assert [file.name for file in checked] == ["vmlinux", "mine.ko"]


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_the_file_may_be_saved_by_any_editor(project, encoding, newline):
    text = f'{project.catalogue.read_text()}\n# Zoë\'s\n[kernels.tiny]\nfragments = ["mine"]\n'
    project.catalogue.write_text(text, encoding, newline=newline)
    assert KERNELS["tiny"].fragments == ("mine",)
