import pytest
import torch
from scipy import stats

from riskdiff.mixtures import selection
from riskdiff.mixtures.factors import FactorAnalysers
from riskdiff.mixtures.gaussian import GaussianMixture
from riskdiff.observation import Observation
from riskdiff.observation.kinds import Cut
from riskdiff.observation.noise import Cauchy, Gaussian

INF = torch.inf
MIXTURE = GaussianMixture(
    torch.tensor([0.3, 0.7]),
    torch.tensor([[1.0, 0], [-0.5, 0.5]]),
    torch.tensor([[[1, 0.6], [0.6, 1]], [[0.5, -0.2], [-0.2, 2]]]),
)


def listed(low, high, rows=1):
    cut = Cut(*(torch.tensor([ends]).float() for ends in (low, high, (0.5, 0.2))))
    return Observation(torch.zeros(1, 2), cut.error, (cut,)).repeat(rows)


@pytest.mark.parametrize("noise", [Gaussian(), Cauchy()])
@pytest.mark.parametrize(
    "box", [((1, -INF), (INF, INF)), ((-INF, -INF), (-1, INF)), ((0, -INF), (2, 0.5))]
)
def test_the_chance_to_pass_is_the_share_that_does(box, noise):
    torch.manual_seed(0)
    rows, means = listed(*box, 200_000), MIXTURE.means.clone().requires_grad_()
    share = rows.kinds[0].passes(rows.simulate(MIXTURE.sample(rows.rows), noise).x).float().mean()
    mixture = FactorAnalysers.of(MIXTURE._replace(means=means), 1)
    chance = selection.log_pass(mixture, listed(*box), noise).exp()
    assert chance.item() == pytest.approx(share.item(), rel=0.04)
    assert torch.autograd.grad(chance, means)[0].isfinite().all()


def test_the_lost_rows_make_the_population_whole():
    torch.manual_seed(0)
    rows = listed((0.5, -INF), (INF, INF), 20_000)
    lost, owners = selection.lost_rows(lambda n: torch.randn(n, 2), rows, Gaussian())
    z = 0.5 / 1.25**0.5
    assert len(owners) / rows.rows == pytest.approx(stats.norm.cdf(z) / stats.norm.sf(z), rel=0.03)
    mean = -stats.norm.pdf(z) / stats.norm.cdf(z) / 1.25**0.5
    assert lost.mean(dim=0).tolist() == pytest.approx([mean, 0], abs=0.02)
