"""The denoiser around a posterior that is known: standard normal cells under Gaussian noise."""

import numpy as np
import pandas as pd
import pytest

from riskdiff import InputError
from riskdiff.diffusion.samplers import Multistep
from riskdiff.inference import denoising
from riskdiff.tables.table_codec import TableCodec


@pytest.fixture(scope="module")
def codec():
    rng, n = np.random.default_rng(0), 5000
    frame = pd.DataFrame(
        {
            "name": [f"s{i}" for i in range(n)],
            "mass": rng.normal(100, 10, n).round(2),
            "count": rng.poisson(30, n),
            "site": rng.choice(["a", "b"], n, p=[0.1, 0.9]),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 99, n), "D"),
        }
    )
    return TableCodec.fit(frame)


@pytest.fixture
def denoise(codec, gaussian):
    return lambda frame: denoising.Denoising(codec, gaussian(codec), Multistep(8), frame)


@pytest.fixture
def frame():
    return pd.DataFrame(
        {
            "site": ["a", "b", None],
            "name": ["007", "x", None],
            "mass": [101.23456789012, 120.0, np.nan],
            "mass_err": [0, 10.0, np.nan],
            "count": pd.array([31, None, None], "Int64"),
            "day": pd.to_datetime(["2020-02-02", None, None]),
        },
        index=["p", "q", "r"],
    )


def test_means_and_deviations_are_those_of_the_posterior(denoise, frame, monkeypatch):
    monkeypatch.setattr(denoising, "DRAWS_FOR_A_MEAN", 4000)
    (result,) = denoise(frame).means()
    assert " ".join(result.columns) == "site name mass mass_err count count_err day day_err"
    assert list(result.index) == ["p", "q", "r"]
    assert list(result["mass"]) == pytest.approx([101.2, 110, 100], abs=0.6)
    assert list(result["mass_err"]) == pytest.approx([0, 50**0.5, 10], rel=0.05)
    assert list(result["count_err"]) == pytest.approx([0, 30**0.5, 30**0.5], rel=0.05)
    assert list(result["site"]) == ["a", "b", "b"]
    assert result["name"].equals(frame["name"])
    assert result.loc["p", frame.columns].equals(frame.loc["p"])


def test_draws_are_complete_copies_that_keep_exact_cells_and_types(denoise, frame, monkeypatch):
    monkeypatch.setattr(denoising, "CELLS_AT_ONCE", 25)
    result = pd.concat(denoise(frame).draws(20))
    assert list(result["_row"]) == [0, 1, 2] * 20
    assert list(result["_draw"]) == [i // 3 for i in range(60)]
    data = frame.drop(columns="mass_err")
    assert result.dtypes[:-2].equals(data.dtypes)
    assert result.drop(columns="name").notna().all().all()
    assert (result.loc[result["_row"] == 0, data.columns] == data.loc["p"]).all().all()
    assert result.loc[result["_row"] == 1, "mass"].nunique() > 15


def test_a_precise_value_beyond_the_training_rows_is_not_pulled_to_their_edge(denoise, frame):
    (result,) = denoise(frame.assign(mass=160.0, mass_err=0.5)).means()
    assert list(result["mass"]) == pytest.approx([159.85] * 3, abs=0.3)
    assert list(result["mass_err"]) == pytest.approx([0.5] * 3, rel=0.3)


def test_an_unseen_level_is_kept_with_a_warning(denoise, frame):
    with pytest.warns(UserWarning, match="has not seen, such as 'z'"):
        (result,) = denoise(frame.assign(site=["z", "b", "a"])).means()
    assert list(result["site"]) == ["z", "b", "a"]


def test_a_table_that_does_not_fit_the_model_is_refused(denoise, frame):
    with pytest.raises(InputError, match="lacks the column 'count'"):
        denoise(frame.drop(columns="count"))
    with pytest.raises(InputError, match="no rows"):
        denoise(frame.head(0))
    with pytest.raises(InputError, match="'_row'"):
        next(denoise(frame.assign(_row=1)).draws(2))
