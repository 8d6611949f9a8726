"""Generated series against real readings, only where those were measured.

A real stay has no complete version, and interpolating it makes it smoother than any patient. So
each generated series is given the gaps of one real series, and the two sets are compared as is.
"""

import numpy as np
from numpy.ma import MaskedArray
from scipy.stats import wasserstein_distance
from torch import Tensor

from riskdiff.evaluation.metrics.detector import DetectorAUC
from riskdiff.evaluation.metrics.whole_records import on_grid
from riskdiff.observation.batch import Batch, Layout

MAX_SERIES = 2000
MAX_LAG = 12
MIN_PAIRS = 20
"""A correlation over fewer pairs of readings is left out."""


def series_metrics(generated: Tensor, reference: Batch, layout: Layout) -> dict[str, float]:
    """Return the metrics that these series have enough readings for."""
    made, real = through_gaps(generated, reference, layout)
    distances = [
        wasserstein_distance(made[:, i].compressed(), real[:, i].compressed())
        for i in np.flatnonzero(real.count(axis=(0, 2)))
    ]
    lagged = abs(autocorrelation(made) - autocorrelation(real))[:, 1:]
    across = abs(cross_correlation(made) - cross_correlation(real))
    # Twins share their gaps, so they stay at one place, and thus in one of the detector's folds.
    detector, summaries = DetectorAUC(), map(_summaries, (made, real))
    metrics = {
        "observed_wasserstein": np.mean(distances) if distances else np.ma.masked,
        "observed_auc": detector.compare(*summaries)
        if len(real) >= detector.min_rows
        else np.ma.masked,
        "roughness": np.ma.divide(_changes(made).mean(), _changes(real).mean()),
        "autocorrelation_error": lagged.mean() if lagged.count() else np.ma.masked,
        "cross_correlation_error": (across + np.ma.masked_equal(np.eye(len(across)), 1)).mean(),
    }
    return {name: float(value) for name, value in metrics.items() if not np.ma.is_masked(value)}


def through_gaps(generated: Tensor, real: Batch, layout: Layout) -> tuple[MaskedArray, MaskedArray]:
    """Return as many series of each kind, (series, variables, steps), with the real ones' gaps."""
    count = min(len(generated), real.rows, MAX_SERIES)
    real = real.take(slice(count))
    return on_grid(Batch(generated[:count], real.risk), layout), on_grid(real, layout)


def autocorrelation(series: MaskedArray) -> MaskedArray:
    """Return (variables, lags): the correlation of readings so many steps apart, from lag 0."""
    steps = series.shape[2]
    lags = range(min(MAX_LAG + 1, steps))
    return np.ma.stack([_correlation(series[..., k:], series[..., : steps - k]) for k in lags], 1)


def cross_correlation(series: MaskedArray) -> MaskedArray:
    """Return (variables, variables): the correlation of readings made in the same step."""
    return np.ma.stack([_correlation(series, series[:, [i]]) for i in range(series.shape[1])])


def _correlation(a: MaskedArray, b: MaskedArray) -> MaskedArray:
    """Return Pearson's r for each variable, over the cells that both have."""
    both = ~(np.ma.getmaskarray(a) | np.ma.getmaskarray(b))
    pairs = both.sum((0, 2))

    def centred(values: MaskedArray) -> np.ndarray:
        kept = values.data * both
        return (kept - (kept.sum((0, 2)) / pairs.clip(1))[:, None]) * both

    x, y = centred(a), centred(b)
    norm = np.sqrt((x * x).sum((0, 2)) * (y * y).sum((0, 2)))
    return np.ma.masked_where(pairs < MIN_PAIRS, np.ma.divide((x * y).sum((0, 2)), norm))


def _changes(series: MaskedArray) -> MaskedArray:
    """Return how far each reading lies from the one before it, however long ago that was."""
    steps = np.arange(series.shape[2])
    latest = np.maximum.accumulate(np.where(np.ma.getmaskarray(series), 0, steps), axis=2)
    before = np.take_along_axis(series, np.roll(latest, 1, axis=2), axis=2)
    changes = abs(series - before)
    changes[..., 0] = np.ma.masked
    return changes


def _summaries(series: MaskedArray) -> np.ndarray:
    """Return what the detector is shown of each series."""
    changes, centred = _changes(series), series - series.mean(2, keepdims=True)
    trend = centred * np.linspace(-1, 1, series.shape[2])
    together = centred * centred.sum(1, keepdims=True) - centred**2
    summaries = [series.mean(2), series.std(2), series.min(2), series.max(2)]
    summaries += [changes.mean(2), changes.max(2), changes.min(2), trend.mean(2), together.mean(2)]
    return np.ma.hstack(summaries).filled(0)
