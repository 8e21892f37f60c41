# SPDX-License-Identifier: GPL-2.0-only
"""`adelie survey`: build a distribution's modules as movable, and load and move each one."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from adelie.build.recipe import read_recipe
from adelie.defences.adelie import choose
from adelie.defences.adelie.sample import build_sample
from adelie.defences.adelie.survey.trial import Outcome, Trials, Verdict
from adelie.settings import Settings
from adelie.testbed.qemu import QemuTestbed


def report(verdicts: Mapping[str, Verdict], drawn: list[str]) -> list[str]:
    dropped = Verdict(Outcome.NOT_CONFIGURED, "Kconfig turned it off")
    verdicts = {**dict.fromkeys(drawn, dropped), **verdicts}
    lines = [
        f"{name}\t{verdict.outcome}\t{verdict.cause}"
        for name, verdict in sorted(verdicts.items())
        if verdict.outcome is not Outcome.MOVED
    ]
    for title, names in (("Drawn", drawn), ("With what they need", list(verdicts))):
        counts = Counter(verdicts[name].outcome for name in names)
        loadable = counts.total() - counts[Outcome.FAILS_AT_HOME] - counts[Outcome.NOT_CONFIGURED]
        parts = ", ".join(f"{counts[outcome]} {outcome}" for outcome in Outcome)
        share = counts[Outcome.MOVED] / loadable if loadable else 0
        lines.append(
            f"{title}: {counts.total()} modules: {parts}. Of the loadable, {share:.1%} moved."
        )
    return lines


def run_survey(settings: Settings, config: Path | None, sample: int | None, seed: int) -> bool:
    """Print each failure and the totals. Returns whether no module crashed."""
    options = choose.read_config(config or choose.debian_config())
    built = build_sample(read_recipe("kaslr", settings), options, sample, seed)
    verdicts = {name: Verdict(Outcome.NOT_BUILT, cause) for name, cause in built.unbuilt.items()}
    with QemuTestbed(settings) as testbed:
        verdicts |= Trials(testbed, built.kernel).run()
    print(*report(verdicts, built.drawn), sep="\n")
    return all(verdict.outcome is not Outcome.CRASHED for verdict in verdicts.values())
