import math

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from scipy.stats import ks_2samp, norm

from riskdiff.evaluation.metrics import ShapeError, TrendError, Utility
from riskdiff.evaluation.metrics.columns import column_metrics


def levels(*counts):
    return torch.arange(len(counts)).repeat_interleave(torch.tensor(counts)).float()[:, None]


def test_shape_error_is_the_mean_of_ks_and_total_variation():
    made = torch.hstack([torch.randn(100, 1).round(decimals=1), levels(50, 20, 30)])
    real = torch.hstack([1 + torch.randn(200, 1).round(decimals=1), levels(60, 120, 20)])
    expected = 100 * (ks_2samp(made[:, 0], real[:, 0]).statistic + 0.4) / 2
    metric = ShapeError(categories=[1])
    metric.update(real, real=True)
    for part in made.split(30):
        metric.update(part, real=False)
    assert metric.compute().item() == pytest.approx(expected)


@pytest.mark.parametrize(("categories", "expected"), [((), 90), ((0, 1), 95)])
def test_trend_error_of_a_broken_tie(categories, expected):
    """Twenty values make ten bins as numbers, and the diagonal keeps its share of the table."""
    values = torch.arange(20.0)
    tied, independent = values[:, None].repeat(20, 2), torch.cartesian_prod(values, values)
    assert TrendError(categories).between(independent, tied) == pytest.approx(expected)
    assert ShapeError(categories).between(independent, tied) == pytest.approx(0, abs=1e-9)


def test_utility_nears_the_best_possible_score_and_falls_to_chance():
    def rows(link):
        x, level = torch.randn(2000, 1), torch.randint(2, (2000, 1))
        return torch.hstack([x, link * x + torch.randn(2000, 1)]), torch.hstack(
            [x + link * level, level]
        )

    (numbers, classes), (real_numbers, real_classes), unlinked = rows(1), rows(1), rows(0)
    assert Utility(1).between(numbers, real_numbers) == pytest.approx(0.5, abs=0.05)
    assert Utility(1).between(unlinked[0], real_numbers) == pytest.approx(0, abs=0.08)
    assert Utility(1, [1]).between(classes, real_classes) == pytest.approx(
        norm.cdf(0.5**0.5), abs=0.04
    )
    assert Utility(1, [1]).between(classes * 0, real_classes) == 0.5


def test_gaps_are_passed_over_and_what_cannot_be_measured_is_left_out():
    rng = np.random.default_rng(0)
    days = pd.to_datetime(rng.integers(0, 99, 4000), unit="D")
    full = pd.DataFrame({"day": days, "late": np.where(days.month > 2, "yes", "no"), 3: 1.0})
    gapped = full.mask(rng.random(full.shape) < 0.3).assign(empty=math.nan)
    scores = column_metrics(full.assign(empty=1.0), gapped, "late")
    assert scores["shape_error"] < 1.5 and scores["trend_error"] < 3 and scores["utility"] > 0.8
    assert column_metrics(full[[3]], full[[3]], 3) == {"shape_error": pytest.approx(0, abs=1e-9)}
    assert column_metrics(full, full[:5], "late") == {}


def test_shift_width_and_tails_have_their_closed_forms():
    rng = np.random.default_rng(0)
    real = pd.DataFrame({"x": rng.normal(5, 2, 40_000), "kind": "a", "constant": 1.0})
    found = column_metrics(real.assign(x=rng.normal(5.4, 1.6, 40_000)), real)
    tails = (stats.norm.cdf(-1.96, 0.2, 0.8) + stats.norm.sf(1.96, 0.2, 0.8)) / 0.05
    figures = [found[name] for name in ("shift", "width", "tails")]
    assert figures == pytest.approx([0.2, 0.8, tails], abs=0.03)
    counts = pd.DataFrame({"n": rng.poisson(0.7, 4000)})
    assert column_metrics(counts, counts)["tails"] == pytest.approx(1, abs=0.03)
