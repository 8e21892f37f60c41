# SPDX-License-Identifier: GPL-2.0-only
"""One kernel's source and object trees, which last from build to build."""

import os
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from adelie.build import files, kconfig
from adelie.build.patches import sync_tree
from adelie.build.recipe import Recipe
from adelie.build.series import PLUGIN_FOLDER
from adelie.core import cache, process, progress
from adelie.core.errors import AdelieError
from adelie.tools import tools

OBJECT_TREE_BYTES = cache.GIB // 2

# What base.config and small.config compile; only the progress estimate uses these.
_SERVER_OBJECTS, _MICROVM_OBJECTS = 1330, 700
_PYTHON = os.path.realpath(sys.executable)
_KBUILD_STEP = re.compile(r"  ([A-Z][A-Z0-9_]+)(?: \[M\])? +\S")
_MAKE_CHATTER = re.compile(r"make(\[\d+\])?: (Entering|Leaving|\*\*\* Waiting|Target .* not rem)")
_FAILED_OBJECT = re.compile(r"make(?:\[\d+\])?: \*\*\* \[.*: (\S+\.o)\] Error")
_UNKNOWN_OBJECT = re.compile(r"make(?:\[\d+\])?: \*\*\* No rule to make target '(\S+\.o)'")
# Asked for a module alone, kbuild may compile it by another folder's rules, as built-in code.
_NOT_A_MODULE = re.compile(r"ERROR: modpost: missing MODULE_LICENSE\(\) in (\S+\.o)")
_NO_KERNEL = re.compile(
    r"WARNING: (vmlinux.o is missing|modpost: .*(undefined!|unresolved symbol))"
)


def _python_folder() -> Path:
    """For PATH. The tools that make BTF run a script which looks for python3 there."""
    return cache.entry(
        "python", cache.digest(_PYTHON), lambda to: (to / "python3").symlink_to(_PYTHON), keep=4
    )


class CompileError(AdelieError):
    def __init__(self, error: AdelieError, causes: dict[str, str]) -> None:
        super().__init__(error.cause, error.next_step, excerpt=error.excerpt)
        self.causes = causes
        """For each object that failed, the last error that was printed before it did."""


