# SPDX-License-Identifier: GPL-2.0-only
"""The PLT follows the CPU mitigations in force."""

import pytest

from adelie.testbed import open_testbed

from .server import Server, assert_features_work_while_moving

pytestmark = pytest.mark.vm

VULNERABILITIES = "/sys/devices/system/cpu/vulnerabilities"


@pytest.fixture(scope="module")
def testbed(settings):
    """Emulated, so that the CPU and its flaws are the same on every host."""
    with open_testbed(settings.model_copy(update={"accelerator": "tcg"})) as opened:
        yield opened


@pytest.mark.parametrize(
    ("append", "flaw", "state"),
    [
        ("spectre_v2=off", "spectre_v2", "Vulnerable"),
        ("spectre_v2=retpoline,generic pti=on", "spectre_v2", "Mitigation: Retpolines"),
        ("spectre_v2=retpoline,lfence", "spectre_v2", "LFENCE"),
        ("indirect_target_selection=force", "indirect_target_selection", "Aligned branch"),
    ],
    ids=["no-retpolines", "retpolines-and-pti", "lfence", "aligned-thunks"],
)
def test_code_moves_with_each_kind_of_plt_stub(testbed, append, flaw, state):
    server = Server(testbed, append=append)
    assert state in server.sh(f"cat {VULNERABILITIES}/{flaw}")
    assert_features_work_while_moving(server)
    testbed.check_kernel_log()


@pytest.mark.parametrize(
    ("append", "flaw", "state"),
    [
        ("retbleed=stuff spectre_v2=retpoline,generic", "retbleed", "Stuffing"),
        ("indirect_target_selection=force", "indirect_target_selection", "Aligned branch"),
    ],
    ids=["call-depth", "aligned-thunks"],
)
def test_mitigations_can_patch_modules_under_flare(adelie, append, flaw, state):
    cpu = ["--icount", "--qemu=-cpu", "--qemu=Skylake-Client"]
    script = f"modprobe fuse && rmmod fuse && cat {VULNERABILITIES}/{flaw}"
    done = adelie("exec", *cpu, f"--append=flare=on {append}", "--", script)
    assert done.returncode == 0, done.stderr
    assert state in done.stdout
