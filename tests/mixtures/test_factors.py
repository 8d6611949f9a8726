import pytest
import torch

from riskdiff.mixtures.factors import FactorAnalysers
from riskdiff.mixtures.gaussian import GaussianMixture
from riskdiff.mixtures.variational import VariationalMixture
from riskdiff.observation.batch import Batch
from riskdiff.observation.noise import Cauchy, Gaussian, Laplace, StudentT

ROW = Batch(torch.tensor([[0.5, 0, -0.3, 1]]), torch.tensor([[0.4, torch.inf, 0, 1]]))


def analysers(components):
    return FactorAnalysers(
        torch.randn(components).log_softmax(dim=0),
        torch.randn(components, 4) / 2,
        torch.randn(components, 4, 2),
        0.1 + torch.rand(components, 4),
    )


def in_full(parts):
    covariances = parts.loading @ parts.loading.mT + parts.uniqueness.diag_embed()
    fields = parts.log_weight.exp(), parts.mean, covariances
    return GaussianMixture(*(field.double() for field in fields))


def test_components_and_draws_follow_the_exact_posterior():
    parts, seen = analysers(3), [0, 2, 3]
    x, risk = ROW.to(torch.float64)
    exact = in_full(parts).given(x[0, seen], torch.eye(4).double()[seen], risk[0, seen])
    rows = ROW.repeat(20_000)
    once = parts._replace(log_weight=parts.log_weight[:, None])
    parts = once._replace(log_weight=once.log_weight.expand(-1, rows.rows))
    for log_joint in (parts.log_joint(rows), once.log_joint(ROW)):
        torch.testing.assert_close(log_joint[:, 0].softmax(dim=0), exact.weights.float())
    copies, expected = (
        once.draw(ROW, torch.zeros(rows.rows, dtype=int)),
        exact.sample(40_000).float(),
    )
    for drawn in (parts.choose(rows).condition(rows)[1], copies):
        assert (drawn[:, 2] == -0.3).all()
        torch.testing.assert_close(drawn.mean(dim=0), expected.mean(dim=0), atol=0.04, rtol=0)
        torch.testing.assert_close(drawn.T.cov(), expected.T.cov(), atol=0.03, rtol=0.05)


def test_each_row_gets_its_own_draw_among_copies_of_many_rows():
    mixture, x = VariationalMixture(cells=3, components=2, factors=2), torch.randn(700, 3)
    rows = Batch(x, torch.tensor([0, 1e-3, 1]).expand_as(x)).repeat(2)
    drawn = mixture.posterior(rows, Gaussian())
    torch.testing.assert_close(drawn[:, :2], rows.x[:, :2], atol=0.01, rtol=0)
    assert (drawn[:700, 2] != drawn[700:, 2]).all()


@torch.no_grad()
def test_the_predictive_components_have_the_variance_of_their_uncertain_parameters():
    mixture, risk = VariationalMixture(cells=2, components=4000, factors=2), torch.zeros(1, 2)
    mixture.log_unique.zero_()
    for part in (mixture.place, mixture.shape, mixture.unique, mixture.size):
        part.log_std.fill_(-1)
    drawn, predictive = (
        part.sample_each(10).flatten(0, 1).var(dim=0)
        for part in (mixture(risk), mixture.predictive(risk))
    )
    torch.testing.assert_close(predictive, drawn, rtol=0.06, atol=0)


def test_the_objective_has_the_gradient_of_the_marginal_likelihood():
    parts = FactorAnalysers(*(field.requires_grad_() for field in analysers(1)[:4]))
    mean, covariance = parts.mean[0], in_full(parts).covariances[0].float()
    seen = [0, 2, 3]
    total = covariance[seen][:, seen] + ROW.risk[0, seen].square().diag()
    exact = torch.distributions.MultivariateNormal(mean[seen], total).log_prob(ROW.x[0, seen])
    ours = parts.condition(ROW)[0].sum()
    torch.testing.assert_close(*(torch.autograd.grad(f, parts[1:4]) for f in (ours, exact)))


@pytest.mark.parametrize("noise", [Gaussian(), Laplace(), StudentT(), Cauchy()], ids=type)
def test_a_fit_finds_a_direction_far_thinner_than_the_noise(noise):
    along = torch.randn(3000, 1)
    clean = torch.cat([along, along], dim=1) + 0.03 * torch.randn(3000, 2)
    risk = 0.2 + 0.4 * torch.rand_like(clean)
    rows = Batch(clean + risk * noise.sample(clean.shape), risk)
    mixture = VariationalMixture(cells=2, components=2, factors=2)
    drawn = mixture.fit(rows, noise, steps=300)
    assert (drawn[:, 0] - drawn[:, 1]).abs().median() < 0.17
    assert (rows.x[:, 0] - rows.x[:, 1]).abs().median() > 0.35
    assert drawn[:, 0].abs().median() == pytest.approx(0.674, abs=0.06)


def test_noise_that_strikes_one_cluster_does_not_shrink_it():
    side = torch.where(torch.rand(3000, 1) < 0.5, 1.0, -1.0)
    risk = 1.5 * (torch.rand_like(side) < 0.5 + 0.45 * side)
    rows = Batch(side + 0.1 * torch.randn_like(side) + risk * torch.randn_like(side), risk)
    mixture = VariationalMixture(cells=1, components=6, factors=1)
    mixture.fit(rows, Gaussian(), steps=400)
    assert (mixture.posterior(rows, Gaussian()) > 0).float().mean() == pytest.approx(0.5, abs=0.05)
