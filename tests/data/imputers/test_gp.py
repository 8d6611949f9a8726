import numpy as np
import pytest
import torch
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern

from riskdiff.data.imputers.gp import TIME_UNIT, Interpolator
from riskdiff.observation.batch import Batch, Layout

STEPS = 24
HOURS = np.arange(STEPS)[:, None]
TRUE = {"mean": 0.5, "level": 0.4, "drift": 0.5, "length": 6.0, "noise": 0.1}


def kernel(level, drift, length, **_):
    return ConstantKernel(level) + drift * Matern(length, nu=0.5)


def learnt(process):
    return {
        "mean": process.mean.constant.item(),
        "level": process.level.constant.item(),
        "drift": process.drift.outputscale.item(),
        "length": process.drift.base_kernel.lengthscale.item() * TIME_UNIT,
        "noise": process.likelihood.noise.item(),
    }


def simulate(series, seed):
    """One variable from the known process, and one of white noise. Shares read vary by series."""
    rng = np.random.default_rng(seed)
    covariance = kernel(**TRUE)(HOURS) + TRUE["noise"] * np.eye(STEPS)
    smooth = rng.multivariate_normal(np.full(STEPS, TRUE["mean"]), covariance, series)
    x = torch.tensor(np.hstack([smooth, rng.normal(size=smooth.shape)])).float()
    read = torch.tensor(rng.random(x.shape) < rng.random((series, 1)))
    return Batch(x * read, torch.where(read, 0, torch.inf))


@pytest.fixture(scope="module")
def gp():
    gp = Interpolator(Layout((2, STEPS)))
    gp.fit(simulate(800, seed=0))
    return gp


def test_the_hyperparameters_of_a_known_process_are_recovered(gp):
    assert learnt(gp.processes[0]) == pytest.approx(TRUE, rel=0.25)


@pytest.mark.parametrize("keep_readings", [True, False])
def test_means_and_deviations_match_scikit_learn(gp, keep_readings):
    rows = simulate(12, seed=1)
    rows.x[0], rows.risk[0] = 0, torch.inf  # no reading at all: the prior and its full risk
    rows.risk[1::2] += 0.3
    filled = gp.impute(rows, keep_readings)
    for i, process in enumerate(gp.processes):
        fitted, cells = learnt(process), slice(i * STEPS, (i + 1) * STEPS)
        for row in range(rows.rows):
            x, risk = (part[row, cells].double().numpy() for part in rows)
            read = np.isfinite(risk)
            noise = fitted["noise"] + risk[read] ** 2
            other = GaussianProcessRegressor(kernel(**fitted), alpha=noise, optimizer=None)
            if read.any():
                other.fit(HOURS[read], x[read] - fitted["mean"])
            mean, deviation = other.predict(HOURS, return_std=True)
            mean = mean + fitted["mean"]
            if keep_readings:
                mean = np.where(read, x, mean)
                deviation = np.where(read, risk, np.sqrt(deviation**2 + fitted["noise"]))
            np.testing.assert_allclose(filled.x[row, cells], mean, atol=1e-5)
            np.testing.assert_allclose(filled.risk[row, cells], deviation, atol=1e-5)


def test_intervals_cover_as_stated_when_the_model_is_right_and_not_when_it_is_wrong(gp):
    rows = simulate(2000, seed=2)
    assert gp.coverage(rows) == pytest.approx(0.9, abs=0.02)
    assert gp.coverage(Batch(2 * rows.x, rows.risk)) < 0.7


def test_a_constant_a_single_reading_and_no_reading_give_finite_guesses():
    risk = torch.full((20, 3, 6), torch.inf)
    risk[:, 0, ::2], risk[0, 1, 0] = 0, 0
    rows, gp = Batch(torch.zeros(20, 18), risk.flatten(1)), Interpolator(Layout((3, 6)))
    gp.fit(rows)
    x, risk = gp.impute(rows)
    assert x.abs().max() < 1e-3 and risk.isfinite().all()
    assert risk[:, :6].max() < 0.1 < risk[1:, 6:].min()
