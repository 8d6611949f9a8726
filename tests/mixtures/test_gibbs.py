"""Each kind of evidence against quadrature, under three Gaussians in the plane."""

import math
import pickle

import pytest
import torch

from riskdiff.diffusion.sde import VP
from riskdiff.mixtures import gibbs, marginal
from riskdiff.mixtures.factors import FactorAnalysers
from riskdiff.models import Cascade
from riskdiff.observation import Batch, Evidence, log_mass
from riskdiff.observation.batch import Layout
from riskdiff.observation.kinds import Blunders, Correlated, Limits, Lopsided
from riskdiff.observation.noise import Cauchy, Gaussian, Noise
from riskdiff.observation.tokens import Tokens

INF = math.inf
GAUSSIAN = Gaussian()


class Uniform(Noise):
    def characteristic(self, y):
        return torch.sinc(y / torch.pi)

    def sample(self, shape):
        return 2 * torch.rand(shape) - 1


def row(*values):
    return torch.tensor([values], dtype=torch.float32)


def bell(offset, std):
    return (-0.5 * (offset / std) ** 2).exp() / (std * math.sqrt(2 * math.pi))


def split(offset, up, down):
    width = torch.where(offset > 0, up, down)
    return bell(offset, width) * 2 * width / (up + down)


def blunder(value, std, clean):
    return 0.9 * bell(clean - value, std) + 0.1 * 1.5 / math.pi / (1.5**2 + value**2)


def tilted(a, b):
    a, b = (a - 0.5) / 0.6, (b + 0.2) / 0.9
    return bell(a, 1) * bell(b - 0.8 * a, 0.6) / (0.6 * 0.9)


X, RISK = row(0.5, -0.2), row(0.6, 0.9)
CASES = {
    "limits": (
        Evidence(X, RISK, (Limits(row(0.2, -INF), row(INF, 0.6), row(0, 0)),)),
        GAUSSIAN,
        lambda a, b: (a > 0.2) * (b < 0.6),
    ),
    "far limit": (
        Evidence(X, RISK, (Limits(row(2.5, -INF), row(INF, INF), row(0, 1)),)),
        GAUSSIAN,
        lambda a, b: (a > 2.5) * bell(b + 0.2, 0.9),
    ),
    "support": (
        Evidence(X, RISK, (Limits(row(0.6, -INF), row(INF, INF), row(1, 1)),)),
        GAUSSIAN,
        lambda a, b: (a > 0.6) * bell(a - 0.5, 0.6) * bell(b + 0.2, 0.9),
    ),
    "lopsided": (
        Evidence(X, RISK, (Lopsided(X, row(0.2, 1.2), row(1.0, 0.3)),)),
        GAUSSIAN,
        lambda a, b: split(a - 0.5, 0.2, 1.0) * split(b + 0.2, 1.2, 0.3),
    ),
    "correlated": (
        Evidence(X, RISK, (Correlated(torch.tensor([[[1, 0], [0.8, 0.6]]])),)),
        GAUSSIAN,
        tilted,
    ),
    "blunders": (
        Evidence(row(-1, 0.5), row(0.1, 0.1), (Blunders(row(-1, 0.5), row(0.1, 0.1), row(0, 0)),)),
        GAUSSIAN,
        lambda a, b: blunder(-1, 0.1, a) * blunder(0.5, 0.1, b),
    ),
    "own family": (
        Batch(X, RISK),
        Uniform(),
        lambda a, b: ((a - 0.5).abs() < 0.6) * ((b + 0.2).abs() < 0.9) / (1.2 * 1.8),
    ),
    "cauchy and a limit": (
        Evidence(X, RISK, (Limits(row(-INF, -INF), row(INF, 0), row(1, 0)),)),
        Cauchy(),
        lambda a, b: (b < 0) / (1 + ((a - 0.5) / 0.6) ** 2) / (0.6 * math.pi),
    ),
}
GRID = torch.arange(-4.99, 5, 0.02)


@pytest.mark.parametrize("case", CASES)
def test_draws_and_the_likelihood_follow_quadrature(case, three_gaussians):
    evidence, noise, likelihood = CASES[case]
    weights, means, covariances = three_gaussians
    points = torch.cartesian_prod(GRID, GRID)
    each = torch.distributions.MultivariateNormal(means, covariances).log_prob(points[:, None])
    mass = (each.exp() @ weights * likelihood(*points.T)).view(len(GRID), -1)
    rows = evidence.repeat(4000)
    drawn = gibbs.run(FactorAnalysers.of(three_gaussians, rows.rows), rows, noise).clean
    for axis in range(2):
        exact = mass.sum(dim=1 - axis).cumsum(dim=0) / mass.sum()
        found = (drawn[:, axis, None] < GRID + 0.01).float().mean(dim=0)
        assert (found - exact).abs().max() < 0.04
    for kind in evidence.kinds:
        if isinstance(kind, Limits):
            assert ((drawn >= kind.low) & (drawn <= kind.high)).all()
    found = marginal.log_likelihood(
        FactorAnalysers.of(three_gaussians, 200), rows.take(slice(200)), noise
    )
    assert found.exp().mean().item() == pytest.approx(mass.sum().item() * 0.02**2, rel=0.06)


