import pytest
import torch

from riskdiff.methods import XD
from riskdiff.methods.validation import SIGMAS, denoising_loss
from riskdiff.mixtures.gaussian import GaussianMixture
from riskdiff.observation.batch import Batch, Layout
from riskdiff.observation.noise import Gaussian


def gaussian(variance=1.0, correlation=0.0):
    covariance = variance * torch.tensor([[[1, correlation], [correlation, 1]]])
    return GaussianMixture(torch.ones(1), torch.zeros(1, 2), covariance)


def observed(truth, risk, missing=0.0, rows=20_000):
    x = truth.sample(rows) + risk * torch.randn(rows, 2)
    return Batch(x, torch.full_like(x, risk)).hidden(torch.rand_like(x) < missing)


@pytest.mark.parametrize(("risk", "missing"), [(0.0, 0.0), (0.7, 0.0), (0.3, 0.4)])
def test_the_true_score_of_a_standard_normal_has_its_closed_form(sde, risk, missing):
    levels = [1 - (s**2 - risk**2) / (1 + s**2) for s in SIGMAS if s > risk]
    loss = denoising_loss(
        gaussian().score(sde), sde, observed(gaussian(), risk, missing), Gaussian()
    )
    assert loss.item() == pytest.approx(sum(levels) / len(levels), abs=0.01)


def test_the_clean_distribution_beats_that_of_the_noisy_rows_and_a_narrow_one(sde):
    rows = observed(gaussian(0.5, 0.8), risk=0.45, missing=0.3)

    def loss(model):
        torch.manual_seed(1)
        return denoising_loss(model.score(sde), sde, rows, Gaussian())

    noisy = gaussian(0.5 + 0.45**2, 0.4 / (0.5 + 0.45**2))
    assert loss(gaussian(0.5, 0.8)) < min(map(loss, [noisy, gaussian(0.3, 0.8), gaussian(0.5)]))


def test_xd_gives_the_negative_log_likelihood_of_what_was_observed(sde):
    rows = Batch(torch.tensor([[1.0, 0.0]]), torch.tensor([[2.0, torch.inf]]))
    expected = -torch.distributions.Normal(0, 5**0.5).log_prob(torch.tensor(1.0))
    loss = XD(Layout((2,)), sde, Gaussian()).held_out_loss(rows)
    assert loss.item() == pytest.approx(expected.item())
