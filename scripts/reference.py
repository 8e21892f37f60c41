# SPDX-License-Identifier: GPL-2.0-only
"""Make what the project shows of artifact/reference/: its figures, and the docs' numbers."""

import re
import shutil
import tempfile
from pathlib import Path
from statistics import median

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from adelie.core.paths import data_root
from adelie.figures.projection import summarize_with_model
from adelie.figures.summary import Cell, Summary
from adelie.report.claims import read_claims
from adelie.report.page import rerun_options, rerun_times, shown
from adelie.report.plot import run_plot
from adelie.report.verdicts import find
from adelie.results import store
from adelie.results.schema import Clock, Value

ROOT = data_root()
RUN = ROOT / "artifact/reference"
KEPT = ("*.png", "claims.csv", "summary.csv")
"""Of what `adelie plot` writes. The rest is large, and repeats these or the run."""

_BLOCKS = {"README.md": "headlines", "artifact/README.md": "verdicts"}


class Measured:
    """One experiment by one clock, as a template reads it."""

    def __init__(self, summary: Summary) -> None:
        self._summary = summary

    def cell(self, variant: str, **point: Value) -> Cell:
        cells = (cell for cell in self._summary.cells if cell.variant.name == variant)
        (found,) = (cell for cell in cells if point.items() <= cell.point.items())
        return found

    def mean(self, variant: str, metric: str, **point: Value) -> float:
        return self.cell(variant, **point).means[metric].value

    def median(self, variant: str, metric: str) -> float:
        return median(self.cell(variant).values[metric])

    def change(self, variant: str, metric: str, **point: Value) -> float:
        return self.cell(variant, **point).comparisons[metric].value

    def interval(self, variant: str, metric: str, **point: Value) -> str:
        found = self.cell(variant, **point).comparisons[metric]
        return "{:.2f} ({:.2f} to {:.2f})".format(found.value, *found.bounds)

    def percent(self, variant: str, metric: str, decimals: int = 1, **point: Value) -> str:
        """A range of the model's, as a change in % or in points."""
        ends = self.cell(variant, **point).comparisons[metric].bounds
        changes = (end if metric == "cpu" else 100 * (end - 1) for end in ends)
        shown = (f"{change:+z.{decimals}f}".replace("-", "−") for change in changes)  # noqa: RUF001
        return " to ".join(dict.fromkeys(shown))

    def target(self, variant: str, metric: str, **point: Value) -> str:
        cell = self.cell(variant, **point)
        (targets,) = (m.targets for m in self._summary.series.metrics if m.name == metric)
        return "".join(f"{t.at_most:,g}" for t in targets if t.covers(cell.variant, cell.point))


class Reference:
    def __init__(self) -> None:
        self._run = store.load(RUN)
        self._summaries = summarize_with_model(self._run)

    def _series(self, experiment: str, clock: Clock) -> Measured:
        key = experiment, clock
        (found,) = (s for s in self._summaries if (s.plan.name, s.series.clock) == key)
        return Measured(found)

    def _sources(self) -> dict[tuple[str, ...], list[str]]:
        """The experiments, by what they were measured with: the size, commit and processor."""
        sources: dict[tuple[str, ...], list[str]] = {}
        for plan in sorted(self._run.plans, key=lambda plan: plan.name):
            boots = (
                self._run.boots[s.boot] for s in self._run.samples if s.experiment == plan.name
            )
            for source in sorted({(boot.commit, boot.host_cpu) for boot in boots}):
                sources.setdefault((self._run.size_of(plan), *source), []).append(plan.name)
        return dict(sorted(sources.items()))

    def _render(self, name: str) -> str:
        environment = Environment(
            loader=FileSystemLoader(ROOT / "docs/templates"),
            undefined=StrictUndefined,
            trim_blocks=True,
            keep_trailing_newline=True,
        )
        environment.filters["n"] = lambda value, decimals=0: f"{value:,.{decimals}f}"
        environment.filters["added"] = lambda ratio: f"{100 * (ratio - 1):.1f}"
        return environment.get_template(f"{name}.md.j2").render(
            series=self._series,
            sources=self._sources(),
            shown=shown,
            findings=[find(claim, self._summaries) for claim in read_claims()],
            times=rerun_times(self._run),
            options=rerun_options(self._run),
        )

    def pages(self) -> dict[Path, str]:
        """What each file that holds its numbers should say."""
        pages = {ROOT / "docs/measurements.md": self._render("measurements")}
        for file, name in _BLOCKS.items():
            block = re.compile(rf"(?<=<!-- {name} -->\n).*(?=<!-- /{name} -->)", re.DOTALL)
            before, after = block.split((ROOT / file).read_text(encoding="utf-8"))
            pages[ROOT / file] = before + self._render(name) + after
        return pages


def main() -> None:
    for path, text in Reference().pages().items():
        path.write_text(text, encoding="utf-8")
    kept = ROOT / "plots/reference"
    with tempfile.TemporaryDirectory() as scratch:
        run_plot(RUN, Path(scratch))
        shutil.rmtree(kept)
        kept.mkdir()
        for file in (file for glob in KEPT for file in Path(scratch).glob(glob)):
            shutil.copy(file, kept)


if __name__ == "__main__":
    main()
