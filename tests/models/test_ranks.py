import pytest
import torch
from torch.testing import assert_close

from riskdiff.models.ranks import RankGaussian


def fitted(values):
    ranks = RankGaussian(1)
    ranks.fit(0, values, torch.ones(len(values)), len(values))
    return ranks


def test_a_lognormal_column_maps_to_its_logarithm_and_back():
    ranks, z = fitted(torch.randn(200_000).exp()), torch.linspace(-2.5, 2.5, 11)[:, None]
    assert_close(ranks(z.exp()), z, atol=0.03, rtol=0)
    assert_close(ranks(ranks.invert(z)), z, atol=1e-3, rtol=0)


def test_values_that_recur_come_back_as_often_and_nothing_between_them():
    values, shares = torch.tensor([1.0, 1.2, 5, 9.99]), torch.tensor([0.1, 0.5, 0.15, 0.25])
    ranks = fitted(values[shares.multinomial(20_000, replacement=True)])
    found = (ranks.invert(torch.randn(20_000, 1)) == values).float().mean(dim=0)
    assert_close(found, shares, atol=0.015, rtol=0)
    assert found.sum() == pytest.approx(1, abs=0.002)


def test_a_column_that_stays_linear_is_standardised():
    x = torch.randn(100_000, 1).exp().sqrt()
    (ranks := fitted(x[:, 0])).straighten(0, 1.0)
    assert_close(ranks(x), (x - x.mean()) / x.std(), atol=0.05, rtol=0.01)


def test_the_tails_go_on_beyond_the_rows():
    ranks, z = (
        fitted(2 * torch.special.ndtri(torch.linspace(0.005, 0.995, 100))),
        torch.tensor([[-3.5], [3.5]]),
    )
    assert_close(ranks.invert(z), 2 * z, atol=0.15, rtol=0)
    assert_close(ranks(ranks.invert(z)), z)
