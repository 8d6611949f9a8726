"""Figures of the population, with bands from the ensemble, over what was measured."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter
from scipy.ndimage import gaussian_filter1d

from riskdiff.columns.schema import Name
from riskdiff.evaluation.reports.marginal_figures import short
from riskdiff.evaluation.reports.style import GENERATED, REAL, canvas
from riskdiff.inference.regression import SCATTER, Regression

COLOURS = (GENERATED, "#d1600a", "#1a7f37", "#8250df", "#bf3989", "#7d4e00")
"""With more groups than these, a figure shows them all together."""
INK = "#57606a"
BINS, BLUR = 120, 1.6
FEW_VALUES = 30
MOST_POINTS = 1000


class Measured(NamedTuple):
    """One column of the table."""

    value: np.ndarray
    down: np.ndarray
    up: np.ndarray
    side: np.ndarray
    """1 at an upper limit, and −1 at a lower one."""

    def take(self, rows: np.ndarray) -> "Measured":
        return Measured(*(field[rows] for field in self))


class Density:
    """One number's distribution in each population, on bins that suit the first few."""

    def __init__(self, sample: np.ndarray, measured: Measured | None, skewed: bool) -> None:
        self.measured = measured
        seen = np.empty(0) if measured is None else measured.value[~np.isnan(measured.value)]
        ends = [np.nanmedian(np.nanquantile(sample, [0.002, 0.998], axis=1), axis=1)]
        ends += [np.quantile(seen, [0.002, 0.998])] if len(seen) else []
        low, high = np.min(ends), np.max(ends)
        steps = np.unique(sample[(sample >= low) & (sample <= high)])
        # On a logarithmic axis, coarse steps would stand apart as spikes.
        is_fine = np.diff(steps).min(initial=np.inf) < 0.05 * np.median(sample)
        self.log = bool(skewed and low > 0 and is_fine)
        self.discrete = len(steps) <= FEW_VALUES and not self.log
        if self.discrete:
            half = np.diff(steps).min(initial=np.ptp(steps) or 1) / 2
            self.edges = np.arange(steps[0] - half, steps[-1] + 2 * half, 2 * half)[: 10 * BINS]
        else:
            # Bins of whole steps, or some would hold one more possible value than the others.
            step = 0 if self.log else np.diff(steps).min()
            low, high = self._warp(np.array([low, high]))
            width = step * math.ceil((high - low) / BINS / step) if step else (high - low) / BINS
            self.edges = np.arange(low - 4 * width, high + 4 * width, width) - step / 2
        self.curves: dict[str, list[np.ndarray]] = {}

    def add(self, group: str, values: np.ndarray) -> None:
        if len(values := values[~np.isnan(values)]):
            shares = np.histogram(self._warp(values), self.edges)[0] / len(values)
            shares = shares if self.discrete else gaussian_filter1d(shares, BLUR, mode="nearest")
            self.curves.setdefault(group, []).append(shares / np.diff(self.edges))

    def figure(self, name: Name, level: float, lines: Mapping[str, np.ndarray]) -> Figure:
        """Draw a panel for each group. `lines` tells which of the measurements are in it."""
        count, top = len(self.curves), 0.0
        figure, panels = canvas(count, size=(4.4, 3 if count == 1 else 1.1 + 0.9 / count))
        at = self._unwarp((self.edges[1:] + self.edges[:-1]) / 2)
        for (panel,), (group, curves) in zip(panels, self.curves.items(), strict=True):
            if self.measured:
                top = max(top, self._draw_measured(panel, self.measured.take(lines[group])))
                self._shade_unseen(panel, self.measured)
            low, middle, high = _band(np.array(curves), level)
            style = {"color": GENERATED, "label": f"population, {level * 100:g}% interval"}
            if self.discrete:
                panel.errorbar(at, middle, [middle - low, high - middle], fmt="o", ms=3, **style)
            else:
                panel.fill_between(at, low, high, color=GENERATED, alpha=0.22, linewidth=0)
                panel.plot(at, middle, linewidth=1.5, **style)
            top = max(top, min(high.max(), 2 * middle.max()))
            panel.set_title(short(group, 40), loc="left", fontsize=8, pad=2)
            if self.log:
                _log_axis(panel)
        for (panel,) in panels:
            panel.set(xlim=self._unwarp(self.edges[[0, -1]]), ylim=(0, 1.05 * top or 1))
            panel.tick_params(labelbottom=panel is panels[-1, 0])
        panels[-1, 0].set_xlabel(short(name, 48))
        figure.supylabel("density per decade" if self.log else "density", fontsize=9)
        entries = {
            label: handle
            for (panel,) in panels
            for handle, label in zip(*panel.get_legend_handles_labels(), strict=True)
        }
        columns = 2 if len(entries) == 4 else 3
        figure.legend(
            entries.values(), entries, loc="outside upper center", ncols=columns, fontsize=7.5
        )
        return figure

    def _shade_unseen(self, panel: Axes, measured: Measured) -> None:
        ends = self._unwarp(self.edges[[0, -1]])
        for side, end, outermost in zip((1, -1), ends, (np.nanmin, np.nanmax), strict=True):
            if (measured.side == side).any():
                style: Any = {"color": "#d4a72c", "alpha": 0.1, "linewidth": 0, "zorder": 0}
                panel.axvspan(end, outermost(measured.value), label="extrapolated", **style)

    def _draw_measured(self, panel: Axes, measured: Measured) -> float:
        """Limits stand at their own value, on top of the measurements."""
        if not (known := ~np.isnan(measured.value)).any():
            return 0
        bars = min(40, max(8, 2 * math.sqrt(known.sum())))
        every = 1 if self.discrete else max(1, round(len(self.edges) / bars))
        edges = self.edges[0] + (self.edges[every] - self.edges[0]) * np.arange(len(self.edges))
        edges = edges[: -(-(len(self.edges) - 1) // every) + 1]
        values, limited = self._warp(measured.value), measured.side != 0
        plain, both = (
            np.histogram(values[known & chosen], edges)[0] / known.sum() / np.diff(edges)
            for chosen in (~limited, known)
        )
        edges = self._unwarp(edges)
        panel.stairs(plain, edges, fill=True, color=REAL, alpha=0.4, label="measured")
        if (both > plain).any():
            style: Any = {"facecolor": "none", "edgecolor": REAL, "hatch": "////", "linewidth": 0}
            panel.stairs(both, edges, baseline=plain, fill=True, label="limits", **style)
        return float(both.max())

    def _warp(self, values: np.ndarray) -> np.ndarray:
        return np.log10(values.clip(min=1e-300)) if self.log else values

    def _unwarp(self, values: np.ndarray) -> np.ndarray:
        return 10**values if self.log else values


def regression_figure(
    regression: Regression,
    draws: pd.DataFrame,
    sample: pd.DataFrame,
    table: pd.DataFrame | None,
    measured: dict[Name, Measured],
    level: float,
) -> Figure | None:
    """Draw the fit along its first number, for each level of its first category.

    Any other number is at its median in `sample`, and any other category at its first level.
    """
    factors = [factor for term in regression.terms for factor in term]
    along = next((f for f in factors if not regression.is_category(f)), None)
    if along is None:
        return None
    by = next((f.column for f in factors if regression.is_category(f)), None)
    levels = regression.levels.get(by) or []  # type: ignore[arg-type]
    levels = levels if 0 < len(levels) <= len(COLOURS) else [None]
    log = along.function.startswith("log")
    x = sample[along.column].to_numpy(float)
    first, last = np.nanquantile(x[x > 0] if log else x, [0.002, 0.998])
    grid = (np.geomspace if log else np.linspace)(first, last, 80)
    usual = {
        f.column: (regression.levels[f.column] or [sample[f.column].median()])[0] for f in factors
    }
    figure, ((panel,),) = canvas(size=(4.6, 3.7))
    scatter = draws[SCATTER].median()
    for group, colour in zip(levels, COLOURS, strict=False):
        rows = pd.DataFrame(usual | {along.column: grid} | ({} if group is None else {by: group}))
        design = pd.DataFrame(regression.design(rows))
        low, middle, high = _band(draws[design.columns].to_numpy() @ design.to_numpy().T, level)
        label = f"fit, {level * 100:g}% band" if group is None else short(f"{by}={group}", 24)
        panel.fill_between(grid, low, high, color=colour, alpha=0.25, linewidth=0, zorder=3)
        panel.plot(grid, middle, color=colour, linewidth=1.5, label=label, zorder=4)
        for side in (-1, 1):
            panel.plot(grid, middle + side * scatter, "--", color=colour, linewidth=0.8, zorder=4)
        if table is not None:
            own = np.arange(len(table)) % (len(table) // MOST_POINTS + 1) == 0
            own &= group is None or (table[by] == group).to_numpy()
            xs, ys = (measured[factor.column].take(own) for factor in (along, regression.outcome))
            value, low, high = map(
                regression.outcome.values, (ys.value, ys.value - ys.down, ys.value + ys.up)
            )
            down, up = np.nan_to_num(abs(np.array([low, high]) - value), posinf=0)
            _draw_points(
                panel, xs, Measured(value, down, up, ys.side), INK if group is None else colour
            )
    panel.plot([], [], "--", color=INK, linewidth=0.8, label="± intrinsic scatter")
    panel.set(xlabel=short(along.column, 48), ylabel=short(regression.outcome.label, 40))
    if log:
        _log_axis(panel)
    figure.legend(loc="outside upper center", ncols=4, fontsize=7.5, columnspacing=1)
    return figure


def forest(
    name: Name,
    labels: Sequence[str],
    measured: Measured,
    shrunken: np.ndarray,
    overall: dict[str, Sequence[float]],
    reach: float,
) -> Figure:
    """`shrunken` and each of `overall` are a low end, a middle and a high end.

    A measurement's bar is `reach` times its error.
    """
    places = np.arange(len(labels))
    figure, ((panel,),) = canvas(size=(5.4, 1.3 + 0.24 * (len(labels) + len(overall))))
    plain, style = measured.side == 0, {"markersize": 3.5, "elinewidth": 1.1}
    bars = reach * np.array([measured.down, measured.up])[:, plain]
    at = places[plain] - 0.17
    panel.errorbar(
        measured.value[plain], at, None, bars, "s", color=REAL, label="measured", **style
    )
    for side, marker in ((1, "<"), (-1, ">")):
        limited = measured.side == side
        panel.plot(measured.value[limited], places[limited] - 0.17, marker, color=REAL, ms=4)
    low, middle, high = shrunken
    bars = np.array([middle - low, high - middle])
    panel.errorbar(
        middle, places + 0.17, None, bars, "o", color=GENERATED, label="shrunken", **style
    )
    rows = len(labels) + 0.5 + np.arange(len(overall))
    for row, (low, middle, high) in zip(rows, overall.values(), strict=True):
        if row == rows[0]:
            panel.fill([low, middle, high, middle], row + np.array([0, 0.3, 0, -0.3]), GENERATED)
            panel.axvline(middle, color=GENERATED, linewidth=0.7, linestyle=":", zorder=0)
        else:
            panel.plot([low, high], [row, row], color=GENERATED, linewidth=3, alpha=0.5)
    panel.set_yticks([*places, *rows], [short(label, 32) for label in (*labels, *overall)])
    panel.set(ylim=(rows[-1] + 0.7, -0.7), xlabel=short(name, 48))
    panel.spines["left"].set_visible(False)
    panel.tick_params(axis="y", length=0)
    figure.legend(loc="outside upper right", ncols=2, fontsize=7.5)
    return figure


def _band(curves: np.ndarray, level: float) -> np.ndarray:
    return np.nanquantile(curves, [(1 - level) / 2, 0.5, (1 + level) / 2], axis=0)


def _log_axis(panel: Axes) -> None:
    """Its usual labels are formulas, which the house style would show as text."""
    panel.set_xscale("log")
    panel.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    panel.xaxis.set_minor_formatter(NullFormatter())


def _draw_points(panel: Axes, x: Measured, y: Measured, colour: str) -> None:
    """A limit is a triangle that points to where the truth lies."""
    alpha = float(np.clip(5 / math.sqrt(len(x.value) + 1), 0.15, 0.8))
    across, upright = (np.array([m.down, m.up]) * (m.side == 0) for m in (x, y))
    panel.errorbar(
        x.value, y.value, upright, across, "none", ecolor=colour, lw=0.5, alpha=alpha / 2
    )
    markers = np.select([y.side > 0, y.side < 0, x.side > 0, x.side < 0], [*"v^<>"], "o")
    for marker in np.unique(markers):
        at, size = markers == marker, 2.2 if marker == "o" else 4
        face = colour if marker == "o" else "none"
        style = {
            "color": colour,
            "markerfacecolor": face,
            "markeredgewidth": 0.6,
            "alpha": alpha**0.5,
        }
        panel.plot(x.value[at], y.value[at], marker, markersize=size, **style)
