# SPDX-License-Identifier: GPL-2.0-only
import csv
import os
import subprocess
from pathlib import Path

import pytest

from adelie.core.errors import AdelieError
from adelie.core.paths import data_dir
from adelie.figures.grid import build_figure
from adelie.figures.layouts import BARS
from adelie.figures.summary import summarize
from adelie.figures.text import describe, describe_series
from adelie.report.plot import run_plot
from adelie.results import store


def rows(name):
    with Path("plots", name).open(newline="") as file:
        return list(csv.DictReader(file))


def test_plot_ends_with_the_table_and_both_figures(run_bench, capsys):
    run = run_bench()
    run_plot(None, None)
    output = capsys.readouterr().out
    assert "wrapped call (Adelie, with stacks): 25.0. Target: at most 40, met." in output
    assert "emulated" in output
    assert output.splitlines()[-3:] == [
        "ApacheBench: plots/fig8.pdf, plots/fig8.png",
        "Null ioctl: plots/fig9.pdf, plots/fig9.png",
        "Report: plots/report.html, plots/claims.csv",
    ]
    for name in ("fig8", "fig9"):
        assert Path(f"plots/{name}.pdf").read_bytes().startswith(b"%PDF")
        assert Path(f"plots/{name}.png").read_bytes().startswith(b"\x89PNG")
    assert len(rows("samples.csv")) == sum(len(sample.values) for sample in run.samples)


@pytest.mark.parametrize(("exact", "verdict"), [(False, "inconclusive"), (True, "met")])
def test_one_repeat_meets_a_target_only_if_it_is_exact(run_bench, exact, verdict):
    run = run_bench("IOCTL")
    run.samples = [sample for sample in run.samples if sample.repeat == 1]
    for series in run.plans[0].series:
        series.exact = exact
    lines = list(describe(run, summarize(run)))
    assert any(line.endswith(f"25.0. Target: at most 40, {verdict}.") for line in lines)


def test_a_wide_table_goes_on_below():
    run = store.load(data_dir("artifact") / "reference")
    for summary in (summary for summary in summarize(run) if summary.plan.name == "SPLIT"):
        lines = list(describe_series(summary))
        assert max(map(len, lines)) <= 132
        assert all(metric.label in "".join(lines) for metric in summary.series.metrics)
        intervals = sum(len(cell.comparisons) for cell in summary.cells)
        only_means = summary.series.clock == "events"
        assert "".join(lines).count("[") == (0 if only_means else intervals)


def test_the_cost_of_a_move_leaves_out_the_idle_system(run_bench, capsys):
    (summary,) = summarize(run_bench("MOVE"))
    found = {c.point["modules"]: [mean.value for mean in c.means.values()] for c in summary.cells}
    assert found[1] == [10000, 1, 1]
    assert found[100] == pytest.approx([1090, 0.109, 1])

    run_plot(None, None)
    assert "Modules e1000): 10,000. Target: at most 8,000, missed." in capsys.readouterr().out


def test_each_variant_has_a_row_with_its_value_and_target(run_bench):
    run = run_bench("IOCTL")
    timed, _, counted = next(BARS.figures(run, summarize(run)))[1].axes
    assert timed.get_yticklabels()[-1].get_text() == "Adelie, 5 ms; achieved 5.00 ms"
    labels = [label.get_text() for label in counted.get_yticklabels()]
    values = dict(zip(labels, (text.get_text() for text in counted.texts), strict=True))
    assert values["Vanilla"] == "300"
    assert values["Adelie, at rest"] == "325"
    assert values[labels[-1]] == "325 (+25.0; target +40.0)"


def test_a_target_is_not_met_by_a_module_that_moved_too_seldom(run_bench, bed):
    bed.move_share = 0.5
    run = run_bench("IOCTL")
    lines = list(describe(run, summarize(run)))
    assert any(line.endswith("stacks): 25.0. Target: at most 40, inconclusive.") for line in lines)


def test_the_interval_of_a_positive_quantity_ends_at_zero(run_bench):
    run = run_bench("APACHE")
    for sample in run.samples:
        sample.values["throughput"] = 100.0**sample.repeat
    assert summarize(run)[0].cells[0].means["throughput"].interval == (
        0,
        pytest.approx(67946, abs=1),
    )


