"""Methods that learn from damaged arrays, against a Gaussian's closed forms."""

import numpy as np
import pytest
import torch
from scipy import ndimage

import riskdiff
from riskdiff.mixtures.gaussian import GaussianMixture

pytestmark = pytest.mark.usefixtures("without_reports")
ROWS = 3000
SMALL = ["backbone=mlp", "backbone.width=64", "backbone.depth=2", "sampler.steps=16"]


def population(cells):
    distance = abs(np.arange(cells) - np.arange(cells)[:, None])
    return np.linspace(2, 3, cells), 0.8**distance


def measured(damage, cells):
    """Return the file's fields, and each row's matrix."""
    rng = np.random.default_rng(0)
    clean = rng.multivariate_normal(*population(cells), ROWS)
    matrix, err, fields = np.eye(cells)[None].repeat(ROWS, axis=0), np.zeros((ROWS, 1)), {}
    if damage == "noise":
        err = rng.uniform(0.3, 0.9, (ROWS, 1))
    elif damage == "blur":
        side = rng.uniform(0, 0.3, (ROWS, 1))
        fields = {"kernel": np.hstack([side, 1 - 1.5 * side, side / 2])}
        pairs = zip(matrix, fields["kernel"], strict=True)
        matrix = np.array([ndimage.convolve1d(*pair, axis=0, mode="constant") for pair in pairs])
        err += 0.2
    elif damage != "gaps":
        fields = {"matrix": (matrix := rng.normal(size=(ROWS, damage, cells)))}
        err += 1 if damage > cells else 0.1
    x = rng.normal((matrix @ clean[..., None])[..., 0], err)
    x[(rng.random(x.shape) < 0.3) & (damage == "gaps")] = np.nan
    return fields | {"x": x, "err": np.broadcast_to(err, x.shape)}, matrix


def posterior(fields, matrix, rows):
    mean, covariance = map(torch.tensor, population(matrix.shape[2]))
    prior, found = GaussianMixture(torch.ones(1), mean[None], covariance[None]), []
    for x, err, a in zip(fields["x"][:rows], fields["err"], matrix, strict=False):
        seen = ~np.isnan(x)
        _, means, covariances = prior.given(*(torch.tensor(f[seen]) for f in (x, a, err + 1e-4)))
        found.append([means[0].numpy(), covariances[0].diag().sqrt().numpy()])
    return np.array(found).swapaxes(0, 1)


def rms(x):
    return np.sqrt(np.mean(np.square(x)))


@pytest.mark.parametrize(
    ("method", "damage", "cells", "steps"),
    [
        ("posterior", "noise", 18, 700),
        ("posterior", "gaps", 18, 1400),
        ("posterior", "blur", 18, 500),
        ("posterior", 2, 4, 1),
        ("xd", 7, 4, 1),
        ("diffem", "noise", 4, 1200),
    ],
)
def test_a_gaussian_and_its_posteriors_are_recovered(method, damage, cells, steps):
    fields, matrix = measured(damage, cells)
    own = ["method.rounds=3", "method.draws=2000"] * (method == "diffem")
    own += ["method.optim.lr=0.01"] * (method == "posterior")
    model = riskdiff.fit(
        fields, overrides=[*SMALL, f"method={method}", f"trainer.max_steps={steps}", *own]
    )
    x, (mean, covariance) = model.sample(3000)["x"], population(cells)
    restored = model.denoise({name: field[:100] for name, field in fields.items()})
    means, spreads = posterior(fields, matrix, 100)
    assert rms(x.mean(axis=0) - mean) < 0.1
    assert rms(np.cov(x.T) - covariance) < 0.12
    assert rms(restored["x"] - means) < 0.4 * rms(spreads)
    assert rms(restored["err"]) == pytest.approx(rms(spreads), rel=0.2)


def test_ambient_draws_the_shown_cells_and_takes_the_mean_of_the_rest():
    (fields, matrix), (_, covariance) = measured("gaps", 4), population(4)
    own = ["method=ambient", "method.hidden_share=0.2", "trainer.max_steps=1000"]
    model = riskdiff.fit(fields, overrides=[*SMALL, *own])
    masks = np.random.default_rng(0).random((2000, 4)) < 0.7 * 0.8
    explained = [
        covariance[:, shown] @ np.linalg.solve(covariance[shown][:, shown], covariance[shown])
        for shown in masks
    ]
    assert rms(np.cov(model.sample(3000)["x"].T) - np.mean(explained, axis=0)) < 0.08
    restored = model.denoise({name: field[:100] for name, field in fields.items()})
    means, spreads = posterior(fields, matrix, 100)
    assert rms(restored["x"] - means) < 0.4 * rms(spreads)
