"""A number's tokens cover all that its cells show, and its values come back as written."""

import numpy as np
import pandas as pd
import pytest

from riskdiff.columns.schema import Column, Schema
from riskdiff.observation.noise import Cauchy, Gaussian
from riskdiff.tables.structured import StructuredCodec


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def coder_of(values, risks=0.0, noise=None, **stated):
    frame = pd.DataFrame({"x": values, "x_err": risks})
    return StructuredCodec.fit(frame, Schema((Column("x", **stated),)), noise).coders["x"]


def ends(coder):
    return coder.scale.invert(np.array(coder.edges)[[0, -1]])


def test_a_count_reaches_as_far_as_its_noisy_cells(rng):
    truth = rng.poisson(rng.gamma(6, 2, 2000))
    risks = 1.5 * (truth > 20)
    grid = coder_of(truth + risks * rng.standard_normal(2000), risks).grid
    assert set(truth) <= set(grid) and min(grid) == 0


def test_a_count_reaches_past_its_largest_value_but_not_past_a_stated_one(rng):
    counts = np.append(rng.poisson(4, 500), 15)
    assert max(coder_of(counts).grid) > 15 and min(coder_of(counts).grid) == 0
    assert max(coder_of(counts, max=15).grid) == 15


@pytest.mark.parametrize("noise", [Gaussian(), Cauchy()])
def test_noise_alone_adds_no_value_to_a_rating(rng, noise):
    risks = 0.7 * (rng.random(3000) < 0.8)
    draws = rng.standard_cauchy(3000) if noise.heavy_tailed else rng.standard_normal(3000)
    assert coder_of(rng.integers(1, 6, 3000) + risks * draws, risks, noise).grid == [1, 2, 3, 4, 5]


def test_noisy_cells_between_the_exact_values_get_bins(rng):
    values = np.append(rng.choice([0.5, 2.5, 10], 300), rng.uniform(4, 8, 100))
    coder = coder_of(values, np.repeat([0, 0.1], [300, 100]))
    assert coder.atoms == [0.5, 2.5, 10] and ends(coder) == pytest.approx([4, 8], abs=0.5)


def test_bins_cover_a_tail_that_is_noisy_and_stay_positive(rng):
    truth = rng.gamma(1, 1, 4000)
    risks = 0.1 * (truth > 4)
    low, high = ends(coder_of(truth + risks * rng.standard_normal(4000), risks))
    assert -1e-6 < low < truth.min() and high > truth.max()


@pytest.mark.parametrize("rows", [3, 4, 10, 30])
@pytest.mark.parametrize("decimals", [0, 1])
def test_a_few_measurements_are_not_atoms(rng, rows, decimals):
    values = rng.normal(50, 8, rows).round(decimals)
    values[1::4] = values[::4][: len(values[1::4])]
    for risks in (0.0, np.arange(rows) > 1):
        coder = coder_of(values, 1.0 * risks)
        assert not coder.grid and not coder.atoms and ends(coder)[1] > values.max()


def test_few_values_with_some_errors_stay_those_values():
    assert coder_of([0, 5] * 20, [0] * 20 + [0.5] * 20).grid == [0, 5]


@pytest.mark.parametrize("strays", [2, 100, 800])
def test_stray_decimals_leave_the_other_values_as_written(rng, strays):
    scores = rng.normal(40, 12, 2000).round()
    frame = pd.DataFrame({"x": np.append(scores, rng.normal(40, 12, strays).round(8))})
    codec = StructuredCodec.fit(frame)
    assert codec.decode(codec.encode(frame).x)["x"][:2000].tolist() == scores.tolist()


@pytest.mark.parametrize("filled", [3, 200])
def test_a_mean_that_fills_gaps_leaves_a_column_whole(rng, filled):
    scores = np.append(rng.normal(400, 120, 2000).round(), [401.33333333] * filled)
    coder = coder_of(scores)
    assert coder.scale.decimals == 0 and coder.atoms == [401.33333333] * (filled > 3)


def test_significant_digits_and_half_steps_are_no_strays(rng):
    sizes = [float(f"{size:.3g}") for size in rng.uniform(5, 99, 2000)]
    assert coder_of(sizes).scale.decimals == 2
    assert 2.5 in coder_of(np.append(rng.integers(1, 6, 2000), [2.5] * 5)).grid
