import pytest
import torch

from riskdiff.models.uncertainty import Tilts
from riskdiff.observation import Batch
from riskdiff.observation.batch import Layout
from riskdiff.observation.noise import Gaussian


def sample(n):
    return torch.randn(n, 1)


def complete(rows):
    return rows.x.where(~rows.gaps, sample(rows.rows))


def tilts_of(x, missing):
    tilts = Tilts(Layout((1,)), Gaussian())
    tilts.fit(Batch.exact(x).hidden(torch.arange(len(x))[:, None] < missing), sample, complete)
    return tilts


def test_a_mean_is_as_uncertain_as_the_cells_that_were_seen_make_it():
    tilts = tilts_of(sample(1000), 600)
    means = torch.tensor([rows.mean() for rows in tilts.samples(sample)])
    assert means.std() == pytest.approx(1.2 / 400**0.5, rel=0.3)

    gaps = Batch(torch.zeros(100_000, 1), torch.full((100_000, 1), torch.inf))
    copies = tilts.complete(gaps, torch.arange(100_000) // 2000, complete).view(50, -1)
    assert copies.mean(dim=1).std() == pytest.approx(1.2 / 400**0.5, rel=0.35)


def test_a_models_bias_in_a_mean_is_taken_out():
    x = 0.2 + sample(2000)
    means = torch.tensor([rows.mean() for rows in tilts_of(x, 0).samples(sample)])
    assert means.median() == pytest.approx(x.mean().item(), abs=0.05)
