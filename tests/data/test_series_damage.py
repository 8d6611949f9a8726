"""Corruptions, learnt errors and weights, for series."""

import numpy as np
import pandas as pd
import pytest
import torch

import riskdiff
from riskdiff.data.series import EventsData
from riskdiff.errors import InputError
from riskdiff.observation.kinds import censored
from riskdiff.runs import config
from riskdiff.runs.config.locator import CONF
from riskdiff.runs.sweep.job import Job
from riskdiff.series.grid import Clock, to_events

pytestmark = [
    pytest.mark.filterwarnings("ignore::UserWarning"),
    pytest.mark.usefixtures("without_reports"),
]
KINDS = sorted({file.stem for file in (CONF / "corruption").iterdir()} - {"none"})
NOT_FOR_SERIES = {"cut", "blur", "holes", "projected"}


@pytest.fixture(scope="module")
def events():
    rng = np.random.default_rng(0)
    values = (50 + 3 * rng.normal(size=(300, 2, 1)) + rng.normal(size=(300, 2, 8))).round(1)
    events = to_events(np.arange(300), ["a", "b"], Clock(8), value=values)
    return events[(rng.random(len(events)) < 0.7) | (events["time"] == 0)]


def data_of(events, *overrides):
    cfg = config.compose(["data=events", "data.hours=8", *overrides])
    return config.make(cfg.data, frame=events)


def in_units(data, rows):
    """Return values and risks as (series, signals, steps)."""
    scales = [coder.scale for coder in data.codec.coders.values()]
    x, risk = (field.view(-1, 2, 8).double().numpy() for field in rows)
    values = np.stack([scale.invert(x[:, i]) for i, scale in enumerate(scales)], axis=1)
    risks = risk * np.array([scale.spread for scale in scales])[:, None]
    return np.where(np.isinf(risks), np.nan, values), risks


@pytest.fixture(scope="module")
def clean(events):
    data = data_of(events)
    assert data.splits.clean_train is None
    return {
        name: in_units(data, getattr(data.splits, name))[0]
        for name in ("train", "validation", "reference")
    }


@pytest.mark.parametrize("kind", KINDS)
def test_each_corruption_damages_what_is_learnt_from_and_not_the_reference(
    events, clean, kind, monkeypatch
):
    monkeypatch.setattr("riskdiff.inference.error_scales.STEPS", 5)
    data = data_of(events, f"corruption={kind}")
    if kind in NOT_FOR_SERIES:
        with pytest.raises(riskdiff.NotApplicableError):
            data.split()
        return
    splits = data.splits
    for name, rows in (("train", splits.clean_train), ("reference", splits.reference)):
        values, risks = in_units(data, rows)
        np.testing.assert_allclose(values, clean[name], atol=1e-3)
        assert not risks[np.isfinite(risks)].any()
    for name in ("train", "validation"):
        values = in_units(data, getattr(splits, name))[0]
        if values.shape == clean[name].shape:
            assert not np.allclose(values, clean[name], atol=1e-3, equal_nan=True)
            assert np.isnan(values[np.isnan(clean[name])]).all()


@pytest.mark.parametrize("kind", ["cells", "rows", "repeats"])
def test_the_stated_errors_are_those_that_were_injected(events, clean, kind):
    data = data_of(events, f"corruption={kind}")
    values, risks = in_units(data, data.splits.train)
    noisy = np.isfinite(risks) & (risks > 0)
    assert ((values - clean["train"])[noisy] / risks[noisy]).std() == pytest.approx(1, abs=0.07)
    assert noisy.sum() / np.isfinite(risks).sum() == pytest.approx(data.corruption.share, abs=0.04)
    assert (data.codec.coders["a"].scale.decimals == 1) == (kind != "repeats")


def test_limits_lie_above_the_truth_and_selection_is_made_up_for(events, clean):
    data = data_of(events, "corruption=limits")
    rows, truth = data.splits.train, data.splits.clean_train.x
    assert censored(rows).sum() / (~rows.gaps).sum() == pytest.approx(0.3, abs=0.04)
    assert (truth <= rows.kinds[0].high + 1e-4)[censored(rows)].all()

    data = data_of(events, "corruption=selected")
    means = np.nanmean(in_units(data, data.splits.train)[0][:, 0], axis=1)
    weighted = np.average(means, weights=data.splits.train.weight)
    assert weighted == pytest.approx(np.nanmean(clean["train"][:, 0]), abs=0.7)
    assert means.mean() > weighted + 1


def test_only_a_run_with_no_corruption_keeps_the_hash_of_one_that_ignored_it():
    def hash_of(*overrides):
        return Job.compose(config.Composer(), ["data=physionet2012", *overrides], ()).hash

    assert hash_of() == hash_of("corruption=none") != hash_of("corruption=missing")


@pytest.mark.parametrize("wide", [False, True], ids=["long", "wide"])
def test_a_factor_on_the_errors_is_learnt_and_applied_to_new_readings(events, wide):
    rng = np.random.default_rng(1)
    frame = events.query("variable == 'a'")
    error = rng.choice([0, 0.5, 1.5], len(frame))
    frame = frame.assign(value=rng.normal(frame["value"], 2 * error), value_err=error)
    if wide:
        frame = frame.drop(columns="variable").rename(columns={"value": "a", "value_err": "a_err"})
    data = EventsData(frame=frame, hours=8, errors="learn", reference=0)
    with pytest.warns(UserWarning, match="multiplied by .* for 'a'"):
        codec = type(data.codec).from_state(data.codec.state())
    factor = codec.coders["a"].column.risk_factor
    assert factor == pytest.approx(2, abs=0.25)
    for rows in (data.splits.train, codec.encode(frame)):
        largest = rows.risk.nan_to_num(posinf=0).max() * codec.coders["a"].scale.spread
        assert largest == pytest.approx(1.5 * factor, rel=0.01)


@pytest.mark.parametrize("where", ["events", "statics"])
def test_a_weight_goes_with_its_series_and_is_not_modelled(events, where):
    frame = events.assign(value=events["id"])
    if where == "events":
        tables = {"frame": frame.assign(w=frame["id"] % 4)}
    else:
        ids = np.arange(300)[::-1]
        tables = {"frame": frame, "statics": pd.DataFrame({"id": ids, "w": ids % 4})}
    data = EventsData(**tables, hours=8, weight="w", reference=0, validation=0)
    rows, ids = data.splits.train, in_units(data, data.splits.train)[0][:, 0, 0].round()
    assert rows.rows == 225 and torch.equal(rows.weight, torch.tensor(ids % 4).float())


@pytest.mark.parametrize(
    ("weight", "message"),
    [
        (lambda f: f["time"], "second weight"),
        (lambda f: f["id"] - 1, "no weight"),
        (None, "neither"),
    ],
)
def test_weights_that_cannot_be_used_are_refused(events, weight, message):
    frame = events.assign(w=weight) if weight else events
    with pytest.raises(InputError, match=message):
        riskdiff.fit(frame, series=True, weight="w", dry_run=True)
