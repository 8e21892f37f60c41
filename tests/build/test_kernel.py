# SPDX-License-Identifier: GPL-2.0-only
"""What is rebuilt after each kind of edit, and what each kind of mistake says."""

import shutil
import tarfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from adelie.build import build_all
from adelie.build.compiler import Compiler
from adelie.build.kernel import build_kernel, build_modules_alone
from adelie.build.module import ModuleSource
from adelie.build.recipe import read_recipe
from adelie.build.workspace import CompileError
from adelie.core.errors import AdelieError
from adelie.core.paths import cache_dir
from adelie.settings import Settings

EVERYTHING = ["drivers/nic.c", "init/main.c", "init/version.c"]


def test_only_the_kaslr_kernels_are_patched(project):
    project.patch("0001-hook.patch", "init/main.c", "int main;", "int hooked;")
    project.write("kernel-src/overlay/adelie/init/ours.c", "int ours;\n")
    project.write("plugin/wrap.cc", "// plugin\n")
    project.write("plugin/README", "not for the kernel\n")

    kaslr = project.build("kaslr").image.read_text()
    vanilla = project.build("vanilla").image.read_text()

    assert "int hooked;" in kaslr
    assert "int ours;" in kaslr
    assert "hooked" not in vanilla
    assert "ours" not in vanilla
    assert [p.name for p in (project.tree() / "src/scripts/gcc-plugins").iterdir()] == ["wrap.cc"]


def test_a_recipe_may_ask_for_only_some_modules(project):
    (project.linux / "fs").mkdir()
    for name in ("wanted", "dropped", "other"):
        (project.linux / f"fs/{name}.c").write_text(f"int {name};\n")
    settings = Settings(kernel_source=project.linux, extra_kconfig=["CONFIG_IGB=m"])
    whole = read_recipe("vanilla", settings)
    only = {Path("fs/wanted.ko"): "CONFIG_IGB", Path("fs/dropped.ko"): "CONFIG_UNKNOWN"}

    folder = build_modules_alone(replace(whole, only=only))

    assert [module.name for module in folder.rglob("*.ko")] == ["wanted.ko"]
    assert project.compiled("vanilla") == ["fs/wanted.c"]
    assert build_kernel(whole).drivers() == set()


def test_a_module_that_kbuild_compiled_as_built_in_code_is_named(project):
    project.write("linux source/fs/odd.c", "int built_in;\n")
    settings = Settings(kernel_source=project.linux, extra_kconfig=["CONFIG_IGB=m"])
    recipe = replace(read_recipe("vanilla", settings), only={Path("fs/odd.ko"): "CONFIG_IGB"})

    with pytest.raises(CompileError) as failure:
        build_modules_alone(recipe)

    assert list(failure.value.causes) == ["fs/odd.o"]
    assert "not remade" not in failure.value.excerpt


def test_each_edit_recompiles_only_what_it_changed(project):
    project.patch("0001-main.patch", "init/main.c", "int main;", "int one;")
    overlay = project.write("kernel-src/overlay/adelie/init/ours.c", "int ours;\n")
    first = project.build()
    assert project.compiled() == sorted([*EVERYTHING, "init/ours.c"])

    overlay.touch()
    assert project.build().folder == first.folder
    assert project.compiled() == []

    overlay.write_text("int edited;\n")
    project.build()
    assert project.compiled() == ["init/ours.c"]

    added = project.patch("0002-nic.patch", "drivers/nic.c", "int nic;", "int two;")
    project.build()
    assert project.compiled() == ["drivers/nic.c"]

    project.patch("0001-main.patch", "init/main.c", "int main;", "int uno;")
    project.build()
    assert project.compiled() == ["init/main.c"]

    added.unlink()
    overlay.unlink()
    image = project.build().image.read_text()
    assert project.compiled() == ["drivers/nic.c"]
    assert "int nic;" in image
    assert "edited" not in image
    assert "int ours;" in first.image.read_text(), "a kernel in use must not change"