@pytest.mark.parametrize("case", [case for case in CASES if case != "correlated"])
def test_the_discrete_stage_draws_atoms_and_bins_by_quadrature(case):
    evidence, noise, likelihood = CASES[case]
    columns = Tokens(0, ((0.75,),), (-2, -0.5, 0.4, 1, 3)), Tokens(1, ((-0.1,),))
    model = Cascade(Layout((2,), (), columns), VP(), noise, lambda *_: None, width=4)
    model.binned.fill_(True)  # Untrained, it gives the atom and each bin a fifth.
    drawn = model.new_member().sample_given(None, evidence.repeat(4000))[:, 0]
    ends = torch.tensor(columns[0].edges)
    points = ends[:-1, None].lerp(ends[1:, None], torch.linspace(0, 1, 500)).flatten()
    points = torch.cat([points, torch.full((500,), 0.75)])
    mass = likelihood(points, torch.tensor(-0.1)).float()
    exact = (points < GRID[:, None]).float() @ mass / mass.sum()
    assert ((drawn < GRID[:, None]).float().mean(dim=1) - exact).abs().max() < 0.04


@pytest.mark.parametrize("case", [case for case in CASES if case != "correlated"])
def test_log_mass_is_the_mean_likelihood_of_each_bin(case):
    evidence, noise, likelihood = CASES[case]
    low = torch.tensor([-1.5, -0.5, 0.3, 0.7, 0.9, 2.0])
    high = torch.tensor([-0.5, 0.3, 0.7, 0.7, 2.0, 3.0])
    inside = low[:, None].lerp(high[:, None], torch.linspace(0, 1, 2000))
    exact = likelihood(inside, torch.tensor(-0.1)).float().mean(dim=1)
    found = log_mass(evidence, noise, torch.zeros(6, dtype=torch.long), low, high)[0]
    torch.testing.assert_close(found.softmax(dim=0), exact / exact.sum(), atol=0.01, rtol=0)


def test_an_exact_value_that_may_be_a_blunder_is_kept_or_replaced_at_the_right_odds():
    covariance = torch.tensor([[[1, 0.9], [0.9, 1]]])
    mixture = FactorAnalysers(
        torch.zeros(1, 4000),
        row(0, 0),
        torch.linalg.cholesky(covariance - 0.05 * torch.eye(2)),
        row(0.05, 0.05),
    )
    x = row(0, 1.2)
    rows = Evidence(x, row(0, 1e-3), (Blunders(x, row(0.1, 0.1), row(1, 1)),)).repeat(4000)
    drawn = gibbs.run(mixture, rows, GAUSSIAN).clean
    wrong = 0.1 * 1.5 / math.pi / (1.5**2 + 1.2**2)
    expected = wrong / (wrong + 0.9 * bell(x[0, 1], math.sqrt(0.19)).item())
    assert (drawn[:, 0] == 0).all()
    assert (drawn[:, 1] != x[0, 1]).float().mean() == pytest.approx(expected, abs=0.03)


def test_evidence_passes_as_a_batch_and_a_fixed_cell_overrides_its_kind(three_gaussians):
    rows = Evidence(*CASES["limits"][0], CASES["limits"][0].kinds, torch.tensor([2.0]))
    rows = pickle.loads(pickle.dumps(rows.repeat(5).to(torch.float32).chunks(3)[1]))
    x, _ = rows = rows.fixed(torch.tensor([True, False]), torch.tensor(-1.0))
    drawn = gibbs.run(FactorAnalysers.of(three_gaussians, 2), rows, GAUSSIAN).clean
    assert rows.weight.tolist() == [2, 2]
    joined = CASES["lopsided"][0].join(rows)
    assert joined.kinds[0].high[:, 1].tolist() == pytest.approx([INF, 0.6, 0.6])
    assert joined.kinds[1].up[:, 0].tolist() == pytest.approx([0.2, 0, 0])
    assert (drawn[:, 0] == x[:, 0]).all()
    assert (drawn[:, 1] <= 0.6).all()
