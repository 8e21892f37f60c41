# SPDX-License-Identifier: GPL-2.0-only
"""A module that works on vanilla works here: from an alias if it can, and else at home."""

import re
import shutil
import subprocess

import pytest

from adelie.core.errors import AdelieError

from .server import HERE, Server, eventually, mapping_at

pytestmark = pytest.mark.vm

STAY_HOME = "/sys/module/adelie/parameters/stay_home"
WRONG = "cat /sys/module/conventions/parameters/wrong"

# An exporter comes before its user.
CANNOT_RUN_FAR = {
    "reads_text": r"misfit\S* reaches misfit\S*, which is data in a text section",
    "reaches_kernel": r"misfit\S* reaches jiffies(_64)?, which does not move with the module",
    "reaches_percpu": r"misfit\S* reaches misfit_counter, which does not move with the module",
    "takes_label": r"misfit\S* holds the address of misfit\+0x\w+, .* not the start of a function",
    "computes_goto": r"\S+ holds the address of misfit\S*, .* not the start of a function",
    "computes_code_address": r"misfit\S* computes the address of misfit\S*, which is in moving",
    "counts_stubs": "even has its address used to read or to compute",
    "counts_in_assembly": r"after_low\S* holds the address of low, and assembly may compute",
    "offers_stubs": "second_stub can only be reached by counting from .* first_stub",
    "takes_stubs": "misfit reads or computes with a pointer to a function",
    "reads_function": "answer has its address used to read or to compute",
    "keeps_number": "answer has its address handed on as a number",
    "hands_on": "answer has its address handed on",
    "reads_in_asm": "answer has its address handed on",
    "declares_array": "template has its address used to read or to compute",
    "orders_function": "misfit has its address used to read or to compute",
    "passes_many": "misfit calls a variadic function through a pointer with more than 64 words",
}
CANNOT_MOVE = {
    "leaps": "remember reaches for its return address",
    "uses_leaps": r"\S+ uses leaps, which can leave its callers' frames",
    "switches_stacks": r"misfit\S* switches to another frame or stack",
    "has_no_unwind_data": "caller reaches for its return address",
    "keeps_stack": r"keep\S* stores its stack pointer",
    "loads_stack": r"visit\S* switches to another frame or stack",
    "peeks_at_return": r"misfit\S* reaches for its return address",
    "calls_next": r"misfit\S* calls into the middle of a function",
    "answers_on_stack": "twice does more than fetch an argument from its caller's frame",
    "pops_arguments": r"taker\S* returns in a way of its own",
    "jumps_out": r"forward\S* returns in a way of its own, with its return address still encrypted",
    "threads_code": r"step\S* jumps through a pointer",
}
MISFITS = CANNOT_RUN_FAR | CANNOT_MOVE


@pytest.fixture(scope="module", params=["flare=off", "flare=on"])
def booted(request, testbed):
    return Server(testbed, append=request.param)


def load_all(server, variables=()):
    """Each misfit checks its own result as it loads. Returns the log, and those at home."""
    server.copy_modules(HERE / "misfits", variables)
    server.sh("dmesg -C")
    failed = server.sh(f"for m in {' '.join(MISFITS)}; do insmod $m.ko || echo $m; done")
    assert failed.split() == []
    far = server.sh("ls /sys/module/*/randmod/base")
    return server.sh("dmesg -t"), {name for name in MISFITS if f"/{name}/" not in far}


@pytest.fixture
def unloading(server):
    yield
    names = [*reversed(MISFITS), "conventions", "library"]
    server.sh(f"for m in {' '.join(names)}; do rmmod $m 2> /dev/null; done; true")


def unexplained(log, reasons, prefix):
    return [
        name
        for name, reason in reasons.items()
        if not re.search(rf"^{prefix}: {name} runs at its home address: {reason}", log, re.M)
    ]


def test_the_misfits_are_all_listed():
    assert {file.stem for file in (HERE / "misfits").glob("*.c")} == set(MISFITS)


def test_a_movable_misfit_works_at_home_and_the_log_says_why(server, unloading):
    mappings = server.stats()["mappings"]
    log, at_home = load_all(server)
    assert at_home == set(MISFITS)
    assert unexplained(log, MISFITS, "adelie") == [], log
    assert server.stats()["mappings"] == mappings
    assert mapping_at(server.mappings(), server.home_text("leaps")).executable

    refusal = server.logs(f"modprobe randmod module_names={','.join(MISFITS)} && rmmod randmod")
    assert unexplained(refusal, MISFITS, "randmod") == [], refusal