def test_the_legend_fits_the_figure(run_bench):
    run = run_bench("APACHE", periods_ms=[200, 20, 5, 1], concurrency=[1, 8])
    summaries = summarize(run)
    for cell in summaries[0].cells[:6]:
        object.__setattr__(cell, "achieved_period_ms", cell.achieved_period_ms and 123.4)
    figure = build_figure(run, summaries)
    figure.draw_without_rendering()
    assert figure.legends[0].get_window_extent().width < figure.bbox.width


@pytest.mark.parametrize("speed", [1.0, 0.9])
def test_a_slowdown_is_significant_and_its_absence_is_not(run_bench, bed, speed):
    bed.kaslr_speed = speed
    (summary,) = summarize(run_bench("APACHE", repeats=5))
    for cell in summary.cells[1:]:
        assert cell.comparisons["throughput"].value == pytest.approx(speed, abs=0.02)
        assert cell.comparisons["throughput"].excludes(1) == (speed != 1)


@pytest.mark.parametrize(("share", "period", "saturated"), [(0.8, 6.25, 0), (0.5, 10, 2)])
def test_the_achieved_period_and_saturation(run_bench, bed, share, period, saturated):
    bed.move_share = share
    run = run_bench("APACHE")
    summaries = summarize(run)
    cell = summaries[0].cells[-1]
    assert (cell.achieved_period_ms, cell.saturated) == (period, saturated)

    figure = build_figure(run, summaries)
    assert f"achieved {period:g}" in figure.legends[0].get_texts()[-1].get_text()
    assert figure.legends[0].get_title().get_text() == "ApacheBench (emulated)"
    bars = figure.axes[0].patches
    assert [bar.get_height() for bar in bars] == [
        cell.means["throughput"].value for cell in summaries[0].cells
    ]
    assert [bool(bar.get_hatch()) for bar in bars] == [False, False, bool(saturated)]


def test_a_partial_run_is_drawn_and_labelled(run_bench, capsys):
    run = run_bench("APACHE", file_sizes=[512, 8192])
    run.samples = [sample for sample in run.samples if sample.variant == "rest"][:1]
    run.plans[0].title = "$\\nonsense$ [bold]"
    store.save(Path(), run)
    run_plot(Path("run.json"), Path("other place"))
    output = capsys.readouterr().out
    assert "Partial: 1 of 12 samples" in output
    assert "$\\nonsense$ [bold]: emulated" in output
    assert Path("other place/fig8.png").exists()


@pytest.mark.usefixtures("no_drawing")
def test_text_stays_text_and_numbers_stay_numbers(run_bench):
    run = run_bench("APACHE")
    run.samples[0].values, run.samples[0].error = {}, '=1+1,"x"\nmore'
    run.samples[-2].values["cpu"] = run.samples[-3].values["cpu"] = 40
    store.save(Path(), run)
    run_plot(Path(), None)
    failed = rows("samples.csv")[0]
    assert (failed["error"], failed["value"]) == ('\'=1+1,"x"\nmore', "")
    differences = {row["comparison"] for row in rows("summary.csv") if row["metric"] == "cpu"}
    assert differences == {"", "-10.0"}


@pytest.mark.usefixtures("no_drawing")
def test_the_latest_run_is_the_default(run_bench):
    run_bench("APACHE")
    run_bench("IOCTL")
    run_plot(None, None)
    assert {row["experiment"] for row in rows("summary.csv")} == {"IOCTL"}


def test_a_reader_that_leaves_after_the_table_loses_no_figure(run_bench, adelie_command):
    run_bench("APACHE")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    environment = os.environ | {"PYTHONUNBUFFERED": "1"}
    with subprocess.Popen([*adelie_command, "plot"], env=environment, **pipes) as child:
        assert child.stdout.readline().startswith("Run of")
        child.stdout.close()
        assert "Cannot write" not in child.stderr.read()
    assert Path("plots/report.html").exists()


def test_nothing_to_draw_and_nowhere_to_write(run_bench):
    with pytest.raises(AdelieError, match="There are no results in"):
        run_plot(None, None)

    run = run_bench("APACHE")
    Path("file").touch()
    with pytest.raises(AdelieError, match="Cannot write to file"):
        run_plot(None, Path("file"))

    run.samples.clear()
    store.save(Path(), run)
    with pytest.raises(AdelieError, match="no finished sample"):
        run_plot(Path(), None)
