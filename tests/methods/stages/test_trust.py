import pytest
import torch

from riskdiff.methods.stages.trust import EVEN, SIGMAS, BalancedTrust, favour, trust
from riskdiff.observation import Observation


def weights(x, risk, sigma):
    rows = Observation(x, risk, weight=torch.ones(len(x)))
    return BalancedTrust(rows, 0.03)(rows, torch.full((len(x), 1), sigma))


def test_trust_is_whole_for_an_exact_cell_half_at_its_risk_and_least_for_a_gap():
    found = trust(torch.tensor([0, 0.3, torch.inf]), torch.tensor(0.3), 0.1)
    assert found.tolist() == pytest.approx([1, 0.5 + 0.1 * 0.5, 0.1])


@pytest.mark.parametrize("sigma", [0.02, 0.5])
def test_a_noisy_cluster_keeps_its_share_and_its_exact_rows_lead(sigma):
    x = (2 * torch.randint(2, (20_000, 2)) - 1) + 0.15 * torch.randn(20_000, 2)
    inside = (x > 0).all(dim=1)
    noisy = inside & (torch.rand(20_000) < 0.9)
    weight = weights(x, noisy[:, None].float().expand_as(x), sigma)[:, 0]
    assert weight[inside].sum() / weight.sum() == pytest.approx(0.25, abs=0.01)
    assert weight[inside & ~noisy].mean() > 3 * weight[noisy].mean()


def test_a_censored_tail_and_a_seldom_measured_column_weigh_in_full():
    x = torch.randn(20_000, 6)
    risk = torch.zeros_like(x)
    risk[:, 0], risk[2000:, 1] = (x[:, 0] < 0.3).float(), torch.inf
    weight = weights(x, risk, 0.05)
    assert weight.mean(dim=0).tolist() == pytest.approx(6 * [1], abs=0.01)
    assert (weight * x).mean(dim=0).abs().max() < 0.03


@pytest.mark.parametrize(("most", "best"), [(0, 1), (4, 4.8), (100, 18)])
def test_rows_without_a_gap_are_favoured_for_fine_detail_within_bounds(most, best):
    risk = torch.zeros(1000, 3)
    risk[50:, :2] = torch.inf
    often = favour(risk, 0.03, most)
    assert often.mean(dim=1).tolist() == pytest.approx(len(SIGMAS) * [1], abs=1e-5)
    assert often[0, 0] == pytest.approx(best, rel=0.02) and often.min() >= EVEN
    assert often[-1].max() < 1.5


@pytest.mark.parametrize("level", [0, 4])
def test_favour_tilts_nothing_where_gaps_depend_on_the_values(level):
    x = torch.randn(20_000, 1) + 0.5 * torch.randn(20_000, 3)
    risk = torch.zeros_like(x)
    risk[torch.rand(20_000) < (2 * x[:, 0]).sigmoid(), 1:] = torch.inf
    rows, often = Observation(x, risk, weight=torch.ones(len(x))), favour(risk, 0.03, 20)[level]
    weight = often[:, None] * BalancedTrust(rows, 0.03, 20)(rows, SIGMAS[level].repeat(len(x), 1))
    assert (often @ x / len(x)).max() < -0.3
    assert (weight * x).mean(dim=0).abs().max() < 0.03