def test_a_changed_plugin_recompiles_what_it_was_applied_to(project):
    project.write("plugin/wrap.cc", "// one\n")
    project.build()
    project.compiled()
    project.write("plugin/wrap.cc", "// two\n")
    project.build()
    assert project.compiled() == ["drivers/nic.c"]


def test_a_changed_compiler_recompiles_everything(project, monkeypatch):
    project.build()
    project.compiled()
    another = Compiler("gcc 99", "another", Compiler.standard().path)
    monkeypatch.setattr(Compiler, "standard", lambda: another)
    project.build()
    assert project.compiled() == EVERYTHING


def test_a_new_release_of_the_source_replaces_the_old(project):
    project.build()
    makefile = project.linux / "Makefile"
    makefile.write_text(makefile.read_text().replace("SUBLEVEL = 7", "SUBLEVEL = 80"))
    assert project.build().source_version == "6.12.80"


def test_patches_stack_create_and_delete(project):
    once = (project.linux / "init/main.c").read_text().replace("int main;", "int one;")
    project.patch("0002-b.patch", "init/main.c", "int one;", "int two;", before=once)
    project.patch("0001-a.patch", "init/main.c", "int main;", "int one;")
    doomed = (project.linux / "drivers/nic.c").read_text().splitlines(keepends=True)
    third = project.write(
        "kernel-src/patches/adelie/0003-c.patch",
        "--- /dev/null\n+++ b/init/new.c\n@@ -0,0 +1 @@\n+int created;\n"
        f"--- a/drivers/nic.c\n+++ /dev/null\n@@ -1,4 +0,0 @@\n-{'-'.join(doomed)}",
    )
    words = set(project.build().image.read_text().split())
    assert words & {"one;", "two;", "created;", "nic;"} == {"two;", "created;"}

    third.unlink()
    words = set(project.build().image.read_text().split())
    assert words & {"one;", "two;", "created;", "nic;"} == {"two;", "nic;"}


def test_a_patch_that_needs_fuzz_is_refused_and_changes_nothing(project):
    project.build()
    project.compiled()
    project.patch("0001-good.patch", "init/main.c", "int main;", "int good;")
    drifted = (project.linux / "drivers/nic.c").read_text().replace("first", "other")
    bad = project.patch("0002-bad.patch", "drivers/nic.c", "int nic;", "int bad;", before=drifted)

    with pytest.raises(AdelieError, match=r"0002-bad\.patch does not apply") as caught:
        project.build()

    assert "drivers/nic.c" in caught.value.excerpt
    assert "int main;" in (project.tree() / "src/init/main.c").read_text()
    bad.unlink()
    project.build()
    assert project.compiled() == ["init/main.c"]


def test_a_file_cannot_be_both_patched_and_overlaid(project):
    project.patch("0001.patch", "init/main.c", "int main;", "int patched;")
    project.write("kernel-src/overlay/adelie/init/main.c", "int replaced;\n")
    with pytest.raises(AdelieError, match=r"init/main\.c is both"):
        project.build()


def test_a_compile_error_is_quoted_and_the_build_resumes(project):
    project.build()
    project.compiled()
    project.write("kernel-src/overlay/adelie/init/ours.c", "#error unfinished\n")
    with pytest.raises(AdelieError, match="does not compile") as caught:
        project.build()
    assert "init/ours.c:1:#error unfinished" in caught.value.excerpt

    project.write("kernel-src/overlay/adelie/init/ours.c", "int ours;\n")
    project.build()
    assert project.compiled() == ["init/ours.c"]


def test_later_options_win(project):
    kernel = project.build("kaslr-debug", extra_kconfig=["CONFIG_IGB=m", "CONFIG_SMP=n"])
    lines = set((kernel.folder / "config").read_text().splitlines())
    assert {'CONFIG_LOCALVERSION="-debug"', "CONFIG_IGB=m", "# CONFIG_SMP is not set"} <= lines
    assert "CONFIG_SMP=y" not in lines


def test_an_option_that_did_not_survive_is_named_before_anything_compiles(project):
    with pytest.raises(AdelieError, match=r"CONFIG_IGBB=m \(from EXTRA_KCONFIG\) is unknown"):
        project.build(extra_kconfig=["CONFIG_IGBB=m", "# CONFIG_ABSENT is not set"])
    assert not (project.tree() / "obj/compiled").exists()


