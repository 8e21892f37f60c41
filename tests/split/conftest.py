# SPDX-License-Identifier: GPL-2.0-only
"""One microVM for each kernel plays scenes.sh. The tests read what each scene left."""

import functools
import re
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from adelie.build.initramfs import busybox, pack
from adelie.defences.monitor.loader import Loader, Method
from adelie.defences.monitor.microvm import run_microvm
from adelie.experiments.programs import compile_static
from adelie.testbed.qemu import QemuTestbed

HERE = Path(__file__).parent


@dataclass
class Scene:
    printed: list[str] = field(default_factory=list)
    status: int | None = None
    results: list[int] = field(default_factory=list)
    traces: list[tuple[str, list[str]]] = field(default_factory=list)
    """Each with its tag, and its functions from the innermost out"""
    kernel: str = ""

    def add(self, line):
        kind, _, rest = line.partition(" ")
        if kind == "status":
            self.status = int(rest)
        elif kind == "result":
            self.results.append(int(rest.split()[1]))
        elif kind == "trace":
            tag, *frames = re.sub(r" \[\w+\]", "", rest).split()
            self.traces.append((tag, frames))
        elif kind == "kernel":
            self.kernel += rest + "\n"
        else:
            self.printed.append(line)


@pytest.fixture(scope="session")
def builder(settings):
    return QemuTestbed(settings)


@pytest.fixture(scope="session")
def play(builder, tmp_path_factory):
    @functools.cache
    def boot(kernel):
        root = tmp_path_factory.mktemp("split") / "root"
        root.mkdir()
        shutil.copy(busybox(), root)
        shutil.copy(builder.build_module(HERE / "probe", kernel)[0], root)
        compile_static(HERE / "actor.c", root)
        flags = ["-m32", "-nostdlib", "-static", "-o", root / "read32"]
        subprocess.run(["gcc", *flags, HERE / "read32.S"], check=True)
        shutil.copy(HERE / "scenes.sh", root / "init")
        for path in (root, *root.iterdir()):
            path.chmod(0o755)
        archive = pack(root, root.with_suffix(".cpio"))

        loader = Loader(builder.built(kernel), Method.BZIMAGE)
        console = run_microvm(loader, archive, builder.accelerator()).console
        scenes, scene = {}, Scene()
        for line in console:
            if line.startswith("== "):
                scene = scenes[line[3:]] = Scene()
            else:
                scene.add(line)
        assert "end" in scenes, "\n".join(console[-80:])
        return scenes

    return boot


@pytest.fixture(params=["split-small", pytest.param("split", marks=pytest.mark.slow)])
def kernel(request):
    return request.param


@pytest.fixture
def scenes(play, kernel):
    return play(kernel)
