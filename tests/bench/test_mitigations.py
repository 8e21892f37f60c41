# SPDX-License-Identifier: GPL-2.0-only
"""A real server keeps its CPU mitigations, unless a variant is about them or the user agrees."""

import pytest

from adelie.bench import new_run
from adelie.bench.boots import boot_for
from adelie.bench.schedule import Session, schedule
from adelie.core.errors import AdelieError
from adelie.settings import Settings

SAFE_RET = {"spec_rstack_overflow": "Mitigation: Safe RET"}
RETPOLINES = "Mitigation: Retpolines; BHI: {}"


def test_an_amd_server_keeps_its_return_thunk(run_bench, bed):
    bed.own_mitigations = lambda: SAFE_RET
    bed.mitigations = lambda kernel, append: SAFE_RET
    run = run_bench("IOCTL")
    assert not run.missing()
    assert len(bed.boots) == len(run.boots)
    assert not any("=off" in boot.command_line or boot.thunks_off for boot in run.boots)


def test_a_run_that_began_without_thunks_is_not_resumed(bed):
    session = Session("wall", "vanilla", "")
    earlier = boot_for(bed, session, []).model_copy(update={"thunks_off": True})
    with pytest.raises(AdelieError, match=r"(?s)return thunks off.*without --resume"):
        boot_for(bed, session, [earlier], weaken=True)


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

    bed.own_mitigations = lambda: protected | SAFE_RET
    bed.mitigations = lambda kernel, append: protected | {"spec_rstack_overflow": "Vulnerable"}
    with pytest.raises(AdelieError, match="Safe RET -> Vulnerable"):
        boot_for(bed, next(session for session in sessions if session.clock == "wall"), [])
