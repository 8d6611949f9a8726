import math

import numpy as np
import pandas as pd
import pytest
import torch

from riskdiff.data import corruption
from riskdiff.data.benchmark import BenchmarkData
from riskdiff.diffusion.sde import VP
from riskdiff.evaluation.metrics.restoration import DRAWS, restoration, restored
from riskdiff.models import GenerativeModel, MixtureModel
from riskdiff.observation.noise import Cauchy, Gaussian, Laplace, StudentT


class Normal(BenchmarkData):
    def load(self):
        x = torch.randn(4000, 2, dtype=torch.float64).numpy()
        return pd.DataFrame(x * [1, 300] + [0, 50], columns=["x", "y"])


def scores(damage, kind=MixtureModel):
    """An unfitted mixture is the standard normal, and so the truth."""
    data = Normal(damage)
    model = kind(data.splits.codec.layout, VP(), Gaussian())
    if kind is MixtureModel:
        clean = data.splits.clean_train.x
        model.keep([torch.ones(1), clean.mean(0)[None], clean.T.cov()[None]])
    return restoration(model, data.splits.codec, data, None, samples=20_000)


@pytest.mark.parametrize(
    ("damage", "rmse"),
    [
        (corruption.Missing(0.5), 1),
        (corruption.CellNoise(noise=Gaussian(), share=0.5, level=1), math.sqrt(1 / 2)),
    ],
)
def test_the_true_posterior_has_its_known_error_and_covers(damage, rmse):
    found = scores(damage)
    assert found["restoration_rmse"] == pytest.approx(rmse * math.sqrt(1 + 1 / DRAWS), rel=0.05)
    assert found["restoration_coverage"] == pytest.approx(0.9, abs=0.025)


def test_equal_counts_do_not_inflate_the_coverage_and_narrow_draws_lower_it():
    counts = np.random.default_rng(0).poisson(0.5, (DRAWS + 1, 5000))
    assert restored(counts[1:] - counts[0])["restoration_coverage"] == pytest.approx(0.9, abs=0.01)
    draws = np.random.default_rng(0).standard_normal((DRAWS + 1, 5000))
    assert restored(0.3 * draws[1:] - draws[0])["restoration_coverage"] < 0.5


@pytest.mark.parametrize(
    ("noise", "name", "plain", "matched"),
    [
        (Gaussian(), "noise_rms", 0.5, 0.5),
        (Laplace(), "noise_rms", 0.5 * math.sqrt(2), 0.5),
        (StudentT(6), "noise_rms", 0.5 * math.sqrt(1.5), 0.5),
        (Cauchy(), "noise_median", 0.5, 0.5 * 0.6745),
    ],
)
def test_matched_families_inject_the_strength_of_the_gaussian(noise, name, plain, matched):
    for match, expected in [(False, plain), (True, matched)]:
        damage = corruption.CellNoise(noise=noise, share=1, level=0.5, matched=match)
        found = scores(damage, GenerativeModel)  # It takes no evidence, and so restores nothing.
        assert found.keys() == {"noise_rms", "noise_median"}
        assert found[name] == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("damage", [None, corruption.Selection(0.1)])
def test_without_a_damaged_cell_there_is_nothing_to_restore(damage):
    assert scores(damage) == {}
