"""Both stages against a table whose conditional distributions are known."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import riskdiff
from riskdiff.api.arguments import configure
from riskdiff.api.fitting import learn
from riskdiff.methods import budget
from riskdiff.runs.config import build

pytestmark = pytest.mark.usefixtures("without_reports")
SHARES, CENTRES = np.array([0.7, 0.3]), np.array([-1.0, 1.0])
QUICK = ["method.discrete_steps=600", "method.discrete_width=32", "method.mixture_steps=300"]
QUICK += ["trainer.max_steps=2000", "backbone.width=32", "method.evidence_share=0.6"]
QUICK += ["data.batch_size=256"]


@pytest.fixture(scope="module")
def truth():
    """`x` is N(centre of the group, 1), and `y` is 0.9·x + N(0, 0.3²). Half of a have 40 hours."""
    rng, n = np.random.default_rng(0), 2500
    group = rng.choice(2, n, p=SHARES)
    x = rng.normal(CENTRES[group])
    hours = np.where((group == 0) & (rng.random(n) < 0.5), 40, rng.normal(35, 8, n).round(2))
    columns = {
        "x": x,
        "y": rng.normal(0.9 * x, 0.3),
        "hours": hours,
        "count": rng.poisson(1 + group),
    }
    return pd.DataFrame({"group": np.array(["a", "b"])[group]} | columns)


@pytest.fixture(scope="module")
def model(truth):
    """`count` is missing just where the group is b and y is over 1, and x is often noisy."""
    rng = np.random.default_rng(1)
    risk = 0.7 * (rng.random(len(truth)) < 0.5)
    seen = truth.assign(x=rng.normal(truth.x, risk), x_err=risk)
    seen["count"] = truth["count"].mask((truth.group == "b") & (truth.y > 1))
    return riskdiff.fit(seen, overrides=QUICK)


def chance_of_b(x):
    joint = SHARES * norm.pdf(x, CENTRES)
    return joint[1] / joint.sum()


def test_samples_have_the_levels_the_atom_and_no_noise(model):
    rows = model.sample(6000)
    assert (rows.group == "b").mean() == pytest.approx(0.3, abs=0.03)
    at_40 = (rows.hours == 40).groupby(rows.group).mean()
    assert at_40.tolist() == pytest.approx([0.5, 0], abs=0.04)
    assert rows.groupby("group").x.mean().tolist() == pytest.approx(CENTRES, abs=0.1)
    assert (rows.y - 0.9 * rows.x).std() == pytest.approx(0.3, abs=0.04)


@pytest.mark.parametrize("x", [-0.5, 1.2])
def test_a_given_measurement_moves_both_stages_as_far_as_it_should(model, x):
    rows = model.sample(3000, {"x": x})
    assert (rows.group == "b").mean() == pytest.approx(chance_of_b(x), abs=0.08)
    assert [rows.y.mean(), rows.y.std()] == pytest.approx([0.9 * x, 0.3], abs=0.06)


def test_a_rare_level_and_range_need_no_rejection(model, monkeypatch):
    inner, asked = model._saved.model, []
    draw = inner.draw_given
    monkeypatch.setattr(inner, "draw_given", lambda s, e, b: asked.append(e.rows) or draw(s, e, b))
    rows = model.sample(500, {"group": "b", "count": (4, None), "x": (None, 0)})
    assert len(rows.query("group == 'b' and count >= 4 and x <= 0")) == 500
    assert sum(asked) < 550


def test_a_noisy_measurement_gets_its_posterior_by_moments_and_by_draws(model):
    new = pd.DataFrame({"group": ["a"], "x": 0.5, "x_err": 0.7, "y": -0.9, "hours": 40, "count": 1})
    precisions, views = np.array([1, 0.7**-2, 9]), np.array([-1, 0.5, -1])
    expected = [precisions @ views / precisions.sum(), precisions.sum() ** -0.5]
    assert model.denoise(new).loc[0, ["x", "x_err"]].tolist() == pytest.approx(expected, abs=0.08)
    with pytest.warns(UserWarning, match="ensemble"):
        draws = model.denoise(new, draws=2000).x
    assert [draws.mean(), draws.std()] == pytest.approx(expected, abs=0.08)


def test_a_gap_gets_its_posterior_from_few_stratified_draws(model):
    new = pd.DataFrame({"group": "a", "x": [-1.0] * 50, "y": np.nan, "hours": 40, "count": 1})
    filled = model.denoise(new.assign(x_err=0))
    assert filled[["y", "y_err"]].mean().tolist() == pytest.approx([-0.9, 0.3], abs=0.06)
    assert filled.y.std() < 0.3 / 64**0.5  # the scatter of a mean of 64 plain draws


def test_gaps_fall_where_those_of_real_rows_do(model):
    rows = model.sample(3000, gaps=True)
    assert (rows["count"].isna() == ((rows.group == "b") & (rows.y > 1))).mean() > 0.97
    assert rows.drop(columns="count").notna().all(axis=None)
    assert model.sample(200, {"group": "b", "count": 2}, gaps=True).notna().all(axis=None)


def test_a_guide_still_gets_a_score(model):
    saved = model._saved
    with pytest.warns(UserWarning, match="cascade=false"):
        rows = saved.codec.decode(saved.model.solve(saved.sampler, saved.model.score(), 2000))
    assert (rows.y - 0.9 * rows.x).std() == pytest.approx(0.3, abs=0.06)


def test_it_survives_saving(model, tmp_path):
    model.save(tmp_path / "model")
    assert (
        riskdiff.load(tmp_path / "model").sample(50, gaps=True).equals(model.sample(50, gaps=True))
    )


@pytest.mark.parametrize("bend", [0, 1])
def test_the_diffusion_trains_only_where_a_copula_falls_short(bend):
    x, y = np.random.default_rng(0).normal(size=(2, 400))
    table = pd.DataFrame({"x": x, "y": np.exp(0.3 * y + (x**2 if bend else x) / 2)})
    options = ["backbone.width=16", "method.mixture_steps=1", "sampler.steps=8"]
    cfg = configure("gaussian", 0, options, None, False, None)
    rows = learn(cfg, pieces := build(cfg, rejoin=True, frame=table)).sample(4000)
    assert pieces.method.facts["continuous_steps"] == 500 * bend
    assert pieces.method.facts["steps"] == 1 + 500 * bend
    assert rows.x.corr(np.log(rows.y)) == pytest.approx(table.x.corr(np.log(table.y)), abs=0.1)


def test_a_budget_becomes_steps_at_the_measured_pace(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(budget, "monotonic", lambda: clock[0])

    def trial():
        clock[0] += 1 / budget.OVERHEAD

    left = 600 - (1 + budget.TRIALS) / budget.OVERHEAD
    assert budget.Budget(10).afford(10**6, trial, share=0.5) == pytest.approx(left / 2, abs=1)
    assert budget.Budget(10).afford(20, trial) == budget.Budget().afford(20, None) == 20


def test_a_fit_with_no_time_takes_the_fewest_steps(truth, monkeypatch):
    taken, afford = [], budget.Budget.afford
    monkeypatch.setattr(
        budget.Budget, "afford", lambda *a, **k: taken.append(afford(*a, **k)) or taken[-1]
    )
    assert len(riskdiff.fit(truth.head(200), minutes=1e-6).sample(5)) == 5
    assert taken == [budget.TRIALS] * 3
    with pytest.raises(riskdiff.InputError, match="positive number"):
        riskdiff.fit(truth, minutes=-1)
