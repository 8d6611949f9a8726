import json

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

from riskdiff import InputError
from riskdiff.columns.categories import codebook
from riskdiff.columns.sizes import MAX_LEVELS
from riskdiff.tables.reader import read_table
from riskdiff.tables.table_codec import TableCodec

N = 1000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def frame(rng):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, N), "D")
    return pd.DataFrame(
        {
            "price (€)": rng.gamma(2, 10, N).round(2),
            "single.precision": rng.normal(size=N).round(1).astype("float32"),
            "small": rng.integers(0, 100, N).astype("uint8"),
            "nullable": pd.array(rng.integers(-50, 50, N), "Int64"),
            "whole floats": rng.integers(0, 500, N) * 1.0,
            "rain": rng.exponential(5, N).round(2) * (rng.random(N) < 0.4),
            "flux": np.exp(rng.normal(0, 4, N)).round(3),
            "dose": rng.choice([0.5, 2.0, 10.0], N),
            "constant": 3.25,
            "one level": "x",
            7: rng.random(N) < 0.3,
            "región": rng.choice(["NA", "None", "EU"], N),
            "code": rng.choice(["007", "010"], N),
            "many": [f"L{i}" for i in rng.integers(0, 300, N)],
            "grade": pd.Categorical(rng.choice(["b", "a"], N), ["b", "a", "c"], ordered=True),
            "stamp": days,
            "zoned": (days + pd.Timedelta("13h")).tz_localize("Europe/Paris"),
            "date": days.date,
            "text date": days.strftime("%d.%m.%Y"),
        }
    )


def test_clean_rows_come_back_the_same_through_a_stored_codec(frame):
    codec = TableCodec.from_state(json.loads(json.dumps(TableCodec.fit(frame).state())))
    rows = codec.encode(frame)
    assert not rows.risk.any()
    pd.testing.assert_frame_equal(codec.decode(rows.x), frame, rtol=1e-5, check_exact=False)


def test_any_cells_decode_to_valid_rows(frame):
    codec = TableCodec.fit(frame)
    made = codec.decode(3 * torch.randn(2000, codec.layout.cells))
    assert made.dtypes.equals(frame.dtypes)
    assert made.notna().all().all()
    for name in ("price (€)", "small", "nullable", "rain", "flux", "stamp", "date"):
        low, high = frame[name].min(), frame[name].max()
        if name not in ("stamp", "date"):
            low, high = codec.coders[name].scale.support
        assert made[name].between(low, high).all()
    assert (made["price (€)"] > 0).all() and (made["rain"] >= 0).all()
    for name in ("dose", "constant", "one level", "región", "code", "many", "grade"):
        assert set(made[name]) <= set(frame[name])
    for name, decimals in {"price (€)": 2, "whole floats": 0, "rain": 2}.items():
        assert made[name].equals(made[name].round(decimals))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.integers(-(10**5), 10**5), min_size=2, max_size=60), st.integers(1, 9))
def test_fixed_decimals_are_lossless(counts, decimals):
    frame = pd.DataFrame({"x": (np.array(counts) / 10**decimals).round(decimals)})
    codec = TableCodec.fit(frame)
    assert codec.decode(codec.encode(frame).x).equals(frame)


def test_zeros_have_a_cell_of_their_own(frame):
    codec = TableCodec.fit(frame[["rain"]])
    assert codec.layout.categories == ((1, 2),)
    made = codec.decode(torch.tensor([[1.0, 0.8], [-9.0, -0.8]]))["rain"]
    assert list(made) == [0, frame["rain"][frame["rain"] > 0].min()]


def test_gaps_are_infinite_risks_and_errors_scale_with_their_values(rng):
    frame = pd.DataFrame(
        {"x": rng.normal(50, 10, N), "x_err": 2.0, "c": ["a", "b", "c", "?"] * 250}
    )
    frame.loc[0, "x"] = np.nan
    rows = TableCodec.fit(frame).encode(frame)
    assert rows.gaps[:4].tolist() == [
        [True] + [False] * 3,
        *[[False] * 4] * 2,
        [False] + [True] * 3,
    ]
    assert not rows.x[rows.gaps].any()
    assert rows.risk[1, 0] == pytest.approx(2 / frame["x"].std(), rel=0.01)


def test_relative_errors_become_equal_on_a_log_scale(rng):
    flux = np.exp(rng.normal(0, 4, N))
    frame = pd.DataFrame({"flux": flux, "flux_err": 0.05 * flux})
    x, risk = TableCodec.fit(frame).encode(frame)
    assert x.abs().max() < 5
    assert risk[flux > 1].numpy() == pytest.approx(0.05 / np.log(flux).std(), rel=0.1)


@pytest.mark.parametrize("family", ["standard_normal", "standard_cauchy"])
@pytest.mark.parametrize("skew", [0.3, 1.0, 2.0])
def test_large_noise_stays_additive_and_spoils_neither_scale_nor_sign(rng, family, skew):
    clean = np.exp(rng.normal(0, skew, 3000)).round(3)
    risk = 0.4 * clean.std() * (rng.random(3000) < 0.9)
    noisy = pd.DataFrame({"x": clean + risk * getattr(rng, family)(3000), "x_err": risk})
    scale = TableCodec.fit(noisy).coders["x"].scale
    assert (scale.pivot, scale.decimals) == (None, 3)
    assert scale.low >= 0
    assert 0.5 < scale.spread / clean.std() < 2


def test_one_stray_value_neither_swamps_the_scale_nor_spreads(rng):
    frame = pd.DataFrame({"flag": [465, *rng.integers(0, 2, N)]})
    codec = TableCodec.fit(frame)
    assert codec.encode(frame).x.max() < 30
    assert set(codec.decode(torch.linspace(-5, 30, 500)[:, None])["flag"]) == {0, 1, 465}


@pytest.mark.parametrize(("levels", "cells"), [(13, 7), (300, 13), (MAX_LEVELS, 18)])
def test_many_levels_take_few_cells_and_survive_one_stray_cell(levels, cells):
    codes = codebook(levels)
    assert codes.shape == (levels, cells)
    assert pdist(codes[-600:], "cityblock").min() >= 2 * 3


def test_too_many_levels_are_refused():
    frame = pd.DataFrame({"c": pd.Categorical(map(str, range(MAX_LEVELS + 1)))})
    with pytest.raises(InputError, match="'c' has 5,001 levels"):
        TableCodec.fit(frame)


def test_the_kepler_catalogue_as_downloaded(data_root):
    frame = read_table(data_root / "errorbars/kepler_koi_cumulative.csv")
    codec = TableCodec.fit(frame)
    columns = {column.name: column for column in codec.schema.columns}
    left_out = [name for name, column in columns.items() if column.kind == "ignore"]
    assert left_out == ["loc_rowid", "kepid", "kepoi_name", "kepler_name"]
    assert columns["koi_steff"].kind == "integer"
    assert columns["koi_prad"].risk == ("koi_prad_err1", "koi_prad_err2")
    assert all(codec.coders[f"koi_{name}"].scale.pivot for name in ("period", "depth", "srad"))
    first = codec.decode(codec.encode(frame.head(1)).x).iloc[0]
    assert list(first[["koi_disposition", "koi_kepmag", "koi_steff"]]) == [
        "CONFIRMED",
        15.347,
        5455,
    ]
    assert codec.read(frame.head(1))["koi_prad"][0] == 2.26
    # Its errors are +0.26 and −0.15, so it is encoded as the mean of that split normal.
    assert first["koi_prad"] == pytest.approx(2.26 + (2 / np.pi) ** 0.5 * (0.26 - 0.15), abs=0.015)
