"""Figures that set the models of one problem side by side."""

import math
import textwrap

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from riskdiff.reports.figures import draw_points, draw_prd_floor
from riskdiff.reports.runs import Label, Run
from riskdiff.reports.style import REAL, canvas

PANELS_ACROSS = 4
LOSS_POINTS = 150


def samples(finished: dict[Label, list[Run]]) -> Figure | None:
    """The training rows, then each model's samples. Private runs show no rows."""
    # One seed for as many models as possible, since each seed has its own split.
    seeds = pd.Series([run.seed for runs in finished.values() for run in runs])
    common = seeds.mode().min()
    panels = []
    for model, runs in finished.items():
        run = min(runs, key=lambda run: run.seed != common)
        points = None if run.private else run.table("projection.csv")
        if points is not None:
            panels.append((points, "generated", textwrap.fill(str(model), 32)))
    if not panels:
        return None
    panels.insert(0, (panels[0][0], "training", "training rows"))

    rows = math.ceil(len(panels) / PANELS_ACROSS)
    figure, grid = canvas(rows, math.ceil(len(panels) / rows), size=(2.6, 2.6))
    for axes, panel in zip(grid.flat, panels, strict=False):
        draw_points(axes, *panel)
        axes.label_outer()
    for axes in grid.flat[len(panels) :]:
        axes.remove()
    return figure


def curves(finished: dict[Label, list[Run]], models: list[Label]) -> Figure:
    """PRD and loss curves, averaged over seeds. A model has one colour throughout `models`."""
    figure, ((prd, loss, key),) = canvas(1, 3, size=(3.3, max(2.9, 0.22 * len(finished))))
    lines, floor = [Line2D([], [], color=REAL, linestyle="--")], None
    for model, runs in finished.items():
        index = models.index(model)
        style = {
            "color": colormaps["tab10"](index % 10),
            "linestyle": ("-", ":", "-.")[index // 10 % 3],
            "linewidth": 1.3,
        }
        lines.append(Line2D([], [], **style))
        if tables := _tables(runs, "prd.csv"):
            floor = mean = pd.concat(tables).groupby(level=0).mean()
            prd.plot(mean.recall, mean.precision, **style)
        if tables := _tables(runs, "loss.csv"):
            steps = pd.concat(tables).groupby("step", as_index=False).mean()
            smooth = steps.groupby(np.arange(len(steps)) * LOSS_POINTS // len(steps)).mean()
            loss.plot(smooth.step, smooth.loss, marker="." if len(smooth) == 1 else "", **style)
    if floor is not None:
        draw_prd_floor(prd, floor)
    loss.set(xlabel="step", title="training loss (each method has its own)")
    loss.locator_params(nbins=5)
    names = ["floor", *(textwrap.fill(str(model), 48) for model in finished)]
    key.legend(lines, names, loc="center left", fontsize=8, borderaxespad=0).set_in_layout(False)
    key.axis("off")
    return figure


def _tables(runs: list[Run], name: str) -> list[pd.DataFrame]:
    return [table for run in runs if (table := run.table(name)) is not None and len(table)]
