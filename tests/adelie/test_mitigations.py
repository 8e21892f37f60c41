# SPDX-License-Identifier: GPL-2.0-only
"""The PLT follows the CPU mitigations in force, and none is weakened without consent."""

import pytest

from adelie.testbed import open_testbed

from .server import OPT_IN, Server, assert_features_work_while_moving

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


def on_milan(adelie, append, script):
    cpu = ["--icount", "--qemu=-cpu", "--qemu=EPYC-Milan"]
    script = f"cat {VULNERABILITIES}/spec_rstack_overflow; {script}; dmesg -t"
    result = adelie(
        "exec", "--kernel", "kaslr", *cpu, f"--append={append}", "--", "sh", "-c", script
    )
    assert result.returncode == 0, result.stderr
    assert "Safe RET" in result.stdout.splitlines()[0]
    return result.stdout


def test_safe_ret_keeps_modules_at_home(adelie):
    output = on_milan(adelie, "", "modprobe randmod module_names=e1000 || echo refused")
    assert "\nrefused\n" in output
    assert "randmod: e1000 cannot move without losing this CPU's return thunk" in output
    assert OPT_IN in output


def test_modules_move_once_the_administrator_opts_in(adelie):
    script = """modprobe randmod module_names=e1000,ext4 rand_period=5
    moves=/sys/module/e1000/randmod/moves
    for i in $(seq 100); do [ "$(cat $moves)" -gt 10 ] || sleep 0.1; done
    rmmod randmod; cat $moves"""
    output = on_milan(adelie, OPT_IN, script)
    assert int(output.splitlines()[1]) > 10
    assert "leave the kernel open to SRSO" in output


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
