# SPDX-License-Identifier: GPL-2.0-only
"""randmod's parameters, its log and the sysfs files."""

import re

import pytest

from .server import PARAMETERS, eventually

pytestmark = pytest.mark.vm

PERIOD_HELP = "give a whole number of milliseconds, from 1 to 60000"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("module_names=-e1000", 'only leaves modules out: start it with "all"'),
        ("module_names=e1000,-", 'the entry "-" names no module'),
        ("module_names=e1000.ko", 'names a file: leave out ".ko"'),
        ("'module_names=e1000;nvme'", "separate entries with commas"),
        ("module_names=e1000:0", PERIOD_HELP),
        ("module_names=e1000:5ms", PERIOD_HELP),
        ("module_names=e1000:60001", PERIOD_HELP),
        ("module_names=all,-e1000:5", "leaves modules out, and so has no period"),
        ("'module_names=e[01'", 'lacks a "]"'),
        (f"module_names={'e' * 60}", "is longer than the name of a module can be"),
        ("module_names=e1000 rand_period=0", PERIOD_HELP),
        ("module_names=e1000 rand_period=-5", PERIOD_HELP),
        ("module_names=e1000 rand_period=1.5", PERIOD_HELP),
        ("module_names=e1000 rand_period=20ms", PERIOD_HELP),
        ("module_names=e1000 rand_period=60001", PERIOD_HELP),
        ("module_names=e1000 rand_period=99999999999999999999", PERIOD_HELP),
        ("module_names=e1000 rand_period=", PERIOD_HELP),
        ("module_names=e1000 dormancy=yes", 'dormancy is "yes": give 0 or 1'),
        ("module_names=e1000 randomize_stack=2", 'randomize_stack is "2": give 0 or 1'),
    ],
)
def test_bad_parameters_are_refused_and_nothing_moves(server, arguments, message):
    assert message in server.fails(f"modprobe randmod {arguments}")
    assert server.state("e1000").startswith("unlisted")


def test_the_log_has_the_statistics_and_no_address(server):
    before = {name: server.randmod("moves", name) for name in ("e1000", "nvme_core")}
    server.sh("dmesg -C")
    # Dashes are underscores, and a repeated name counts once.
    with server.moving(5, "e1000,nvme-core,e1000", "dormancy=0"):
        server.sh("sleep 6")
        assert "SMR Delta" not in server.sh("dmesg")
        server.sh(f"echo 1 >{PARAMETERS}/log_stats")
        eventually(lambda: "SMR Delta" in server.sh("dmesg"))
    log = server.sh("dmesg -t")

    block = r"-----\nRandomized (\d+) times\nSMR Retire: (\d+)\nSMR Free: (\d+)\nSMR Delta: (\d+)\n"
    rounds, retired, freed, delta = map(int, re.findall(block, log)[-1])
    assert log.startswith("Randomize: kthread started\n")
    assert re.search(r"\nStack Alloc: ([1-9]\d*)\nStack Free: \1\nStack Delta: 0\n$", log)
    assert rounds > 0
    assert (retired, freed, delta) == (2 * rounds, 2 * rounds, 0)
    assert all(server.randmod("moves", name) == moves + rounds for name, moves in before.items())
    assert not re.search("[0-9a-f]{12}", log)


def test_rmmod_does_not_wait_for_the_period(server):
    moves = server.randmod("moves")
    with server.moving(60000):
        assert server.number(f"{PARAMETERS}/rand_period") == 60000
    assert server.randmod("moves") == moves


def test_the_period_can_change_while_modules_move(server):
    with server.moving(60000):
        moves = server.randmod("moves")
        assert PERIOD_HELP in server.fails(f"echo 0 > {PARAMETERS}/rand_period")
        assert server.number(f"{PARAMETERS}/rand_period") == 60000

        server.sh(f"echo 2 > {PARAMETERS}/rand_period")
        eventually(lambda: server.randmod("moves") > moves + 10)


@pytest.mark.parametrize("length", [4094, 4095, 4096, 12_000])
def test_a_long_list_is_followed_to_its_end_and_never_written_in_part(server, length):
    names = ",".join(f"m{number}" for number in range(3000))[: length - 7] + "x,e1000"
    with server.moving(5, names):
        assert server.state("e1000") in ("moving", "dormant")
        shown = server.sh(f"cat {PARAMETERS}/module_names")
        write_back = f"cat {PARAMETERS}/module_names >{PARAMETERS}/module_names"
        if length <= 4094:
            assert shown == f"{names}\n"
            server.sh(write_back)
        else:
            assert shown.endswith(",...\n")
            assert len(shown) > 4080
            assert names.startswith(shown.removesuffix("...\n"))
            assert 'the entry "..."' in server.fails(write_back)
            refused = server.fails(
                f"echo {names} >/tmp/list; cat /tmp/list >{PARAMETERS}/module_names"
            )
            assert "give it to modprobe" in refused
        assert server.sh(f"cat {PARAMETERS}/module_names") == shown


def test_a_list_past_the_limit_is_refused(server):
    half = "$(yes e1000 | head -n 11000 | tr '\\n' ,)"
    refused = server.fails(f'modprobe randmod module_names=\\"{half} {half}\\"')
    assert "over 131072 characters" in refused
    assert server.state("e1000").startswith("unlisted")


def test_the_set_can_change_while_modules_move(server):
    with server.moving(2, "e1000"):
        assert PERIOD_HELP in server.fails(f"echo e1000e,nvme:0 > {PARAMETERS}/module_names")
        assert server.sh(f"cat {PARAMETERS}/module_names") == "e1000\n"

        server.sh(f"echo e1000e,adelie-probe > {PARAMETERS}/module_names")
        assert server.sh(f"cat {PARAMETERS}/module_names") == "e1000e,adelie_probe\n"
        dropped, added = server.randmod("moves", "e1000"), server.randmod("moves", "e1000e")
        eventually(lambda: server.randmod("moves", "e1000e") > added + 10)
        assert server.randmod("moves", "e1000") == dropped
    assert server.state("e1000e").startswith("unlisted")