class Workspace:
    """Get one from `open_workspace`, which holds its lock."""

    def __init__(self, recipe: Recipe, pristine: Path) -> None:
        self.recipe = recipe
        self.pristine = pristine
        self.folder = recipe.source.home / recipe.name
        self.source = self.folder / "src" if recipe.patched else pristine
        self.objects = self.folder / "obj"

    def make(
        self,
        *arguments: str,
        failure: str,
        work: progress.Task | None = None,
        shown_as: tuple[Path, Path] | None = None,
    ) -> None:
        """Run the kernel's make, and pass its warnings on to the user.

        `shown_as` is a staged folder and the user's own, which messages should name instead.
        """
        warnings: list[str] = []
        errors = ["no message"]
        causes: dict[str, str] = {}

        def on_line(line: str) -> str | None:
            if step := _KBUILD_STEP.match(line):
                if work and step[1] in ("CC", "AS"):
                    work.advance()
                    work.describe(f"{work.done:.0f} files compiled")
                return None
            if shown_as:
                line = line.replace(str(shown_as[0]), str(shown_as[1]))
            line = line.replace(f"{self.source}/", "")
            if self.recipe.only is not None and _NO_KERNEL.match(line):
                return None
            if "warning:" in line.lower():
                warnings.append(line)
            elif misbuilt := _NOT_A_MODULE.match(line):
                causes[misbuilt[1]] = line
            elif "error:" in line.lower():
                errors.append(line)
            elif failed := _FAILED_OBJECT.match(line):
                causes[failed[1]] = errors[-1]
            elif unknown := _UNKNOWN_OBJECT.match(line):
                causes[unknown[1]] = "this configuration does not build it"
            return None if _MAKE_CHATTER.match(line) else line

        # A series may start Python for each file. The python3 on PATH may be old, or a shim.
        python = f"PYTHON3={shlex.quote(_PYTHON)}"
        options = [f"O={self.objects}", f"-j{process.cores()}", *self.recipe.compiler.variables]
        options.append("LZMA=xz --format=lzma")  # Debian's `lzma` is a link that a script makes.
        # A user's Makefile may run any program of the host's. The kernel's gets none, or Kconfig
        # would record what it found there.
        hosts = os.get_exec_path() if shown_as else []
        path = os.pathsep.join([self.recipe.compiler.path, *hosts, str(_python_folder())])
        identity = {"KBUILD_BUILD_USER": "adelie", "KBUILD_BUILD_HOST": "adelie"}
        try:
            tools().run(
                ["make", "-C", self.source, *options, python, *arguments],
                # Nothing of the user's: CC, KCFLAGS or MAKEFLAGS would change the build unrecorded.
                env={"ARCH": "x86", "PATH": path, **identity},
                on_line=on_line,
                failure=failure,
                next_step="Fix the error above and run the command again. "
                "`adelie doctor` checks the toolchain.",
            )
        except AdelieError as error:
            raise CompileError(error, causes) from error
        for warning in warnings:
            progress.note(warning)

    def update(self) -> None:
        """Bring the trees up to the recipe, redoing only what is out of date."""
        recipe = self.recipe
        if self._is_current("built", recipe.key):
            return
        cache.require_space(OBJECT_TREE_BYTES, f"the {recipe.name} kernel")
        self._forget("built")
        if not self._is_current("compiler", recipe.compiler.identity):
            self._forget("compiler")
            cache.remove(self.objects)
            self._record("compiler", recipe.compiler.identity)

        with progress.task(f"Building the {recipe.name} kernel") as work:
            if recipe.patched:
                self._patch()
            self._configure()
            if not recipe.defaults and not (self.objects / "vmlinux").exists():
                compiled = sum(1 for _ in self.objects.rglob("*.o"))
                typical = _SERVER_OBJECTS if "CONFIG_PCI" in recipe.options else _MICROVM_OBJECTS
                work.total = max(typical - compiled, 0)
            failure = f"The {recipe.name} kernel does not compile."
            persist = ["--keep-going", "KBUILD_MODPOST_WARN=1"] if recipe.keep_going else []
            if recipe.only is None:
                self.make(*persist, "bzImage", "modules", failure=failure, work=work)
            else:
                # Given both kinds of target, kbuild would run once for each module.
                self.make("modules_prepare", failure=failure, work=work)
                if modules := self.modules():
                    self.make(*persist, *map(str, modules), failure=failure, work=work)
        self._record("built", recipe.key)

    def modules(self) -> list[Path]:
        """The modules that the recipe builds, relative to `objects`."""
        if self.recipe.only is None:
            order = (self.objects / "modules.order").read_text().split()
            return [Path(module).with_suffix(".ko") for module in order]
        config = kconfig.parse((self.objects / ".config").read_text(), self.recipe.name)
        modular = {name for name, option in config.items() if option.value == "m"}
        return [file for file, option in self.recipe.only.items() if option in modular]

    def _patch(self) -> None:
        changed = sync_tree(self.pristine, self.source, self.recipe.patches, self.recipe.overlay)
        for name, file in changed.items():
            if file is None and name.endswith((".c", ".S")):
                # make would go on linking an object whose source is gone.
                (self.objects / name).with_suffix(".o").unlink(missing_ok=True)

        plugin = files.digest(
            {
                name: file
                for name, file in self.recipe.overlay.items()
                if name.startswith(f"{PLUGIN_FOLDER}/")
            }
        )
        if not self._is_current("plugin", plugin):
            self._discard_plugin_output()
            self._record("plugin", plugin)

    def _discard_plugin_output(self) -> None:
        """kbuild rebuilds a plugin that changed, but not the objects that it was applied to."""
        for record in self.objects.rglob(".*.o.cmd"):
            with record.open("rb") as lines:
                if b"-fplugin=" in lines.readline():
                    record.with_name(record.name[1 : -len(".cmd")]).unlink(missing_ok=True)

    def _configure(self) -> None:
        recipe = self.recipe
        menus = [self.source / name for name in recipe.changed_files() if "Kconfig" in name]
        key = cache.digest(
            kconfig.render(recipe.defaults) + kconfig.render(recipe.options),
            *(menu.read_bytes() for menu in menus if menu.is_file()),
        )
        if self._is_current("configured", key):
            return
        self._forget("configured")
        config, failure = self.objects / ".config", f"Cannot configure the {recipe.name} kernel."
        self.make("tinyconfig", failure=failure)
        base = recipe.defaults or kconfig.parse(config.read_text(), "tinyconfig")
        merged = kconfig.merge(base, recipe.options)
        config.write_text(kconfig.render(merged))
        self.make("olddefconfig", failure=failure)
        kconfig.check_survived(recipe.options, config.read_text(), recipe.name)
        if recipe.review:
            recipe.review(kconfig.parse(config.read_text(), recipe.name))
        self._record("configured", key)

    def _stamp(self, step: str) -> Path:
        return self.objects / f".adelie-{step}"

    def _is_current(self, step: str, key: str) -> bool:
        return cache.read_stamp(self._stamp(step)) == key

    def _record(self, step: str, key: str) -> None:
        cache.write_atomically(self._stamp(step), key.encode())

    def _forget(self, step: str) -> None:
        self._stamp(step).unlink(missing_ok=True)


@contextmanager
def open_workspace(recipe: Recipe) -> Iterator[Workspace]:
    """The recipe's trees, fully built, and ours alone until the block ends."""
    with (
        recipe.source.unpacked() as pristine,
        cache.lock(f"tree-{recipe.source.home.name}-{recipe.name}", f"using {recipe.name}'s tree"),
    ):
        workspace = Workspace(recipe, pristine)
        workspace.update()
        yield workspace
