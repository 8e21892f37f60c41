# SPDX-License-Identifier: GPL-2.0-only
"""`adelie survey`: build a distribution's modules as movable, and load and move each one."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from adelie import cache, progress
from adelie.build import kconfig
from adelie.build.kernel import Kernel, build_kernel
from adelie.build.recipe import Recipe, read_fragment, read_recipe
from adelie.build.workspace import CompileError
from adelie.settings import Settings
from adelie.survey import choose
from adelie.survey.trial import Outcome, Trials, Verdict
from adelie.testbed.qemu import QemuTestbed

_BYTES_PER_MODULE = 3 << 20


def unbuilt(
    error: CompileError, modules: Mapping[str, choose.Candidate], objects: Path
) -> dict[str, Verdict]:
    """The modules that the failed objects belong to. kbuild lists their parts in NAME.mod."""
    verdicts = {}
    for listing in objects.rglob("*.mod"):
        name = listing.stem.replace("-", "_")
        causes = [error.causes[p] for p in listing.read_text().split() if p in error.causes]
        if causes and name in modules:
            verdicts[name] = Verdict(Outcome.NOT_BUILT, causes[0])
    return verdicts


def _build(
    recipe: Recipe, modules: Mapping[str, choose.Candidate]
) -> tuple[Kernel, dict[str, Verdict]]:
    """The kernel without the modules that do not compile, and what is wrong with those."""
    verdicts: dict[str, Verdict] = {}
    while True:
        try:
            return build_kernel(recipe), verdicts
        except CompileError as error:
            failed = unbuilt(error, modules, recipe.source.home / recipe.name / "obj")
            if failed.keys() <= verdicts.keys():
                raise
            verdicts |= failed
            off = {modules[name].option: kconfig.Option("n", "the survey") for name in failed}
            recipe = replace(recipe, defaults=recipe.defaults | off)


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
    options = choose.read_config(config or choose.DEBIAN_CONFIG)
    recipe = read_recipe("kaslr", settings)
    with recipe.source.unpacked() as source, progress.task("Choosing modules"):
        modules = choose.find_modules(source, options)
        drawn = sorted(modules) if sample is None else choose.draw(modules, sample, seed)
        if sample is not None:
            options = choose.cut_down(source, options, drawn)
    progress.note(f"Drew {len(drawn)} of the configuration's {len(modules)} modules.")

    if not (recipe.source.home / "survey").exists():
        cache.require_space(2 * cache.GIB + len(drawn) * _BYTES_PER_MODULE, "the survey")
    recipe = replace(
        recipe,
        name="survey",
        defaults=options,
        options=read_fragment("survey"),
        required_modules=(),
    )
    kernel, verdicts = _build(recipe, modules)

    with QemuTestbed(settings) as testbed:
        verdicts |= Trials(testbed, kernel).run()
    print(*report(verdicts, drawn), sep="\n")
    return all(verdict.outcome is not Outcome.CRASHED for verdict in verdicts.values())
