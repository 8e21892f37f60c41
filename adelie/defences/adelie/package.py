# SPDX-License-Identifier: GPL-2.0-only
"""Debian packages of the kernel and its headers.

The kernel's own builddeb lays their files out. `make bindeb-pkg` would name the packages after the
release, and Debian allows no capitals there, so the control files are ours.
"""

import re
import shutil
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from adelie.build.compiler import Compiler
from adelie.build.kernel import build_kernel
from adelie.build.recipe import KERNELS, Recipe, check_kernel_name, flavoured_recipe
from adelie.build.workspace import Workspace, open_workspace
from adelie.core import cache, output, process, progress
from adelie.core.paths import data_dir
from adelie.defences.adelie import choose
from adelie.settings import Settings

_KEY_FILES = ("MODULE_SIG_KEY", "SYSTEM_TRUSTED_KEYS", "SYSTEM_REVOCATION_KEYS")
_STATUS = "adelie-status"
_BYTES_PER_MODULE = 12 << 20  # With debug information, and in each of its copies


def package_recipe(settings: Settings, config: Path | None) -> Recipe:
    check_kernel_name("kaslr")
    kaslr = KERNELS["kaslr"]
    fragments = (*kaslr.fragments, "package") if config is None else ("package-own",)
    flavour = kaslr.model_copy(update={"fragments": fragments})
    recipe = flavoured_recipe("package", flavour, settings, for_host=True)
    if config is None:
        return recipe
    defaults = choose.read_config(config)
    # A distribution's keys are in its own tree. Kconfig's default makes a new one, or uses none.
    for name in (f"CONFIG_{name}" for name in _KEY_FILES):
        if name in defaults and not defaults[name].value.startswith(('"/', '"pkcs11:')):
            del defaults[name]
    return replace(recipe, defaults=defaults)


def _owner(file: str, shown_as: str) -> str:
    """The installed package that has this file, in a format of dpkg-query. Empty if none has."""
    package = process.output("dpkg-query", "--search", file).partition(":")[0]
    return package and process.output("dpkg-query", "--show", f"-f={shown_as}", package)


def _compiler_dependency(compiler: Compiler) -> list[str]:
    """The plugin loads into the one build of GCC that it was compiled for."""
    cc1 = process.output(*compiler.command, "-print-prog-name=cc1")
    driver = _owner(str(Path("/usr/bin", compiler.program)), "${Package}")
    return list(filter(None, [driver, _owner(cc1, "${Package} (= ${Version})")]))


def _name_compiler(makefile: Path, compiler: Compiler) -> None:
    """Have modules built with the kernel's compiler, unless make's command line says otherwise."""
    line = f"CC\t\t= {compiler.program}"
    text = re.sub(r"(?m)^CC\s*= \$\(CROSS_COMPILE\)gcc$", lambda _: line, makefile.read_text())
    makefile.write_text(text)


def _lay_out(workspace: Workspace, name: str) -> Path:
    tree = workspace.objects / "debian" / name
    cache.remove(tree)
    command = f"KBUILD_RUN_COMMAND=+$(srctree)/scripts/package/builddeb {name}"
    workspace.make("run-command", command, failure=f"Cannot lay out the files of {name}.")
    return tree


def _add_tools(image: Path) -> None:
    """Several kernels can be installed at once, so the command's name is an alternative."""
    folder = Path("usr/lib", image.name)
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(
        data_dir("kernel-src") / "tools", image / folder, ignore=ignored, dirs_exist_ok=True
    )
    program = Path("/", folder, _STATUS)
    (image / folder / _STATUS).chmod(0o755)
    for script, arguments in (
        ("postinst", f"--install /usr/bin/{_STATUS} {_STATUS} {program} 50"),
        ("prerm", f"--remove {_STATUS} {program}"),
    ):
        path = image / "DEBIAN" / script
        first, rest = path.read_text().split("\n", 1)
        path.write_text(f"{first}\nupdate-alternatives --quiet {arguments} || exit\n{rest}")


def _pack(tree: Path, version: str, depends: str, description: str) -> Path:
    name = tree.name.lower().replace("_", "-")
    control = {
        "Package": name,
        "Version": version,
        "Architecture": "amd64",
        "Maintainer": "The adelie-lts developers <adelie-lts@invalid>",
        "Section": "kernel",
        "Priority": "optional",
        "Depends": depends,
        "Description": description,
    }
    (tree / "DEBIAN").mkdir(exist_ok=True)
    (tree / "DEBIAN/control").write_text("".join(f"{k}: {v}\n" for k, v in control.items()))
    package = tree.parent / f"{name}_{version}_amd64.deb"
    for command in (
        ["chmod", "-R", "u+w,go=u-w", str(tree)],  # Whatever the user's umask is
        ["dpkg-deb", "--root-owner-group", "-Zzstd", "--build", str(tree), str(package)],
    ):
        process.run(
            command,
            failure=f"Cannot make the package {name}.",
            next_step="Fix the error above and run the command again.",
        )
    cache.remove(tree)
    return package


def build_packages(settings: Settings, config: Path | None, out: Path) -> list[Path]:
    process.which("dpkg-deb")
    recipe = package_recipe(settings, config)
    out.mkdir(parents=True, exist_ok=True)
    if not (recipe.source.home / recipe.name).exists():
        modules = sum(option.value == "m" for option in recipe.defaults.values())
        cache.require_space(cache.GIB + modules * _BYTES_PER_MODULE, "this configuration")
    kernel = build_kernel(recipe)
    # A later build has to count as an upgrade.
    version = f"{kernel.source_version}-{datetime.now(UTC):%Y%m%d.%H%M%S}"
    examples = data_dir("kernel-src") / "examples"

    with open_workspace(recipe) as workspace, progress.task("Packing"):
        image = _lay_out(workspace, f"linux-image-{kernel.release}")
        shutil.copytree(examples, image / "usr/share/doc" / image.name.lower() / "examples")
        _add_tools(image)
        headers = _lay_out(workspace, f"linux-headers-{kernel.release}")
        _name_compiler(headers / "usr/src" / headers.name / "Makefile", recipe.compiler)
        needs = ["libc6-dev", "libelf1", "make", *_compiler_dependency(recipe.compiler)]
        what = f"Linux {kernel.release}, whose drivers can keep moving"
        packages = [
            _pack(image, version, "kmod, mawk | awk, initramfs-tools | linux-initramfs-tool", what),
            _pack(headers, version, ", ".join(needs), f"Headers and compiler plugin for {what}"),
        ]
        with output.replacing(out) as drafts:
            for package in packages:
                shutil.move(package, drafts)
    return [out / package.name for package in packages]
