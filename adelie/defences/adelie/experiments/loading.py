# SPDX-License-Identifier: GPL-2.0-only
"""LOADING: what a section for each function, and shuffling them, adds to the loader's work."""

from collections.abc import Sequence
from pathlib import Path

from adelie.experiments.base import Experiment, Started
from adelie.experiments.programs import compile_static, parse_counters
from adelie.results.schema import Clock, Point, Variant
from adelie.tools import tools

_MERGE = "SECTIONS { .text : { *(.text .text.*) } }"


def _twin(name: str) -> str:
    return name.upper()


class Loading(Experiment):
    def build(self, kernels: Sequence[str]) -> None:
        self._program = compile_static(self.folder / "load.c", self.scratch)
        self._files = {
            (name, merged): self._inert(name, merged)
            for name in (str(point["module"]) for point in self.plan.points())
            for merged in (False, True)
        }

    def _inert(self, name: str, merged: bool) -> Path:
        """A copy with another name and no init function, to load beside the real one."""
        source = next(self.testbed.built("kaslr").folder.rglob(f"{name}.ko"))
        copy, script = self.scratch / f"{name}-{merged}.ko", self.scratch / "merge.lds"
        script.write_text(_MERGE)
        failure = f"Cannot make a copy of {source}."
        tools().run(
            ["ld", "-r", *["-T", str(script)] * merged, "-o", copy, source], failure=failure
        )
        tools().run(["objcopy", "--remove-relocations=*.this_module", copy], failure=failure)
        content = copy.read_bytes()
        for form in ("{}" + "\0" * 32, "name={}\0"):  # As in struct module, and in .modinfo
            content = content.replace(form.format(name).encode(), form.format(_twin(name)).encode())
        copy.write_bytes(content)
        return copy

    def set_up(self, kernel: str, clock: Clock) -> None:
        self._guest_program = self.testbed.server.put(self._program)

    def select(self, variant: Variant) -> None:
        self._merged = bool(variant.options.get("merged"))

    def measure(self, clock: Clock, point: Point, started: Started) -> dict[str, float]:
        name, server = str(point["module"]), self.testbed.server
        command = [self._guest_program, server.put(self._files[name, self._merged]), _twin(name)]
        started()
        printed = server.run(command, timeout=300, check=True).stdout
        return {"instructions": parse_counters(printed, ["ns"], "the loader")["ns"] / 1e6}

    def expected_seconds(self, clock: Clock, point: Point) -> float:
        return 3


EXPERIMENT = Loading
