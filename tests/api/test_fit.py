import random

import numpy as np
import pandas as pd
import pytest
import torch

import riskdiff
from riskdiff import InputError
from riskdiff.api import fitting
from riskdiff.data.table import TableData

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RNG = np.random.default_rng(0)
AWKWARD = {
    "one number": pd.DataFrame({"x": RNG.normal(size=60)}),
    "one category": pd.DataFrame({"c": RNG.choice(["NA", "b", "c"], 60)}),
    "ten rows": pd.DataFrame({0: RNG.normal(size=10), 1: RNG.integers(0, 3, 10)}),
    "constants": pd.DataFrame({"x": [2.5] * 40, "c": "same"}),
    "odd names": pd.DataFrame(
        {"<b>$\\x$": RNG.normal(size=60) * 1e-20, "${oc.env:HOME}": RNG.normal(size=60) * 1e20}
    ),
    "typed gaps": pd.DataFrame(
        {
            "flag": pd.array([True, None, False] * 20),
            "count": pd.array([0, 5, None, 9] * 15, "Int16"),
            "day": pd.to_datetime(["2024-01-01", None, "2024-03-05"] * 20),
        }
    ),
}


@pytest.fixture(autouse=True)
def _short_report(monkeypatch):
    monkeypatch.setattr(fitting, "REPORT_ROWS", 100)


def test_samples_follow_the_clean_rows_and_not_the_noisy_ones(model, truth):
    rows = model.sample(4000)
    assert rows.dtypes.equals(truth.dtypes)
    assert (rows["y"] - rows["x"]).std() == pytest.approx(0.5, abs=0.07)
    assert dict(rows.groupby("group")["x"].mean()) == pytest.approx(
        {"low": -2, "high": 2}, abs=0.15
    )
    assert rows["y"].equals(rows["y"].round(3))


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_tables_fit_sample_and_denoise(name, tiny, tmp_path):
    frame = AWKWARD[name]
    riskdiff.fit(frame, overrides=tiny).save(tmp_path / "model")
    loaded = riskdiff.load(tmp_path / "model")
    rows = loaded.sample(50)
    assert rows.dtypes.equals(frame.dtypes)
    for column, real in frame.items():
        made = rows[column].sort_values()
        assert real.min() <= made.iloc[25] <= real.max()
        if real.dtype.kind in "if":
            assert made.min() >= 0 or real.min() < 0
        elif real.dtype.kind != "M":
            assert made.isin(real.dropna()).all()
    filled = loaded.denoise(frame, draws=1)[frame.columns]
    assert filled.notna().all().all()
    assert filled.mask(frame.isna()).equals(frame)
    assert "<b>" not in (tmp_path / "model/report.html").read_text(encoding="utf-8")


def test_a_risk_frame_is_err_columns_and_nothing_of_the_callers_changes(damaged, tiny):
    def states():
        return random.getstate(), str(np.random.get_state()), torch.get_rng_state().tolist()

    frame, risk = damaged.drop(columns="y_err"), pd.DataFrame({"y": damaged["y_err"]})
    before, copy = states(), frame.copy()
    first = riskdiff.fit(frame, risk, seed=1, overrides=tiny)
    rows = first.sample(20)
    first.denoise(frame.head(), risk.head())
    assert states() == before
    assert frame.equals(copy)
    assert riskdiff.fit(damaged, seed=1, overrides=tiny).sample(20).equals(rows)
    assert not riskdiff.fit(damaged, seed=2, overrides=tiny).sample(20).equals(rows)
    assert not first.sample(20, seed=1).equals(rows)


def test_many_rows_come_in_parts_that_differ(model, monkeypatch):
    monkeypatch.setattr(riskdiff.api.model, "CELLS_AT_ONCE", 396)
    parts = list(riskdiff.api.model.sample_parts(model._saved, 250, None, 0))
    assert [len(part) for part in parts] == [100, 100, 50]
    assert not pd.concat(parts).duplicated().any()


def test_a_rare_level_is_never_held_out():
    frame = pd.DataFrame({"c": [*["usual"] * 300, *"abcdefghij"], "x": RNG.normal(size=310)})
    data = TableData(frame=frame, validation=0.4, reference=0.4)
    assert len(data.codec.coders["c"].levels) == 11


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"frame": np.ones((20, 2))}, "Pass a pandas DataFrame"),
        ({"frame": pd.DataFrame({"x": [0.5, 1.5]})}, "needs 3 rows"),
        ({"frame": pd.DataFrame([[0.5, 1.5]] * 20, columns=["x", "x"])}, "Two columns"),
        ({"noise": "normal"}, "gaussian"),
        ({"seed": -1}, "seed must be"),
        ({"overrides": "method=xd"}, "must be a list"),
        ({"overrides": ["method=best"]}, "posterior"),
        ({"overrides": ["data=abalone"]}, "table that it is given"),
        ({"hours": 24}, "--series"),
    ],
)
def test_mistakes(truth, arguments, message):
    with pytest.raises(InputError, match=message):
        riskdiff.fit(**{"frame": truth} | arguments)


def test_denoising_is_calibrated_and_nearer_the_truth(model, damaged, truth):
    means, draws = model.denoise(damaged), model.denoise(damaged, draws=100)
    assert means["sample_id"].equals(damaged["sample_id"])
    for name, hurt in {"x": damaged["x"].isna(), "y": damaged["y_err"] > 0}.items():
        assert means[name][~hurt].equals(damaged[name][~hurt])
        assert ((means[f"{name}_err"] > 0) == hurt).all()
        error = (means[name] - truth[name])[hurt]
        assert error.std() < 0.55
        assert (error / means[f"{name}_err"][hurt]).std() == pytest.approx(1, abs=0.15)
        low, high = (draws.groupby("_row")[name].quantile(q) for q in (0.05, 0.95))
        assert truth[name].between(low, high)[hurt].mean() == pytest.approx(0.9, abs=0.05)


def test_an_error_bar_far_finer_than_the_data_keeps_its_size(truth, tiny):
    rows = truth.head(20).assign(x_err=1e-5)
    model = riskdiff.fit(truth, overrides=[*tiny, "sampler.steps=32"])
    result = model.denoise(rows)
    assert (result["x"] - rows["x"]).abs().max() < 1e-5
    assert result["x_err"].mean() == pytest.approx(1e-5, rel=0.25)
