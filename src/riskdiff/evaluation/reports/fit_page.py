"""The page that `fit` leaves with a model. It shows no single real row or series."""

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from torch import Tensor

from riskdiff.data.own import OwnData
from riskdiff.evaluation.metrics.columns import column_metrics
from riskdiff.evaluation.metrics.dynamics import series_metrics
from riskdiff.evaluation.metrics.space import Space
from riskdiff.evaluation.reports import series_figures
from riskdiff.evaluation.reports.copying import COPY_RATIO, Nearness, nearness
from riskdiff.evaluation.reports.marginal_figures import MAX_PANELS, marginals, short
from riskdiff.evaluation.reports.page import render
from riskdiff.evaluation.reports.style import (
    GENERATED,
    REAL,
    TRAINING,
    canvas,
    data_uri,
    plain_text,
)
from riskdiff.observation import Batch

REAL_PER_SAMPLE = 4


@plain_text()
def fit_report(
    generated: Tensor, data: OwnData, measured: Batch | None = None
) -> tuple[str, list[str]]:
    """Return the page, and what the user must be warned of. `measured` samples have own gaps."""
    codec, splits = data.codec, data.splits
    learnt = splits.train.join(splits.validation)
    learnt = learnt.take(torch.randperm(learnt.rows))
    valid = codec.encode(codec.decode(generated)).x
    near, cautions = nearness(valid, learnt, codec.layout.columns()), []
    if near.copies:
        cautions.append(
            "The model copies training {0}: {1:.0%} of its samples lie on one, where chance gives "
            "{2:.0%}. Use more {0}, or a lower trainer.max_steps.".format(data.unit, *near.shares)
        )

    made, real, exact = _side_by_side(generated, data)
    own_gaps = measured is not None
    if measured is not None:  # Another's gaps would show a record after its end.
        codec.empty(values := codec.decode_values(measured.x), measured.gaps)
        made = codec.tabulate(values)
    scores = {"All cells": _scores(made, real, len(generated), data, own_gaps)}
    if noisy := not exact.equals(real):
        scores["Exact cells"] = _scores(made, exact, len(generated), data, own_gaps)
    figures = {
        "marginals": marginals(made, real, exact),
        "correlations": _correlations(made, real),
        "nearness": _nearness(near, data.unit),
    }
    over_time = {}
    if len(data.step_times):
        over_time = series_metrics(valid, learnt, codec.layout)
        figures["autocorrelation"] = series_figures.autocorrelations(valid, learnt, data)
        figures["trajectories"] = series_figures.trajectories(valid, None, data)
        over_time |= series_figures.record_scores(valid, measured, None, learnt, data)
        if measured is not None:
            figures["gaps"] = series_figures.gap_pattern(measured, learnt, data)
    page = render(
        "fit.html",
        data=data,
        summary=data.summary(),
        cautions=cautions,
        rows=learnt.rows,
        samples=len(generated),
        hidden=max(0, real.shape[1] - MAX_PANELS),
        noisy=noisy,
        scores={cells: found for cells, found in scores.items() if found[0]},
        over_time=over_time,
        shares=near.shares,
        figures={name: data_uri(figure) for name, figure in figures.items() if figure},
    )
    return page, cautions


def _side_by_side(generated: Tensor, data: OwnData) -> list[pd.DataFrame]:
    """Return samples with the gaps of real rows, real rows, and their exact cells alone."""
    made, real, exact = data.codec.decode_values(generated), {}, {}
    for name, (values, risks) in data.readings(REAL_PER_SAMPLE * len(generated)).items():
        real[name], exact[name] = values, np.where(risks == 0, values, np.nan)
        pairs = np.arange(max(len(generated), len(values)))
        gaps = np.isnan(values[pairs % len(values)])
        made[name] = np.where(gaps, np.nan, made[name][pairs % len(generated)])
    return [data.codec.tabulate(values) for values in (made, real, exact)]


def _scores(
    made: pd.DataFrame, real: pd.DataFrame, samples: int, data: OwnData, own_gaps: bool
) -> list[dict]:
    """Score some samples, and as many real rows with the same gaps, against the other real rows."""
    steps = len(data.step_times) or 1
    cut = steps * min(samples, len(real) // steps // 2)
    some, others = real[:cut], real[cut:]
    return [
        column_metrics(rows, others, data.utility_target)
        for rows in (made[:cut] if own_gaps else made[:cut][some.notna()], some)
    ]


def _correlations(made: pd.DataFrame, real: pd.DataFrame) -> Figure | None:
    """Draw rank correlations between the columns that have an order."""
    space = Space(real.iloc[:, :MAX_PANELS])
    names = [name for name in space.columns if len(space.levels.get(name, ())) <= 2]
    if len(names) < 2:
        return None
    side = 2.6 + 0.1 * len(names)
    figure, (panels,) = canvas(1, 2, size=(side + 0.5, side))
    places, labels = range(len(names)), [short(name, 16) for name in names]
    for panel, title, table in zip(panels, ("Data", "Samples"), (real, made), strict=True):
        codes = pd.DataFrame(space.codes(table).numpy(), columns=space.columns)[names]
        image = panel.imshow(codes.rank().corr(), vmin=-1, vmax=1, cmap="RdBu_r")
        panel.set_xticks(places, labels, rotation=90, size=7.5)
        panel.set_yticks(places, labels if panel is panels[0] else [], size=7.5)
        panel.set_title(title)
    figure.colorbar(image, ax=panels, shrink=0.7)
    return figure


def _nearness(near: Nearness, unit: str) -> Figure:
    figure, ((panel,),) = canvas(size=(4.6, 2.5))
    panel.ecdf(near.real.numpy(), color=REAL, label=f"real {unit}")
    panel.ecdf(near.samples.numpy(), color=GENERATED, label="samples")
    panel.axvspan(0, COPY_RATIO, color=TRAINING, alpha=0.12, linewidth=0, label="copies")
    panel.set(xlim=(0, 1), xlabel=f"distance to the nearest of the training {unit} ÷ to the next")
    panel.set(ylabel=f"share of {unit}")
    panel.legend(loc="upper left")
    return figure
