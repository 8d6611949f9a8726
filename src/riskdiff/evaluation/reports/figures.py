"""The figures of one run, and the panels that a sweep's report shares with them."""

import math
from collections.abc import Hashable
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.stats import ks_2samp

from riskdiff.evaluation.metrics.base import covariance
from riskdiff.evaluation.metrics.space import Space
from riskdiff.evaluation.reports.style import GENERATED, REAL, TRAINING, canvas, plain_text, save

POINTS = 1500
MARGINALS = 6
LEVELS = 12
BINS = 40


def project(tables: dict[str, pd.DataFrame], space: Space) -> pd.DataFrame:
    """Place some rows of each table in the plane, as the columns `rows`, horizontal, vertical.

    Two numbers are their own plane. Otherwise it is that of the reference's principal axes.
    """
    some = {name: table.head(POINTS) for name, table in tables.items()}
    reference = tables["reference"]
    if reference.shape[1] == reference.select_dtypes("number").shape[1] == 2:
        planes = {name: table[reference.columns].astype(float) for name, table in some.items()}
    else:
        points = space(reference).numpy()
        axes = np.linalg.eigh(covariance(points))[1][:, ::-1]
        axes = np.pad(axes, ((0, 0), (0, 1)))[:, :2]  # One column alone has no second axis.
        planes = {
            name: pd.DataFrame(
                (space(table).numpy() - points.mean(axis=0)) @ axes,
                columns=["principal axis 1", "principal axis 2"],
            )
            for name, table in some.items()
        }
    stacked = pd.concat(planes, names=["rows", None])
    return stacked.reset_index("rows", allow_duplicates=True)


def draw_points(axes: Axes, points: pd.DataFrame, rows: str, title: str) -> None:
    """Draw the `training` or `generated` rows of a projection over its reference rows."""
    plane, source = points.iloc[:, 1:].to_numpy(float), points.iloc[:, 0]
    reference, shown = plane[source == "reference"], plane[source == rows]
    low, high = np.quantile(reference, [0.002, 0.998], axis=0)
    margin = np.where(high > low, 0.3 * (high - low), 1.0)
    low, high = low - margin, high + margin
    colour = TRAINING if rows == "training" else GENERATED
    some = shown[: max(len(reference), 400)]  # Many more than the reference has would bury it.
    axes.scatter(reference[:, 0], reference[:, 1], s=7, color=REAL, alpha=0.45, linewidths=0)
    axes.scatter(some[:, 0], some[:, 1], s=3, color=colour, alpha=0.6, linewidths=0)
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), title=title)
    axes.set(xlabel=points.columns[1], ylabel=points.columns[2])
    axes.locator_params(nbins=4)
    beyond = ((shown < low) | (shown > high)).any(axis=1).mean()
    if beyond >= 0.001:
        note = f"{beyond:.1%} out of view"
        axes.text(0.99, 0.01, note, transform=axes.transAxes, ha="right", va="bottom", size=7.5)


def draw_prd_floor(axes: Axes, curves: pd.DataFrame) -> None:
    axes.plot(curves.floor_recall, curves.floor_precision, "--", color=REAL, label="floor")
    axes.set(xlim=(0, 1.02), ylim=(0, 1.02), xlabel="recall", ylabel="precision", title="PRD")


@plain_text()
def prd_figure(curves: pd.DataFrame, path: Path) -> None:
    figure, ((axes,),) = canvas(size=(3.4, 3.2))
    axes.plot(curves.recall, curves.precision, color=GENERATED, label="generated")
    draw_prd_floor(axes, curves)
    axes.legend(loc="lower left")
    save(figure, path)


@plain_text()
def samples_figure(points: pd.DataFrame, path: Path) -> None:
    figure, ((left, right),) = canvas(1, 2, size=(3.6, 3.4))
    draw_points(left, points, "training", "training rows, over the reference (grey)")
    draw_points(right, points, "generated", "generated rows, over the reference (grey)")
    save(figure, path)


@plain_text()
def marginals_figure(generated: pd.DataFrame, reference: pd.DataFrame, path: Path) -> None:
    """Draw the columns whose generated distribution is furthest from the reference's."""
    measured = reference.select_dtypes(["number", "datetime", "datetimetz"]).columns

    def mismatch(name: Hashable) -> float:
        if name in measured:
            pair = (pd.to_numeric(table[name]).to_numpy(float) for table in (generated, reference))
            return ks_2samp(*pair, method="asymp").statistic
        return _shares(generated[name], reference[name]).diff(axis=1).abs().sum().sum() / 2

    names = sorted(reference.columns, key=mismatch, reverse=True)[:MARGINALS]
    figure, grid = canvas(math.ceil(len(names) / 3), min(len(names), 3), size=(3.0, 2.2))
    for axes, name in zip(grid.flat, names, strict=False):
        (_draw_histograms if name in measured else _draw_bars)(
            axes, generated[name], reference[name]
        )
        axes.set(title=str(name)[:40], yticks=[])
    for axes in grid.flat[len(names) :]:
        axes.remove()
    which = "every column" if len(names) == reference.shape[1] else "the columns that fit worst"
    figure.suptitle(f"Generated (blue) and reference (grey): {which}")
    save(figure, path)


def _draw_histograms(axes: Axes, generated: pd.Series, reference: pd.Series) -> None:
    made, real = (pd.to_numeric(column).to_numpy(float) for column in (generated, reference))
    low, high = np.quantile(real, [0.002, 0.998])
    margin = 0.2 * (high - low) or 1.0
    # Values often lie on a grid, and bins that hold unequal numbers of its points draw a comb.
    step = np.diff(np.unique(real)).min(initial=margin)
    width = step * np.ceil((high - low + 2 * margin) / BINS / step)
    start = np.quantile(real, 0.002, method="lower") - width * np.ceil(margin / width) - step / 2
    edges = np.arange(start, high + margin + width, width)
    axes.stairs(np.histogram(real, edges)[0] / len(real), edges, fill=True, color=REAL, alpha=0.5)
    axes.stairs(np.histogram(made, edges)[0] / len(made), edges, color=GENERATED, linewidth=1.3)
    axes.locator_params("x", nbins=4)
    if pd.api.types.is_datetime64_any_dtype(reference):
        axes.set_xticks([low, high], reference.quantile([0.002, 0.998]).dt.strftime("%Y-%m-%d"))


def _draw_bars(axes: Axes, generated: pd.Series, reference: pd.Series) -> None:
    shares = _shares(generated, reference).nlargest(LEVELS, "reference")
    places, labels = np.arange(len(shares)), [level[:14] for level in shares.index]
    axes.bar(places - 0.2, shares.reference, 0.4, color=REAL)
    axes.bar(places + 0.2, shares.generated, 0.4, color=GENERATED)
    axes.set_xticks(places, labels, rotation=90 if len("".join(labels)) > 30 else 0)


def _shares(generated: pd.Series, reference: pd.Series) -> pd.DataFrame:
    columns = {"generated": generated, "reference": reference}
    counted = {
        name: rows.astype(str).value_counts(normalize=True) for name, rows in columns.items()
    }
    return pd.DataFrame(counted).fillna(0)
