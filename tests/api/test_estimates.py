import numpy as np
import pandas as pd
import pytest
from scipy import stats

import riskdiff
from riskdiff.cli import main

QUICK = ["method=xd", "method.max_components=1", "method.iterations=5"]
pytestmark = [
    pytest.mark.filterwarnings("ignore::UserWarning"),
    pytest.mark.usefixtures("without_reports"),
]


def moments(rows):
    return {"mean": rows["x"].mean(), "sd": rows["x"].std()}


def test_a_regression_through_errors_and_sites_by_the_commands(tmp_path, capsys):
    rng = np.random.default_rng(0)
    x, site = rng.normal(size=50), np.array(["<b>a", "b"])[np.arange(50) % 2]
    y = 2 * x + 3 * (site == "b") + 0.3 * rng.normal(size=50)
    table = pd.DataFrame({"x": x + 0.5 * rng.normal(size=50), "x_err": 0.5, "y": y, "site": site})
    table.to_csv(file := tmp_path / "table.csv", index=False)
    model, out = tmp_path / "model", tmp_path / "out"
    # A run that is cut short still gets a whole ensemble.
    assert main(f"fit {file} --ensemble 8 --out {model} trainer.max_steps=3".split()) == 0
    asked = ["--by", "site", "--formula", "y ~ x + site", "--above", "x=0", "--out", str(out)]
    assert main(["summary", str(model), str(file), *asked]) == 0
    assert "coef(site[T.b])" in capsys.readouterr().out

    found = pd.read_csv(out / "summary.csv", index_col="quantity")
    assert list(found) == ["estimate", "standard_error", "low", "high"]
    truth = {"coef(x)": 2, "coef(site[T.b])": 3, "share(x>0)": 0.5}
    for name, value in truth.items():
        assert found.loc[name, "low"] < value < found.loc[name, "high"]
    assert found.loc["mean(y) | site=b", "estimate"] == pytest.approx(y[1::2].mean(), abs=0.1)
    assert found.loc["share(site=b)", "standard_error"] == pytest.approx(0.07, rel=0.2)
    assert found.loc["scatter(y)", "low"] < 0.3
    page = (out / "report.html").read_text()
    assert "<b>a" not in page and "&lt;b&gt;a" in page
    for figure in ("regression", "forest-1-x", "distribution-2-y"):
        assert (out / f"{figure}.pdf").read_bytes().startswith(b"%PDF") and f"{figure}.svg" in page

    clean = tmp_path / "clean.csv"
    asked = f"--quantiles 0.05,0.95 --above x=0 --out {clean}"
    assert main(f"denoise {model} {file} {asked}".split()) == 0
    clean = pd.read_csv(clean)
    assert ((clean["x_q0.05"] < x) & (x < clean["x_q0.95"])).mean() > 0.78
    assert clean["x_above"].to_numpy() == pytest.approx(
        stats.norm.cdf(clean["x"] / clean["x_err"]), abs=0.12
    )
    assert clean["y_q0.05"].to_numpy() == pytest.approx(y)

    for flags, message in {
        "--by x": "needs a category",
        "--above site=1": "no number here",
        "--above x=high": "needs a number",
        "--level 95": "between 0 and 1",
    }.items():
        assert main(f"summary {model} {flags} --out {out}".split()) == 1
        assert message in capsys.readouterr().err


def test_three_rows_get_students_intervals_which_need_not_keep_their_sign():
    x = np.array([1.03, 2.11, 3.29])
    model = riskdiff.fit(pd.DataFrame({"x": x}), ensemble=20, overrides=QUICK)
    found = model.estimate(moments, level=0.8)
    reach = stats.t.ppf(0.9, 2) * x.std(ddof=1) / 3**0.5
    assert found.loc["mean", "high"] - found.loc["mean", "low"] == pytest.approx(2 * reach, rel=0.3)
    assert model.estimate(lambda rows: rows["x"].quantile(0.05)).loc["statistic", "low"] < 0
    assert model.sample(4000)["x"].quantile(0.9) == pytest.approx(x.mean() + 2 * reach, rel=0.15)
    with pytest.raises(riskdiff.InputError, match="must return a number"):
        model.estimate(lambda rows: rows)


