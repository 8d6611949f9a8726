"""The page and the file that `check` writes. They show no single real row."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from riskdiff.evaluation import diagnostics
from riskdiff.evaluation.reports.marginal_figures import MAX_PANELS, marginals, short
from riskdiff.evaluation.reports.page import render
from riskdiff.evaluation.reports.style import GENERATED, REAL, canvas, data_uri, plain_text
from riskdiff.files import atomic

PAGE, VERDICT = "report.html", "check.json"


@plain_text()
def write_check(found: diagnostics.Check, folder: Path) -> None:
    figures = {"marginals": marginals(found.made, found.real), "errors": calibration(found.columns)}
    page = render(
        "check.html",
        found=found,
        summary=found.summary(),
        undrawn=max(0, found.real.shape[1] - MAX_PANELS),
        figures={name: data_uri(figure) for name, figure in figures.items() if figure},
    )
    for name, text in {PAGE: page, VERDICT: json.dumps(found.summary(), indent=1)}.items():
        with atomic(folder / name) as path:
            path.write_text(text, encoding="utf-8")


def calibration(columns: pd.DataFrame) -> Figure | None:
    """Draw each number's coverage and error factor, with two standard errors."""
    columns = columns[columns["hidden"] > 0].head(2 * MAX_PANELS)
    if columns.empty:
        return None
    figure, ((left, right),) = canvas(1, 2, size=(3.9, 1 + 0.22 * len(columns)))
    places, dots = np.arange(len(columns)), {"fmt": "o", "color": GENERATED, "markersize": 4}
    band = {"color": REAL, "alpha": 0.2, "linewidth": 0}
    left.axvspan(90 - 100 * diagnostics.COVERAGE, 90 + 100 * diagnostics.COVERAGE, **band)
    left.errorbar(100 * columns["coverage"], places, xerr=60 / columns["hidden"] ** 0.5, **dots)
    left.set_yticks(places, [short(name, 24) for name in columns.index])
    left.set(title="Hidden cells inside 90% intervals", xlabel="%")
    right.axvspan(1 / diagnostics.FACTOR, diagnostics.FACTOR, **band)
    right.errorbar(columns["factor"], places, xerr=2 * columns["factor_error"], **dots)
    right.set(title="True errors ÷ stated errors", yticks=[], xlim=(0, max(2, right.get_xlim()[1])))
    for place in places[columns["factor"].isna()]:
        right.text(1, place, "not known", ha="center", va="center", color="#59636e", size=8)
    for panel in (left, right):
        panel.set_ylim(len(columns) - 0.5, -0.5)
    return figure
