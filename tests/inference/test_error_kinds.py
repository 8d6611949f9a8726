"""Each kind of error through `fit` and `denoise`, on a Gaussian table whose truth is known."""

import sys

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import riskdiff
from riskdiff.columns.outliers import spikes
from riskdiff.data.error_model import ErrorModel

pytestmark = [
    pytest.mark.filterwarnings("ignore:These draws leave out"),
    pytest.mark.usefixtures("without_reports"),
]
QUICK = ["method=xd", "method.max_components=1", "method.iterations=20"]
CASCADE = ["method.discrete_steps=5", "method.mixture_steps=150", "method.discrete_width=16"]
SERIES = ["trainer.max_steps=5"]
N = 600


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def truth(rng):
    shared = rng.standard_normal((N, 1))
    return pd.DataFrame(10 + 0.9 * shared + 0.436 * rng.standard_normal((N, 3)), columns=[*"xyz"])


def draws_of(model, table, name="x"):
    return model.denoise(table, draws=19)[name].to_numpy().reshape(19, -1)


def coverage(drawn, true):
    return np.mean((drawn.min(axis=0) <= true) & (true <= drawn.max(axis=0)))


def test_non_detects_stay_under_their_limit_and_the_distribution_is_recovered(truth):
    amount = np.exp(truth["x"] - 10).round(2)
    below = (amount < 1).to_numpy()
    table = truth.assign(x=amount.astype(str).mask(below, "<1"))
    model = riskdiff.fit(table, overrides=QUICK)
    drawn = draws_of(model, table)
    assert (drawn[:, below] < 1).all() and (drawn[:, below] >= 0).all()
    assert (drawn[:, ~below] == amount[~below].to_numpy()).all()
    assert coverage(drawn[:, below], amount[below]) == pytest.approx(0.9, abs=0.06)
    assert stats.ks_2samp(model.sample(2000)["x"], amount).statistic < 0.08
    far = draws_of(model, table.head(2).assign(x=["<0.0001", ">500"]))
    assert (far[:, 0] < 0.0001).all() and (far[:, 1] > 500).all()


def test_lopsided_errors_leave_no_bias(truth, rng):
    offset = np.abs(rng.standard_normal(N)) * np.where(rng.random(N) < 0.8, 1, -0.25)
    table = truth.assign(x=truth["x"] - offset, x_err1=1.0, x_err2=-0.25)
    drawn = draws_of(riskdiff.fit(table, overrides=QUICK), table)
    assert drawn.mean() == pytest.approx(truth["x"].mean(), abs=0.07)
    assert coverage(drawn, truth["x"]) == pytest.approx(0.9, abs=0.04)


def test_correlated_errors_are_not_taken_for_a_correlation_of_the_truth(truth, rng):
    noise = rng.multivariate_normal([0, 0], [[1, -0.9], [-0.9, 1]], N) * 0.7
    table = truth.assign(x=truth["x"] + noise[:, 0], y=truth["y"] + noise[:, 1])
    table = table.assign(x_err=0.7, y_err=0.7, x_y_corr=-0.9)
    model = riskdiff.fit(table, overrides=QUICK)
    assert model.sample(3000).corr().loc["x", "y"] == pytest.approx(0.81, abs=0.07)
    assert list(model.denoise(table.head())) == ["x", "x_err", "y", "y_err", "z", "z_err"]


def test_weights_undo_a_selection_and_a_support_holds(truth, rng, tmp_path):
    found = np.where(truth["x"] > 10, 1, 0.25)
    table = truth.assign(w=1 / found, z_err=1.0)[rng.random(N) < found]
    (tmp_path / "schema.yaml").write_text("columns: {z: {max: 12.5}}")
    model = riskdiff.fit(table, weight="w", schema=tmp_path / "schema.yaml", overrides=QUICK)
    assert table["x"].mean() > 10.3
    assert model.sample(3000)["x"].mean() == pytest.approx(truth["x"].mean(), abs=0.12)
    assert draws_of(model, table, "z").max() <= 12.5


