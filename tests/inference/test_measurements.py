"""Neither the training range nor the training precision overrides a measurement."""

import numpy as np
import pandas as pd
import pytest
import torch

from riskdiff.columns.scale import Scale
from riskdiff.diffusion.samplers import Multistep
from riskdiff.diffusion.sde import VP
from riskdiff.inference.denoising import Denoising
from riskdiff.models import ScoreModel
from riskdiff.networks import MLP
from riskdiff.observation.batch import Batch, Layout
from riskdiff.observation.noise import Gaussian
from riskdiff.series.grid import Clock
from riskdiff.series.series_codec import SeriesCodec
from riskdiff.tables.table_codec import TableCodec


@pytest.fixture(scope="module")
def table():
    return pd.DataFrame(np.random.default_rng(0).normal(5, 1, (2000, 2)), columns=["x", "y"])


def means(codec, model, **columns):
    return pd.concat(Denoising(codec, model, Multistep(8), pd.DataFrame(columns)).means())


def confined(model):
    """Like a network, it draws nothing outside the training range."""
    draw = model.draw_given
    model.draw_given = lambda *arguments: draw(*arguments).clamp(-3, 3)
    return model


@pytest.mark.parametrize("value", [55.0, -45.0])
def test_a_far_measurement_stands_and_its_neighbour_is_extrapolated(table, gaussian, value):
    codec = TableCodec.fit(table.assign(y=table.y - 5))
    model = confined(gaussian(codec, 0.9))
    with pytest.warns(UserWarning, match="1 of 2 rows lie far outside"):
        far = means(codec, model, x=[value, 5], x_err=0.1, y=np.nan).iloc[0]
    assert (far["x"], far["x_err"]) == pytest.approx((value, 0.1), abs=0.04)
    assert abs(far["y"] - 0.9 * (value - 5)) < far["y_err"] < 12


def test_a_positive_neighbour_stays_positive_and_uncertain(table, gaussian):
    codec = TableCodec.fit(table)
    with pytest.warns(UserWarning, match="far outside"):
        far = means(codec, gaussian(codec, 0.9), x=[-45.0], y=np.nan).iloc[0]
    assert far["y"] == 0 and far["y_err"] > 5


def test_a_far_reading_of_a_series_stands(gaussian):
    codec = SeriesCodec({"pulse": Scale(80, 8, None, 55, 105, 0)}, Clock(3))
    with pytest.warns(UserWarning, match="far outside"):
        model = confined(gaussian(codec, 0.9))
        got = means(codec, model, id=1, time=[0], variable="pulse", value=140, value_err=1)
    assert got.loc[0, ["value", "value_err"]].tolist() == pytest.approx([140, 1], abs=0.4)
    assert got["value"].min() > 125 and got["value_err"][1] > 3


@pytest.mark.parametrize("decimals", [0, 1])
def test_a_measurement_finer_than_the_data_is_not_rounded(table, gaussian, decimals):
    codec = TableCodec.fit(table.round(decimals))
    got = means(codec, gaussian(codec), x=[5.437], x_err=0.002, y=5).iloc[0]
    assert (got["x"], got["x_err"]) == pytest.approx((5.437, 0.002), abs=0.0007)


def test_a_measurement_that_contradicts_the_model_stands(table, gaussian):
    codec = TableCodec.fit(table)
    with pytest.warns(UserWarning, match="1 of 1 rows lie far outside"):
        got = means(codec, gaussian(codec, 0.9999), x=[3.0], x_err=0.1, y=7.0).iloc[0]
    assert got["x"] == pytest.approx(3, abs=0.05)


def test_a_cell_whose_draws_all_agree_still_has_an_error(table, gaussian):
    codec = TableCodec.fit(table.round())
    got = means(codec, gaussian(codec), x=[5], x_err=0.05, y=5).iloc[0]
    assert got["x"] == 5 and 0 < got["x_err"] < 0.05


def test_an_error_column_of_the_training_table_is_missed(table, gaussian):
    codec = TableCodec.fit(table.assign(x_err=0.3))
    with pytest.warns(UserWarning, match="had errors in 'x_err'"):
        means(codec, gaussian(codec), x=[5.0], y=np.nan)


def test_the_bounds_of_a_conditional_score_hold_all_that_a_measurement_allows():
    model = ScoreModel(Layout((3,)), VP(), Gaussian(), MLP)
    model.low.fill_(-3), model.high.fill_(3)
    evidence = Batch(torch.tensor([[3.0, -9, 0]]), torch.tensor([[0.5, 0.25, torch.inf]]))
    assert torch.cat(model.bounds_given(evidence)).tolist() == [[-3, -10, -3], [5, 3, 3]]
