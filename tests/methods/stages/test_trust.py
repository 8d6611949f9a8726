import pytest
import torch

from riskdiff.methods.stages.trust import BalancedTrust, trust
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
