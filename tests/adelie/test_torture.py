# SPDX-License-Identifier: GPL-2.0-only
import re
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest

from adelie.core.errors import GuestError
from adelie.defences.adelie.torture import Torture, leaks, run_torture
from adelie.experiments.httpd import DOCUMENT_ROOT


@pytest.mark.vm
@pytest.mark.alone
@pytest.mark.parametrize(
    ("kernel", "minutes", "cpus", "append"),
    [
        ("kaslr", 1, 2, "flare=off"),
        pytest.param("kaslr", 30, 4, "flare=off", marks=pytest.mark.slow),
        pytest.param("kaslr", 10, 2, "flare=on", marks=pytest.mark.slow),
        pytest.param("kaslr-debug", 10, 2, "flare=off", marks=pytest.mark.slow),
        pytest.param("kaslr-debug", 10, 4, "nohz_full=2,3", marks=pytest.mark.slow),
        pytest.param("kaslr-debug", 2, 2, "flare=on", marks=pytest.mark.slow),
        pytest.param("kaslr-debug", 2, 2, "retbleed=force,unret", marks=pytest.mark.slow),
    ],
)
def test_torture(adelie_command, tmp_path, kernel, minutes, cpus, append):
    config = tmp_path / "config.py"
    config.write_text(f"{Path(adelie_command[2]).read_text()}SERVER_CPUS = {cpus}\n")
    options = ["--kernel", kernel, "--minutes", str(minutes), f"--append={append}"]
    command = [adelie_command[0], "--config", config, "torture", *options]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert len(re.findall(r"\w+ [1-9]\d*", done.stdout.splitlines()[0])) == 10
    assert int(re.search(r"migrated: (\d+)", done.stdout)[1]) > 0
    assert (int(re.search(r"woken: (\d+)", done.stdout)[1]) > 0) == (append != "flare=on")
    assert f"Passed on {kernel}" in done.stdout


@pytest.mark.vm
@pytest.mark.slow
def test_torture_on_a_cpu_that_needs_safe_ret(settings, capsys):
    emulated = settings.model_copy(update={"accelerator": "tcg"})
    run_torture(emulated, "kaslr", minutes=10, qemu=["-cpu", "EPYC-Milan"])
    assert "Passed on kaslr" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("after", "found"),
    [
        ({"retired": 9, "freed": 9, "stacks_mapped": 4, "stacks_unmapped": 4, "used": 50}, []),
        ({"retired": 9, "freed": 7}, ["2 retired mappings are left"]),
        ({"mappings": 1}, ["1 mappings are left"]),
        ({"stacks_mapped": 3}, ["3 stacks are left"]),
        ({"SUnreclaim": 5000}, ["SUnreclaim grew by 5000 kB, and 4096 are allowed"]),
    ],
)
def test_the_leak_check(after, found):
    assert leaks(defaultdict(int), defaultdict(int, after)) == found


@pytest.mark.vm
@pytest.mark.slow
def test_wrong_data_fails_the_torture_and_stops_it(settings, monkeypatch):
    set_up = Torture.set_up

    def set_up_and_damage(self):
        set_up(self)
        self._server.run(f"dd if=/dev/zero of={DOCUMENT_ROOT}/{2 << 20} count=1 conv=notrunc")

    monkeypatch.setattr(Torture, "set_up", set_up_and_damage)
    with pytest.raises(GuestError, match=r"round 1 of e1000e?: a download has the wrong checksum"):
        run_torture(settings, "kaslr", minutes=60)
