# SPDX-License-Identifier: GPL-2.0-only
"""Boot the server for a run, and refuse a boot that cannot be compared with the earlier ones."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from adelie.bench.mitigations import THUNKS_OFF, check_no_weaker, thunk_mitigations, thunks_needed
from adelie.bench.schedule import Session
from adelie.core import inputs, progress
from adelie.core.errors import AdelieError
from adelie.results.schema import COUNTING, Boot
from adelie.testbed import Testbed
from adelie.testbed.accelerator import cpu_model
from adelie.testbed.loader import BZIMAGE

PLAIN_KERNEL = "vanilla"
"""Every run boots this first, to learn of the CPU's mitigations."""

# Counting makes delay loops slow to emulate, and they are most of a boot. These shorten the
# drivers' delays a hundredfold, and skip the timer's calibration or the comparison of clocks.
_SHORT_DELAYS = {"icount": "lpj=40000 nolapic_timer", "events": "lpj=40000 tsc=reliable"}

# The linker's build IDs. A change to the plugin may show in modules alone. These are the ones that
# every server loads, whatever its hardware.
_ALWAYS_LOADED = ("e1000", "e1000e", "ext4", "jbd2", "mbcache", "nvme", "nvme_core")
_MODULE_IDS = " ".join(f"/sys/module/{name}/notes/.note.gnu.build-id" for name in _ALWAYS_LOADED)
_BUILD_IDS = f"cat /sys/kernel/notes {_MODULE_IDS} | sha256sum"

_KERNEL_FIELDS = ("kernel_release", "source_version", "config_hash", "compiler", "kernel_build")
_MACHINE_FIELDS = ("accelerator", "cpus", "host_cpu", "guest_cpu", "qemu_version")


def _start(testbed: Testbed, session: Session, thunks_off: bool) -> Boot:
    icount = session.clock == "icount"
    options = [session.append, _SHORT_DELAYS.get(session.clock), THUNKS_OFF if thunks_off else ""]
    append = " ".join(filter(None, options))
    if session.clock == "events":
        testbed.boot_counting(session.kernel, append=append, client=session.client)
    elif session.method:
        testbed.boot_by(session.method, session.kernel, icount=icount, append=append)
    else:
        testbed.boot(session.kernel, icount=icount, append=append, client=session.client)
    found = testbed.provenance()
    return Boot(
        kernel=session.kernel,
        kernel_release=found.kernel_release,
        kernel_build=testbed.server.run(_BUILD_IDS, check=True).stdout[:16],
        source_version=found.source_version,
        config_hash=found.config_hash,
        compiler=found.compiler,
        clock=session.clock,
        accelerator=found.accelerator,
        qemu_version=found.qemu_version,
        host_cpu=found.host_cpu,
        guest_cpu=found.guest_cpu,
        cpus=found.cpus,
        command_line=found.command_line,
        append=session.append,
        method=session.method,
        thunks_off=thunks_off,
        mitigations=found.mitigations,
    )


def _start_first(
    testbed: Testbed, session: Session, own: Mapping[str, str] | None, far: bool
) -> Boot:
    """Learn from the vanilla kernel whether this CPU's mitigations would keep modules still."""
    method = session.method and BZIMAGE
    probe = Session(session.clock, PLAIN_KERNEL, "", session.batches, method)
    found = _start(testbed, probe, thunks_off=False)
    thunks = thunk_mitigations(found.mitigations)
    if own is not None:
        check_no_weaker(own, found.mitigations, probe.kernel)
        if thunks and far:
            raise thunks_needed()
        thunks = []
    if thunks:
        progress.note(
            f"On this CPU the mitigation of {' and '.join(thunks)} works only at a fixed address. "
            f"Both kernels are booted with `{THUNKS_OFF}`, and the results say so."
        )
    elif probe == session:
        return found
    return _start(testbed, session, thunks_off=bool(thunks))


