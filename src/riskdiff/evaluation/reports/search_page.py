"""The trials of a search, from the best to the worst."""

import math
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from riskdiff.evaluation.record import SEARCH
from riskdiff.evaluation.reports.runs import Run
from riskdiff.evaluation.reports.style import GENERATED, TRAINING, canvas
from riskdiff.files import read_json

COMPARED = 5
"""So many of the best trials are in a report's tables and figures."""


class Trial(NamedTuple):
    number: int
    params: dict[str, Any]
    runs: list[str]
    value: float | None


@dataclass(frozen=True)
class Ranking:
    name: str
    objective: str
    better: int
    trials: list[Trial]
    logarithmic: list[str]
    """The keys that were searched on that scale."""

    @property
    def keys(self) -> list[str]:
        return list(self.trials[0].params)

    def beaten(self) -> set[str]:
        """The runs that have results but are not among the best."""
        kept = {run for trial in self.trials[:COMPARED] for run in trial.runs}
        return {run for t in self.trials if t.value is not None for run in t.runs} - kept


def read_searches(folder: Path, runs: list[Run]) -> list[Ranking]:
    metrics, rankings = {run.name: run.metrics for run in runs}, []
    for path in sorted(folder.rglob(SEARCH)):
        search, place, trials = read_json(path), path.parent.relative_to(folder), []
        for number, trial in enumerate(search["trials"], start=1):
            names = [(place / name).as_posix() for name in trial["runs"]]
            found: Any = [metrics.get(name, {}).get(search["objective"]) for name in names]
            value = None if None in found else statistics.fmean(found)
            trials.append(Trial(number, trial["params"], names, value))
        better = search["better"]
        trials.sort(key=lambda trial: math.inf if trial.value is None else better * trial.value)
        if trials:
            name = place.as_posix() if place.parts else ""
            rankings.append(Ranking(name, search["objective"], better, trials, search["log"]))
    return rankings


def search_figure(ranking: Ranking) -> Figure | None:
    """The objective against the trial's number, and against each key. The best is marked."""
    trials = [trial for trial in ranking.trials if trial.value is not None]
    if not trials:
        return None
    panels = {"trial": [trial.number for trial in trials]}
    panels |= {key: [trial.params[key] for trial in trials] for key in ranking.keys}
    rows = math.ceil(len(panels) / 4)
    figure, grid = canvas(rows, math.ceil(len(panels) / rows), size=(2.8, 2.5))
    values = [trial.value for trial in trials]
    for axes, (key, places) in zip(grid.flat, panels.items(), strict=False):
        axes.scatter(places, values, s=18, color=GENERATED)
        axes.scatter(places[:1], values[:1], s=45, color=TRAINING)
        axes.set(xlabel=key.lstrip("+"))
        if key in ranking.logarithmic:
            axes.set_xscale("log")
            # The usual labels are mathtext, which is off for the sake of users' names.
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_minor_formatter(LogFormatter(minor_thresholds=(0.9, 0.4)))
    grid[0, 0].set(ylabel=ranking.objective)
    grid[0, 0].locator_params("x", integer=True)
    for axes in grid.flat[len(panels) :]:
        axes.remove()
    return figure
