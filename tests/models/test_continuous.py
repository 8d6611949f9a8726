"""The Gaussian of the measurements, given some of them."""

from functools import partial

import pytest
import torch
from torch.testing import assert_close

from riskdiff.diffusion.samplers import Exponential
from riskdiff.diffusion.sde import VP
from riskdiff.models import continuous
from riskdiff.models.continuous import ContinuousModel
from riskdiff.networks import MLP
from riskdiff.observation.batch import Layout
from riskdiff.observation.tokens import Tokens

GIVEN = torch.tensor([[1, 0, 1, 1, 0], [0, 1, 1, 1, 1], [1, 1, 0, 0, 0]]).bool()


@pytest.fixture
def model():
    """Its rank maps and its untrained network change nothing."""
    tokens = tuple(Tokens(cell, (), edges=(-4.0, 4.0)) for cell in range(5))
    model = ContinuousModel(Layout((5,), tokens=tokens), partial(MLP, width=4, depth=1))
    model.axes.copy_(torch.linalg.qr(torch.randn(5, 5)).Q)
    model.variances.copy_(torch.tensor([0.02, 0.1, 0.3, 0.6, 1]))
    return model


def expected(model, x, given):
    covariance = model.axes * model.variances @ model.axes.T
    gain = torch.linalg.solve(covariance[given][:, given], covariance[given])
    return x[given] @ gain, covariance - covariance[:, given] @ gain


@pytest.mark.parametrize("rank", [None, 3])
def test_conditioning_is_that_of_a_gaussian_on_few_axes_or_all(model, rank):
    x = 0.5 * torch.randn(3, 5)
    found = model.context(x, torch.zeros_like(GIVEN), GIVEN, rank)
    for i, given in enumerate(GIVEN):
        covariance = found.axes[i] * found.variances[i] @ found.axes[i].T
        assert_close((found.cells[i], covariance), expected(model, x[i], given), atol=2e-3, rtol=0)


@pytest.mark.parametrize("copies", [(2000, 2000, 2000), (2001, 2000, 2000)])
@pytest.mark.parametrize("is_corrected", [False, True])
def test_shuffled_copies_each_get_their_own_row_s_draws(model, copies, is_corrected, monkeypatch):
    monkeypatch.setattr(continuous, "MOST_ENTRIES", 15 * 2500)
    model.is_corrected.fill_(is_corrected)
    x = 0.3 * torch.randn(3, 5)
    row = torch.arange(3).repeat_interleave(torch.tensor(copies))[torch.randperm(sum(copies))]
    drawn = model.draw(Exponential(8), VP(), x[row], ~GIVEN[row], torch.randn(len(row), 5))
    for i, given in enumerate(GIVEN):
        own = drawn[row == i]
        assert_close(
            (own.mean(dim=0), own.T.cov()), expected(model, x[i], given), atol=0.07, rtol=0
        )
