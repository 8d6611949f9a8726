"""The layout of Figures 3 and 4: the mixture's training rows, then each method's samples."""

import math
import textwrap

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from omegaconf import OmegaConf

from riskdiff.data.mixture import CENTRES, DEVIATION
from riskdiff.evaluation.reports.runs import Results, Run
from riskdiff.evaluation.reports.style import GENERATED, TRAINING, canvas, plain_text
from riskdiff.runs.config import make

POINTS = 2500
VIEW = (-9, 9)


@plain_text()
def mixture_panels(runs: list[Run]) -> Figure:
    names = {some[0].folder: model for (_, model), some in Results(runs).cells.items()}
    shown = [run for run in runs if run.folder in names]
    data = make(OmegaConf.create(shown[0].config).data)
    train = data.tables.train
    rows = math.ceil((len(shown) + 1) / 4)
    figure, grid = canvas(rows, math.ceil((len(shown) + 1) / rows), size=(2.5, 2.8))
    first, *others = grid.flat

    some = train.head(POINTS)
    first.scatter("x", "y", data=some[some.x_err > 0], s=7, c=TRAINING, alpha=0.3, linewidths=0)
    first.scatter("x", "y", data=some[some.x_err == 0], s=2, c="#7a3500", linewidths=0)
    frame(first, "training rows, noisy ones pale", data.extra_metrics(train))
    for axes, run in zip(others, shown, strict=False):
        samples = pd.read_csv(run.folder / "samples.csv", nrows=POINTS)
        axes.scatter("x", "y", data=samples, s=3, c=GENERATED, alpha=0.6, linewidths=0)
        frame(axes, str(names[run.folder]), run.metrics)
    for axes in others[len(shown) :]:
        axes.remove()
    return figure


def frame(axes: Axes, name: str, metrics: dict[str, float]) -> None:
    for centre in CENTRES.values():
        axes.add_patch(Circle(centre, 3 * DEVIATION, fill=False, linewidth=0.8))
    shares = f"{metrics['outside']:.1%} outside, {metrics['share_upper_right']:.0%} upper right"
    axes.set(xlim=VIEW, ylim=VIEW, xticks=[-4, 4], yticks=[-4, 4], aspect="equal")
    axes.set_title(f"{textwrap.fill(name, 32)}\n{shares}", size=9)
