# SPDX-License-Identifier: GPL-2.0-only
"""`adelie suites`: other people's tests, on a stock kernel and on one where everything moves."""

import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from adelie.build.kernel import Kernel
from adelie.build.packaged import packaged_kernel
from adelie.build.source import find_source
from adelie.core import process, progress
from adelie.core.errors import AdelieError
from adelie.defences.adelie.suites import crypto, selftests, xfstests
from adelie.defences.adelie.suites.compare import Outcomes, Test, compare
from adelie.defences.adelie.suites.side import TIMEOUT, Side
from adelie.defences.adelie.suites.suite import FAIL, PASS, SKIP, Suite
from adelie.defences.adelie.suites.xfstests import FILE_SYSTEMS
from adelie.figures.wording import aligned
from adelie.settings import Settings
from adelie.tools.packages import package_set

NAMES = ("crypto", *selftests.COLLECTIONS, *FILE_SYSTEMS)
_COLUMNS = {
    PASS: "Pass on both",
    FAIL: "Fail on both",
    "unsteady": "Vary on vanilla",
    "differ": "Differ",
    SKIP: "Skipped",
    TIMEOUT: "Too slow",
}


@dataclass(frozen=True)
class Request:
    package: Path
    names: Sequence[str]
    vanilla: Path | None
    tree: Path | None
    """Of xfstests."""
    period_ms: int
    patterns: Sequence[str]
    sample: int | None
    seconds: int
    out: Path

    def chosen(self) -> list[str]:
        for name in self.names:
            if name not in NAMES:
                raise AdelieError(
                    f"There is no suite called {name!r}.", f"The suites are {', '.join(NAMES)}."
                )
            if name in FILE_SYSTEMS and not self.tree:
                raise AdelieError(
                    f"The suite {name} is xfstests, which Debian does not have.",
                    "Clone xfstests, and name its folder with --xfstests.",
                )
        usual = [name for name in NAMES if self.tree or name not in FILE_SYSTEMS]
        return list(dict.fromkeys(self.names or usual))


def debians_cloud_kernel() -> Path:
    return next(f for f in package_set("linux-cloud").files() if f.match("linux-image-[0-9]*"))


def draw(names: Sequence[str], size: int | None) -> list[str]:
    """A larger sample holds every smaller one, so what has been run still counts."""
    drawn = set(random.Random(0).sample(sorted(names), len(names))[:size])
    return [name for name in names if name in drawn]


def select(tests: Mapping[str, Sequence[str]], patterns: Sequence[str]) -> dict[str, list[str]]:
    """Of each suite. With no pattern, all."""
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for names in tests.values() for name in names):
            examples = ", ".join(names[0] for names in tests.values() if names)
            raise AdelieError(f"No test matches {pattern!r}.", f"Names are such as {examples}.")
    return {
        suite: [name for name in names if any(fnmatchcase(name, p) for p in patterns or ["*"])]
        for suite, names in tests.items()
    }


def make_suite(name: str, settings: Settings, vanilla: Kernel, tree: Path | None) -> Suite:
    if tree and name in FILE_SYSTEMS:
        return xfstests.make(name, tree)
    source = find_source(settings.kernel_source)
    with source.unpacked() as top:
        if name == "crypto":
            return crypto.make(top, vanilla)
        return selftests.make(name, top, source.fingerprint)


def describe(results: Mapping[str, Sequence[Test]]) -> Iterator[str]:
    for name, tests in results.items():
        for test in tests:
            if test.kind in ("differ", "unsteady"):
                both = (f"vanilla: {'; '.join(test.vanilla)}", f"moving: {'; '.join(test.moving)}")
                yield "\t".join([test.kind, name, test.name, *both])
    counts = {name: Counter(test.kind for test in tests) for name, tests in results.items()}
    counts["All"] = sum(counts.values(), Counter())
    rows = [[name, *(str(count[kind]) for kind in _COLUMNS)] for name, count in counts.items()]
    yield from aligned([["Suite", *_COLUMNS.values()], *rows])


def run_suites(settings: Settings, request: Request) -> bool:
    """Print the differences. Returns whether there is none."""
    names = request.chosen()
    ours = packaged_kernel(request.package)
    vanilla = packaged_kernel(request.vanilla or debians_cloud_kernel())
    if not ours.patched or vanilla.patched:
        raise AdelieError(
            f"{vanilla.name} has Adelie." if ours.patched else f"{ours.name} has no Adelie.",
            "Name a package of `adelie package`, and a stock kernel's with --vanilla.",
        )
    request.out.mkdir(parents=True, exist_ok=True)
    suites = [make_suite(name, settings, vanilla, request.tree) for name in names]
    wanted = select({suite.name: list(suite.tests) for suite in suites}, request.patterns)
    samples = {name: draw(tests, request.sample) for name, tests in wanted.items()}

    with progress.task("Running the suites", 2 * sum(map(len, samples.values()))) as task:

        def counted(side: Side) -> Outcomes:
            def outcomes(tests: Sequence[str], attempt: int, seconds: int) -> Iterator[str]:
                for outcome in side.outcomes(tests, attempt, seconds):
                    process.pause(0)
                    task.advance(attempt == 0)
                    yield outcome

            return outcomes

        def run(suite: Suite) -> list[Test]:
            with (
                Side(settings, suite, vanilla, None, request.out) as still,
                Side(settings, suite, ours, request.period_ms, request.out) as moving,
            ):
                return compare(
                    samples[suite.name], counted(still), counted(moving), request.seconds
                )

        results = dict(zip(names, process.in_threads(run, suites, process.cores()), strict=True))

    print("\n".join(describe(results)))
    progress.note(f"Each test's output is in {request.out}.")
    return not any(test.differs for tests in results.values() for test in tests)
