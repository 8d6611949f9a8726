"""Figures of what runs over time. With private data, none of them shows a real series."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from riskdiff.columns.schema import Name
from riskdiff.data.datamodule import RiskData
from riskdiff.evaluation.metrics.dynamics import MAX_SERIES, autocorrelation, through_gaps
from riskdiff.evaluation.metrics.whole_records import (
    Outcome,
    gap_metrics,
    lengths,
    on_grid,
    outcome_auroc,
)
from riskdiff.evaluation.reports.marginal_figures import marginals
from riskdiff.evaluation.reports.style import GENERATED, REAL, TRAINING, canvas, plain_text, save
from riskdiff.observation.batch import Batch

MAX_VARIABLES = 12
TRAJECTORIES = 5


@plain_text()
def series_figures(
    generated: Tensor, data: RiskData, folder: Path, measured: Batch | None = None
) -> None:
    real = data.splits.reference.take(slice(min(len(generated), MAX_SERIES)))
    shown = None if data.private else real
    save(trajectories(generated, shown, data), folder / "trajectories.png")
    save(autocorrelations(generated, real, data), folder / "autocorrelation.png")
    tables = (
        pd.DataFrame({name: values.ravel() for name, values in data.courses(rows).items()})
        for rows in (Batch(generated[: real.rows], real.risk), real)
    )
    save(marginals(next(tables), next(tables)), folder / "readings.png")
    if shown is not None:
        save(gp_band(shown, data), folder / "gp_band.png")
    if measured is not None:
        save(gap_pattern(measured, data.splits.reference, data), folder / "gaps.png")


def record_scores(
    complete: Tensor, measured: Batch | None, train: Batch | None, real: Batch, data: RiskData
) -> dict[str, float]:
    """Score the gaps and the outcome. Without `train`, the floor is cross-validated on `real`."""
    codec: Any = data.splits.codec
    scores = {} if measured is None else gap_metrics(measured, real, codec.layout)
    if data.outcome is not None:
        cell = codec.spans[data.outcome].start
        known = real.x[~real.gaps[:, cell], cell]
        outcome = Outcome(cell, known.mode().values.item() if len(known) else 0.0)
        if measured is None:
            gaps = (train or real).risk
            measured = Batch(complete, gaps[torch.arange(len(complete)) % len(gaps)])
        for name, learn in (("outcome_auroc", measured), ("floor_outcome_auroc", train)):
            scores[name] = outcome_auroc(learn, real, codec.layout, outcome)
    return {name: score for name, score in scores.items() if not math.isnan(score)}


def gap_pattern(measured: Batch, real: Batch, data: RiskData) -> Figure:
    """How often each signal is read, when there are readings, and how long the records last."""
    figure, ((often, when, ends),) = canvas(1, 3, size=(3.3, 2.7))
    sets = {
        label: (colour, ~np.ma.getmaskarray(on_grid(rows, data.splits.codec.layout)))
        for label, colour, rows in (("real", REAL, real), ("generated", GENERATED, measured))
    }
    counts = [seen.sum(axis=2).mean(axis=0) for _, seen in sets.values()]
    often.plot(*counts, "o", color=GENERATED, ms=3.5)
    often.axline((0, 0), (1, 1), color=REAL, lw=0.8)
    often.set(title="Readings of each signal", xlabel="in a real record", ylabel="in a sample")
    for label, (colour, seen) in sets.items():
        going = (lengths(seen)[:, None] > np.arange(seen.shape[2])).mean(axis=0)
        when.plot(data.step_times, seen.sum(axis=1).mean(axis=0), color=colour, label=label)
        ends.plot(data.step_times, going, color=colour, label=label)
    when.set(title="Readings in a step", xlabel=data.step_unit, ylim=(0, None))
    ends.set(title="Records not yet ended", xlabel=data.step_unit, ylim=(0, 1.03))
    ends.legend(loc="lower left")
    return figure


def gp_band(real: Batch, data: RiskData) -> Figure:
    """The paper's Figure 1, for a series with a typical number of readings of every variable."""
    read = torch.from_numpy(~np.ma.getmaskarray(on_grid(real, data.splits.codec.layout)))
    present = read.any(2).sum(1)
    candidates = torch.where(present == present.max())[0]
    stay = real.take(candidates[read[candidates].sum((1, 2)).median(0).indices][None])
    x, risk = data.impute(stay)
    bands = data.courses(Batch.exact(torch.cat([x - 1.96 * risk, x, x + 1.96 * risk])), False)
    readings = data.courses(stay)
    figure, panels = _panels(readings, data.step_unit)
    for name, ax in panels.items():
        low, mean, high = bands[name]
        ax.fill_between(
            data.step_times, low, high, color=TRAINING, alpha=0.2, lw=0, label="95% band"
        )
        ax.plot(data.step_times, mean, color=TRAINING, lw=1, label="GP mean")
        ax.plot(data.step_times, readings[name][0], "o", color="black", ms=2.5, label="readings")
    return _with_legend(figure)


def trajectories(generated: Tensor, real: Batch | None, data: RiskData) -> Figure:
    """A few generated series, beside real ones if there are any to show."""
    columns = {"generated": data.courses(Batch.exact(generated[:TRAJECTORIES]))}
    if real is not None:
        columns["real"] = data.courses(real.take(slice(TRAJECTORIES)))
    names = list(columns["generated"])[:MAX_VARIABLES]
    figure, axes = canvas(len(names), len(columns), size=(4.6, 1.5))
    for name, row in zip(names, axes, strict=True):
        row[0].set_ylabel(name)
        row[-1].sharey(row[0])
        for ax, (title, series) in zip(row, columns.items(), strict=True):
            for values in series[name]:
                read, marker = ~np.isnan(values), "." * (title == "real")
                ax.plot(data.step_times[read], values[read], marker=marker, lw=0.9, ms=4)
            ax.set(
                xlim=(data.step_times[0], data.step_times[-1] or 1),
                title=title * (name == names[0]),
            )
    figure.supxlabel(data.step_unit, fontsize="medium")
    return figure


def autocorrelations(generated: Tensor, real: Batch, data: RiskData) -> Figure:
    made, read = map(autocorrelation, through_gaps(generated, real, data.splits.codec.layout))
    lags = data.step_times[: made.shape[1]] - data.step_times[0]
    figure, panels = _panels(data.courses(real.take(slice(1))), f"lag ({data.step_unit})")
    for i, ax in enumerate(panels.values()):
        ax.plot(lags, read[i], "o-", color=REAL, ms=3, label="real")
        ax.plot(lags, made[i], "o-", color=GENERATED, ms=3, label="generated, at the same steps")
        ax.set_ylim(min(0, ax.get_ylim()[0]), 1.05)
    figure.supylabel("autocorrelation", fontsize="medium")
    return _with_legend(figure)


def _panels(variables: Iterable[Name], label: str) -> tuple[Figure, dict[Name, Axes]]:
    names = list(variables)[:MAX_VARIABLES]
    figure, axes = canvas(math.ceil(len(names) / 3), min(3, len(names)), size=(3.3, 2.3))
    for ax, name in zip(axes.flat, names, strict=False):
        ax.set(title=name, xlabel=label)
    for ax in axes.flat[len(names) :]:
        ax.remove()
    return figure, dict(zip(names, axes.flat, strict=False))


def _with_legend(figure: Figure) -> Figure:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=3)
    return figure