def test_a_small_table_falls_back_unasked_but_gives_no_intervals():
    table = pd.DataFrame({"x": [0.31, -0.12, 0.52, 0.25], "x_err": [0.2, 0.3, 0.25, 0.1]})
    model = riskdiff.fit(table, overrides=QUICK)
    assert model.sample(2000)["x"].quantile(0.99) > 0.7
    assert (model.sample(20, {"x": (0.6, None)})["x"] >= 0.6).all()
    with pytest.raises(riskdiff.InputError, match="--ensemble"):
        model.estimate(moments)


def test_a_quantile_under_every_limit_may_lie_anywhere_under_them():
    x = np.random.default_rng(0).lognormal(size=80).round(3)
    table = pd.DataFrame({"x": x.clip(min=0.8), "x_lim": 1 * (x < 0.8)})
    model = riskdiff.fit(table, ensemble=8, overrides=QUICK)
    found = model.estimate(lambda rows: rows["x"].quantile([0.1, 0.75]))
    assert found.loc[0.1, "low"] < 0.01 and found.loc[0.1, "high"] == pytest.approx(0.8, abs=0.01)
    assert 1.2 < found.loc[0.75, "low"] < 1.96 < found.loc[0.75, "high"] < 3.5


def test_errors_that_predict_the_values_do_not_tilt_the_mean():
    rng = np.random.default_rng(0)
    size = rng.normal(size=150)
    truth, error = -0.8 * size + 0.6 * rng.normal(size=150), np.exp(-0.6 * size)
    table = pd.DataFrame({"x": truth + error * rng.normal(size=150), "x_err": error})
    found = riskdiff.fit(table, ensemble=8, overrides=QUICK).estimate(moments)
    assert np.average(table["x"], weights=1 / (1 + error**2)) < truth.mean() - 0.25
    assert found.loc["mean", "estimate"] == pytest.approx(truth.mean(), abs=0.15)


def test_groups_keep_their_own_slopes_as_least_squares_would():
    rng = np.random.default_rng(0)
    x, treated = rng.normal(size=80), np.arange(80) % 2
    y = x + 0.4 * x * treated + rng.normal(size=80)
    table = pd.DataFrame({"x": x, "y": y, "treated": treated})
    found = riskdiff.fit(table, ensemble=8, overrides=QUICK).regress("y ~ x * treated")
    first, second = (stats.linregress(x[treated == arm], y[treated == arm]) for arm in (0, 1))
    error = np.hypot(first.stderr, second.stderr)
    assert found.loc["x:treated", "standard_error"] == pytest.approx(error, rel=0.25)
    assert found.loc["x:treated", "estimate"] == pytest.approx(
        second.slope - first.slope, abs=error / 2
    )


def test_series_have_an_ensemble_too(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(120, 1)) + 0.5 * rng.normal(size=(120, 4))
    person, step = (rng.random(values.shape) < 0.7).nonzero()
    events = pd.DataFrame({"id": person, "time": step, "variable": "x"})
    events["value"] = values[person, step]
    riskdiff.fit(events, series=True, ensemble=20, overrides=QUICK).save(tmp_path / "model")
    model = riskdiff.load(tmp_path / "model")
    found = model.estimate(lambda rows: rows["value"].mean()).iloc[0]
    assert found["low"] < values.mean() < found["high"]
    assert found["standard_error"] == pytest.approx(1.2 / 120**0.5, rel=0.35)
    assert "value_q0.5" in model.denoise(events[:20], quantiles=[0.5])
    assert model.denoise(events, draws=2)["_draw"].nunique() == 2
