# SPDX-License-Identifier: GPL-2.0-only
"""Each bug of the probe module is stopped for a bound process, and only for that."""

import pytest

from adelie.testbed.console import find_reports

pytestmark = pytest.mark.vm

KILLED = 128 + 11
REACHED = 77
NO_STACK = "split: the stack is about to run out, in {}"
NO_FUNCTION = "split: refused a call to an address that starts no function"
LEAKS = ["leak 0", "leak 1", "leak 2"]
EXHAUSTIONS = {
    "recurse 2500": "probe_recurse",
    "allocate 12500": "probe_allocate",
    "recurse 0": "probe_recurse",
    "masked 0": "probe_recurse",
    "allocate 40000": "probe_allocate",
}
BAD_CALLS = ["call 2", "call 3", "call 4", "call 5", "call 6"]
GOOD_CALLS = {"call 0": REACHED, "call 1": REACHED, "filter 0": 42}


def assert_stopped(scene, message):
    assert message in scene.kernel
    assert (scene.status, scene.results) == (KILLED, [])
    assert scene.kernel.count("Oops:") == 1


@pytest.mark.parametrize("command", LEAKS)
def test_an_unset_array_is_zero_only_when_bound(scenes, command):
    assert scenes[f"unbound {command}"].results[0] >= 16
    assert scenes[f"bound {command}"].results == [0]


@pytest.mark.parametrize(("command", "function"), EXHAUSTIONS.items())
def test_a_bound_process_is_stopped_before_its_stack_ends(scenes, command, function):
    scene = scenes[f"bound {command}"]
    assert_stopped(scene, NO_STACK.format(f"__hdn_{function}"))
    assert "guard page" not in scene.kernel


def test_the_report_has_a_backtrace_of_the_stack_that_ran_out(scenes):
    assert "__hdn_write_command+" in scenes["bound allocate 40000"].kernel


@pytest.mark.parametrize("scene", ["unbound recurse 2500", "unbound allocate 12500"])
def test_an_unbound_process_may_use_the_reserve(scenes, scene):
    assert (scenes[scene].status, len(scenes[scene].results), scenes[scene].kernel) == (0, 1, "")


def test_a_bound_process_may_use_the_rest(scenes):
    assert scenes["bound recurse 6000"].results[0] > 100


def test_half_of_the_reserve_is_for_an_interrupt_to_start_in(scenes):
    assert scenes["bound masked 2500"].results[0] > scenes["bound recurse 6000"].results[0]


def test_unbound_recursion_runs_into_the_guard_page_and_takes_the_kernel_down(scenes):
    console = "\n".join(scenes["runaway"].printed)
    assert "stack guard page was hit" in console
    assert "Kernel panic" in console
    assert "split:" not in console


@pytest.mark.parametrize("command", BAD_CALLS)
def test_a_bound_process_cannot_call_a_corrupted_pointer(scenes, command):
    assert_stopped(scenes[f"bound {command}"], NO_FUNCTION)


def test_an_unbound_process_calls_it(scenes):
    assert scenes["unbound call 2"].results == [REACHED]


@pytest.mark.parametrize("who", ["bound", "unbound"])
@pytest.mark.parametrize(("command", "result"), GOOD_CALLS.items())
def test_proper_pointers_and_computed_gotos_work(scenes, who, command, result):
    assert scenes[f"{who} {command}"].results == [result]


def test_nothing_else_troubles_the_kernel(scenes):
    stopped = {f"bound {command}" for command in [*EXHAUSTIONS, *BAD_CALLS]}
    logs = {name: scene.kernel.splitlines() for name, scene in scenes.items()}
    assert {name for name, log in logs.items() if find_reports(log)} == stopped
    assert scenes["end"].printed == ["alive"]


@pytest.mark.slow
def test_the_hardened_kernel_stops_them_for_everyone(play):
    scenes = {name.partition(" ")[2]: scene for name, scene in play("hardened").items()}
    assert [scenes[command].results for command in LEAKS] == [[0]] * len(LEAKS)
    for command, function in EXHAUSTIONS.items():
        assert_stopped(scenes[command], NO_STACK.format(function))
    for command in BAD_CALLS:
        assert_stopped(scenes[command], NO_FUNCTION)
    assert {command: scenes[command].results[0] for command in GOOD_CALLS} == GOOD_CALLS
