"""Figures that set models side by side."""

import math
import textwrap
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.image import imread
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter

from riskdiff.evaluation.catalogue import METRICS, VAL_SCORE
from riskdiff.evaluation.reports.comparison import floors
from riskdiff.evaluation.reports.figures import draw_points, draw_prd_floor
from riskdiff.evaluation.reports.runs import Label, Results, Run
from riskdiff.evaluation.reports.style import DPI, REAL, canvas

PANELS_ACROSS = 4
LOSS_POINTS = 150
BUDGETS = ("trainer.cpu_seconds=", "trainer.minutes=", "trainer.max_steps=")
MARKERS = "osD^vP*X<>p"


def overview(sweep: Results, metric: str) -> Figure:
    """A line for each problem, with each model's mean, the range of its seeds, and the floor."""
    problems = [p for p in sweep.problems if any(metric in run.metrics for run in sweep.on(p))]
    line_height = 0.2 + 0.035 * len(sweep.models)
    height = max(0.7 + line_height * len(problems), 0.5 + 0.22 * len(sweep.models))
    figure, ((axes,),) = canvas(size=(10, height))
    offsets = np.linspace(-0.4, 0.4, len(sweep.models) + 2)[1:-1]
    key = {"floor": Line2D([], [], color=REAL, linestyle="--")}
    for place, problem in enumerate(problems):
        if place % 2 == 0:
            axes.axhspan(place - 0.5, place + 0.5, color=REAL, alpha=0.12, linewidth=0)
        if floor := floors(sweep.on(problem), metric):
            axes.vlines(np.mean(floor), place - 0.5, place + 0.5, color=REAL, linestyle="--")
        for index, (model, offset) in enumerate(zip(sweep.models, offsets, strict=True)):
            runs = sweep.finished(problem, model)
            if values := [run.metrics[metric] for run in runs if metric in run.metrics]:
                colour, marker = _colour(index), MARKERS[index % len(MARKERS)]
                axes.hlines(place + offset, min(values), max(values), color=colour, linewidth=1)
                (key[textwrap.fill(str(model), 40)],) = axes.plot(
                    np.mean(values), place + offset, marker, color=colour, markersize=5.5
                )
    axes.set_yticks(range(len(problems)), [textwrap.fill(str(p), 52) for p in problems])
    axes.set(ylim=(len(problems) - 0.5, -0.5), xlabel=f"{metric}: {METRICS[metric].meaning}")
    axes.tick_params("y", length=0)
    figure.legend(key.values(), key, loc="outside right upper")
    return figure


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


def arrays(finished: dict[Label, list[Run]]) -> Figure | None:
    """Each model's own picture of damaged, restored and sampled arrays, from its first seed."""
    firsts = {model: min(runs, key=lambda run: run.seed) for model, runs in finished.items()}
    paths = {
        m: (run.original or run).folder / "figures" / "arrays.png" for m, run in firsts.items()
    }
    images = {model: imread(path) for model, path in paths.items() if path.exists()}
    if not images:
        return None
    height, width, _ = max(image.shape for image in images.values())
    figure, grid = canvas(len(images), size=(width / DPI, height / DPI + 0.35))
    for axes, (model, image) in zip(grid.flat, images.items(), strict=True):
        axes.imshow(image)
        axes.set_title(str(model), loc="left")
        axes.axis("off")
    return figure


def curves(finished: dict[Label, list[Run]], models: list[Label]) -> Figure:
    """PRD and loss curves, averaged over seeds. A model has one colour throughout `models`."""
    figure, ((prd, loss, key),) = canvas(1, 3, size=(3.3, max(2.9, 0.22 * len(finished))))
    lines, floor = [Line2D([], [], color=REAL, linestyle="--")], None
    for model, runs in finished.items():
        index = models.index(model)
        style: dict[str, Any] = {
            "color": _colour(index),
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


def costs(finished: dict[Label, list[Run]], models: list[Label]) -> Figure | None:
    """Quality against CPU time, with the range of the seeds. A line joins a model's budgets."""
    tables = {
        model: pd.DataFrame([run.metrics for run in runs]) for model, runs in finished.items()
    }
    tables = {model: table for model, table in tables.items() if "cpu_seconds" in table}
    found = {name for table in tables.values() for name in table}
    names = [
        name
        for name in ("observed_auc" if "observed_auc" in found else "auc", VAL_SCORE)
        if name in found
    ]
    if len(tables) < 2 or not names:
        return None
    figure, ((*panels, key),) = canvas(1, len(names) + 1, size=(3.3, max(2.9, 0.22 * len(tables))))
    families = defaultdict(list)
    for model in tables:
        others = tuple(each for each in model.details if not each.startswith(BUDGETS))
        families[model._replace(details=others)].append(model)
    lines = {}
    for family, members in families.items():
        index = models.index(members[0])
        style: dict[str, Any] = {"color": _colour(index), "linewidth": 1}
        for axes, name in zip(panels, names, strict=True):
            points = [tables[model].reindex(columns=["cpu_seconds", name]) for model in members]
            means = pd.DataFrame([each.mean() for each in points])
            ends = ([each[name].min() for each in points], [each[name].max() for each in points])
            axes.vlines(means.cpu_seconds, *ends, **style)
            ordered = means.sort_values("cpu_seconds").to_numpy().T
            (lines[textwrap.fill(str(family), 48)],) = axes.plot(
                *ordered, marker=MARKERS[index % len(MARKERS)], markersize=5.5, **style
            )
    for axes, name in zip(panels, names, strict=True):
        axes.set(xlabel="CPU seconds of training", title=f"{name}: lower is better", xscale="log")
        # The usual labels are mathtext, which is off for the sake of users' names.
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
        axes.set_xlim(axes.get_xlim()[0] / 1.6, axes.get_xlim()[1] * 1.6)
    key.legend(lines.values(), lines, loc="center left", fontsize=8).set_in_layout(False)
    key.axis("off")
    return figure


def _colour(index: int) -> tuple[float, ...]:
    return colormaps["tab10"](index % 10)


def _tables(runs: list[Run], name: str) -> list[pd.DataFrame]:
    return [table for run in runs if (table := run.table(name)) is not None and len(table)]
