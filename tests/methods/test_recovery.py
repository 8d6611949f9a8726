"""Every model recovers a known population under every kind of observation, and covers it."""

import numpy as np
import pandas as pd
import pytest

import riskdiff

pytestmark = pytest.mark.usefixtures("without_reports")
ROWS, DENOISED = 1500, 400
METHODS = {
    "xd": ["method=xd", "method.max_components=1"],
    "posterior": ["method.components=4", "backbone.width=16"],
}


def noisy(rng, x, error):
    return {"": x + error * rng.standard_normal(len(x)), "_err": error + 0 * x}


def sizes(rng, x):
    return rng.uniform(0.4, 1.6, len(x))


def lopsided(rng, x):
    width = np.where(rng.random(len(x)) < 0.75, 1.8, -0.6)
    return {"": x - width * abs(rng.standard_normal(len(x))), "_err1": 1.8, "_err2": -0.6}


def limited(rng, x, error):
    seen, limit = noisy(rng, x, error), rng.choice([8.5, 10], len(x))
    return seen | {"": np.maximum(seen[""], limit), "_lim": 1 * (seen[""] < limit)}


def percent(rng, x):
    seen = x * rng.normal(1, 0.1, len(x))
    return {"": seen, "_err": 0.1 * seen}


def counts(rng, x):
    seen = rng.poisson(4 * x)
    return {"": seen / 4, "_err": seen**0.5 / 4}


CELLS = {
    "errors": lambda rng, x: noisy(rng, x, sizes(rng, x)),
    "gaps": lambda rng, x: {"": np.where(rng.random(len(x)) < 0.4, np.nan, x)},
    "lopsided": lopsided,
    "limits": lambda rng, x: limited(rng, x, 0),
    "limits with errors": lambda rng, x: limited(rng, x, 0.8),
    "percent": percent,
    "counts": counts,
    "errors that tell": lambda rng, x: noisy(rng, x, np.exp(rng.normal(2 - x / 5, 0.3))),
}
"""Each gives one column's cells, and those that go beside it, by their suffix."""


def correlated(rng, truth):
    errors = rng.multivariate_normal([0, 0], [[1, -0.7], [-0.7, 1]], len(truth))
    return (truth + errors).assign(a_err=1.0, b_err=1.0, a_b_corr=-0.7), {}


def with_errors(rng, truth):
    return truth.assign(
        **{f"a{end}": cells for end, cells in CELLS["errors"](rng, truth["a"]).items()}
    )


def cut(rng, truth):
    return with_errors(rng, truth).query("a > 8"), {"cut": {"a": (8, None)}}


def weighted(rng, truth):
    table = with_errors(rng, truth).assign(w=np.where(truth["b"] > 10, 1, 2))
    return table[rng.random(len(table)) * table["w"] < 1], {"weight": "w"}


def repeats(rng, truth):
    twice = truth.loc[truth.index.repeat(2)]
    table = twice.assign(
        **{f"a{end}": v for end, v in limited(rng, twice["a"].to_numpy(), 1).items()}
    )
    return table.assign(object=table.index), {"repeats": "object"}


def blunders(rng, truth):
    table = with_errors(rng, truth)
    return table.assign(a=table["a"].mask(rng.random(len(table)) < 0.03, 10 * table["a"])), {
        "blunders": True
    }


def cells(*kinds):
    def measure(rng, truth):
        pairs = zip(truth, kinds, strict=True)
        made = {
            n + end: v
            for n, kind in pairs
            for end, v in CELLS[kind](rng, truth[n].to_numpy()).items()
        }
        return pd.DataFrame(made), {}

    return measure


TABLES = {
    " and ".join(pair): cells(*pair) for pair in zip([*CELLS][::2], [*CELLS][1::2], strict=True)
} | {measure.__name__: measure for measure in (correlated, cut, weighted, repeats, blunders)}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize("method", METHODS)
def test_the_population_is_recovered_and_covered(method, kind, monkeypatch):
    monkeypatch.setattr("riskdiff.inference.error_scales.STEPS", 150)
    rng = np.random.default_rng(0)
    truth = pd.DataFrame(
        rng.multivariate_normal([10, 10], [[4, 2], [2, 4]], ROWS), columns=["a", "b"]
    )
    table, options = TABLES[kind](rng, truth)
    model = riskdiff.fit(table, overrides=METHODS[method], **options)

    made = model.sample(5000)
    assert ((made.mean() - truth.mean()) / truth.std()).abs().max() < 0.08
    assert (made.std() / truth.std()).between(0.92, 1.08).all()
    assert made.corr().loc["a", "b"] == pytest.approx(truth.corr().loc["a", "b"], abs=0.07)

    some = table[:DENOISED]
    drawn = model.denoise(some, draws=19)[["a", "b"]].to_numpy(float).reshape(19, len(some), 2)
    true = truth.loc[some.index].to_numpy()
    inside = (drawn.min(axis=0) <= true) & (true <= drawn.max(axis=0))
    assert inside[drawn.std(axis=0) > 0.1].mean() == pytest.approx(0.9, abs=0.05)


def test_the_spread_behind_noisy_non_detects_does_not_drift():
    """Six values in ten are limits. With no prior past them, these rows gave 0.76 or 1.58."""
    rng = np.random.default_rng(0)
    seen = rng.standard_normal(3000) + 0.5 * rng.standard_normal(3000)
    table = pd.DataFrame({"x": np.maximum(seen, 0.3), "x_err": 0.5, "x_lim": 1 * (seen < 0.3)})
    assert riskdiff.fit(table).sample(5000)["x"].std() == pytest.approx(1, abs=0.13)
