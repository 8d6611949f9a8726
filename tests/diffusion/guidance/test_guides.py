"""Each guide beside an exact posterior."""

import pytest
import torch
from scipy.stats import truncnorm
from torch.testing import assert_close

from riskdiff.diffusion.guidance import (
    classifier,
    classifier_free,
    guided,
    mixture_guide,
    pinned_brownian,
    reconstruction,
    soft_constraint,
    within,
)
from riskdiff.diffusion.samplers import EulerMaruyama, Multistep, ProbabilityFlow
from riskdiff.diffusion.sde import VP
from riskdiff.mixtures.gaussian import GaussianMixture
from riskdiff.observation.batch import Bounds

ROWS = 3000
FIRST = torch.tensor([[1.0, 0.0]])
NOISY_FIRST = (torch.tensor([0.8]), FIRST, torch.tensor([0.3]))
DEFAULT = Multistep(32)


def gaussian(covariance):
    return GaussianMixture(torch.ones(1), torch.zeros(1, len(covariance)), covariance[None])


def sample(mixture, sde, guide, sampler=DEFAULT):
    noise = torch.randn(ROWS, mixture.means.shape[1])
    return sampler(guided(mixture.score(sde), guide), sde, noise)


def test_pinned_brownian_motion_is_a_bridge():
    guide, steps, dt = pinned_brownian(end=3.0, sigma=0.5, horizon=2.0), 400, 2 / 400
    path = [torch.ones(5000, 1)]
    for t in torch.arange(steps) * dt:
        x = path[-1]
        path.append(x + 0.5**2 * guide(x, t) * dt + 0.5 * dt**0.5 * torch.randn_like(x))
    path, t = torch.cat(path, dim=1), torch.linspace(0, 2, steps + 1)
    assert_close(path.mean(0), 1 + t, atol=0.02, rtol=0)
    assert_close(path.var(0), 0.5**2 * t * (2 - t) / 2, atol=0.002, rtol=0.06)


def test_the_exact_guide_is_the_gradient_of_the_log_probability(three_gaussians, sde):
    """h(x, t) by quadrature over x(0). The lecture prints ∇h for ∇ ln h."""
    observed, _, risk = NOISY_FIRST
    x0 = torch.cartesian_prod(*[torch.linspace(-4, 4, 120)] * 2)
    weights, means, covariances = three_gaussians
    normals = torch.distributions.MultivariateNormal(means, covariances)
    log_prior = (normals.log_prob(x0[:, None]) + weights.log()).logsumexp(1)

    def log_h(x, t):
        log_kernel = -0.5 * ((x[:, None] - sde.u(t)[:, None] * x0) ** 2).sum(2) / sde.v(t) ** 2
        log_likelihood = -0.5 * ((x0[:, 0] - observed) / risk) ** 2
        return ((log_prior + log_kernel).log_softmax(1) + log_likelihood).logsumexp(1)

    x, t = torch.randn(20, 2), sde.time(torch.linspace(0.3, 3, 20))[:, None]
    exact = mixture_guide(three_gaussians, sde, *NOISY_FIRST)
    assert_close(classifier(log_h)(x, t), exact(x, t), atol=2e-3, rtol=2e-3)


@pytest.mark.parametrize("sampler", [DEFAULT, ProbabilityFlow(48), EulerMaruyama(200)])
def test_any_sampler_takes_a_guided_score(sampler, sde, three_gaussians, distance):
    x = sample(three_gaussians, sde, mixture_guide(three_gaussians, sde, *NOISY_FIRST), sampler)
    assert distance(x, three_gaussians.given(*NOISY_FIRST).sample(ROWS)) < 0.07


def test_classifier_free_guidance_picks_out_a_component(three_gaussians, sde, distance):
    rarest = GaussianMixture(*(field[2:] for field in three_gaussians))
    guide = classifier_free(rarest.score(sde), three_gaussians.score(sde))
    x = sample(three_gaussians, sde, guide)
    assert distance(x, rarest.sample(ROWS)) < 0.03


@pytest.mark.parametrize("form", ["mask", "matrix", "small matrix", "function"])
def test_reconstruction_is_exact_for_a_gaussian(form, sde):
    prior = gaussian(torch.tensor([[1.0, 0.6, 0.3], [0.6, 1.0, -0.2], [0.3, -0.2, 1.0]]))
    observed, risk = torch.tensor([1.0, -0.5]), torch.tensor([0.0, 0.4])
    matrix = torch.eye(3)[:2] if form == "mask" else torch.tensor([[1.0, -1, 0], [0.5, 0.5, 2]])
    arguments = {
        "mask": (torch.tensor([1.0, -0.5, torch.nan]), torch.tensor([0.0, 0.4, torch.inf])),
        "matrix": (observed, risk, matrix),
        "small matrix": (observed / 100, risk / 100, matrix / 100),
        "function": (observed + 7, risk, lambda x: x @ matrix.T + 7),
    }[form]
    x, t = torch.randn(40, 3), sde.time(torch.logspace(-1, 1, 40))[:, None]
    exact = mixture_guide(prior, sde, observed, matrix, risk)(x, t)
    error = reconstruction(prior.score(sde), sde, *arguments)(x, t) - exact
    assert (error.norm(dim=1) < 0.04 * exact.norm(dim=1)).all()


