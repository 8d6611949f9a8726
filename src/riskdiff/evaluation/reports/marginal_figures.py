"""Each column's distribution among samples and among real rows."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from riskdiff.evaluation.metrics.space import as_floats, measured
from riskdiff.evaluation.reports.style import GENERATED, REAL, TRAINING, canvas

MAX_PANELS = 24
MAX_BARS = 8
BINS = 30
ENOUGH_EXACT = 50


def marginals(made: pd.DataFrame, real: pd.DataFrame, exact: pd.DataFrame | None = None) -> Figure:
    """Draw the first columns of `real`. `exact` is the same table without its noisy cells."""
    names, numbers = real.columns[:MAX_PANELS], measured(real)
    columns = min(len(names), 3 if len(names) <= 9 else 4)
    figure, axes = canvas(math.ceil(len(names) / columns), columns, size=(2.6, 1.9))
    for panel, name in zip(axes.flat, names, strict=False):
        panel.set(title=short(name, 32), yticks=[])
        panel.spines["left"].set_visible(False)
        cells = [table[name].dropna() for table in (made, real, real if exact is None else exact)]
        if len(cells[0]) and len(cells[1]):
            (_draw_histograms if name in numbers else _draw_levels)(panel, *cells)
    for panel in axes.flat[len(names) :]:
        panel.set_axis_off()
    entries = {p.get_label(): p for panel in axes.flat for p in (*panel.containers, *panel.patches)}
    labels = [label for label in ("data", "exact cells", "samples") if label in entries]
    figure.legend([entries[label] for label in labels], labels, loc="outside upper left", ncols=3)
    return figure


def short(name: object, length: int) -> str:
    text = str(name)
    return text if len(text) <= length else f"{text[: length - 1]}…"


def _draw_levels(panel: Axes, made: pd.Series, real: pd.Series, _: pd.Series) -> None:
    top = real.value_counts(normalize=True).head(MAX_BARS)
    shares = made.value_counts(normalize=True).reindex(top.index, fill_value=0)
    places, names = np.arange(len(top)), [short(level, 14) for level in top.index]
    panel.bar(places - 0.2, top, 0.4, color=REAL, label="data")
    panel.bar(places + 0.2, shares, 0.4, color=GENERATED, label="samples")
    rotation, align = (25, "right") if sum(map(len, names)) > 24 else (0, "center")
    panel.set_xticks(places, names, size=7.5, rotation=rotation, ha=align)


def _draw_histograms(panel: Axes, *columns: pd.Series) -> None:
    made, real, exact = map(as_floats, columns)
    low, high = np.quantile(np.concatenate([made, real]), [0.005, 0.995], method="nearest")
    sizes = abs(made[made != 0])
    if len(sizes) and np.quantile(sizes, 0.99) > 25 * np.median(sizes) and low < high:
        pivot = np.quantile(sizes, 0.25)
        start, stop = np.arcsinh([low / pivot, high / pivot])
        edges = pivot * np.sinh(np.linspace(start, stop, BINS + 1))
        edges[[0, -1]] = low, high
        panel.set_xscale("asinh", linear_width=pivot)
        ticks = [float(f"{edge:.1g}") for edge in edges[2::8]]
        panel.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        panel.minorticks_off()
    else:
        # Bins of whole steps, or some would hold one more possible value than the others.
        step = np.diff(np.unique(made)).min(initial=(high - low) / 4 or abs(low) or 1.0)
        width = max(1, math.ceil((high - low) / BINS / step)) * step
        start = made.min() - step / 2 + width * ((low - made.min() + step / 2) // width)
        edges = start + width * np.arange((high - start) // width + 2)
        panel.locator_params(axis="x", nbins=4, integer=bool(step >= 1))

    def shares(column: np.ndarray) -> np.ndarray:
        return np.histogram(column, edges)[0] / len(column)

    panel.stairs(shares(real), edges, fill=True, color=REAL, alpha=0.5, label="data")
    if ENOUGH_EXACT <= len(exact) < 0.95 * len(real):
        panel.stairs(shares(exact), edges, color=TRAINING, label="exact cells")
    panel.stairs(shares(made), edges, color=GENERATED, linewidth=1.4, label="samples")
    if pd.api.types.is_datetime64_any_dtype(columns[1]):
        days = np.array([low, high]).astype("datetime64[ms]")
        panel.set_xticks([low, high], np.datetime_as_string(days, "D").tolist())
