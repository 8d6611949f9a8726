import pytest
import torch
from torch.distributions import MultivariateNormal

from riskdiff import Batch, Observation
from riskdiff.mixtures.gaussian import GaussianMixture
from riskdiff.mixtures.matrix_free import Normal
from riskdiff.observation.operators import Linear, Matrix

ROWS, CELLS = 20_000, 4
RISK = torch.tensor([0.5, 0.1, torch.inf, 1.0])


@pytest.fixture(params=["cells", "matrix", "factors"])
def case(request):
    """Copies of one measurement, the prior's parameters, and its dense mean, covariance and A."""
    y, matrix = torch.randn(CELLS) * RISK.isfinite(), torch.eye(CELLS)
    seen = Batch(y.expand(ROWS, -1), RISK.expand(ROWS, -1))
    if request.param == "matrix":
        matrix = torch.randn(CELLS, CELLS)
        linear = Linear(Matrix(matrix.expand(ROWS, -1, -1)), (CELLS,), (CELLS,), torch.ones(CELLS))
        seen = Observation(*seen, (linear,))
    weights = [torch.randn(CELLS), 0.5 + torch.rand(CELLS)]
    weights += [torch.randn(CELLS, 2)] if request.param == "factors" else []
    mean, variance, *factors = (weight.requires_grad_() for weight in weights)
    prior = Normal(mean.expand(ROWS, -1), variance.expand(ROWS, -1), *factors)
    covariance = variance.diag() + sum(each @ each.T for each in factors)
    kept = RISK.isfinite()
    return prior, seen, weights, (mean, covariance, y[kept], matrix[kept], RISK[kept])


def test_the_posterior_has_its_closed_form(case):
    prior, seen, _, (mean, covariance, *evidence) = case
    with torch.no_grad():
        _, means, covariances = GaussianMixture(torch.ones(1), mean[None], covariance[None]).given(
            *evidence
        )
        drawn, moments = prior.draw_given(seen), prior.moments_given(seen)
    assert torch.allclose(moments.x[0], means[0], atol=2e-3)
    assert torch.allclose(moments.risk.square().mean(dim=0), covariances[0].diag(), rtol=0.02)
    assert torch.allclose(drawn.mean(dim=0), means[0], atol=0.04)
    assert torch.allclose(drawn.T.cov(), covariances[0], atol=0.06)


def test_the_evidence_has_the_gradient_of_the_likelihood(case):
    prior, seen, weights, (mean, covariance, y, matrix, risk) = case
    exact = MultivariateNormal(matrix @ mean, matrix @ covariance @ matrix.T + (risk**2).diag())
    expected = torch.autograd.grad(exact.log_prob(y), weights)
    found = torch.autograd.grad(prior.log_evidence(seen).sum() / ROWS, weights)
    for ours, theirs in zip(found, expected, strict=True):
        assert torch.allclose(ours, theirs, atol=0.03, rtol=0.01)
