import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

from riskdiff.columns.schema import Column, Schema
from riskdiff.data.error_model import ErrorModel
from riskdiff.observation.noise import Gaussian, Laplace
from riskdiff.tables.table_codec import TableCodec

VALUES = np.random.default_rng(0).standard_normal(200).round(2).astype(str)


@pytest.mark.parametrize(("noise", "law"), [(Gaussian(), stats.norm), (Laplace(), stats.laplace)])
@pytest.mark.parametrize(("cell", "sign"), [("<0.3", 1), (">0.3", -1)])
@pytest.mark.parametrize("in_schema", [False, True])
def test_a_limit_with_an_error_bounds_the_measurement(noise, law, cell, sign, in_schema):
    table = pd.DataFrame({"x": [cell, *VALUES]} | ({} if in_schema else {"x_err": 0.25}))
    stated = Schema((Column("x", error="0.25" if in_schema else None),))
    frame, schema = ErrorModel().arrange(table, stated)
    codec, truth = TableCodec.fit(frame, schema), 0.3 + sign * np.linspace(-5, 0.5, 50)
    x = torch.tensor(codec.coders["x"].scale.encode(truth)).float()[:, None]
    likelihood = codec.encode(frame[:1]).repeat(50).log_prob(x, noise).exp().numpy()
    assert likelihood == pytest.approx(law.cdf(sign * (0.3 - truth) / 0.25), abs=0.035)


def pooled(cells, error):
    table = pd.DataFrame({"x": [*cells, *VALUES], "x_err": error})
    table["object"] = np.r_[np.zeros(len(cells)), 1 + np.arange(200)]
    return ErrorModel(repeats="object").arrange(table, None)[0].iloc[0]


def test_non_detects_draw_an_object_down():
    x = np.linspace(-5, 5, 2001)
    odds = stats.norm.pdf(1, x, 0.7) * stats.norm.cdf(0.3, x, 0.7) ** 2
    mean = np.average(x, weights=odds)
    found = pooled(["<0.3", "1", "<0.3"], 0.7)
    assert (found["x"], found["x_lim"]) == pytest.approx((mean, 0), abs=0.01)
    assert found["x_err"] == pytest.approx(
        np.average((x - mean) ** 2, weights=odds) ** 0.5, abs=0.02
    )


def test_limits_alone_give_a_tighter_limit():
    x, found = np.linspace(-2, 2, 50), pooled(["<0.3", "<0.5", "<0.3"], 0.7)
    odds = stats.norm.cdf(0.3, x, 0.7) ** 2 * stats.norm.cdf(0.5, x, 0.7)
    assert stats.norm.cdf(found["x"], x, found["x_err"]) == pytest.approx(odds, abs=0.02)
    sharp = pooled([">0.3", ">0.5"], 0.0)
    assert (sharp["x"], sharp["x_err"], sharp["x_lim"]) == pytest.approx((0.5, 0, -1))
