# SPDX-License-Identifier: GPL-2.0-only
"""Any number of movable modules that do nothing."""

from pathlib import Path

from adelie.core.paths import data_dir
from adelie.experiments.programs import compile_static
from adelie.results.schema import Plan
from adelie.testbed import Testbed

_KERNEL = "kaslr"
_TEMPLATE = "filler_xxx"


def filler_names(count: int) -> list[str]:
    """There can be up to 1000."""
    return [_TEMPLATE.replace("xxx", f"{number:03}") for number in range(count)]


def most_fillers(plan: Plan) -> int:
    """On the axis `modules`, a number stands for so many fillers."""
    return max((p["modules"] for p in plan.points() if isinstance(p["modules"], int)), default=1)


class Fillers:
    def __init__(self, testbed: Testbed, count: int, folder: Path) -> None:
        """Build them in `folder`, which must not exist yet."""
        self.names = filler_names(count)
        self._testbed = testbed
        source = data_dir("benchmark") / "move"
        folder.mkdir()
        self._loader = compile_static(source / "load.c", folder)
        self._template = testbed.build_module(source / "driver", _KERNEL)[0]

    def load(self) -> None:
        server = self._testbed.server
        command = [server.put(self._loader), server.put(self._template), _TEMPLATE, *self.names]
        server.run(command, timeout=60 + len(self.names), check=True)

    def unload(self) -> None:
        self._testbed.server.run(["rmmod", *self.names], timeout=60 + len(self.names), check=True)
