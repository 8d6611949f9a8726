import math

import pytest
import torch
from scipy.stats import kstest
from torch.testing import assert_close

from riskdiff.diffusion.samplers import Multistep
from riskdiff.errors import DivergedError, InputError, NotApplicableError
from riskdiff.methods import CleanOnly, Optim, RiskSensitive, Standard
from riskdiff.methods.diffusion import trusted_range
from riskdiff.observation.batch import Batch, Bounds
from riskdiff.observation.noise import Cauchy, Gaussian, Laplace
from riskdiff.seeds import seeded

SAMPLER = Multistep(32)


def scrambled(method):
    with seeded("weights"):
        torch.nn.init.normal_(method.network.backbone.write.weight, std=0.1)
    return method


def test_zero_risk_gives_exactly_the_standard_loss(make, sde):
    x = torch.randn(64, 2)

    def loss(kind, risk):
        with seeded(0):
            return scrambled(make(kind, sde=sde)).loss(Batch(x, torch.full_like(x, risk)))

    assert loss(RiskSensitive, 0) == loss(Standard, 0) == loss(Standard, 1)
    assert loss(RiskSensitive, 1) != loss(Standard, 1)


@pytest.mark.parametrize(("kind", "variance"), [(RiskSensitive, 0.25), (Standard, 0.25 + 0.64)])
def test_the_risk_free_loss_is_least_at_the_clean_score(make, sde, kind, variance):
    """Clean rows are N(0, 0.25), all with noise of risk 0.8. Ordinary training learns the sum."""
    method, risk = make(kind, sde=sde), torch.full((150_000, 2), 0.8)
    x = 0.5 * torch.randn_like(risk) + risk * torch.randn_like(risk)

    def loss(guess):
        def score(x, t):
            return -x / (sde.u(t) ** 2 * guess + sde.v(t) ** 2)

        with seeded(0):
            return method.risk_free_loss(score, x, method.psi(risk))

    assert loss(variance) < min(loss(variance - 0.04), loss(variance + 0.04))


def test_the_loss_is_bounded_where_eq_68_is_not(make, sde):
    """Just inside the interval v is nearly 0, so η/v is huge."""
    method, psi = make(RiskSensitive, sde=sde), torch.ones(1000, 2)
    t = sde.interval_start(psi) + 1e-5
    method.draw_times = lambda _: t
    assert (sde.v(t) / sde.v(t, psi)).square().mean() > 1000
    assert method.risk_free_loss(method.network, torch.randn(1000, 2), psi) < 13


@pytest.mark.parametrize("forced", [0.0, 0.2])
def test_times_are_uniform_on_the_interval_unless_forced(make, sde, forced):
    psi = torch.tensor([0.0, 1.0]).expand(20_000, 2)
    start = sde.interval_start(psi[0]).item()
    t = make(RiskSensitive, sde=sde, forced_probability=forced).draw_times(psi)[:, 0]
    assert (t < start).float().mean().item() == pytest.approx(forced * start, rel=0.12)
    assert kstest(t[t >= start], "uniform", (start, 1 - start)).pvalue > 0.001


@pytest.mark.parametrize("noise", [Gaussian(), Cauchy()], ids=["gaussian", "cauchy"])
def test_in_a_forced_interval_a_cell_with_no_variance_carries_no_loss(make, sde, noise):
    method = make(RiskSensitive, sde=sde, noise=noise, forced_probability=1.0)
    score = torch.ones(100, 2, requires_grad=True)
    psi = method.psi(torch.tensor([0.0, 1e30]).expand(100, 2))
    method.risk_free_loss(lambda x, t: score, torch.randn(100, 2), psi).backward()
    assert score.grad.isfinite().all()
    assert score.grad[:, 0].all()
    assert not score.grad[:, 1].any()


def test_cauchy_noise_keeps_to_the_interval_that_psi_gives(make, sde):
    method = make(RiskSensitive, sde=sde, noise=Cauchy())
    t = method.draw_times(method.psi(torch.ones(20_000, 2)))
    assert sde.sigma(t.min()).item() == pytest.approx(math.sqrt(4 / 7), rel=0.01)


