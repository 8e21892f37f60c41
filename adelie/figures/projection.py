# SPDX-License-Identifier: GPL-2.0-only
"""The model's estimates, as summaries by the clock `model`.

Each is a range: from the lowest to the highest end of its interval, over the corners of the prices.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from statistics import fmean

from adelie.figures.summary import Cell, Summary, summarize
from adelie.model import prices, workload
from adelie.model.prices import Prices
from adelie.model.server import Counted, Server, randomizer_percent
from adelie.results import statistics
from adelie.results.schema import Axis, Breakdown, Metric, Model, Run
from adelie.results.statistics import PAIRED, Estimate

CLIENTS = "clients"
METRICS = [
    Metric(name="throughput", label="Throughput", unit="requests/s", compare="ratio"),
    Metric(name="cpu", label="Server CPU use", unit="%", compare="difference"),
    Metric(name="cost", label="CPU time of a request", unit="µs", compare="ratio"),
]
_RANDOMIZER = Metric(name="randomizer", label="Modelled", unit="% of one CPU", compare="ratio")


def _envelope(estimates: Iterable[Estimate]) -> Estimate:
    found = list(estimates)
    low, high = min(e.bounds[0] for e in found), max(e.bounds[1] for e in found)
    return Estimate((low + high) / 2, (low, high), found[0].count)


def _estimated(cell: Cell, name: str, corners: Sequence[Prices], of: Callable[..., float]) -> Cell:
    """One value for each of the cell's values of `name`."""
    each = (statistics.mean([of(p, v) for v in cell.values[name]], floor=0) for p in corners)
    mean = _envelope(each)
    return replace(cell, values={}, means={name: mean}, pairs={}, comparisons={}, breakdown={})


def _repeats(cell: Cell, model: Model) -> list[tuple[Counted, Counted]]:
    """Each repeat's values, with the baseline's."""
    pairs = cell.pairs
    if not cell.variant.baseline:
        pairs = {name: list(zip(v, v, strict=True)) for name, v in cell.values.items()}
    wrapped = model.calls * cell.variant.movable
    switching = bool(cell.variant.period_ms and cell.variant.stacks)
    known: Counted = {"wrapped": wrapped, "switches": wrapped * switching}
    if cell.variant.retpolines is False:  # Then a stub is an ordinary jump.
        pairs = {name: each for name, each in pairs.items() if name != "stubs"}
    return [
        (
            {**known, **{name: ours for name, (ours, _) in zip(pairs, row, strict=True)}},
            {name: theirs for name, (_, theirs) in zip(pairs, row, strict=True)},
        )
        for row in zip(*pairs.values(), strict=True)
    ]


def _parts(servers: Sequence[Sequence[Server]]) -> Breakdown:
    """At the cheapest corner and at the dearest."""
    means = [
        {name: fmean(server.parts()[name] for server in repeats) for name in repeats[0].parts()}
        for repeats in servers
    ]
    means.sort(key=lambda parts: sum(parts.values()))
    return {"low": means[0], "high": means[-1]}


def _served(cell: Cell, model: Model, corners: Sequence[Prices]) -> Iterator[Cell]:
    if not (repeats := _repeats(cell, model)):
        return
    period = cell.variant.period_ms
    ours = [[Server(model, p, own, base, period) for own, base in repeats] for p in corners]
    theirs = [[Server(model, p, base, base, None) for _, base in repeats] for p in corners]
    for clients in model.clients:
        loaded = [
            [(a.under_load(clients), b.under_load(clients)) for a, b in zip(*sides, strict=True)]
            for sides in zip(ours, theirs, strict=True)
        ]
        means, comparisons = {}, {}
        for metric in METRICS:
            pairs = [[(a[metric.name], b[metric.name]) for a, b in corner] for corner in loaded]
            means[metric.name] = _envelope(
                statistics.mean([value for value, _ in corner], floor=0) for corner in pairs
            )
            if cell.variant.baseline:
                comparisons[metric.name] = _envelope(map(PAIRED[metric.compare], pairs))
        yield replace(
            cell,
            point=cell.point | ({CLIENTS: clients} if model.clients[1:] else {}),
            repeats=len(repeats),
            values={},
            means=means,
            pairs={},
            comparisons=comparisons,
            achieved_period_ms=None,
            saturated=0,
            breakdown=_parts(ours) if cell.variant.baseline else {},
        )


def _randomizer(cell: Cell, model: Model, corners: Sequence[Prices]) -> Cell:
    def percent(at: Prices, counted: float) -> float:
        return randomizer_percent(model, at, counted, cell.variant.period_ms or 1)

    return _estimated(cell, _RANDOMIZER.name, corners, percent)


def _as_model(summary: Summary, metrics: list[Metric], cells: list[Cell]) -> Summary:
    changes = {"clock": "model", "metrics": metrics, "exact": False}
    series = summary.series.model_copy(update=changes)
    return replace(summary, series=series, cells=cells)


def project(counted: Summary, model: Model, corners: Sequence[Prices]) -> Summary:
    if model.counts == "randomizer":
        # A guest that could not keep up has counted fewer rounds than the period asks for.
        cells = [_randomizer(cell, model, corners) for cell in counted.cells if not cell.saturated]
        return _as_model(counted, [_RANDOMIZER], cells)
    cells = [each for cell in counted.cells for each in _served(cell, model, corners)]
    axes = counted.plan.axes.copy()
    if model.clients[1:]:
        axes.append(Axis(name=CLIENTS, label="Clients", values=[*model.clients]))
    plan = counted.plan.model_copy(update={"axes": axes, "model": model})
    order = plan.points()
    cells.sort(key=lambda cell: order.index(cell.point))
    return _as_model(replace(counted, plan=plan), METRICS, cells)


def _predict(measured: Summary, corners: Sequence[Prices]) -> Summary:
    def predicted(cell: Cell) -> Cell:
        def added(at: Prices, flushes: float) -> float:
            return workload.added_ns(at, measured.plan, cell.point, flushes)

        found = _estimated(cell, "flushes", corners, added)
        return replace(found, means={"added": found.means["flushes"]})

    metrics = [metric for metric in measured.series.metrics if metric.name == "added"]
    return _as_model(measured, metrics, [predicted(cell) for cell in measured.cells])


def summarize_with_model(run: Run) -> list[Summary]:
    """Those of `summarize`, each followed by what the model makes of it."""
    stored, corners = summarize(run), prices.corners(run)
    if not corners:
        return stored
    host = next(summary.boot for summary in stored if summary.plan.name == prices.EXPERIMENT)
    summaries = []
    for summary in stored:
        summaries.append(summary)
        if summary.plan.name == workload.EXPERIMENT:
            summaries.append(replace(_predict(summary, corners), boot=host))
        elif model := summary.plan.model_of(summary.series):
            summaries.append(replace(project(summary, model, corners), boot=host))
    return [summary for summary in summaries if summary.cells]