def test_movable_modules(project):
    def option(kernel, **settings):
        config = (project.build(kernel, **settings).folder / "config").read_text()
        return config.partition("CONFIG_ADELIE_MOVABLE_MODULES=")[2].strip()

    assert option("kaslr") == '"e1000 e1000e ena nvme nvme-core xhci-hcd xhci-pci fuse ext4 jbd2"'
    assert option("kaslr", movable_modules="all") == '"all"'
    assert option("vanilla", movable_modules="igb") == ""
    with pytest.raises(AdelieError, match="names igb, which the kaslr kernel does not build"):
        option("kaslr", movable_modules="igb")
    assert 'ext4 jbd2 igb"' in (project.tree() / "obj/.config").read_text()


def test_too_little_disk_is_refused_before_anything_is_unpacked(project, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=3 << 30))
    with pytest.raises(AdelieError, match=r"needs 6\.2 GiB, and .* has 3\.0 GiB free"):
        build_all(["vanilla", "kaslr"], Settings(kernel_source=project.linux))
    assert not project.tree().parent.exists()


def test_simultaneous_builds_compile_each_file_once(project):
    with ThreadPoolExecutor(4) as pool:
        kernels = list(pool.map(project.build, ["kaslr", "vanilla"] * 2))
    assert kernels[:2] == kernels[2:]
    assert project.compiled("kaslr") == project.compiled("vanilla") == EVERYTHING


def test_a_tarball_of_another_series_is_refused_before_anything_is_made(project):
    makefile = project.linux / "Makefile"
    makefile.write_text(makefile.read_text().replace("PATCHLEVEL = 12", "PATCHLEVEL = 18"))
    with tarfile.open(project.root / "linux.tar.xz", "w:xz") as tar:
        tar.add(project.linux, "linux")
    with pytest.raises(AdelieError, match=r"is Linux 6\.18\.\d+, not 6\.12\.y"):
        build_all(["vanilla"], Settings(kernel_source=project.root / "linux.tar.xz"))
    assert list(cache_dir().iterdir()) == []


def test_the_source_can_be_a_tarball(project):
    tarball = project.root / "linux:6.12.tar.gz"
    with tarfile.open(tarball, "w:gz") as tar:
        tar.add(project.linux, "linux-6.12.7")
    project.linux = tarball
    assert project.build().source_version == "6.12.7"

    tarball.write_bytes(tarball.read_bytes()[:200])
    with pytest.raises(AdelieError, match="Cannot unpack"):
        project.build()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("Makefile", "VERSION = 6\nPATCHLEVEL = 1\nSUBLEVEL = 2\n", r"Linux 6\.1\.2, not 6\.12"),
        ("Makefile", "all:\n", "not the source of a Linux kernel"),
        (".config", "", "make mrproper"),
    ],
)
def test_an_unsuitable_tree_is_refused(project, name, text, message):
    (project.linux / name).write_text(text)
    with pytest.raises(AdelieError, match=message):
        project.build()


def test_a_misspelt_kernel_gets_a_suggestion(project):
    with pytest.raises(AdelieError, match="Did you mean kaslr-debug"):
        project.build("kaslr_debug")


def test_a_module_folder_is_read_without_its_build_products(project):
    for name in ("Kbuild", "a.c", "a.o", "a.ko", "a.mod.c", ".a.o.cmd", "sub/a.h"):
        project.write(f"driver/{name}", name)
    assert set(ModuleSource.read(project.root / "driver").files) == {"Kbuild", "a.c", "sub/a.h"}
    for name in ("blob.o", ".blob.o.cmd", "whole.o", "whole.mod", ".whole.o.cmd", ".a.ko.cmd"):
        project.write(f"driver/{name}", name)
    added = set(ModuleSource.read(project.root / "driver").files) - {"Kbuild", "a.c", "sub/a.h"}
    assert added == {"blob.o", ".blob.o.cmd"}
    with pytest.raises(AdelieError, match="has no Kbuild file"):
        ModuleSource.read(project.root / "driver/sub")
