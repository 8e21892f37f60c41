# SPDX-License-Identifier: GPL-2.0-only
"""A real server keeps its CPU mitigations, unless a variant is about them or the user agrees."""

import pytest

from adelie.bench import new_run
from adelie.bench.boots import boot_for
from adelie.bench.mitigations import THUNKS_OFF
from adelie.bench.schedule import schedule
from adelie.core.errors import AdelieError
from adelie.settings import Settings

SAFE_RET = {"spec_rstack_overflow": "Mitigation: Safe RET"}
RETPOLINES = "Mitigation: Retpolines; BHI: {}"


@pytest.fixture
def weakened(bed):
    """Makes the server a real AMD machine. Calling it counts the boots without its thunks."""
    bed.own_mitigations = lambda: SAFE_RET
    bed.mitigations = lambda kernel, append: (
        {"spec_rstack_overflow": "Vulnerable"} if THUNKS_OFF in append else SAFE_RET
    )
    return lambda: sum(THUNKS_OFF in append for _, icount, append in bed.boots if not icount)


def test_a_run_stops_and_goes_on_at_the_users_word(run_bench, weakened, latest):
    with pytest.raises(AdelieError, match=r"(?s)SRSO or Retbleed.*WEAKEN_SERVER = True"):
        run_bench("IOCTL")
    assert weakened() == 0
    assert {sample.clock for sample in latest().samples} == {"icount"}

    run = run_bench("IOCTL", resume=True, weaken_server=True)
    assert not run.missing()
    assert all(boot.thunks_off for boot in run.boots)


def test_a_run_that_began_without_thunks_is_not_resumed_unasked(run_bench, bed, weakened):
    bed.intercept = lambda words: (1, "failed") if words[0] == "ab" else None
    with pytest.raises(AdelieError):
        run_bench("APACHE", weaken_server=True)
    bed.boots.clear()
    with pytest.raises(AdelieError, match="WEAKEN_SERVER"):
        run_bench("APACHE", resume=True)
    assert bed.boots == []


def test_a_run_that_moves_nothing_keeps_the_thunks(run_bench, weakened):
    assert not run_bench("CONTROL").missing()
    assert weakened() == 0


def test_a_mitigation_that_our_kernel_lacks_stops_the_run(run_bench, bed):
    bed.own_mitigations = lambda: {"spectre_v2": RETPOLINES.format("BHI_DIS_S")}
    bed.mitigations = lambda kernel, append: {"spectre_v2": RETPOLINES.format("Vulnerable")}
    with pytest.raises(AdelieError, match=r"BHI_DIS_S -> .*BHI: Vulnerable"):
        run_bench("APACHE")
    assert len(bed.boots) == 1
    assert not run_bench("APACHE", weaken_server=True).missing()


def test_a_variant_may_turn_off_the_mitigation_that_it_is_about(bed):
    protected = {"spectre_v2": RETPOLINES.format("Not affected")}
    bed.own_mitigations = lambda: protected
    bed.mitigations = lambda kernel, append: (
        {"spectre_v2": "Vulnerable"} if "spectre_v2=off" in append else protected
    )
    sessions = schedule(new_run(Settings(repeats=1), ["DD"], False))
    boots = [boot_for(bed, session, []) for session in sessions if session.clock == "wall"]
    assert [boot.mitigations for boot in boots].count({"spectre_v2": "Vulnerable"}) == 2
