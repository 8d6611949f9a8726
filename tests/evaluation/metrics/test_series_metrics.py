import numpy as np
import pandas as pd
import pytest
import torch

from riskdiff.evaluation.metrics.dynamics import (
    autocorrelation,
    cross_correlation,
    series_metrics,
    through_gaps,
)
from riskdiff.evaluation.metrics.whole_records import Outcome, gap_metrics, outcome_auroc
from riskdiff.observation.batch import Batch, Layout

LAYOUT = Layout((2, 24))


def autoregressive(rho, series=600, together=0.0):
    """Unit variance, correlation rho**k at lag k, and `together` between the two variables."""
    x = torch.randn(series, *LAYOUT.shape)
    x[:, 1] = together * x[:, 0] + (1 - together**2) ** 0.5 * x[:, 1]
    for step in range(1, 24):
        x[..., step] = rho * x[..., step - 1] + (1 - rho**2) ** 0.5 * x[..., step]
    return x.flatten(1)


def with_gaps(x, share=0.5):
    gaps = torch.rand(x.shape) < share
    return Batch(x * ~gaps, torch.where(gaps, torch.inf, 0))


def test_the_true_process_scores_at_the_floor():
    scores = series_metrics(autoregressive(0.8), with_gaps(autoregressive(0.8)), LAYOUT)
    assert scores.pop("observed_auc") == pytest.approx(0.5, abs=0.05)
    assert scores.pop("roughness") == pytest.approx(1, abs=0.04)
    assert len(scores) == 3 and max(scores.values()) < 0.06


def test_each_fault_has_its_closed_form():
    made = autoregressive(0.95, 2000, together=0.6) + 0.5
    scores = series_metrics(made, Batch.exact(autoregressive(0.8, 2000)), LAYOUT)
    lags = np.arange(1, 13)
    assert scores.pop("observed_auc") > 0.95
    assert scores == pytest.approx(
        {
            "observed_wasserstein": 0.5,
            "roughness": (0.05 / 0.2) ** 0.5,
            "autocorrelation_error": np.mean(0.95**lags - 0.8**lags),
            "cross_correlation_error": 0.6,
        },
        abs=0.06,
    )


def test_what_is_generated_in_the_real_gaps_does_not_count():
    made, real = autoregressive(0.8, 40), with_gaps(autoregressive(0.8, 40))
    spoilt = made.masked_fill(real.gaps, 99)
    assert series_metrics(spoilt, real, LAYOUT) == series_metrics(made, real, LAYOUT)


def test_roughness_compares_each_reading_with_the_one_before_across_gaps():
    real = Batch(torch.tensor([[0.0, 1, 0, 0, 3, 7]]), torch.tensor([[1.0, 0, 1, 1, 0, 0]]))
    real.risk[real.risk > 0] = torch.inf
    scores = series_metrics(torch.arange(6.0)[None], real, Layout((1, 6)))
    assert scores["roughness"] == pytest.approx((3 + 1) / (2 + 4))


def test_correlations_match_pandas():
    x = autoregressive(0.7, 50, together=0.5)
    _, real = through_gaps(x, with_gaps(x), LAYOUT)
    first, second = real.filled(np.nan).swapaxes(0, 1)

    def pearson(a, b):
        return pd.Series(a.ravel()).corr(pd.Series(b.ravel()))

    assert autocorrelation(real)[1, 3] == pytest.approx(pearson(second[:, 3:], second[:, :-3]))
    assert cross_correlation(real)[0, 1] == pytest.approx(pearson(first, second))


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (3, 1)])
@pytest.mark.parametrize("share", [0.5, 1])
def test_too_few_readings_leave_a_metric_out_and_give_no_nan(shape, share):
    layout = Layout(shape)
    real = with_gaps(torch.randn(14, layout.cells), share)
    scores = series_metrics(torch.zeros(14, layout.cells), real, layout)
    assert np.isfinite(list(scores.values())).all()
    assert ("observed_wasserstein" in scores) == (share < 1)


def test_gaps_and_an_outcome_are_scored_against_real_records():
    layout = Layout((1, 4), attributes=1)

    def records(steps, effect):
        died = (torch.rand(1500, 1) < 0.3).float()
        x = torch.cat([(effect * died + torch.randn(1500, 1)).expand(-1, 4), died], dim=1)
        return Batch.exact(x).hidden((torch.arange(5) >= steps) & (torch.arange(5) < 4))

    real = records(4, 2.0)
    expected = {"readings_ratio": 0.5, "length_ratio": 0.5, "gaps_auc": 1}
    assert gap_metrics(records(2, 2.0), real, layout) == pytest.approx(expected)
    best = 0.921  # Φ(2/√2)
    for learn, auroc in ((records(4, 2.0), best), (None, best), (records(4, -2.0), 1 - best)):
        assert outcome_auroc(learn, real, layout, Outcome(4, 0)) == pytest.approx(auroc, abs=0.05)
