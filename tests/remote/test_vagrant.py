# SPDX-License-Identifier: GPL-2.0-only
"""The Vagrant workflow on the libvirt of Debian 12 and 13, each in a system of its own."""

import json
from collections.abc import Callable, Iterator
from subprocess import CompletedProcess

import pytest

from adelie.results import store
from adelie.settings import Settings
from adelie.tools import tools

from ..adelie.server import eventually
from . import workstation
from .system import System

pytestmark = [pytest.mark.vm, pytest.mark.slow]

LIBVIRT = {"bookworm": "9.", "trixie": "11."}
SMALLEST = {
    "TESTS_TO_RUN": ["NVME", "APACHE"],
    "REPEATS": 1,
    "PERIODS_MS": [20],
    "CONCURRENCY": [1],
    "FILE_SIZES": [512],
}
DESCRIBE = [".venv/bin/adelie", "describe-machines", "--try-kvm"]
EMULATED_TRIAL = """
from adelie.build import build_all
from adelie.configfile import load_settings
from adelie.testbed.remote.libvirt import try_boot
kernel = build_all(["vanilla"], load_settings())["vanilla"]
print(try_boot("qemu", kernel, 300)[0], try_boot("qemu", kernel, 0.5)[0])
"""


@pytest.fixture(scope="module", params=LIBVIRT)
def host(
    request: pytest.FixtureRequest,
    tmp_path_factory: pytest.TempPathFactory,
    settings: Settings,
    adelie: Callable[..., CompletedProcess[str]],
) -> Iterator[System]:
    assert adelie("build", "vanilla", "kaslr").returncode == 0  # These two need the network.
    tools("box")
    with workstation.workstation(request.param, tmp_path_factory.mktemp("host"), settings) as host:
        host.run("make", "setup", online=True)
        workstation.start_libvirt(host)
        assert host.run("virsh", "--version").startswith(LIBVIRT[request.param])
        yield host


@pytest.fixture
def without_kvm(host: System) -> Iterator[None]:
    host.run("sh", "-ec", "[ ! -e /dev/kvm ] || mv /dev/kvm /dev/kvm.aside")
    yield
    host.run("sh", "-ec", "[ ! -e /dev/kvm.aside ] || mv /dev/kvm.aside /dev/kvm")


def offers_kvm(host: System) -> bool:
    return "<domain type='kvm'" in host.run("virsh", "capabilities")


def chooses_kvm(host: System) -> bool:
    return json.loads(host.run(*DESCRIBE).splitlines()[-1])["kvm"]


def test_up_benchmark_plots_reload_and_destroy(host: System, settings: Settings) -> None:
    workstation.configure(host, settings, **SMALLEST)
    host.run("vagrant", "up")
    listening = [line.split()[3] for line in host.run("ss", "-Hltn").splitlines()]
    assert [place for place in listening if not place.startswith(("127.", "10.77.4.1:"))] == []

    assert "Using the Vagrant machines, on libvirt." in host.run("python3", "benchmark.py")
    run = store.load(store.find(host.path("results")))
    assert not run.missing()
    timed = [boot for boot in run.boots if boot.clock == "wall"]
    assert {boot.kernel for boot in timed} == {"vanilla", "kaslr"}
    assert all(boot.command_line.startswith("BOOT_IMAGE=/store/kernels/") for boot in timed)

    host.run("python3", "plots.py")
    assert {path.stem for path in host.path("plots").glob("*.pdf")} >= {"fig6", "fig8", "fig8-cost"}

    host.run("vagrant", "ssh", "server", "-c", "boot-once kaslr")
    host.run("vagrant", "reload")
    said = host.run("vagrant", "ssh", "server", "-c", "uname -r; findmnt -no SOURCE /work")
    assert "-KASLR" in said
    assert "/dev/nvme0n1" in said

    host.run("vagrant", "destroy", "--force")
    images = host.path("/var/lib/libvirt/images").iterdir()
    assert [path.name for path in images if "box" not in path.name] == []


def test_a_trial_tells_a_boot_from_none_and_leaves_nothing(
    host: System, settings: Settings
) -> None:
    workstation.configure(host, settings)
    assert host.run(".venv/bin/python", "-c", EMULATED_TRIAL).split()[-2:] == ["True", "False"]
    eventually(lambda: "trial" not in host.run("virsh", "list", "--all"))
    assert list(host.path("/tmp").glob("adelie-trial-*")) == []


@pytest.mark.usefixtures("without_kvm")
def test_kvm_is_not_chosen_if_only_the_user_can_open_it(host: System, settings: Settings) -> None:
    host.run("sh", "-ec", "[ ! -e /dev/kvm.aside ] || cp -a /dev/kvm.aside /dev/kvm")
    host.run("sh", "-ec", "[ ! -e /dev/kvm ] || chmod 600 /dev/kvm")
    workstation.configure(host, settings, ACCELERATOR="auto")
    assert not chooses_kvm(host)


def test_a_trial_that_cannot_run_does_not_rule_kvm_out(host: System, settings: Settings) -> None:
    workstation.configure(host, settings, ACCELERATOR="auto")
    host.run("chmod", "700", "/tmp")
    try:
        assert chooses_kvm(host) == offers_kvm(host)
    finally:
        host.run("chmod", "1777", "/tmp")


def test_the_accelerator_is_obeyed_with_no_trial(host: System, settings: Settings) -> None:
    workstation.configure(host, settings, ACCELERATOR="tcg")
    assert json.loads(host.run(*DESCRIBE))["kvm"] is False

    workstation.configure(host, settings, ACCELERATOR="kvm")
    status, said = host.attempt(*DESCRIBE)
    assert (status == 0 and json.loads(said)["kvm"]) == offers_kvm(host)


@pytest.mark.usefixtures("without_kvm")
def test_without_kvm_only_insisting_on_it_fails(host: System, settings: Settings) -> None:
    workstation.configure(host, settings, ACCELERATOR="auto")
    assert not chooses_kvm(host)

    workstation.configure(host, settings, ACCELERATOR="kvm")
    status, said = host.attempt("vagrant", "up")
    assert status != 0
    assert 'ACCELERATOR is "kvm", but libvirt does not offer KVM.' in said
    host.run("vagrant", "destroy", "--force")


def test_a_libvirt_that_is_not_running_is_named(host: System, settings: Settings) -> None:
    workstation.configure(host, settings)
    absent = "LIBVIRT_DEFAULT_URI=qemu:///system?socket=/run/absent"
    status, said = host.attempt("env", absent, "vagrant", "up")
    assert status != 0
    assert "libvirt cannot be reached" in said
    assert "Next: Install QEMU and start libvirtd." in said


def test_the_users_environment_reaches_the_project(host: System) -> None:
    status, said = host.attempt("env", "ADELIE_CACHE=/var/tmp/two words", "vagrant", "status")
    assert status != 0
    assert "'/var/tmp/two words' contains a space" in said
