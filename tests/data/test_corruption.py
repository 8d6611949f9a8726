import numpy as np
import pandas as pd
import pytest
from scipy import stats

from riskdiff.data.corruption import (
    CellNoise,
    CorrelatedNoise,
    DetectionLimits,
    LopsidedNoise,
    Missing,
    RowNoise,
    Selection,
)
from riskdiff.errors import InputError
from riskdiff.observation.kinds import split_errors
from riskdiff.observation.noise import Cauchy, Gaussian, Laplace
from riskdiff.runs.config import compose, make
from riskdiff.seeds import seeded

NUMBERS, RISKS = ["small", "count"], ["small_err", "count_err"]


@pytest.fixture
def clean():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "small": rng.normal(-5, 0.01, 5000),
            "kind": pd.Categorical(rng.choice(["a", "b"], 5000)),
            "count": rng.poisson(100, 5000),
        }
    )


def test_missing_blanks_its_share_of_every_column_and_changes_nothing_else(clean):
    damaged = Missing(0.3)(clean)
    np.testing.assert_allclose(damaged.isna().mean(), 0.3, atol=0.02)
    assert (damaged.eq(clean) | damaged.isna()).all(axis=None)
    assert pd.api.types.is_integer_dtype(damaged["count"])
    pd.testing.assert_frame_equal(Missing(0)(clean), clean, check_dtype=False)


@pytest.mark.parametrize(("kind", "in_both"), [(RowNoise, 0.4), (CellNoise, 0.16)])
def test_noise_hits_its_share_and_exactly_the_cells_with_a_risk(clean, kind, in_both):
    before = clean.copy()
    damaged = kind(noise=Gaussian(), share=0.4, level=0.5)(clean)
    hit = damaged[RISKS].to_numpy() > 0
    assert hit.mean() == pytest.approx(0.4, abs=0.02)
    assert hit.all(axis=1).mean() == pytest.approx(in_both, abs=0.02)
    assert (hit == (damaged[NUMBERS] != clean[NUMBERS])).all(axis=None)
    assert damaged.kind.equals(clean.kind) and "kind_err" not in damaged
    pd.testing.assert_frame_equal(clean, before)


@pytest.mark.parametrize(
    ("noise", "law"), [(Gaussian(), "norm"), (Cauchy(), "cauchy"), (Laplace(), "laplace")]
)
def test_errors_over_their_risks_follow_the_family(clean, noise, law):
    damaged = CellNoise(noise=noise, share=1, level=0.5, spread=0.6, growth=0.5)(clean)
    unit = (damaged[NUMBERS] - clean[NUMBERS]).to_numpy() / damaged[RISKS].to_numpy()
    assert stats.kstest(unit.ravel(), law).pvalue > 0.001


def test_scales_are_uniform_in_the_clean_column_s_deviations(clean):
    damaged = CellNoise(noise=Gaussian(), share=1, level=0.5, spread=0.6)(clean)
    levels = damaged[RISKS].to_numpy() / clean[NUMBERS].std().to_numpy()
    assert stats.kstest(levels.ravel(), stats.uniform(0.2, 0.6).cdf).pvalue > 0.001


def test_growth_raises_the_scale_with_the_value_and_keeps_its_mean(clean):
    levels = CellNoise(noise=Gaussian(), share=1, level=0.5, growth=1)(clean).small_err
    levels /= clean.small.std()
    assert levels[clean.small.argsort()].is_monotonic_increasing
    assert levels.agg(["min", "mean", "max"]).tolist() == pytest.approx([0, 0.5, 1], abs=1e-3)


def test_risk_factor_changes_what_is_stated_and_not_the_values(clean):
    def damage(factor):
        with seeded(0):
            return RowNoise(noise=Gaussian(), share=0.5, level=1, risk_factor=factor)(clean)

    honest, doubled = damage(1), damage(2)
    pd.testing.assert_frame_equal(doubled[NUMBERS], honest[NUMBERS])
    pd.testing.assert_frame_equal(doubled[RISKS], 2 * honest[RISKS])


def test_a_table_of_categories_stays_clean_and_says_so(clean, caplog):
    damaged = RowNoise(noise=Gaussian(), share=1, level=1)(clean[["kind"]])
    pd.testing.assert_frame_equal(damaged, clean[["kind"]])
    assert "stays clean" in caplog.text


@pytest.mark.parametrize(
    ("option", "value"),
    [("share", 30), ("level", -1), ("level", "high"), ("spread", 2), ("risk_factor", np.inf)],
)
def test_a_bad_option_is_named(option, value):
    with pytest.raises(InputError, match=f"corruption.{option} must be"):
        CellNoise(**{"noise": Gaussian(), "share": 0.5, "level": 1, option: value})


def test_further_kinds_state_what_they_did(clean):
    options = {"noise": Gaussian(), "share": 1, "level": 0.5}
    damaged = LopsidedNoise(**options, ratio=4)(clean)
    offset = clean["small"] - damaged["small"]
    assert (offset > 0).mean() == pytest.approx(0.8, abs=0.02)
    assert (offset / damaged["small_err1"].where(offset > 0, damaged["small_err2"])).pow(
        2
    ).mean() == pytest.approx(1, abs=0.06)
    damaged = CorrelatedNoise(**options, correlation=-0.7)(clean)
    noise = damaged[NUMBERS] - clean[NUMBERS]
    assert noise.corr().iloc[0, 1] == pytest.approx(damaged["small_count_corr"][0], abs=0.02)
    damaged = DetectionLimits(0.3)(clean)
    limited = damaged["small_lim"] == 1
    assert limited.mean() == pytest.approx(0.3, abs=0.02)
    assert np.where(
        limited, damaged["small"] >= clean["small"], damaged["small"] == clean["small"]
    ).all()
    damaged = Selection(0.1)(clean)
    assert damaged["_weight"].sum() == pytest.approx(len(clean), rel=0.06)
    assert damaged["small"].mean() > -4.997
    assert np.average(damaged["small"], weights=damaged["_weight"]) == pytest.approx(-5, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "shows"),
    [
        ("limits", lambda rows, column: rows.kinds[0].name == "limits"),
        ("lopsided", lambda rows, column: rows.kinds[0].name == "lopsided errors"),
        ("correlated", lambda rows, column: split_errors(rows)[1] is not None),
        ("understated", lambda rows, column: column.risk_factor > 1.4),
        ("blunders", lambda rows, column: 0.01 < column.blunders < 0.08),
        ("selected", lambda rows, column: rows.weight.max() > 5),
        ("repeats", lambda rows, column: len(rows.risk[:, 0].unique()) == 4),
    ],
)
def test_a_benchmark_trains_on_each_kind_and_keeps_its_other_rows_exact(name, shows, monkeypatch):
    monkeypatch.setattr("riskdiff.inference.error_scales.STEPS", 100)
    data = make(compose(["data=mixture", f"corruption={name}"]).data)
    splits = data.splits
    assert shows(splits.train, splits.codec.schema.modelled[0])
    assert not (splits.reference.risk.any() or splits.reference.kinds)
    assert list(data.complete_tables(100).train) == list(data.tables.reference)
