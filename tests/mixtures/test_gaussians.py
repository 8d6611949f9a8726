import torch
from torch.distributions import Categorical, MixtureSameFamily, MultivariateNormal
from torch.testing import assert_close


def density(weights, means, covariances):
    return MixtureSameFamily(Categorical(weights), MultivariateNormal(means, covariances))


def test_samples_follow_the_mixture(three_gaussians, distance):
    reference = density(*three_gaussians).sample((30_000,))
    assert distance(three_gaussians.sample(30_000), reference) < 0.025


def test_the_score_is_the_gradient_of_the_noised_log_density(three_gaussians, sde):
    weights, means, covariances = three_gaussians
    for t in torch.tensor([0.001, 0.3, 1.0]):
        u, v, x = sde.u(t), sde.v(t), torch.randn(50, 2, requires_grad=True)
        noised = density(weights, u * means, u**2 * covariances + v**2 * torch.eye(2))
        (gradient,) = torch.autograd.grad(noised.log_prob(x).sum(), x)
        score = three_gaussians.score(sde)(x.detach(), t.expand(50, 1))
        assert_close(score, gradient, rtol=1e-4, atol=1e-4)


def test_the_posterior_is_the_prior_times_the_likelihood(three_gaussians):
    observed, operator, risk = torch.ones(1), torch.tensor([[1.0, -2.0]]), torch.tensor([0.5])
    posterior, x = three_gaussians.given(observed, operator, risk), torch.randn(50, 2)
    log_likelihood = -0.5 * ((x @ operator[0] - observed) / risk) ** 2
    ratio = density(*posterior).log_prob(x) - density(*three_gaussians).log_prob(x)
    assert (ratio - log_likelihood).std() < 1e-4
