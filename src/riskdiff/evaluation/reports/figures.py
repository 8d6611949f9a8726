"""The figures of one run, and the panels that a sweep's report shares with them."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from riskdiff.evaluation.metrics.columns import ShapeError
from riskdiff.evaluation.metrics.space import Space
from riskdiff.evaluation.metrics.two_sample import covariance
from riskdiff.evaluation.reports.marginal_figures import marginals
from riskdiff.evaluation.reports.style import GENERATED, REAL, TRAINING, canvas, plain_text, save

POINTS = 1500
MARGINALS = 6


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
    space = Space(reference)
    shapes = ShapeError(space.categories)
    made, real = (space.codes(table).numpy() for table in (generated, reference))
    errors = [shapes.error(place, made, real) for place in range(len(space.columns))]
    worst = [space.columns[place] for place in np.argsort(errors)[::-1][:MARGINALS]]
    save(marginals(generated, reference[worst]), path)
