# SPDX-License-Identifier: GPL-2.0-only
"""Boot the server for a run, and refuse a boot that cannot be compared with the earlier ones."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from adelie.bench.mitigations import check_no_weaker
from adelie.bench.schedule import Session
from adelie.core import inputs
from adelie.core.commit import commit
from adelie.core.errors import AdelieError
from adelie.results.schema import COUNTING, Boot
from adelie.testbed import Testbed
from adelie.testbed.accelerator import cpu_model

PLAIN_KERNEL = "vanilla"
"""Shows a real server's mitigations under our kernels, where a variant would change them."""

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


def _start(testbed: Testbed, session: Session) -> Boot:
    icount = session.clock == "icount"
    options = [session.append, _SHORT_DELAYS.get(session.clock)]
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
        mitigations=found.mitigations,
        commit=commit(),
    )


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
        commit=commit(),
    )
    check_comparable(boot, earlier)
    return boot


def boot_for(
    testbed: Testbed, session: Session, earlier: Sequence[Boot], *, weaken: bool = False
) -> Boot:
    """A real server keeps its own mitigations, unless the user lets us `weaken` it."""
    if any(boot.thunks_off for boot in earlier):
        raise AdelieError(
            "This run was started with the CPU's return thunks off, and they now stay on.",
            "Start a new run without --resume. This one can still be plotted.",
        )
    in_qemu = session.clock in COUNTING or session.method
    own = None if weaken or in_qemu else testbed.own_mitigations()
    as_it_comes = all(batch.variant.retpolines is None for batch in session.batches)
    if own is not None and not as_it_comes and all(b.clock != session.clock for b in earlier):
        probe = _start(testbed, Session(session.clock, PLAIN_KERNEL, ""))
        check_no_weaker(own, probe.mitigations, PLAIN_KERNEL)
    boot = _start(testbed, session)
    if own is not None and as_it_comes:
        check_no_weaker(own, boot.mitigations, session.kernel)
    check_comparable(boot, earlier)
    _check_retpolines(boot, session)
    return boot
