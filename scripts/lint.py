# SPDX-License-Identifier: GPL-2.0-only
"""The linters that need a list of files chosen for them: lint.py kernel|rust|shell|licence."""

import os
import re
import subprocess
import sys
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from adelie.build.crate import CRATES, cargo, open_crate, run_cargo
from adelie.build.source import find_source
from adelie.configfile import load_settings
from adelie.core import cache
from adelie.core.errors import AdelieError
from adelie.tools import tools

_LICENCE = "GPL-2.0-only"
# Virtual machine monitors link this, and they are not under the GPL.
_LICENCES = {"monitor": "Apache-2.0 OR BSD-3-Clause"}

_NOT_OURS = {".git", ".venv", "__pycache__", "dist", "packages", "results"}
_PRODUCTS = {"__pycache__", "target"}
_SOURCE_SUFFIXES = {".S", ".c", ".cc", ".config", ".h", ".lds", ".py", ".rs", ".sh", ".toml"}
_SOURCE_NAMES = ("Kbuild", "Kconfig", "Makefile")
_INCLUDE = re.compile(r'^\s*#\s*include\s*(["<])([^">]+)', re.MULTILINE)
_CHECKPATCH_FILES = ("checkpatch.pl", "const_structs.checkpatch", "spelling.txt")
# The licence lines are checked below, and these patches are not on their way to a maintainer.
_IGNORED_TYPES = "FILE_PATH_CHANGES,SPDX_LICENSE_TAG,MISSING_SIGN_OFF"
# The patches rewrite inline assembly in its file's own style, which checkpatch takes for C.
_IGNORED_IN_PATCHES = "BRACKET_SPACE,COMPLEX_MACRO,SPACING,VOLATILE"


def project_files() -> list[Path]:
    """Committed or not, and with no need for git."""
    found = []
    for folder, folders, names in os.walk("."):
        skipped = _NOT_OURS if folder == "." else _PRODUCTS
        folders[:] = [n for n in folders if n not in skipped and (n == ".ci" or n[0] != ".")]
        found += [path for name in names if (path := Path(folder, name)).is_file()]
    return sorted(found)


def _head(path: Path) -> str:
    with path.open(errors="replace") as file:
        return file.readline() + file.readline()


def lint_shell() -> bool:
    scripts = [
        path
        for path in project_files()
        if path.suffix == ".sh" or re.match(r"#!.*[/ ](ba|da)?sh\b", _head(path))
    ]
    return (
        subprocess.call([tools("checks").program("shellcheck"), "--external-sources", *scripts])
        == 0
    )


def _lint_crate(name: str) -> bool:
    with open_crate(name) as crate:
        cargo(crate, "clippy", "--all-targets", "--", "--deny=warnings", failure="clippy objects.")
        run_cargo(crate, "fmt", "--check", failure=f"rustfmt would change {name}/.")
    return True


def lint_rust() -> bool:
    return all(map(_lint_crate, CRATES))


def lint_licence() -> bool:
    def is_source(path: Path) -> bool:
        named = path.suffix in _SOURCE_SUFFIXES or path.name.startswith(_SOURCE_NAMES)
        return named or _head(path).startswith("#!")

    def mark(path: Path) -> str:
        return f"SPDX-License-Identifier: {_LICENCES.get(path.parts[0], _LICENCE)}"

    unmarked = [p for p in project_files() if is_source(p) and mark(p) not in _head(p)]
    for path in unmarked:
        print(f"{path}: no '{mark(path)}' in its first two lines")
    return not unmarked


def _checkpatch() -> Path:
    """The script from the kernel's source, without waiting for all of that to be unpacked."""
    source = find_source(load_settings().kernel_source)
    if source.origin.is_dir():
        return source.origin / "scripts/checkpatch.pl"

    def fill(folder: Path) -> None:
        options = ["--strip-components=2", "--wildcards", "--no-wildcards-match-slash"]
        members = [f"*/scripts/{name}" for name in _CHECKPATCH_FILES]
        tools().run(
            ["tar", "-xf", source.origin, "-C", folder, *options, *members],
            env={"XZ_OPT": "-T0"},
            failure=f"Cannot take checkpatch.pl from {source.origin}.",
            next_step="Fetch it again if it is damaged.",
        )

    return cache.entry("checkpatch", source.fingerprint, fill, keep=1) / "checkpatch.pl"


def _include_graph(overlays: Path) -> dict[Path, set[Path]]:
    """What each unit includes. A unit is a source and its header, by their path in the kernel."""
    graph: dict[Path, set[Path]] = {}
    for path in sorted(overlays.glob("*/**/*.[chS]")):
        unit = Path(*path.relative_to(overlays).parts[1:]).with_suffix("")
        used = graph.setdefault(unit, set())
        for quote, name in _INCLUDE.findall(path.read_text(errors="replace")):
            public = "arch/x86/include" if name.startswith("asm/") else "include"
            header = os.path.normpath(Path(unit.parent if quote == '"' else public, name))
            used |= {Path(header).with_suffix("")} - {unit}
    return graph


def include_faults(overlays: Path) -> list[str]:
    """A circle of includes, and each include of a unit that its Makefile lists later."""
    graph, faults = _include_graph(overlays), []
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        faults.append("a circle: " + " includes ".join(map(str, reversed(error.args[1]))))
    for makefile in sorted(overlays.glob("*/**/Makefile")):
        folder = Path(*makefile.parent.relative_to(overlays).parts[1:])
        names = re.findall(r"([\w-]+)\.o\b", re.sub(r"#.*", "", makefile.read_text()))
        units = [folder / name for name in names]
        faults += [
            f"{unit} includes {later}, which its Makefile lists after it"
            for place, unit in enumerate(units, 1)
            for later in units[place:]
            if later in graph.get(unit, ())
        ]
    return faults


def lint_kernel() -> bool:
    everything = project_files()
    modules = {
        path.parent
        for path in everything
        if path.name in ("Kbuild", "Makefile") and path.parts[0] in ("benchmark", "tests")
    }
    sources = [
        path
        for path in everything
        if path.parts[:2] == ("kernel-src", "overlay")
        or (path.parent in modules and path.suffix in (".c", ".h", ".S"))
    ]
    patches = [
        path for path in everything if path.suffix == ".patch" and path.parts[0] == "kernel-src"
    ]

    options = ["--no-tree", "--terse", "--no-summary", "--show-types"]
    command = [tools().program("perl"), str(_checkpatch()), *options, f"--ignore={_IGNORED_TYPES}"]
    # checkpatch takes any file that git tracks for source, even a patch. Hide the repository.
    environment = {**os.environ, "GIT_DIR": "/nonexistent"}
    runs = [(["--file"], sources), (["--patch", f"--ignore={_IGNORED_IN_PATCHES}"], patches)]
    statuses = [
        subprocess.call([*command, *mode, *paths], env=environment) for mode, paths in runs if paths
    ]
    faults = include_faults(Path("kernel-src/overlay"))
    for fault in faults:
        print(f"kernel-src/overlay: {fault}")
    return not any(statuses) and not faults


def main() -> None:
    linters = {
        "kernel": lint_kernel,
        "rust": lint_rust,
        "shell": lint_shell,
        "licence": lint_licence,
    }
    if len(sys.argv) != 2 or sys.argv[1] not in linters:
        sys.exit(__doc__)
    os.chdir(Path(__file__).resolve().parent.parent)
    try:
        sys.exit(0 if linters[sys.argv[1]]() else 1)
    except AdelieError as error:
        sys.exit(f"lint: {error}")


if __name__ == "__main__":
    main()
