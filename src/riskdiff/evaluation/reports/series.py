"""Figures of series. With private data, none of them shows a real series."""

import math
from pathlib import Path

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from riskdiff.data.series import SeriesData
from riskdiff.evaluation.metrics.series import autocorrelation, through_gaps
from riskdiff.evaluation.reports.style import GENERATED, REAL, TRAINING, canvas, plain_text, save
from riskdiff.observation.batch import Batch
from riskdiff.series.codec import SeriesCodec

MAX_VARIABLES = 12
TRAJECTORIES = 5


@plain_text()
def series_figures(generated: Tensor, data: SeriesData, folder: Path) -> None:
    codec, splits = data.codec, data.splits
    real = splits.reference if splits.reference.rows else splits.train
    shown = None if data.private else real
    save(trajectories(generated, shown, codec), folder / "trajectories.png")
    save(autocorrelations(generated, real, codec), folder / "autocorrelation.png")
    save(readings(generated, real, codec), folder / "readings.png")
    if shown is not None:
        save(gp_band(shown, data), folder / "gp_band.png")


def gp_band(real: Batch, data: SeriesData) -> Figure:
    """The paper's Figure 1, for a series with a typical number of readings of every variable."""
    codec = data.codec
    read = ~real.gaps.unflatten(1, codec.layout.shape)
    present = read.any(2).sum(1)
    candidates = torch.where(present == present.max())[0]
    stay = real.take(candidates[read[candidates].sum((1, 2)).median(0).indices][None])
    x, risk = data.interpolator.impute(stay, data.exact_readings)
    band = torch.cat([x - 1.96 * risk, x, x + 1.96 * risk])
    low, mean, high = codec.in_units(band, rounded=False)
    values, times = _read_values(stay, codec)[0], codec.clock.times
    figure, panels = _panels(codec, "hour")
    for i, ax in enumerate(panels):
        ax.fill_between(times, low[i], high[i], color=TRAINING, alpha=0.2, lw=0, label="95% band")
        ax.plot(times, mean[i], color=TRAINING, lw=1, label="GP mean")
        ax.plot(times, values[i], "o", color="black", ms=2.5, label="readings")
    return _with_legend(figure)


def trajectories(generated: Tensor, real: Batch | None, codec: SeriesCodec) -> Figure:
    """A few generated series, beside real ones if there are any to show."""
    columns = {"generated": codec.in_units(generated[:TRAJECTORIES])}
    if real is not None:
        columns["real"] = _read_values(real.take(slice(TRAJECTORIES)), codec)
    names, times = codec.names[:MAX_VARIABLES], codec.clock.times
    figure, axes = canvas(len(names), len(columns), size=(4.6, 1.5))
    for i, row in enumerate(axes):
        row[0].set_ylabel(names[i])
        row[-1].sharey(row[0])
        for ax, (title, series) in zip(row, columns.items(), strict=True):
            for values in series[:, i]:
                read = ~np.isnan(values)
                ax.plot(times[read], values[read], marker="." * (title == "real"), lw=0.9, ms=4)
            ax.set(xlim=(0, codec.clock.hours), title=title * (i == 0))
    figure.supxlabel("hour", fontsize="medium")
    return figure


def autocorrelations(generated: Tensor, real: Batch, codec: SeriesCodec) -> Figure:
    made, read = (autocorrelation(series) for series in through_gaps(generated, real, codec.layout))
    lags = codec.clock.times[: made.shape[1]]
    figure, panels = _panels(codec, "lag (hours)")
    for i, ax in enumerate(panels):
        ax.plot(lags, read[i], "o-", color=REAL, ms=3, label="real")
        ax.plot(lags, made[i], "o-", color=GENERATED, ms=3, label="generated, at the same hours")
        ax.set_ylim(min(0, ax.get_ylim()[0]), 1.05)
    figure.supylabel("autocorrelation", fontsize="medium")
    return _with_legend(figure)


def readings(generated: Tensor, real: Batch, codec: SeriesCodec) -> Figure:
    """Each variable's histogram, over the cells that real series have."""
    count = min(len(generated), real.rows)
    read = _read_values(real.take(slice(count)), codec)
    made = codec.in_units(generated[:count])
    figure, panels = _panels(codec, "value")
    for i, ax in enumerate(panels):
        if (seen := ~np.isnan(read[:, i])).any():
            bins = _bins(read[:, i][seen], codec.scales[codec.names[i]].step).tolist()
            ax.hist(read[:, i][seen], bins, color=REAL, alpha=0.6, label="real")
            label = "generated, at the same hours"
            ax.hist(made[:, i][seen], bins, color=GENERATED, histtype="step", label=label)
        ax.set_yticks([])
    return _with_legend(figure)


def _bins(values: np.ndarray, precision: float) -> np.ndarray:
    """Return about 30 bins that each hold the same number of possible values."""
    low, high = np.quantile(values, [0.002, 0.995], method="nearest")
    width = max(1, round((high - low) / 30 / precision)) * precision
    return low - precision / 2 + width * np.arange((high - low) // width + 3)


def _read_values(rows: Batch, codec: SeriesCodec) -> np.ndarray:
    gaps = rows.gaps.unflatten(1, codec.layout.shape).numpy()
    return np.where(gaps, np.nan, codec.in_units(rows.x))


def _panels(codec: SeriesCodec, label: str) -> tuple[Figure, list[Axes]]:
    names = codec.names[:MAX_VARIABLES]
    figure, axes = canvas(math.ceil(len(names) / 3), min(3, len(names)), size=(3.3, 2.3))
    for ax, name in zip(axes.flat, names, strict=False):
        ax.set(title=name, xlabel=label)
    for ax in axes.flat[len(names) :]:
        ax.remove()
    return figure, list(axes.flat[: len(names)])


def _with_legend(figure: Figure) -> Figure:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=3)
    return figure
