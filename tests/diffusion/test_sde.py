import pytest
import torch
from scipy.stats import ks_2samp
from torch.testing import assert_close

from riskdiff.diffusion.sde import VE, VP
from riskdiff.errors import InputError

TIMES = torch.linspace(0.01, 1, 60, dtype=torch.float64)[:, None]


def slope(function, t):
    return (function(t + 1e-7) - function(t - 1e-7)) / 2e-7


@pytest.mark.parametrize("psi", [0.0, 0.7])
def test_the_printed_diffusion_coefficient_is_its_square(sde, psi):
    """Eq. 2, 24 and 53."""
    printed = sde.u(TIMES) ** 2 * slope(lambda t: (sde.v(t, psi) / sde.u(t)) ** 2, TIMES)
    assert_close(sde.g(TIMES, psi) ** 2, printed, rtol=1e-5, atol=1e-8)
    assert not torch.allclose(sde.g(TIMES, psi), printed, rtol=0.5)


def test_the_drift_is_the_rate_of_the_kernels_scale(sde):
    assert_close(sde.f(TIMES), slope(lambda t: sde.u(t).log(), TIMES))


def test_simulating_the_forward_sde_matches_the_kernel(sde):
    psi, x0 = torch.tensor([0.0, 0.25, 1.0, 100.0]), torch.tensor([2.0, -1.0, 0.5, 3.0])
    end, steps = torch.tensor(0.6), 300
    x, dt = x0.expand(6000, -1), end / steps
    for t in (torch.arange(steps) + 0.5) * dt:
        x = x + sde.f(t) * x * dt + sde.g(t, psi) * dt.sqrt() * torch.randn_like(x)
    assert_close(x.mean(0), sde.u(end) * x0, atol=0.06, rtol=0)
    assert_close(x.std(0), sde.v(end, psi), atol=1e-6, rtol=0.04)


def test_the_backward_sde_undoes_the_forward_one(sde):
    """Eq. 90, for noisy rows N(1, 0.3² + r²)."""
    psi = torch.tensor([0.0, 0.5])
    variance, steps, end = 0.09 + psi, 400, torch.tensor(0.6)
    x0 = 1 + variance.sqrt() * torch.randn(6000, 2)
    x, dt = sde.kernel(x0, end, torch.randn_like(x0), psi), end / steps
    for t in (torch.arange(steps).flip(0) + 0.5) * dt:
        score = (sde.u(t) - x) / (sde.u(t) ** 2 * variance + sde.v(t, psi) ** 2)
        x = x - sde.backward_drift(x, t, score, psi) * dt
        x = x + sde.g(t, psi) * dt.sqrt() * torch.randn_like(x)
    assert_close(x.mean(0), torch.ones(2), atol=0.03, rtol=0)
    assert_close(x.std(0), variance.sqrt(), atol=0, rtol=0.04)


def test_noisy_and_clean_marginals_agree_inside_the_interval_alone(sde):
    clean = torch.randn(20_000).sign() + 0.1 * torch.randn(20_000)
    noisy, psi = clean + torch.randn_like(clean), torch.ones(1)
    start = sde.interval_start(psi)

    def agreement(t, psi):
        a = sde.kernel(clean, t, torch.randn_like(clean))
        return ks_2samp(a, sde.kernel(noisy, t, torch.randn_like(clean), psi)).pvalue

    assert agreement(start + 0.01, psi) > 0.01
    assert agreement(start + 0.2, psi) > 0.01
    assert agreement(start - 0.1, psi) < 1e-6
    assert agreement(start + 0.01, 0.0) < 1e-6


def test_the_papers_interval_starts_at_0_259():
    assert VP().interval_start(torch.ones(2)).item() == pytest.approx(0.259, abs=5e-4)


def test_the_interval_is_where_the_variance_adds_up_to_the_clean_one_at_that_time(sde):
    """Eq. 25 and Remark 8 print v(r, 0), which is zero, for v(0, t)."""
    psi = torch.tensor([0.1, 0.64], dtype=torch.float64)
    total = sde.v(TIMES, psi) ** 2 + psi * sde.u(TIMES) ** 2
    stable = torch.isclose(total, sde.v(TIMES) ** 2).all(dim=1, keepdim=True)
    assert stable.equal(sde.interval_start(psi) < TIMES)
    assert stable.equal((sde.v(TIMES, psi) > 0).all(dim=1, keepdim=True))
    assert not torch.isclose(total, sde.v(0 * TIMES, psi) ** 2).any()


def test_the_ve_interval_counts_the_first_noise_level():
    """Corollary 3 leaves σ(0)² out."""
    start = VE(sigma_min=0.5, sigma_max=50).interval_start(torch.tensor([0.3, 1.0]) ** 2)
    assert (0.5 * 100**start).item() ** 2 == pytest.approx(0.5**2 + 1)


@pytest.mark.parametrize("psi", [200.0**2, 1e38, torch.inf])
def test_a_huge_risk_leaves_an_empty_interval_and_no_nan(sde, psi):
    psi = torch.tensor([0.0, psi])
    assert sde.interval_start(psi) >= 1
    assert (sde.v(TIMES.float(), psi)[:, 1] == 0).all()


def test_time_inverts_sigma_down_to_the_floor_in_single_precision(sde):
    sigma = torch.logspace(-3, 1.6, 50)
    assert_close(sde.sigma(sde.time(sigma)), sigma, rtol=1e-5, atol=0)


def test_tweedies_formula_gives_a_gaussians_posterior_mean(sde):
    x = torch.randn(60, 3, dtype=torch.float64)
    score = -x / (sde.u(TIMES) ** 2 + sde.v(TIMES) ** 2)
    mean = x / sde.u(TIMES) / (1 + sde.sigma(TIMES) ** 2)
    assert_close(sde.denoised(x, TIMES, score), mean)
    assert_close(sde.score(x, TIMES, mean), score)


@pytest.mark.parametrize("kind", [VP, VE])
@pytest.mark.parametrize("ends", [(0, 1), (2, 1), (1, 1), (1, torch.inf), (torch.nan, 1)])
def test_an_impossible_schedule_is_refused(kind, ends):
    with pytest.raises(InputError, match=r"sde\.\w+_min"):
        kind(*ends)
