import pytest
import torch
from torch.testing import assert_close

from riskdiff.diffusion.samplers import EulerMaruyama, Exponential, Multistep, ProbabilityFlow
from riskdiff.diffusion.sde import VE
from riskdiff.errors import InputError
from riskdiff.mixtures.gaussian import GaussianMixture

each_sampler = pytest.mark.parametrize(
    "sampler",
    [
        EulerMaruyama(250),
        ProbabilityFlow(48),
        Multistep(32),
        Exponential(8),
        Exponential(14),
        Exponential(),
    ],
    ids=lambda sampler: type(sampler).__name__,
)


def normal_score(sde, mean, deviation):
    return lambda x, t: (sde.u(t) * mean - x) / ((sde.u(t) * deviation) ** 2 + sde.v(t) ** 2)


@each_sampler
def test_a_mixture_is_recovered_from_its_score(sampler, sde, three_gaussians, distance):
    x = sampler(three_gaussians.score(sde), sde, torch.randn(5000, 2))
    assert distance(x, three_gaussians.sample(5000)) < 0.06


def test_the_default_sampler_keeps_the_weights_of_distant_components(sde):
    weights, means = torch.tensor([0.7, 0.25, 0.05]), torch.tensor([[-0.5], [1.0], [3.0]])
    mixture = GaussianMixture(weights, means, torch.full((3, 1, 1), 0.01))
    x = Multistep(32)(mixture.score(sde), sde, torch.randn(20_000, 1))
    assert_close(((x - means.T).abs() < 0.5).float().mean(0), weights, atol=0.02, rtol=0)


@pytest.mark.parametrize(
    ("sampler", "tolerance"), [(Multistep(32), 0.015), (ProbabilityFlow(48), 0.02)]
)
def test_wide_and_thin_directions_keep_their_width(sampler, tolerance, sde):
    deviation = torch.tensor([3.0, 1.0, 0.1, 0.03])
    x = sampler(normal_score(sde, 0.5, deviation), sde, torch.randn(50_000, 4))
    assert_close(x.std(0), deviation, rtol=tolerance, atol=0)


def test_the_exponential_solver_is_exact_for_the_gaussian_that_it_is_given(sde):
    deviation, noise = torch.tensor([3.0, 1.0, 0.01]).double(), torch.randn(50_000, 3).double()
    x = Exponential(2)(normal_score(sde, 0, deviation), sde, noise, deviation**2)
    assert_close(x.std(dim=0), deviation, rtol=0.01, atol=0)


@pytest.mark.parametrize("steps", [8, 14, 24])
def test_the_exponential_solver_finds_a_mean_that_its_gaussian_lacks(steps, sde):
    x = Exponential(steps)(normal_score(sde, 1, 1), sde, torch.randn(50_000, 1))
    assert [x.mean(), x.std()] == pytest.approx([1, 1], abs=0.03)


def test_the_ode_is_of_second_order(sde):
    noise, end = torch.randn(5, 1, dtype=torch.float64), torch.tensor(1.0).double()
    kept = 1 / (1 + sde.sigma_floor**2) ** 0.5
    exact = kept * sde.prior_std * noise / (sde.u(end) ** 2 + sde.v(end) ** 2).sqrt()
    coarse, fine = (
        (ProbabilityFlow(steps)(normal_score(sde, 0, 1), sde, noise) - exact).norm()
        for steps in (41, 81)
    )
    assert coarse / fine == pytest.approx(4, rel=0.15)


def test_the_ve_prior_has_the_last_noise_level():
    """Algorithm 2 starts from N(0, 1), and the ODE never forgets that."""
    sde, noise = VE(), torch.randn(5000, 1)
    right, printed = (
        ProbabilityFlow(48)(normal_score(sde, 0, 1), sde, start)
        for start in (noise, noise / sde.prior_std)
    )
    assert right.std() == pytest.approx(1, abs=0.04)
    assert printed.std() < 0.03


def test_the_default_sampler_calls_the_score_once_a_step_from_the_end_to_the_floor(sde):
    times = []
    Multistep(32)(lambda x, t: times.append(t) or -x, sde, torch.randn(1, 1))
    assert len(times) == 32
    assert times[0].item() == pytest.approx(1)
    assert sde.sigma(times[-1]).item() == pytest.approx(sde.sigma_floor, rel=1e-4)


def test_one_step_is_refused():
    with pytest.raises(InputError, match=r"sampler\.steps"):
        Multistep(1)