def test_an_error_factor_is_learnt_where_errors_differ_and_blunders_are_found(
    truth, rng, tmp_path, monkeypatch
):
    monkeypatch.setattr("riskdiff.inference.error_scales.STEPS", 200)
    risk, wrong = rng.uniform(0.02, 0.4, N), rng.random(N) < 0.04
    table = truth.assign(x=truth["x"] + 3 * risk * rng.standard_normal(N), x_err=risk, y_err=0.05)
    table["z"] = truth["z"].mask(wrong, truth["z"] / 10)
    with pytest.warns(UserWarning) as said:
        model = riskdiff.fit(table, errors="learn", blunders=True, overrides=QUICK)
    assert any("cannot tell whether the errors of 'y'" in str(each.message) for each in said)
    model.save(tmp_path / "model")
    model = riskdiff.load(tmp_path / "model")
    x, y, _ = model._saved.codec.schema.columns
    assert (x.risk_factor, y.risk_factor) == (pytest.approx(3, rel=0.15), None)
    clean = model.denoise(table)
    assert clean["z_blunder"][wrong].min() > 0.95 and clean["z_blunder"][~wrong].mean() < 0.05
    assert (clean["z"] - truth["z"])[wrong].abs().mean() < 0.7
    assert model.sample(1000)["z"].min() > 6


def test_an_ensemble_gives_rubins_variance_and_draws_without_one_say_so(truth, rng, tmp_path):
    table = (
        pd.DataFrame(rng.standard_normal((N, 4)))
        .mask(rng.random((N, 4)) < 0.7)
        .assign(k=truth["x"])
    )
    riskdiff.fit(table, ensemble=20, overrides=QUICK).save(tmp_path / "model")
    copies = (
        riskdiff.load(tmp_path / "model").denoise(table, draws=40).groupby("_draw")[[0, 1, 2, 3]]
    )
    pooled = riskdiff.pool(copies.mean(), copies.var() / N)
    ratio = pooled["standard_error"] ** 2 / (table.var() / table.count()).drop("k")
    assert ratio.mean() == pytest.approx(1, abs=0.25)
    with pytest.warns(UserWarning, match="--ensemble"):
        riskdiff.fit(table, overrides=QUICK).denoise(table, draws=2)


def test_a_cascades_ensemble_varies_its_levels_and_is_saved(truth, rng, tmp_path):
    table = truth.assign(level=np.where(rng.random(N) < 0.5, "a", "b")).head(200)
    table = table.mask(rng.random(table.shape) < [0, 0.7, 0, 0.7])
    model = riskdiff.fit(table, ensemble=6, overrides=[*CASCADE, "method.discrete_steps=60"])
    model.save(tmp_path / "model")
    copies = model.denoise(table, draws=60)
    pd.testing.assert_frame_equal(
        riskdiff.load(tmp_path / "model").denoise(table, draws=60), copies
    )
    means = copies.assign(level=copies["level"] == "a").groupby("_draw")[["y", "level"]].mean()
    # Rubin's variance between copies, for a mean with 70% of its cells missing.
    between = table["level"].isna().mean() / table["level"].count() / 4
    assert means["level"].var() == pytest.approx(between, rel=0.5)


def test_rules_and_counts_keep_to_limits_through_the_cascade(rng):
    a, b = rng.poisson(4, (2, N))
    table = pd.DataFrame({"a": a, "b": b, "total": a + b, "c": rng.poisson(6, N)}).astype(object)
    table["c"] = table["c"].mask(table["c"] < 3, "<3")
    model = riskdiff.fit(table, overrides=CASCADE)
    assert (model.sample(2000)["c"] < 3).mean() == pytest.approx(
        (table["c"] == "<3").mean(), abs=0.025
    )
    rows = table.head(2).assign(a=["<3", ">6"], b=[None, 2], total=[20, 30], c="<1")
    drawn = model.denoise(rows, draws=20)
    assert (drawn["a"] + drawn["b"] == drawn["total"]).all() and (drawn["c"] == 0).all()
    assert (drawn["a"][::2] < 3).all() and (drawn["a"][1::2] == 28).all()


