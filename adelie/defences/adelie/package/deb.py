# SPDX-License-Identifier: GPL-2.0-only
"""The three packages.

The kernel's own builddeb lays out the image and the headers. `make bindeb-pkg` would name the
packages after the release, and Debian allows no capitals there, so the control files are ours.
"""

import re
import shutil
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from adelie.build import files
from adelie.build.compiler import Compiler
from adelie.build.workspace import Workspace
from adelie.core import cache, process
from adelie.core.paths import data_dir
from adelie.defences.adelie.package import drivers

COMMON = "linux-common-kaslr"
_HEADERS_POSTINST = """#!/bin/sh
set -e
[ ! -d /etc/kernel/header_postinst.d ] ||
	run-parts --exit-on-error --arg={0} --arg=/boot/vmlinuz-{0} /etc/kernel/header_postinst.d
"""


@dataclass(frozen=True)
class Package:
    tree: Path
    depends: Sequence[str]
    description: str

    def pack(self, version: str) -> Path:
        name = self.tree.name.lower().replace("_", "-")
        control = {
            "Package": name,
            "Version": version,
            "Architecture": "amd64",
            "Maintainer": "The adelie-lts developers <adelie-lts@invalid>",
            "Section": "kernel",
            "Priority": "optional",
            "Depends": ", ".join(self.depends),
            "Description": self.description,
        }
        (self.tree / "DEBIAN/control").write_text(
            "".join(f"{k}: {v}\n" for k, v in control.items())
        )
        package = self.tree.parent / f"{name}_{version}_amd64.deb"
        for command in (
            ["chmod", "-R", "u+w,go=u-w", str(self.tree)],  # Whatever the user's umask is
            ["dpkg-deb", "--root-owner-group", "-Zzstd", "-z6", "-b", str(self.tree), str(package)],
        ):
            process.run(
                command,
                failure=f"Cannot make the package {name}.",
                next_step="Fix the error above and run the command again.",
            )
        cache.remove(self.tree)
        return package


def _lay_out(workspace: Workspace, name: str) -> Path:
    tree = workspace.objects / "debian" / name
    cache.remove(tree)
    command = f"KBUILD_RUN_COMMAND=+$(srctree)/scripts/package/builddeb {name}"
    workspace.make("run-command", command, failure=f"Cannot lay out the files of {name}.")
    return tree


def image(workspace: Workspace, release: str, formerly_built_in: Collection[str]) -> Package:
    tree = _lay_out(workspace, f"linux-image-{release}")
    built = {module.stem.replace("-", "_") for module in workspace.modules()}
    listed = "".join(f"{name}\n" for name in sorted(built.intersection(formerly_built_in)))
    (tree / "lib/modules" / release / drivers.LIST).write_text(listed)
    examples = tree / "usr/share/doc" / tree.name.lower() / "examples"
    shutil.copytree(data_dir("kernel-src") / "examples", examples)
    depends = [COMMON, "kmod", "initramfs-tools | linux-initramfs-tool"]
    return Package(tree, depends, f"Linux {release}, whose drivers keep moving")


def _owner(file: str | Path, shown_as: str = "${Package}") -> str:
    """The installed package that has this file, in a format of dpkg-query. Empty if none has."""
    package = process.output("dpkg-query", "--search", file).partition(":")[0]
    return package and process.output("dpkg-query", "--show", f"-f={shown_as}", package)


def _lasting_name(compiler: Compiler) -> str:
    """Plain `gcc` will be another major version one day."""
    versioned = f"{compiler.program}-{process.output(*compiler.command, '-dumpversion')}"
    return versioned if Path("/usr/bin", versioned).exists() else compiler.program


def _compiler_packages(compiler: Compiler, config: str) -> list[str]:
    """What builds modules, and builds our plugin again after an update of the compiler."""
    cc1, cc1plus, header = (
        Path(process.output(*compiler.command, option)).resolve()
        for option in (
            "-print-prog-name=cc1",
            "-print-prog-name=cc1plus",
            "-print-file-name=plugin/include/plugin-version.h",
        )
    )
    owners = [_owner(Path("/usr/bin", _lasting_name(compiler))), _owner(cc1plus), _owner(header)]
    if re.search(r"^CONFIG_GCC_PLUGIN_\w+=y", config, re.MULTILINE):
        # The kernel's own plugins fit the one build of GCC that they were compiled for.
        owners.append(_owner(cc1, "${Package} (= ${Version})"))
    return list(dict.fromkeys(filter(None, owners)))


def headers(workspace: Workspace, release: str) -> Package:
    tree = _lay_out(workspace, f"linux-headers-{release}")
    top, compiler = tree / "usr/src" / tree.name, workspace.recipe.compiler
    config, cc = (workspace.objects / ".config").read_text(), _lasting_name(compiler)

    # Modules get the kernel's compiler. make finds it in the first file, and DKMS in the second.
    makefile = (top / "Makefile").read_text()
    for name, text, pattern in (
        ("Makefile", makefile, r"(?m)^(CC\s*= )\$\(CROSS_COMPILE\)gcc$"),
        (".config", config, r'(?m)^(CONFIG_CC_VERSION_TEXT=")\S+'),
    ):
        (top / name).write_text(re.sub(pattern, lambda found: found[1] + cc, text))
    postinst = files.File(_HEADERS_POSTINST.format(release).encode(), executable=True)
    postinst.write(tree / "DEBIAN/postinst")

    depends = [COMMON, "libc6-dev", "libelf1", "make", *_compiler_packages(compiler, config)]
    return Package(tree, depends, f"Headers and compiler plugin for Linux {release}")


def common(workspace: Workspace) -> Package:
    """What all of a machine's kernels share."""
    tree, source = workspace.objects / "debian" / COMMON, data_dir("kernel-src")
    cache.remove(tree)
    for name, file in files.snapshot(source / "packaging").items():
        files.File(file.content, executable=file.content.startswith(b"#!")).write(tree / name)
    for name, place in (("adelie-status", "usr/bin"), ("adelie_drgn.py", "usr/share/adelie")):
        content = (source / "tools" / name).read_bytes()
        files.File(content, executable=place == "usr/bin").write(tree / place / name)
    return Package(tree, ["mawk | awk"], "Status and upkeep of kernels whose drivers keep moving")
