import math

import pytest
import torch
from scipy import stats
from torch.testing import assert_close

from riskdiff.diffusion.instability import instability
from riskdiff.diffusion.sde import VE
from riskdiff.errors import InputError
from riskdiff.observation.noise import Cauchy, Gaussian, Laplace, Noise, StudentT


class Logistic(Noise):
    """A user's family, with only what `Noise` demands."""

    def characteristic(self, y):
        return math.pi * y / (math.pi * y).sinh()

    def sample(self, shape):
        return torch.rand(shape).logit(eps=1e-7)


LAWS = {
    Gaussian(): stats.norm(),
    Laplace(): stats.laplace(),
    StudentT(): stats.t(3),
    StudentT(40): stats.t(40),
    Cauchy(): stats.cauchy(),
    Logistic(): stats.logistic(),
}


def each(families):
    return pytest.mark.parametrize("noise", families, ids=lambda noise: type(noise).__name__)


def plane(noise, risk):
    """A grid over y in two cells, with Ω and ln φ on it. Nothing here factorises."""
    axis = (torch.arange(400, dtype=torch.float64) + 0.5) / 16
    y = torch.cartesian_prod(axis / risk[0], axis / risk[1])
    weight, phi = noise.weight(axis), noise.characteristic(axis).clamp(min=1e-100)
    weight = weight.outer(weight).flatten()
    return y, weight / weight.sum(), phi.outer(phi).log().flatten()


def theorem_5(noise, risk):
    """Eq. 55's Ψ at u = 1."""
    y, weight, log_phi = plane(noise, risk)
    return 2 * torch.linalg.solve((weight * y.T**2) @ y**2, (weight * log_phi) @ y**2)


@each(LAWS)
def test_draws_follow_the_law_and_the_characteristic_function(noise):
    draws, y = noise.sample((40_000,)).double(), torch.tensor([0.1, 0.5, 1, 3]).double()
    assert stats.kstest(draws, LAWS[noise].cdf).pvalue > 0.001
    assert_close(noise.characteristic(y), (y[:, None] * draws).cos().mean(1), atol=0.015, rtol=0)


def test_student_t_matches_its_closed_forms():
    y = torch.linspace(0.01, 6, 50, dtype=torch.float64)
    z = math.sqrt(3) * y
    assert_close(StudentT(3).characteristic(y), (1 + z) * (-z).exp())
    assert_close(StudentT(1).characteristic(y), (-y).exp(), atol=1e-5, rtol=0)
    assert StudentT(1000).coefficient(5) == pytest.approx(1, abs=0.01)


@each(LAWS)
def test_psi_solves_theorem_5_integrated_numerically(noise):
    risk = torch.tensor([0.5, 2.0], dtype=torch.float64)
    assert_close(noise.psi(risk), -theorem_5(noise, risk), rtol=2e-3, atol=0)


@each([Gaussian(), Cauchy()])
@pytest.mark.parametrize("cells", [1, 2, 240])
def test_closed_forms_match_the_general_quadrature(noise, cells):
    assert noise.coefficient(cells) == pytest.approx(Noise.coefficient(noise, cells), rel=1e-4)


def test_gaussian_psi_is_negative_and_risk_is_a_standard_deviation():
    """The text after Theorem 2, and Remarks 2 and 10."""
    risk = torch.tensor([0.5, 2.0], dtype=torch.float64)
    assert_close(theorem_5(Gaussian(), risk), -(risk**2))


def test_corollary_5_holds_once_its_matrix_is_transposed():
    """Eq. 79, 81 and 83."""
    k, eye = torch.tensor([0.5, 2.0], dtype=torch.float64), torch.eye(2)
    left, right = (1 + 5 * eye) / (k**2).outer(k**2), (1 + 2 * eye) / k.outer(k**2)
    printed, transposed = (torch.linalg.solve(left, matrix @ k) for matrix in (right, right.T))
    assert printed.tolist() == pytest.approx([0.089, 4.43], rel=0.01)
    assert transposed.tolist() == pytest.approx([0.143, 2.29], rel=0.01)
    assert_close(Cauchy().psi(k), transposed)
    t = torch.ones(1)
    assert instability(VE(), Cauchy(), k, t) < instability(VE(), Cauchy(), k, t, printed)
    assert Cauchy().psi(torch.tensor([0.0, 1.0])).tolist() == pytest.approx([0, 4 / 7])


@each(LAWS)
@pytest.mark.parametrize("share", [0.0, 1.0])
def test_instability_is_eq_14_integrated_numerically(noise, sde, share):
    risk, times = torch.tensor([0.5, 2.0]).double(), torch.tensor([0.1, 0.5, 0.9]).double()
    psi = share * noise.psi(risk)
    scaled, weight, log_phi = plane(noise, risk)
    for t, value in zip(times, instability(sde, noise, risk, times, psi), strict=True):
        gap = log_phi + 0.5 * (scaled / sde.u(t)) ** 2 @ (sde.v(t) ** 2 - sde.v(t, psi) ** 2)
        assert value.item() == pytest.approx((weight @ gap**2).item(), rel=5e-3, abs=1e-12)


@each(LAWS)
def test_psi_minimises_instability_which_only_gaussian_noise_brings_to_zero(noise, sde):
    risk, t = torch.tensor([0.3, 1.0, 2.0]).double(), torch.tensor([0.9])
    least = instability(sde, noise, risk, t)
    for change in torch.cat([torch.eye(3), -torch.eye(3), -10 * torch.ones(1, 3)]):
        assert least < instability(sde, noise, risk, t, (1 + change / 10) * noise.psi(risk))
    assert (least < 1e-12) == isinstance(noise, Gaussian)
    assert instability(sde, noise, 0 * risk, t) == 0


@each([Gaussian(), Laplace(), StudentT(), Cauchy()])
def test_redrawing_the_variance_and_then_the_noise_keeps_the_law(noise):
    draws = noise.sample((40_000,))
    for _ in range(3):
        draws = noise.variance_given(draws).sqrt() * torch.randn_like(draws)
    law = next(law for other, law in LAWS.items() if type(other) is type(noise))
    assert stats.kstest(draws, law.cdf).pvalue > 0.001


@pytest.mark.parametrize("df", [0, -1, math.inf, math.nan])
def test_impossible_degrees_of_freedom_are_refused(df):
    with pytest.raises(InputError, match=r"noise\.df"):
        StudentT(df)


@each(LAWS)
def test_density_and_cdf_match_the_law_and_follow_from_the_characteristic_function(noise):
    at, law = torch.tensor([-4.0, -1.3, -0.2, 0.0, 0.7, 2.5]).double(), LAWS[noise]
    assert noise.log_density(at).numpy() == pytest.approx(law.logpdf(at), abs=0.02)
    assert noise.cdf(at).numpy() == pytest.approx(law.cdf(at), abs=1e-3, rel=0.02)
