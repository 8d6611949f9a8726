import numpy as np
import pytest
import torch
from scipy import stats

from riskdiff.mixtures.bayesian import chains, levels
from riskdiff.mixtures.bayesian.populations import Completion, Populations
from riskdiff.mixtures.bayesian.sampler import PopulationSampler
from riskdiff.mixtures.bayesian.variables import Variables
from riskdiff.observation import Batch, Observation
from riskdiff.observation.batch import Layout
from riskdiff.observation.kinds import Correlated, Limits
from riskdiff.observation.noise import Gaussian

QUANTILES = torch.tensor([0.05, 0.5, 0.95], dtype=torch.float64)


def one_gaussian(rows, count=300, sweeps=40):
    """The last state of many chains that have one component, and ignore what the errors tell."""
    seen = Variables.fit(rows, Layout(rows.x.shape[1:])).read(rows, Gaussian())
    seen = seen._replace(levels=seen.levels[:0])
    run = chains.Chains(seen, [], [], torch.ones(rows.rows).double(), count, 1)
    for _ in range(sweeps):
        run.sweep()
    return run.draw()


def on_a_grid(log_likelihood):
    """The posterior quantiles of a Gaussian's mean and deviation, under the chains' priors."""
    mean, tau = np.meshgrid(np.linspace(-2, 2, 201), np.linspace(0.002, 3, 750), indexing="ij")
    prior = stats.norm.logpdf(mean, 0, chains.SCALE) - np.log1p((tau / chains.SPREAD) ** 2) / 2
    p = np.exp(prior + log_likelihood(mean[..., None], tau[..., None]).sum(axis=-1))
    return [
        np.interp(QUANTILES, own.cumsum() / p.sum(), at)
        for own, at in ((p.sum(axis=1), mean[:, 0]), (p.sum(axis=0), tau[0]))
    ]


def quantiles(drawn):
    return [f.flatten().quantile(QUANTILES).numpy() for f in (drawn.mean, drawn.covariance.sqrt())]


def test_trials_that_do_not_differ_have_the_exact_posterior_down_to_a_tau_of_zero():
    risk = 0.5 + torch.rand(20, 1)
    x = risk * torch.randn(20, 1)
    mean, tau = on_a_grid(lambda m, t: stats.norm.logpdf(x.T, m, np.hypot(t, risk.T.numpy())))
    found = quantiles(one_gaussian(Batch(x, risk), 1000))
    assert found[0] == pytest.approx(mean, abs=0.05)
    assert found[1] == pytest.approx(tau, rel=0.12, abs=0.012)
    assert tau[0] < 0.06


def test_values_under_a_limit_have_the_exact_posterior():
    x = torch.randn(30, 1)
    under, open_end = x < 0, torch.full_like(x, torch.inf)
    limits = Limits(-open_end, open_end.masked_fill(under, 0), (~under).float())
    rows = Observation(x.masked_fill(under, -0.5), 0.4 * under, (limits,))
    exact = on_a_grid(
        lambda m, t: np.where(under.T, stats.norm.logcdf(0, m, t), stats.norm.logpdf(x.T, m, t))
    )
    assert np.array(quantiles(one_gaussian(rows, 600))) == pytest.approx(np.array(exact), abs=0.08)


def test_a_scatter_that_noise_hides_reaches_zero_and_leaves_the_slope_its_error():
    truth = torch.randn(100, 1) * torch.ones(2)
    rows = Batch(truth + 0.5 * torch.randn(100, 2), torch.full((100, 2), 0.5))
    (xx, xy), (_, yy) = one_gaussian(rows, 100, 60).covariance[:, 0].permute(1, 2, 0)
    assert (yy - xy**2 / xx).sqrt().quantile(0.1) < 0.12
    assert (xy / xx).std() == pytest.approx(0.085, rel=0.35)


def test_the_variances_of_many_exact_numbers_are_not_inflated():
    x = torch.randn(40, 12)
    drawn = one_gaussian(Batch.exact(x), 30, 10).covariance[:, 0].diagonal(dim1=1, dim2=2)
    assert (drawn.median(dim=0).values / x.var(dim=0)).mean() == pytest.approx(1.03, abs=0.08)


def test_odds_follow_dirichlets_posterior():
    odds = levels.even_odds(4000, [3], torch.device("cpu"))
    counts = torch.tensor([12.0, 5, 0]).double()[:, None].expand(4000, -1, -1)
    for _ in range(3):
        levels.redraw_odds(odds, 0, torch.zeros(4000, 0, 1, dtype=torch.long), counts, [0.5])
    shares, exact = odds[0][..., 0].softmax(dim=1), stats.dirichlet([12.5, 5.5, 0.5])
    assert shares.mean(dim=0).numpy() == pytest.approx(exact.mean(), abs=0.006)
    assert shares.var(dim=0).numpy() == pytest.approx(exact.var(), rel=0.2)


def test_a_row_is_completed_by_the_exact_posterior_under_correlated_errors():
    covariance = torch.tensor([[1, 0.5, 0.3], [0.5, 1, 0.6], [0.3, 0.6, 1]]).double()
    root = torch.tensor([[1, 0], [0.8, 0.6], [0, 0]])
    row = torch.tensor([[1, -1, 0.0]]), torch.tensor([[0.5, 1, torch.inf]])
    rows = Observation(*row, (Correlated(root[None]),)).repeat(20_000)
    seen = Variables.fit(rows, Layout((3,))).read(rows, Gaussian())
    zero = torch.zeros(1, 3, 1).double()
    population = Populations([zero[:, :1]], [], zero, covariance[None, None], zero)
    drawn = Completion(seen, population).step(population)[0]
    errors = torch.tensor([[0.25, 0.4], [0.4, 1]])
    gain = covariance[:, :2] @ (covariance[:2, :2] + errors).inverse()
    assert drawn.mean(dim=1) == pytest.approx(gain @ row[0][0, :2].double(), abs=0.03)
    assert drawn.cov() == pytest.approx(covariance - gain @ covariance[:2], abs=0.03)


def test_a_sampler_goes_on_from_its_state_as_if_unbroken():
    rows = Batch(torch.randn(12, 2), torch.rand(12, 2))
    first, second = (PopulationSampler(rows, Layout((2,)), Gaussian(), 4) for _ in range(2))
    first.sweeps = second.sweeps = 8
    for _ in range(6):
        first.sweep()
    second.load_state_dict(first.state_dict())
    for sampler in (first, second):
        torch.manual_seed(1)
        sampler.sweep()
    for ours, theirs in zip(*(s.populations().tensors() for s in (first, second)), strict=True):
        assert torch.equal(ours, theirs)
