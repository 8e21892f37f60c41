# SPDX-License-Identifier: GPL-2.0-only
"""Make what the project shows of artifact/reference/: its figures, and the docs' numbers."""

import re
import shutil
import tempfile
from functools import cached_property
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from adelie.core.paths import data_root
from adelie.figures.summary import Cell, Summary, summarize
from adelie.report.plot import run_plot
from adelie.results import store
from adelie.results.schema import Clock, Value

ROOT = data_root()
RUNS = ROOT / "artifact/reference"
KEPT = ("*.png", "claims.csv", "summary.csv")
"""Of what `adelie plot` writes. The rest is large, and repeats these or the run."""

_README_BLOCK = re.compile(r"(?<=<!-- headlines -->\n).*(?=<!-- /headlines -->)", re.DOTALL)


def run_folders() -> list[Path]:
    return sorted(file.parent for file in RUNS.rglob(store.RUN_FILE))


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

    def change(self, variant: str, metric: str, **point: Value) -> float:
        return self.cell(variant, **point).comparisons[metric].value

    def interval(self, variant: str, metric: str, **point: Value) -> str:
        found = self.cell(variant, **point).comparisons[metric]
        return "{:.2f} ({:.2f} to {:.2f})".format(found.value, *found.bounds)

    def target(self, variant: str, metric: str, **point: Value) -> str:
        cell = self.cell(variant, **point)
        (targets,) = (m.targets for m in self._summary.series.metrics if m.name == metric)
        return "".join(f"{t.at_most:,g}" for t in targets if t.covers(cell.variant, cell.point))


class Reference:
    @cached_property
    def _summaries(self) -> list[Summary]:
        return [each for folder in run_folders() for each in summarize(store.load(folder))]

    def _series(self, experiment: str, clock: Clock) -> Measured:
        key = experiment, clock
        (found,) = (s for s in self._summaries if (s.plan.name, s.series.clock) == key)
        return Measured(found)

    def _render(self, name: str) -> str:
        environment = Environment(
            loader=FileSystemLoader(ROOT / "docs/templates"),
            undefined=StrictUndefined,
            trim_blocks=True,
            keep_trailing_newline=True,
        )
        environment.filters["n"] = lambda value, decimals=0: f"{value:,.{decimals}f}"
        environment.filters["added"] = lambda ratio: f"{100 * (ratio - 1):.1f}"
        return environment.get_template(f"{name}.md.j2").render(series=self._series)

    def pages(self) -> dict[Path, str]:
        """What each file that holds its numbers should say."""
        readme, headlines = ROOT / "README.md", self._render("headlines")
        before, after = _README_BLOCK.split(readme.read_text(encoding="utf-8"))
        return {
            readme: before + headlines + after,
            ROOT / "docs/measurements.md": self._render("measurements"),
        }


def main() -> None:
    for path, text in Reference().pages().items():
        path.write_text(text, encoding="utf-8")
    shown = ROOT / "plots/reference"
    with tempfile.TemporaryDirectory() as scratch:
        for folder in run_folders():
            run_plot(folder, Path(scratch) / folder.relative_to(RUNS))
        shutil.rmtree(shown)
        for file in (file for glob in KEPT for file in Path(scratch).rglob(glob)):
            (target := shown / file.relative_to(scratch)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, target)


if __name__ == "__main__":
    main()