@pytest.mark.parametrize("forced", [0.0, 0.01])
def test_rows_with_an_empty_interval_are_counted_and_give_no_nan(make, sde, forced, caplog):
    method, rows = make(RiskSensitive, sde=sde, forced_probability=forced), exact(10)
    rows.risk[:3, 0] = torch.tensor([200, 1e30, torch.inf])
    kept = method.prepare(rows)
    assert method.facts["empty_interval_rows"] == 3
    assert "3 rows have an empty stability interval" in caplog.text
    assert kept.rows == (10 if forced else 7)
    scrambled(method).loss(rows).backward()
    assert all(weight.grad.isfinite().all() for weight in method.parameters())


def exact(rows):
    return Batch.exact(torch.randn(rows, 2))


@pytest.mark.parametrize("kind", [RiskSensitive, CleanOnly])
def test_a_method_with_no_row_to_learn_from_does_not_apply(make, kind):
    with pytest.raises(NotApplicableError, match="posterior"):
        make(kind).prepare(Batch(torch.randn(5, 2), torch.full((5, 2), 1000.0)))


def test_clean_only_drops_every_row_with_a_risk_or_a_gap(make):
    rows = exact(5)
    rows.risk[0, 0], rows.risk[3, 1] = 1e-6, torch.inf
    assert make(CleanOnly).prepare(rows).x.equal(rows.x[[1, 2, 4]])


@pytest.mark.parametrize("noisy_share", [0.4, 0.9, 1.0])
def test_cauchy_outliers_are_clipped_and_exact_values_are_not(make, noisy_share):
    risk = 0.1 * (torch.rand(5000, 2) < noisy_share)
    x = torch.randn(5000, 2) + risk * Cauchy().sample(risk.shape)
    method = make(Standard, noise=Cauchy())
    clipped = method.prepare(Batch(x, risk)).x
    assert clipped.abs().max() < 10 < x.abs().max()
    assert clipped[risk == 0].equal(x[risk == 0])
    assert (method.low < -2).all() and (method.high > 2).all()


def test_the_range_keeps_values_whose_risk_grows_with_them():
    x = torch.rand(5000, 1)
    low, high = trusted_range(Batch(x, 0.01 * x))
    assert low < 0.01 and high > 0.99


def test_light_tailed_noise_clips_nothing(make):
    rows = Batch(3 * Laplace().sample((1000, 2)), torch.ones(1000, 2))
    assert make(Standard, noise=Laplace()).prepare(rows).x.equal(rows.x)


def test_risk_sensitive_training_narrows_what_noise_widened(make, train, sde):
    risk = 0.6 * (torch.rand(4000, 1) < 0.7).expand(-1, 2)
    rows = Batch(0.3 * torch.randn_like(risk) + risk * torch.randn_like(risk), risk)
    careful, careless = (
        train(make(kind, sde=sde, optim=Optim(lr=0.01)), rows, 300).sample(SAMPLER, 2000).std()
        for kind in (RiskSensitive, Standard)
    )
    assert careful == pytest.approx(0.3, abs=0.04)
    assert careless == pytest.approx(rows.x.std().item(), abs=0.06)


def test_an_untrained_model_denoises_as_a_standard_normal_prior_does(make, sde):
    evidence = Batch(torch.tensor([[1.5, 2.0, 0, 0]]), torch.tensor([[0, 1, torch.inf, torch.inf]]))
    bounds = Bounds(torch.tensor([-torch.inf] * 3 + [0.0]), torch.full((4,), torch.inf))
    x = make(Standard, cells=4, sde=sde).sample_given(SAMPLER, evidence.repeat(2000), bounds)
    assert (x[:, 0] == 1.5).all()
    assert_close(x.mean(0), torch.tensor([1.5, 1, 0, 0.798]), atol=0.07, rtol=0)
    assert_close(x.std(0), torch.tensor([0, 0.707, 1, 0.603]), atol=0.05, rtol=0)


@pytest.mark.parametrize("n", [0, 1, 1025])
def test_exactly_n_rows_come_back(make, n):
    assert make(Standard).sample(Multistep(2), n).shape == (n, 2)


def test_samples_that_are_not_finite_are_an_error(make):
    method = make(Standard)
    torch.nn.init.constant_(method.network.backbone.write.bias, torch.nan)
    with pytest.raises(DivergedError):
        method.sample(Multistep(2), 3)


@pytest.mark.parametrize("probability", [-0.1, 2])
def test_the_forced_probability_is_checked(make, probability):
    with pytest.raises(InputError, match=r"method\.forced_probability"):
        make(Standard, forced_probability=probability)
