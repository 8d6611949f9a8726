from functools import partial

import pytest
import torch

from riskdiff.diffusion.samplers import Multistep
from riskdiff.diffusion.sde import VP
from riskdiff.methods import Posterior
from riskdiff.networks import MLP
from riskdiff.observation.batch import Batch, Layout
from riskdiff.observation.noise import Cauchy, Gaussian

SAMPLER = Multistep(32)


@pytest.fixture(scope="module")
def damaged(three_gaussians):
    """No row is exact: every cell is noisy or missing."""
    torch.manual_seed(0)
    x = three_gaussians.sample(4000)
    risk, gaps = 0.1 + torch.rand_like(x), torch.rand_like(x) < 0.2
    noisy = x + risk * torch.randn_like(x)
    return Batch(noisy.masked_fill(gaps, 0), risk.masked_fill(gaps, torch.inf))


@pytest.fixture(scope="module")
def trained(make, train, damaged):
    return train(make(Posterior, components=6, mixture_steps=300), damaged, steps=2300)


def test_samples_follow_the_clean_distribution(trained, damaged, three_gaussians, distance):
    whole = damaged.x[~damaged.gaps.any(dim=1)]
    clean = three_gaussians.sample(len(whole))
    assert distance(trained.sample(SAMPLER, len(whole)), clean) < 0.5 * distance(whole, clean)


@pytest.mark.parametrize("risk", [0.0, 0.5])
def test_draws_given_evidence_follow_the_exact_posterior(trained, three_gaussians, distance, risk):
    evidence = Batch(torch.tensor([[0.8, 0]]), torch.tensor([[risk, torch.inf]]))
    exact = three_gaussians.given(evidence.x[0, :1], torch.eye(2)[:1], evidence.risk[0, :1])
    drawn = trained.sample_given(SAMPLER, evidence.repeat(2000))
    assert distance(drawn, exact.sample(2000)) < 0.2
    assert distance(three_gaussians.sample(2000), exact.sample(2000)) > 0.5


def test_one_given_cell_of_many_moves_the_others_as_far_as_it_should(make, train):
    x = 0.8**0.5 * torch.randn(4000, 1) + 0.2**0.5 * torch.randn(4000, 12)
    model = train(make(Posterior, cells=12, mixture_steps=1), Batch.exact(x), steps=1500)
    risk = torch.tensor([[0] + 11 * [torch.inf]])
    drawn = model.sample_given(SAMPLER, Batch(-1.5 * (risk == 0), risk).repeat(1000))
    assert drawn[:, 1:].mean().item() == pytest.approx(0.8 * -1.5, abs=0.15)


def test_a_wild_cauchy_value_is_overruled_by_the_other_cell(make, train):
    x = torch.randn(2000, 1) + 0.1 * torch.randn(2000, 2)
    risk = torch.full_like(x, 0.2)
    rows = Batch(x + risk * Cauchy().sample(x.shape), risk)
    model = train(make(Posterior, noise=Cauchy(), components=2, mixture_steps=200), rows, 800)
    drawn = model.sample_given(SAMPLER, Batch(torch.tensor([[1.0, -50]]), risk[:1]).repeat(200))
    assert drawn.median(dim=0).values.tolist() == pytest.approx([0.9, 0.9], abs=0.25)


def test_exact_rows_are_trained_on_as_they_are(make):
    rows = Batch.exact(torch.randn(50, 2))
    torch.testing.assert_close(tuple(make(Posterior).prepare(rows)), tuple(rows))


def test_a_missing_category_is_drawn_from_its_codes_given_the_numbers(train):
    level = torch.randint(3, (600,))
    codes = 2 * torch.eye(3) - 1
    x = torch.cat([level[:, None] - 1 + 0.1 * torch.randn(600, 1), codes[level]], dim=1)
    risk = torch.zeros_like(x)
    risk[:200, 1:] = torch.inf
    rows = Batch(x.masked_fill(risk > 0, 0), risk)
    layout, backbone = Layout((4,), categories=((1, 4),)), partial(MLP, width=8)
    model = Posterior(layout, VP(), Gaussian(), backbone, components=8)
    drawn = train(model, rows, 700).model.complete(rows)[None, :200, 1:]
    assert set(map(tuple, drawn.flatten(0, 1).tolist())) == set(map(tuple, codes.tolist()))
    assert (drawn.argmax(dim=2) == level[:200]).float().mean() > 0.95