def test_reconstruction_copes_with_many_cells_of_very_different_risk():
    sde, cells = VP(), torch.arange(20)
    prior = gaussian(0.6 ** (cells - cells[:, None]).abs())
    risk = torch.logspace(-2, 2, 20)[torch.randperm(20)]
    observed = prior.sample(1)[0] + risk * torch.randn(20)
    x = sample(prior, sde, reconstruction(prior.score(sde), sde, observed, risk))
    _, (mean,), (covariance,) = prior.given(observed, torch.eye(20), risk)
    deviation = covariance.diag().sqrt()
    assert ((x.mean(0) - mean).abs() < 0.1 * deviation).all()
    assert_close(x.std(0), deviation, rtol=0.06, atol=0)


def test_reconstruction_nears_a_mixtures_posterior(three_gaussians, sde, distance):
    observed, operator, risk = NOISY_FIRST
    guide = reconstruction(three_gaussians.score(sde), sde, observed, risk, operator)
    x = sample(three_gaussians, sde, guide)
    assert distance(x, three_gaussians.given(*NOISY_FIRST).sample(ROWS)) < 0.1


def test_reconstruction_through_a_curved_function_finds_the_circle(sde):
    prior = gaussian(torch.eye(2))
    guide = reconstruction(
        prior.score(sde), sde, torch.tensor([1.5]), operator=lambda x: x.norm(dim=1, keepdim=True)
    )
    x = sample(prior, sde, guide)
    assert_close(x.norm(dim=1), torch.full((ROWS,), 1.5), atol=0.01, rtol=0)
    assert_close(x.T.cov(), 1.5**2 / 2 * torch.eye(2), atol=0.07, rtol=0)


def test_a_soft_constraint_nears_a_mixtures_posterior(three_gaussians, sde, distance):
    observed, _, risk = NOISY_FIRST
    guide = soft_constraint(
        three_gaussians.score(sde), sde, lambda x: -0.5 * ((x[..., 0] - observed) / risk) ** 2, 64
    )
    x = sample(three_gaussians, sde, guide)
    assert distance(x, three_gaussians.given(*NOISY_FIRST).sample(ROWS)) < 0.1


def test_a_linear_tilt_shifts_a_gaussian(sde):
    prior = gaussian(torch.tensor([[1.0, 0.5], [0.5, 1.0]]))
    x = sample(prior, sde, soft_constraint(prior.score(sde), sde, lambda x: x[..., 0], 128))
    assert_close(x.mean(0), torch.tensor([1.0, 0.5]), atol=0.06, rtol=0)
    assert_close(x.T.cov(), prior.covariances[0], atol=0.09, rtol=0)


@pytest.mark.parametrize(("low", "high"), [(3.5, torch.inf), (-torch.inf, -1.0), (0.5, 0.6)])
def test_a_range_truncates_a_gaussian_and_moves_the_other_cell(sde, low, high):
    prior = gaussian(torch.tensor([[1.0, 0.8], [0.8, 1.0]]))
    bounds = Bounds(torch.tensor([low, -torch.inf]), torch.tensor([high, torch.inf]))
    x, law = sample(prior, sde, within(prior.score(sde), sde, bounds)), truncnorm(low, high)
    assert ((low <= x[:, 0]) & (x[:, 0] <= high)).float().mean() > 0.98
    assert x.mean(0).tolist() == pytest.approx([law.mean(), 0.8 * law.mean()], abs=0.05)
    deviations = [law.std(), (0.36 + 0.64 * law.var()) ** 0.5]
    assert x.std(0).tolist() == pytest.approx(deviations, rel=0.1)


def test_a_range_does_not_follow_a_denoiser_whose_covariance_is_impossible(sde):
    def score(x, t):
        return sde.score(x, t, x @ torch.tensor([[-0.1, 0.0], [0.5, 1.0]]))

    bounds = Bounds(torch.tensor([3.0, -torch.inf]), torch.full((2,), torch.inf))
    assert not within(score, sde, bounds)(torch.randn(5, 2), torch.full((5, 1), 0.1)).any()


def test_two_ranges_near_rejection_sampling_from_a_mixture(three_gaussians, sde, distance):
    bounds = Bounds(torch.tensor([0.0, -torch.inf]), torch.tensor([torch.inf, -0.3]))
    x = sample(three_gaussians, sde, within(three_gaussians.score(sde), sde, bounds))
    pool = three_gaussians.sample(10 * ROWS)
    exact = pool[(pool.clamp(*bounds) == pool).all(dim=1)][:ROWS]
    assert (x.clamp(*bounds) == x).all(dim=1).float().mean() > 0.98
    assert distance(x, exact) < 0.2 < distance(pool[:ROWS].clamp(*bounds), exact) / 2
