# SPDX-License-Identifier: GPL-2.0-only
"""From the counts of files to Figure 10 and Table 2."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from adelie.defences.adelie.experiments import gadgets
from adelie.defences.adelie.gadgets.census import Census, Count, CrossCheck
from adelie.defences.adelie.gadgets.definitions import Category
from adelie.defences.adelie.sample import SampleModules
from adelie.figures.summary import summarize
from adelie.report.claims import read_claims
from adelie.report.plot import run_plot
from adelie.report.verdicts import find


def count(path):
    """A kernel has 3000 gadgets. A module has 100, or 120 and 1 when it is far."""
    far, module = path.parent.name == "kaslr", path.suffix == ".ko"
    total = 100 + 20 * far if module else 3000
    return Count(
        kind="module" if module else "kernel",
        code_bytes=1,
        gadgets=total,
        places=total,
        classes={"stack": total - 10, "logic": 10},
        fixed_bytes=far and module,
        fixed_classes={"stack": int(far and module)},
        category=(module and (Category.LACKING if path.stem == "e" else Category.CLEAN)) or None,
        cross_check=CrossCheck(ropgadget=1, comparable=100, confirmed=99),
    )


@pytest.fixture(autouse=True)
def kernels(bed, monkeypatch):
    for kernel, modules in {"vanilla": "abcde", "kaslr": "abcdez"}.items():
        Path(kernel).mkdir()
        for name in modules:
            Path(kernel, f"{name}.ko").touch()
    bed.built = lambda name: SimpleNamespace(folder=Path(name), recipe=name)

    def take_census(paths, cross_check):
        bed.work_for_a_second()
        return Census({path: count(path) for path in paths})

    monkeypatch.setattr(gadgets, "take_census", take_census)


def verdicts(run):
    found = (find(c, summarize(run)) for c in read_claims() if c.experiment == "GADGETS")
    return {finding.claim.id: str(finding.verdict) for finding in found}


def test_the_guests_own_modules_give_the_figures_but_say_nothing_of_a_distribution(
    run_bench, capsys
):
    run = run_bench("GADGETS")
    vanilla, far = (sample.values for sample in run.samples)
    assert (vanilla["modules"], vanilla["in_modules"], far["in_modules"]) == (5, 500, 605)
    assert (far["fixed_share"], far["every_kind"], far["confirmed"]) == pytest.approx(
        (100 / 121, 80, 99)
    )
    assert verdicts(run) == {
        "immovable-gadgets": "holds",
        "more-gadgets": "holds",
        "kernel-gadgets": "not tested",
        "module-categories": "not tested",
    }

    run_plot(None, None)
    table = " ".join(capsys.readouterr().out.split())
    assert "side effects 0 0 Lacks a kind 1 1 Number of modules 5 5" in table
    assert {path.name for path in Path("plots").glob("*.png")} == {"fig10.png", "table2.png"}
    assert (
        'GADGETS,wall,rest,"modules, immovable part",stack,5.0'
        in Path("plots/parts.csv").read_text()
    )


def test_a_sample_stands_for_its_whole_distribution(run_bench, monkeypatch):
    monkeypatch.setattr(gadgets, "debian_kernel", lambda: Path("vmlinuz"))
    monkeypatch.setattr(gadgets, "sample_bytes", lambda size: 0)
    monkeypatch.setattr(
        gadgets, "build_census_sample", lambda like, size, seed: SampleModules(Path(like), 34)
    )
    run = run_bench("GADGETS", census_sample=5)
    assert run.samples[0].values["kernel_share"] == pytest.approx(15)
    assert set(verdicts(run).values()) == {"holds"}