def _differences(old: Mapping[str, object], new: Mapping[str, object]) -> str:
    return "\n".join(
        f"{name}: {old.get(name)} -> {new.get(name)}"
        for name in sorted(old.keys() | new.keys())
        if old.get(name) != new.get(name)
    )


def _changed(old: Boot, new: Boot, fields: Sequence[str]) -> str:
    return _differences(old.model_dump(include=set(fields)), new.model_dump(include=set(fields)))


def check_comparable(new: Boot, earlier: Sequence[Boot]) -> None:
    for old in earlier:
        if old.kernel == new.kernel and (changes := _changed(old, new, _KERNEL_FIELDS)):
            raise AdelieError(
                f"The {new.kernel} kernel is not the one that this run started with.",
                "Undo the change and resume, or start a new run without --resume.",
                excerpt=changes,
            )
        if old.clock != new.clock:
            continue
        if changes := _changed(old, new, _MACHINE_FIELDS):
            raise AdelieError(
                "The server is not the machine that this run started on.",
                "Restore ACCELERATOR and SERVER_CPUS and resume on the same host, "
                "or start a new run without --resume.",
                excerpt=changes,
            )
        if old.append == new.append and (changes := _differences(old.mitigations, new.mitigations)):
            raise AdelieError(
                f"The CPU mitigations of {new.kernel} differ from those of {old.kernel} earlier "
                "in this run, so their timings cannot be compared.",
                "Give both kernels the same CONFIG_MITIGATION_* options, and start a new run.",
                excerpt=changes,
            )


def _check_retpolines(boot: Boot, session: Session) -> None:
    reported = boot.mitigations.get("spectre_v2", "nothing")
    for variant in (batch.variant for batch in session.batches):
        if variant.retpolines not in (None, reported.startswith("Mitigation: Retpolines")):
            raise AdelieError(
                f"The set-up '{variant.label}' booted with `{session.append}`, and its kernel "
                f"reports this about Spectre v2: {reported}.",
                "Leave CONFIG_MITIGATION_RETPOLINE on, or leave this test out.",
            )


def describe_host(earlier: Sequence[Boot]) -> Boot:
    """What stands for a boot where there is no guest."""
    system, cpu = os.uname(), cpu_model(Path("/proc/cpuinfo").read_text())
    flaws = sorted(Path("/sys/devices/system/cpu/vulnerabilities").glob("*"))
    boot = Boot(
        kernel="host",
        kernel_release=system.release,
        kernel_build=system.version,
        source_version=f"{system.release} (the host's)",
        config_hash="",
        compiler=next(
            (f"gcc {each.version}" for each in inputs.used() if each.name == "gcc-14"), ""
        ),
        clock="host",
        accelerator="native",
        qemu_version="",
        host_cpu=cpu,
        guest_cpu=cpu,
        cpus=len(os.sched_getaffinity(0)),
        command_line="",
        mitigations={flaw.name: flaw.read_text().strip() for flaw in flaws},
    )
    check_comparable(boot, earlier)
    return boot


def boot_for(
    testbed: Testbed,
    session: Session,
    earlier: Sequence[Boot],
    *,
    weaken: bool = False,
    far: bool = True,
) -> Boot:
    """A real server keeps its own mitigations, unless the user lets us `weaken` it.

    `far` says whether the run needs modules to leave home on it, in this boot or another.
    """
    in_qemu = session.clock in COUNTING or session.method
    own = None if weaken or in_qemu else testbed.own_mitigations()
    # Counting is always emulated, so its CPU and mitigations may not be those of the timings.
    first = next((boot for boot in earlier if boot.clock == session.clock), None)
    if first is None:
        boot = _start_first(testbed, session, own, far)
    elif first.thunks_off and own is not None:
        raise thunks_needed()
    else:
        boot = _start(testbed, session, first.thunks_off)
    if own is not None and all(batch.variant.retpolines is None for batch in session.batches):
        check_no_weaker(own, boot.mitigations, session.kernel)
    check_comparable(boot, earlier)
    _check_retpolines(boot, session)
    return boot
