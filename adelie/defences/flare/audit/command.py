# SPDX-License-Identifier: GPL-2.0-only
"""`adelie audit`: boot a kernel several times, and say which ranges it hides."""

import json
import random
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import log2

from adelie.build.recipe import KERNELS
from adelie.core import progress
from adelie.core.errors import GuestError
from adelie.defences.flare.audit.observe import Observer
from adelie.defences.flare.audit.ranges import NOT_COVERED
from adelie.defences.flare.audit.tables import Sight
from adelie.defences.flare.audit.verdict import Finding, Verdict
from adelie.figures.wording import aligned
from adelie.settings import Settings
from adelie.testbed import Guest
from adelie.testbed.moving import moving, read_stats
from adelie.testbed.qemu import QemuTestbed

_DEFAULTS = "flare=on pti=on"
_MOVING = ("e1000", "e1000e", "nvme")
_NAMES = {
    Sight.NOTHING: "Possible",
    Sight.PRESENCE: "Presence",
    Sight.PAGE_SIZE: "Page size",
    Sight.EXECUTABILITY: "Executability",
}
# One module runs far and one at home. The loop ends with the guest, or when `loading` goes.
_LOAD = """
echo ena 2>/dev/null >/sys/module/adelie/parameters/stay_home
modprobe -a fuse ena || exit
files=$(modinfo -n fuse ena)
: >loads >loading
while [ -e loading ] && rmmod fuse ena; do
    for file in $files; do insmod "$file" && echo >>loads; done
done >load-errors 2>&1 &
"""
_END_LOAD = "rm loading; wc -l <loads; cat load-errors"


@dataclass
class Audit:
    kernel: str
    findings: dict[str, Finding] = field(default_factory=dict)
    boots: int = 0
    stops: int = 0
    loads: int = 0
    moves: int = 0

    def add_boot(self, server: Guest, observer: Observer, stops: int) -> None:
        for name, view in observer.look().items():
            where = observer.ranges[name]
            counts = ((sight, observer.layouts(name, view, sight)) for sight in Sight)
            self.findings.setdefault(name, Finding(where)).add_boot(where, view, counts)
        self.boots += 1
        if stops:
            self._add_stops(server, observer, stops)

    def _add_stops(self, server: Guest, observer: Observer, stops: int) -> None:
        movable = [name for name in _MOVING if name in observer.facts.aliases]
        can_move = movable and (self.kernel not in KERNELS or KERNELS[self.kernel].movable)
        server.run(_LOAD, check=True)
        with moving(server, movable, 1 if can_move else None):
            for _ in range(stops):
                time.sleep(random.uniform(0.02, 0.2))
                for name, view in observer.look().items():
                    self.findings[name].add_view(view)
        loads, *errors = server.run(_END_LOAD, check=True).stdout.splitlines()
        if errors:
            raise GuestError(
                "Modules failed to load or unload during the audit.",
                "Try the same boot with `adelie exec -- modprobe -a fuse ena`.",
                excerpt="\n".join(errors[:10]),
            )
        self.stops += stops
        self.loads += int(loads)
        self.moves += read_stats(server)["retired"] if can_move else 0


def _verdict(finding: Finding) -> str:
    return "EXPOSED" if finding.verdict is Verdict.EXPOSED else finding.verdict


def _what_shows(name: str, finding: Finding) -> Iterator[str]:
    for what, (base, sight) in finding.found.items():
        yield f"{name}: {what} is at {base:#x}, by {_NAMES[sight].lower()}"
    if finding.verdict is Verdict.NARROWED:
        left, possible = finding.fewest[Sight.EXECUTABILITY], finding.fewest[Sight.NOTHING]
        yield (
            f"{name}: executability leaves {left:,} of {possible:,} places, "
            f"or {log2(left):.1f} of {log2(possible):.1f} bits"
        )
    elif finding.verdict is Verdict.EXPOSED and not finding.found:
        sight = Sight(finding.hidden_from + 1)
        yield f"{name}: {_NAMES[sight].lower()} tells its addresses, stops or boots apart"


def _describe(audit: Audit) -> Iterator[str]:
    yield "Layouts that remain, as each property is added. * marks a range that changed its look."
    rows = [["Range", *(f" {name} " for name in _NAMES.values())]]
    for name, finding in audit.findings.items():
        marks = {sight: "*" if len(views) > 1 else " " for sight, views in finding.views.items()}
        rows.append([name, *(f" {finding.fewest[sight]:,}{marks[sight]}" for sight in Sight)])
    lines = aligned(rows)
    verdicts = ["", *map(_verdict, audit.findings.values())]
    width = max(map(len, lines))
    yield from (f"{a:{width}}  {b}".rstrip() for a, b in zip(lines, verdicts, strict=True))
    yield ""
    for name, finding in audit.findings.items():
        yield from _what_shows(name, finding)
    yield f"Not covered, and not judged: {' and '.join(NOT_COVERED)}."
    yield (
        f"{audit.boots} boots, and {audit.stops} stops during {audit.loads} module loads and "
        f"{audit.moves} moves. These are page tables, not timings or the TLB."
    )


def _by_sight(values: Mapping[Sight, int]) -> dict[str, int]:
    return {sight.name.lower(): value for sight, value in values.items()}


def _as_json(audit: Audit) -> str:
    ranges = {
        name: {
            "verdict": finding.verdict,
            "hidden": finding.verdict is Verdict.HIDDEN,
            "hidden_from": finding.hidden_from.name.lower(),
            "layouts": _by_sight(finding.fewest),
            "looks": _by_sight({sight: len(views) for sight, views in finding.views.items()}),
            "found": {what: f"{base:#x}" for what, (base, _) in finding.found.items()},
        }
        for name, finding in audit.findings.items()
    }
    totals = {name: getattr(audit, name) for name in ("boots", "stops", "loads", "moves")}
    return json.dumps({"ranges": ranges, "not_covered": NOT_COVERED, **totals}, indent=1)


def run_audit(
    settings: Settings,
    kernel: str,
    method: str,
    append: Sequence[str],
    qemu: Sequence[str],
    boots: int,
    stops: int,
    as_json: bool,
) -> bool:
    """Print the findings. Returns whether no range is exposed."""
    audit, words = Audit(kernel), " ".join([_DEFAULTS, *append])
    with QemuTestbed(settings) as testbed:
        built = testbed.built(kernel)
        with progress.task("Auditing", boots) as task:
            for _ in range(boots):
                testbed.boot(kernel, append=words, qemu_arguments=qemu, method=method)
                audit.add_boot(testbed.server, Observer(testbed.server, built), stops)
                testbed.check_kernel_log()
                task.advance()
    print(_as_json(audit) if as_json else "\n".join(_describe(audit)))
    return all(finding.verdict is not Verdict.EXPOSED for finding in audit.findings.values())
