"""The page that `fit --series` leaves with a model. It shows no real series."""

import torch
from torch import Tensor

from riskdiff.data.series import SeriesData
from riskdiff.evaluation.metrics.series import series_metrics
from riskdiff.evaluation.reports import series
from riskdiff.evaluation.reports.page import render
from riskdiff.evaluation.reports.style import data_uri, plain_text
from riskdiff.observation.batch import Batch

MAX_TRAINING_SERIES = 20_000
MAX_COPY_SHARE = 0.05

MEANINGS = {
    "observed_auc": "How well a detector tells samples from real series. Chance is 0.5.",
    "observed_wasserstein": "Distance between their values, in standard deviations. Best at 0.",
    "roughness": "Change from one reading to the next, over that of real series. Best at 1.",
    "autocorrelation_error": "Mean error of the correlations over time. Best at 0.",
    "cross_correlation_error": "Mean error of the correlations between variables. Best at 0.",
}


@plain_text()
def series_report(generated: Tensor, data: SeriesData) -> tuple[str, list[str]]:
    """Return the page and its warnings."""
    codec, train = data.codec, data.splits.train
    generated = codec.encode(codec.decode(generated)).x
    # Training series may be sorted by ward or date, and the comparisons take the first ones.
    order = torch.randperm(train.rows, generator=torch.Generator().manual_seed(0))
    real = train.take(order[:MAX_TRAINING_SERIES])
    copies = copy_share(generated, real)
    warnings = []
    if copies > MAX_COPY_SHARE:
        warnings.append(
            f"{copies:.0%} of the samples are near copies of training series. "
            "Give more series, or lower trainer.max_steps."
        )
    figures = {
        "Values": series.readings(generated, real, codec),
        "Correlation over time": series.autocorrelations(generated, real, codec),
        "Some samples": series.trajectories(generated, None, codec),
    }
    page = render(
        "series_fit.html",
        series=train.rows,
        clock=codec.clock,
        notes=data.notes,
        warnings=warnings,
        summary=data.summary(),
        metrics=series_metrics(generated, real, codec.layout),
        meanings=MEANINGS,
        copies=copies,
        shown=series.MAX_VARIABLES,
        figures={title: data_uri(figure) for title, figure in figures.items()},
    )
    return page, warnings


def copy_share(generated: Tensor, real: Batch) -> float:
    """Return the share of samples three times nearer to one real series than to any other.

    Distance is the root mean square over the real series' readings.
    """
    readings = (~real.gaps).sum(1)
    # A series with a handful of readings is matched by chance.
    real = real.take(readings >= readings.median().clamp(min=10))
    if real.rows < 2:
        return 0.0
    read = (~real.gaps).float()
    squares = generated.square() @ read.T - 2 * generated @ real.x.T + real.x.square().sum(1)
    nearest, second = (squares.clamp(min=0) / read.sum(1)).topk(2, largest=False).values.T
    return (9 * nearest < second).float().mean().item()
