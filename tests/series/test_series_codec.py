import json

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import skew

from riskdiff.errors import DivergedError, InputError
from riskdiff.series.grid import Clock, to_events
from riskdiff.series.series_codec import SeriesCodec

NAMES = ["glucose", "temperature", "balance", "urine", "ventilated", "constant"]
CLOCK = Clock(10)


def make_events(series):
    rng, shape = np.random.default_rng(0), (series, CLOCK.steps)
    values = [
        rng.lognormal(4.9, 0.45, shape).round(),
        rng.normal(37, 0.7, shape).round(1).astype(np.float32),
        rng.lognormal(0, 1, shape).round(2) - 1,
        (rng.lognormal(4, 1, shape) * (rng.random(shape) > 0.01)).round(),
        rng.random(shape) < 0.1,
        np.full(shape, 0.1),
    ]
    return to_events(np.arange(series), NAMES, CLOCK, value=np.stack(values, 1))


@pytest.fixture(scope="module")
def events():
    return make_events(200)


@pytest.fixture(scope="module")
def codec(events):
    return SeriesCodec.fit(events, NAMES, CLOCK)


def test_only_skewed_variables_that_are_never_negative_go_on_a_log_scale(codec, events):
    assert [name for name, scale in codec.scales.items() if scale.pivot] == ["glucose", "urine"]
    glucose = codec.encode(events).x[:, : CLOCK.steps].flatten()
    assert abs(skew(glucose)) < 0.2
    assert (glucose.mean(), glucose.std()) == pytest.approx((0, 1), abs=0.01)


def test_real_series_come_back_as_they_were(codec, events):
    pd.testing.assert_frame_equal(codec.decode(codec.encode(events).x), events, rtol=1e-6)


def test_wild_cells_decode_to_each_variables_support_and_precision(codec, events):
    wild = torch.randn(50, codec.layout.cells) * torch.logspace(0, 30, 50)[:, None]
    made = codec.decode(wild, first_id=7)
    assert made["id"].unique().tolist() == list(range(7, 57))
    for name, decimals in zip(NAMES, [0, 1, 2, 0, 0, 1], strict=True):
        values, real = (f.loc[f["variable"] == name, "value"] for f in (made, events))
        assert (values.min(), values.max()) == pytest.approx(codec.scales[name].support)
        assert values.min() <= real.min() + 1e-3 and values.max() >= real.max() - 1e-3
        assert values.equals(values.round(decimals))


def test_a_stray_reading_does_not_set_the_precision(events):
    stray = events.copy()
    stray.loc[0, "value"] = 120.3333
    assert SeriesCodec.fit(stray, NAMES, CLOCK).scales["glucose"].decimals == 0


def test_a_rare_dose_among_zeros_keeps_its_precision():
    doses = pd.DataFrame({"variable": "dose", "value": [0.0] * 999 + [0.05]})
    scale = SeriesCodec.fit(doses, ["dose"], CLOCK).scales["dose"]
    assert (scale.low, scale.high, scale.decimals) == (0, 0.05, 2)


def test_a_reading_has_its_stated_risk_on_the_models_scale_and_the_rest_are_gaps(codec):
    frame = pd.DataFrame(
        {"id": 1, "time": [0, 1, 2], "variable": "glucose", "value": [200, 199.5, 200.5]}
    )
    x, risk = codec.encode(frame.assign(value_err=[1.0, 0, 0]))
    assert risk[0, :3].tolist() == pytest.approx([float(x[0, 2] - x[0, 1]), 0, 0], rel=1e-3)
    assert risk[0, 3:].isinf().all() and not x[0, 3:].any()


def test_the_state_is_json_that_does_not_grow_with_the_data(codec):
    text = json.dumps(codec.state(), sort_keys=True)
    restored = SeriesCodec.from_state(json.loads(text))
    assert restored == codec and restored.names == NAMES
    larger = SeriesCodec.fit(make_events(2000), NAMES, CLOCK)
    assert len(json.dumps(larger.state())) < 1.1 * len(text)


def test_a_reading_far_from_all_others_is_named(codec):
    frame = pd.DataFrame({"id": [1], "time": 0, "variable": "temperature", "value": 1e9})
    with pytest.raises(InputError, match=r"temperature reading 1e\+09"):
        codec.encode(frame)


def test_nan_is_never_decoded(codec):
    with pytest.raises(DivergedError):
        codec.decode(torch.full((1, codec.layout.cells), torch.nan))
