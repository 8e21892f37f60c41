# SPDX-License-Identifier: GPL-2.0-only
"""`make run` as a new user meets it: on another system, from a fresh clone and an empty cache."""

import subprocess
import sys
import time
from dataclasses import dataclass

import pytest

from adelie.results import store

from .. import roots
from ..checkout import commit_all, copy_checkout
from ..remote.system import running

pytestmark = [pytest.mark.vm, pytest.mark.slow]

HOME = "/srv/evaluator"
README_ASKS_FOR = ("make", "python3-venv")
# What Docker leaves to root. Mounting is not among it.
DOCKERS = "chown dac_override fowner fsetid kill setgid setuid setpcap sys_chroot mknod"
IN_A_CONTAINER = ("setpriv", ",+".join(["--bounding-set=-all", *DOCKERS.split()]))
AS_A_USER = ("setpriv", "--reuid=1000", "--regid=1000", "--clear-groups", "--no-new-privs")
NOT_DEBIAN = "rm -rf /usr/bin/apt* /usr/bin/dpkg* /usr/bin/perl* /etc/apt /etc/os-release"


@dataclass(frozen=True)
class Host:
    suite: str
    packages: tuple[str, ...]
    enter: tuple[str, ...]
    change: str = ":"


HOSTS = {
    "debian-12": Host("bookworm", ("ca-certificates", "make"), IN_A_CONTAINER),
    "debian-13": Host("trixie", README_ASKS_FOR, AS_A_USER),
    "no-apt": Host("trixie", README_ASKS_FOR, IN_A_CONTAINER, NOT_DEBIAN),
}


def make_run(host, folder, place_project, online):
    root = roots.debian_root(f"bare-{host.suite}", host.suite, host.packages)
    with running(root, folder) as system:
        system.environment["HOME"] = HOME
        system.path(HOME).mkdir()
        system.folder = f"{HOME}/{place_project(system.path(HOME))}"
        system.run("sh", "-c", f"echo evaluator:x:1000:1000::{HOME}:/bin/sh >>/etc/passwd")
        system.run("sh", "-ec", host.change)
        if host.enter == AS_A_USER:
            system.run("chown", "-R", "1000:1000", HOME)
        assert system.attempt("sh", "-c", "command -v gcc || command -v qemu-system-x86_64")[0]

        start = time.monotonic()
        said = system.run(*host.enter, "sh", "-c", "umask 077 && make run", online=online)
        print(f"{said}\nmake run took {time.monotonic() - start:.0f} s")
        assert "Moved while measured: null_ioctl " in said
        assert system.path("plots/fig9.pdf").exists()
        if not online:  # This needs the archive's crates.
            system.run(*host.enter, ".venv/bin/adelie", "shuffle", "--help")
            system.run(*host.enter, ".venv/bin/adelie", "monitor", "--help")
        run = store.load(store.find(system.path("results")))
    assert not run.missing()
    assert {sample.clock for sample in run.samples if sample.experiment != "PRICES"} == {"icount"}
    assert {"gcc-14", "linux-source-6.12", "qemu-system-x86", "apache2-bin", "numpy"} <= {
        each.name for each in run.inputs
    }
    calls = (sample for sample in run.samples if sample.experiment == "IOCTL")
    return {(sample.variant, sample.values["instructions"]) for sample in calls}


@pytest.fixture(scope="module")
def counts():
    return {}


def fresh_clone(home):
    return copy_checkout(home / "adelie-lts").name


@pytest.mark.parametrize("name", HOSTS)
def test_make_run_passes_and_counts_as_the_others_do(name, counts, tmp_path):
    counts[name] = make_run(HOSTS[name], tmp_path, fresh_clone, online=True)
    assert all(others == counts[name] for others in counts.values())


def test_the_archive_needs_no_network(counts, tmp_path):
    commit_all(clone := copy_checkout(tmp_path / "clone"))
    command = [sys.executable, clone / "scripts/archive.py", "--packages"]
    archive = clone / subprocess.check_output(command, text=True).splitlines()[0]

    def unpack(home):
        subprocess.run(["tar", "-xf", archive, "-C", home], check=True)
        archive.unlink()
        return archive.name.removesuffix("-packages.tar.gz")

    offline = make_run(HOSTS["no-apt"], tmp_path, unpack, online=False)
    assert all(others == offline for others in counts.values())
