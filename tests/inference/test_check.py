"""`log_likelihood` against closed forms, and `check` on right and wrong models."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import riskdiff
from riskdiff.cli import main

pytestmark = pytest.mark.usefixtures("without_reports")
XD = ["method=xd", "method.max_components=2", "method.iterations=20"]
CASCADE = ["method.discrete_steps=30", "method.mixture_steps=400", "method.discrete_width=16"]
N, UNITS = 800, np.array([1, 50])
COVARIANCE = np.array([[1, 0.8], [0.8, 1]]) * np.outer(UNITS, UNITS)


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr("riskdiff.inference.error_scales.STEPS", 150)
    monkeypatch.setattr("riskdiff.evaluation.diagnostics.MOST_ROWS", 1000)
    monkeypatch.setattr("riskdiff.evaluation.diagnostics.MOST_SAMPLES", 5000)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    risk = rng.uniform(0.02, 0.9, (N, 2)) * UNITS
    seen = rng.multivariate_normal([0, 0], COVARIANCE, N) + risk * rng.standard_normal((N, 2))
    table = pd.DataFrame(np.hstack([seen, risk]), columns=["x", "y", "x_err", "y_err"])
    return table.assign(kind=np.where(rng.random(N) < 0.25, "rare", "usual")).set_axis(
        np.arange(N) + 5
    )


@pytest.fixture(scope="module")
def model(table):
    return riskdiff.fit(table, overrides=XD)


@pytest.mark.parametrize("overrides", [XD, CASCADE], ids=["xd", "posterior"])
def test_log_likelihood_is_the_closed_form_in_the_tables_own_units(table, overrides):
    model = riskdiff.fit(table, overrides=overrides)
    exact = [
        stats.multivariate_normal(cov=COVARIANCE + np.diag([r.x_err**2, r.y_err**2])).logpdf(
            [r.x, r.y]
        )
        + np.log(0.25 if r.kind == "rare" else 0.75)
        for r in table.itertuples()
    ]
    found = model.log_likelihood(table)
    assert found.index.equals(table.index)
    assert (found - exact).abs().mean() < 0.15
    odd = pd.DataFrame(
        {
            "x": [None, "<-1", 0, None],
            "y": [None, None, None, 9000],
            "kind": [None, None, "new", None],
        }
    ).assign(x_err=0, y_err=0)
    nothing, limit, unseen, far = model.log_likelihood(odd.astype({"y": float}))
    assert (nothing, limit) == pytest.approx((0, stats.norm.logcdf(-1, table.x.mean())), abs=0.2)
    assert far < unseen < -9


def test_a_column_on_a_log_scale_has_its_density_in_its_own_units():
    values = pd.DataFrame({"mass": np.random.default_rng(0).lognormal(0, 2, N)})
    found = riskdiff.fit(values, overrides=XD).log_likelihood(values)
    assert found.mean() == pytest.approx(stats.lognorm(2).logpdf(values).mean(), abs=0.1)


def test_check_passes_a_right_model_and_lists_a_planted_row(model, table, tmp_path, capsys):
    model.save(tmp_path / "model")
    planted = table.copy()
    planted.iloc[7, :4] = 2.5, -125, 0.1, 5
    planted.to_csv(tmp_path / "table.csv", index=False)
    arguments = ["check", str(tmp_path / "model"), str(tmp_path / "table.csv"), "--out"]
    assert main([*arguments, str(tmp_path / "check")]) == 0
    found = json.loads((tmp_path / "check" / "check.json").read_text())
    assert found["consistent"] is True and found["least_likely"][0]["row"] == 7
    assert found["columns"]["x"]["coverage"] == pytest.approx(0.9, abs=0.05)
    assert "are consistent" in (tmp_path / "check" / "report.html").read_text()
    assert main([*arguments, str(tmp_path / "model")]) == 1
    assert "Name another folder" in capsys.readouterr().err


def test_check_fails_understated_errors_and_says_where_it_cannot_tell(table):
    understated = table.assign(x_err=table["x_err"] / 3, y_err=1.0)
    found = riskdiff.fit(understated, overrides=XD).check(understated)
    assert not found["consistent"] and "errors of 'x'" in found["faults"][0]
    assert found["errors_untold"] == ["y"]


def test_check_fails_rows_whose_columns_are_related_otherwise(model, table):
    found = model.check(table.assign(y=-table["y"]))
    assert any("90% intervals cover" in fault for fault in found["faults"])
    with pytest.raises(riskdiff.InputError, match="needs 20 rows"):
        model.check(table.head(5))


def test_check_allows_for_limits_weights_and_errors_that_grow_with_the_value():
    rng = np.random.default_rng(1)
    x, y = rng.multivariate_normal([10, 0], [[4, 1.6], [1.6, 1]], 2 * N).T
    seen = x * (1 + 0.08 * rng.standard_normal(2 * N))
    table = pd.DataFrame(
        {"x": seen, "x_err": 0.08 * x, "y": y.clip(min=0.5), "y_lim": 1 * (y < 0.5)}
    )
    table = table.assign(w=np.where(x > 10, 1, 3))
    table = table[rng.random(2 * N) * table["w"] < 1]
    assert riskdiff.fit(table, weight="w", overrides=XD).check(table)["faults"] == []


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda x: x, None),
        (lambda x: x + 0.3, "mean of 'x' is too high"),
        (lambda x: 0.8 * x, "spread of 'x' is too narrow"),
        (lambda x: np.where(x > 1.2, 2.4 - x, x), "highest 5% of 'x'"),
    ],
)
def test_check_fails_a_wrong_mean_spread_or_tail_behind_limits(change, fault):
    def censored(logs):
        limit = np.random.default_rng(1).choice([0.5, 1.5, 3], len(logs))
        return pd.DataFrame({"x": np.exp(logs).clip(limit), "x_lim": 1 * (np.exp(logs) < limit)})

    logs = np.random.default_rng(0).standard_normal(1000)
    faults = riskdiff.fit(censored(change(logs)), overrides=XD).check(censored(logs))["faults"]
    assert any(fault in found for found in faults) if fault else not faults