def test_a_misfit_that_is_not_movable_works_and_runs_far_if_it_can(server, unloading):
    log, at_home = load_all(server, ["ADELIE_MOVABLE=0"])
    assert at_home == set(CANNOT_RUN_FAR)
    assert unexplained(log, CANNOT_RUN_FAR, "adelie") == [], log


def test_loaders_of_one_misfit_at_once_see_it_loaded(server, unloading):
    server.copy_modules(HERE / "misfits")
    race = "for i in 1 2 3 4; do insmod copy$i.ko & done; wait; rmmod reads_text"
    server.sh("for i in 1 2 3 4; do cp reads_text.ko copy$i.ko; done")
    errors = server.guest.run(f"for round in 1 2 3 4 5; do {race}; done", check=True).stderr
    assert errors.count("File exists") == len(errors.splitlines()) == 15, errors


def test_other_conventions_work_at_rest_and_while_moving(server, unloading):
    server.copy_modules(HERE / "conventions")
    server.sh("insmod conventions.ko")
    assert server.sh(WRONG) == "of 8:"
    migrations = server.stats()["migrations"]
    with server.moving(names="conventions"):
        for _ in range(10):
            assert server.sh(WRONG) == "of 8:"
    stats = server.stats()
    assert stats["migrations"] > migrations
    assert (stats["retired"], stats["stacks_mapped"]) == (stats["freed"], stats["stacks_unmapped"])


def test_other_conventions_work_in_a_module_that_is_not_movable(server, unloading):
    server.copy_modules(HERE / "conventions", ["ADELIE_MOVABLE=0"])
    server.sh("insmod conventions.ko && test -e /sys/module/conventions/randmod/base")
    assert server.sh(WRONG) == "of 8:"


@pytest.mark.parametrize("option", ["--strip-unneeded", "--discard-all"])
def test_a_stripped_module_moves(server, unloading, tmp_path, option):
    (built,) = server.testbed.build_module(HERE / "conventions", server.kernel)
    subprocess.run(["strip", option, "-o", tmp_path / built.name, built], check=True)
    server.sh(f"insmod {server.guest.put(tmp_path / built.name)}")
    with server.moving(names="conventions"):
        eventually(lambda: server.randmod("moves", "conventions") > 0)
        assert server.sh(WRONG) == "of 8:"


def test_assembly_that_has_lost_its_symbols_works_at_home(server, tmp_path):
    built = server.testbed.build_module(HERE / "assorted", server.kernel)
    (hidden,) = (module for module in built if module.stem == "hidden")
    server.sh(f"insmod {server.guest.put(hidden)} && test -e /sys/module/hidden/randmod/base")
    subprocess.run(["strip", "--strip-unneeded", "-o", tmp_path / hidden.name, hidden], check=True)
    server.sh(f"rmmod hidden; dmesg -C; insmod {server.guest.put(tmp_path / hidden.name)}")
    assert "whose symbols were stripped: strip it with --strip-debug" in server.sh("dmesg")
    server.sh("rmmod hidden")


def test_reading_the_code_of_a_far_module_is_refused_with_a_remedy_that_works(server):
    server.copy_modules(HERE / "assorted")
    server.sh("insmod library.ko")
    log = server.fails("insmod reader.ko")
    assert re.search(r"reader: refused: .* library_answer, .* add library to adelie.stay_home", log)
    server.sh(f"rmmod library; echo library > {STAY_HOME}; insmod library.ko; echo > {STAY_HOME}")
    server.sh("insmod reader.ko && rmmod reader library")


def test_a_helper_that_only_compares_a_function_keeps_no_module_at_home(server):
    server.copy_modules(HERE / "assorted")
    server.sh("insmod compares.ko")
    assert server.state("compares").startswith("unlisted")


def test_opting_out_reaches_subfolders(server, unloading, tmp_path):
    folder = shutil.copytree(HERE / "assorted", tmp_path / "assorted")
    with (folder / "Kbuild").open("a") as kbuild:
        kbuild.write("ADELIE_MOVABLE := 0\n")
    server.copy_modules(folder)
    server.sh("insmod library.ko")
    assert server.state("library").startswith("fixed: was not built as movable")


def test_an_unknown_way_to_opt_out_is_an_error(testbed):
    with pytest.raises(AdelieError) as error:
        testbed.build_module(HERE / "assorted", "kaslr", ["ADELIE_MOVABLE=no"])
    assert 'ADELIE_MOVABLE is "no": give 0 or 1' in error.value.excerpt