def test_repeats_give_the_errors_and_share_each_draw(truth, rng):
    table = truth.loc[truth.index.repeat(2)].reset_index(names="object")
    table["x"] += 0.5 * rng.standard_normal(2 * N)
    model = riskdiff.fit(table, repeats="object", overrides=QUICK)
    drawn = draws_of(model, table)
    assert (drawn[:, ::2] == drawn[:, 1::2]).all()
    assert coverage(drawn[:, ::2], truth["x"]) == pytest.approx(0.9, abs=0.04)
    assert model.denoise(table).groupby("object")["x"].nunique().max() == 1


class Uniform(riskdiff.Noise):
    def characteristic(self, y):
        return torch.sinc(y / torch.pi)

    def sample(self, shape):
        return 2 * torch.rand(shape) - 1


@pytest.mark.parametrize("overrides", [QUICK, CASCADE], ids=["xd", "posterior"])
def test_a_users_own_family_is_not_taken_for_gaussian(truth, rng, overrides, monkeypatch):
    monkeypatch.setitem(sys.modules, "my_noise", sys.modules[__name__])
    table = truth.assign(x=truth["x"] + rng.uniform(-1, 1, N), x_err=1.0)
    model = riskdiff.fit(table, overrides=[*overrides, "noise._target_=my_noise.Uniform"])
    drawn = draws_of(model, table)
    assert (abs(drawn - table["x"].to_numpy()) < 1.1).mean() > 0.99  # a Gaussian gives 0.88
    assert coverage(drawn, truth["x"]) == pytest.approx(0.9, abs=0.04)


def test_pool_follows_rubins_rules():
    pooled = riskdiff.pool([1.0, 2.0, 3.0], [0.5, 1.0, 1.5])
    total, df = 1 + 4 / 3, 2 * (1 + 3 / 4) ** 2
    reach = stats.t.ppf(0.975, df) * total**0.5
    missing = (4 / 3 + 2 / (df + 3)) / (4 / 3 + 1)
    assert pooled.tolist() == pytest.approx([2, total**0.5, 2 - reach, 2 + reach, df, missing])
    assert riskdiff.pool([1, 1], [4, 4])["high"] == pytest.approx(1 + 2 * 1.95996, abs=1e-4)
    assert riskdiff.pool([1, 1], [4, 4], df=10)["df"] == pytest.approx(10 * 11 / 13)
    for wrong in (
        ([1], [1]),
        ([1, 2], [1, -1]),
        ([1, np.nan], [1, 1]),
        ([1, 2], [1, 1, 1]),
        (1, 1),
    ):
        with pytest.raises(riskdiff.InputError, match="pool"):
            riskdiff.pool(*wrong)


def test_the_papers_methods_say_that_they_take_the_nearest_gaussian(truth):
    table = truth.assign(x_err1=0.3, x_err2=0.1, w=np.arange(N) % 3)
    with pytest.warns(UserWarning, match="nearest Gaussian in place of lopsided errors"):
        riskdiff.fit(table, weight="w", overrides=["method=risk_sensitive", "trainer.max_steps=2"])


def test_a_series_learns_no_range_from_its_blunders_and_finds_them(rng):
    ids, times = np.indices((150, 4)).reshape(2, -1)
    true, wrong = rng.normal(50, 5, 600).round(1), rng.random(600) < 0.03
    values = np.where(wrong, 10 * true, true)
    events = pd.DataFrame({"id": ids, "time": times, "variable": "pulse", "value": values})
    model = riskdiff.fit(events, series=True, hours=4, blunders=True, overrides=SERIES)
    assert model.sample(200)["value"].max() < 80
    chance = model.denoise(events)["value_blunder"]
    assert chance[wrong].min() > 0.95 and chance[~wrong].mean() < 0.05
    lasting = np.where(ids < 4, 10 * true, true)
    assert not spikes(lasting, ids).any()


def test_what_stands_in_for_a_blunder_keeps_the_columns_step(truth, rng, monkeypatch):
    monkeypatch.setattr("riskdiff.inference.error_scales.STEPS", 40)
    table = ((20 * truth).round() / 20).mask(rng.random(truth.shape) < 0.03, 100)
    errors = ErrorModel(blunders=True)
    mended, _ = errors.learn(*errors.arrange(table, None))
    assert mended.max(axis=None) < 15 and np.allclose(20 * mended, (20 * mended).round())
