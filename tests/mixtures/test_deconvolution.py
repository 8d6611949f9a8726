import pytest
import torch
from sklearn.mixture import GaussianMixture as Sklearn
from torch.distributions import MultivariateNormal

from riskdiff.mixtures import deconvolution
from riskdiff.mixtures.gaussian import GaussianMixture
from riskdiff.observation.batch import Batch


def random_mixture(cells, components=3):
    roots = torch.randn(components, cells, cells).double() / cells**0.5
    covariances = roots @ roots.mT + 0.1 * torch.eye(cells)
    weights = torch.rand(components).double().softmax(dim=0)
    return GaussianMixture(weights, torch.randn(components, cells).double(), covariances)


def damage(x):
    risk = torch.rand_like(x) * (torch.rand_like(x) < 0.6)
    gaps = torch.rand_like(x) < 0.2
    noisy = x + risk * torch.randn_like(x)
    return Batch(noisy.masked_fill(gaps, 0), risk.masked_fill(gaps, torch.inf))


@pytest.mark.parametrize("cells", [1, 5, 40])
def test_likelihood_is_that_of_the_seen_cells_with_their_noise_added(cells):
    mixture = random_mixture(cells)
    rows = damage(mixture.sample(12))
    expected = torch.zeros(12).double()
    for i, (x, risk) in enumerate(zip(*rows, strict=True)):
        if (seen := risk.isfinite()).any():
            covariances = mixture.covariances[:, seen][..., seen] + risk[seen].square().diag()
            each = MultivariateNormal(mixture.means[:, seen], covariances).log_prob(x[seen])
            expected[i] = (each + mixture.weights.log()).logsumexp(dim=0)
    torch.testing.assert_close(deconvolution.log_likelihood(mixture, rows), expected)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_step_on_exact_rows_is_ordinary_em():
    start, x = random_mixture(3), torch.randn(20_000, 3).double()
    peer = Sklearn(
        3,
        max_iter=1,
        weights_init=start.weights,
        means_init=start.means,
        precisions_init=start.covariances.inverse(),
    ).fit(x.numpy())
    stepped = deconvolution.em_step(start, Batch.exact(x))
    for ours, theirs in zip(stepped, (peer.weights_, peer.means_, peer.covariances_), strict=True):
        torch.testing.assert_close(ours, torch.tensor(theirs), atol=5e-3, rtol=0)


def test_em_recovers_the_clean_gaussian():
    truth = random_mixture(3, components=1)
    rows, mixture = damage(truth.sample(8000)), random_mixture(3, components=1)
    for _ in range(40):
        mixture = deconvolution.em_step(mixture, rows)
    torch.testing.assert_close(mixture.means, truth.means, atol=0.06, rtol=0)
    torch.testing.assert_close(mixture.covariances, truth.covariances, atol=0.05, rtol=0.05)


def test_draws_and_means_follow_the_exact_posterior():
    mixture = random_mixture(3)
    row = Batch(torch.tensor([[0.5, 0, -0.3]]), torch.tensor([[0.4, torch.inf, 0]]))
    row, seen = row.to(torch.float64), [0, 2]
    exact = mixture.given(row.x[0, seen], torch.eye(3).double()[seen], row.risk[0, seen])
    mean = deconvolution.posterior_mean(mixture, row)[0]
    torch.testing.assert_close(mean, exact.weights @ exact.means)
    drawn = deconvolution.draw_clean(mixture, row.repeat(20_000))
    torch.testing.assert_close(drawn.mean(dim=0), mean, atol=0.03, rtol=0)
    torch.testing.assert_close(drawn.T.cov(), exact.sample(40_000).T.cov(), atol=0.02, rtol=0.05)


def test_splitting_keeps_the_mean_and_covariance():
    whole = random_mixture(4, components=1)
    halves = deconvolution.split(whole)
    offsets = halves.means - whole.means
    torch.testing.assert_close(halves.weights @ halves.means, whole.means[0])
    total = halves.covariances.mean(dim=0) + offsets.T @ offsets / 2
    torch.testing.assert_close(total, whole.covariances[0])
