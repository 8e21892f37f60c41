# SPDX-License-Identifier: GPL-2.0-only
"""Who is bound, that nothing undoes it, and that stack traces agree."""

import functools
from itertools import groupby

import pytest

from adelie.defences.split.twins.code import PREFIX, header_target
from adelie.defences.split.twins.image import load_image

pytestmark = pytest.mark.vm

# Base code up to a gate, and the way back from an interrupt that leads to one
GATES = {"do_syscall_64", "do_int80_emulation", "do_fast_syscall_32", "do_SYSENTER_32"}
GATES |= {"ret_from_fork", "exc_page_fault", "irqentry_exit_to_user_mode"}


@functools.cache
def base_functions(vmlinux):
    image = load_image(vmlinux)
    twins = {s.name.removeprefix(PREFIX) for s in image.symbols if s.name.startswith(PREFIX)}
    return {s.name for s in image.symbols if s.name in twins and header_target(image, s.start)}


@pytest.fixture
def base(builder, kernel):
    return base_functions(builder.built(kernel).folder / "vmlinux")


def is_twin(name):
    return name.startswith(PREFIX)


def first_twins(scene):
    """For each trace, the twin that base code went on in."""
    assert scene.status == 0, scene.printed
    assert all(is_twin(frames[0]) for _, frames in scene.traces), scene.traces
    return [[f for f in frames if is_twin(f)][-1][len(PREFIX) :] for _, frames in scene.traces]


def assert_base(scene, traces):
    assert scene.status == 0, scene.printed
    assert len(scene.traces) >= traces
    assert not [frames for _, frames in scene.traces if any(map(is_twin, frames))]


def test_each_way_into_the_kernel_leads_to_twins(scenes):
    # A signal's frame may take more than one page, and so leave more than one trace.
    assert [name for name, _ in groupby(first_twins(scenes["bound enter"]))] == [
        "do_syscall_64",
        "do_int80_emulation",
        "exc_page_fault",
        "exc_divide_error",
        "exc_invalid_op",
        "exc_int3",
        "exc_debug_user",
        "irqentry_exit_to_user_mode",
        "do_fast_syscall_32",
    ]
    assert_base(scenes["unbound enter"], 9)


def test_an_exception_in_a_twin_is_handled_by_twins(scenes):
    ((_, frames),) = scenes["bound protection"].traces
    assert "__hdn_exc_general_protection" in frames
    assert_base(scenes["unbound protection"], 1)


def test_the_threads_of_io_uring_run_twins(scenes):
    assert first_twins(scenes["bound ring"]) == ["ret_from_fork"] * 3
    assert_base(scenes["unbound ring"], 3)


def test_so_do_threads_that_are_older_than_the_binding(scenes):
    assert first_twins(scenes["late ring"]) == [
        "io_wq_submit_work",
        "io_submit_sqes",
        "io_handle_tw_list",
    ]


def test_a_module_that_a_bound_process_loads_starts_in_its_twin(scenes):
    assert first_twins(scenes["bound load"]) == ["do_syscall_64"]


def test_sampled_traces_of_a_bound_process_hold_no_base_code_past_the_gate(scenes, base):
    traces = [frames for _, frames in scenes["bound sample"].traces]
    assert len({name for frames in traces for name in frames if is_twin(name)}) > 100
    for frames in traces:
        twins = [index for index, name in enumerate(frames) if is_twin(name)]
        inner = frames[: twins[-1]] if twins else frames
        assert base.intersection(inner) <= GATES, frames
    assert_base(scenes["unbound sample"], 100)


def test_a_binding_is_inherited_through_fork_exec_setuid_and_setuid_programs(scenes):
    assert scenes["unbound show"].printed == ["0 0"]
    assert scenes["inherit"].printed == ["0 1", "1000 1", "0 1", "0 1"]


def test_it_covers_every_thread(scenes):
    assert scenes["thread"].printed == ["0 1"]


def errors(lines):
    return [line.rpartition(": ")[2] for line in lines]


def test_no_write_undoes_it(scenes):
    refusals = ["Operation not permitted"] * 2 + ["Invalid argument"] * 7
    assert errors(scenes["unbind"].printed) == [*refusals, "0 1"]


def test_only_the_owner_and_root_may_use_the_file(scenes):
    assert errors(scenes["owner"].printed) == ["Permission denied"] * 2 + ["0", "1"]


def test_a_kernel_thread_is_refused(scenes):
    assert errors(scenes["kthread"].printed) == ["Invalid argument"]


def test_a_listed_uid_binds_running_and_later_processes_and_no_others(scenes):
    assert scenes["uids"].printed == ["1", "1000 1", "1001 0", "0 1", "0 0"]


def test_bad_uids_are_refused_and_the_list_stays(scenes):
    scene = scenes["bad uids"]
    refusals = ["Invalid argument"] * 7 + ["Argument list too long"] * 2 + ["Permission denied"]
    assert errors(scene.printed) == [*refusals, "7", "8"]
    assert '"x" is no UID' in scene.kernel


def test_a_bad_line_undoes_the_lines_around_it(scenes):
    assert scenes["uid lines"].printed == ["7", "8"] * 2


def test_a_list_is_replaced_or_added_to_as_a_file_is_and_unlisting_unbinds_nobody(scenes):
    assert scenes["uid edits"].printed == ["ok", "5", "6", "4", "3", " 1", "1000 0"]


def test_what_a_listed_interface_receives_goes_through_twins(scenes):
    polled, backlog, busy = first_twins(scenes["interface"])
    assert (polled, busy) == ("__napi_poll", "__napi_busy_loop")
    assert backlog.startswith("__netif_receive_skb")  # It may end in a jump to a helper.
    assert_base(scenes["other interface"], 3)
    assert_base(scenes["unlisted"], 3)


def test_unknown_interfaces_are_refused_and_the_list_stays(scenes):
    scene = scenes["bad interfaces"]
    assert errors(scene.printed) == ["No such device"] * 2 + ["Permission denied", "lo", "probe0"]
    assert '"eth9" is no interface' in scene.kernel


def test_a_binding_follows_its_interface_to_a_new_name(scenes):
    assert scenes["renamed"].printed == ["lo", "other0"]
