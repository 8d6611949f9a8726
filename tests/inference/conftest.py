import pytest
import torch

from riskdiff.diffusion.sde import VP
from riskdiff.models import MixtureModel
from riskdiff.observation.noise import Gaussian


@pytest.fixture(scope="session")
def gaussian():
    """A model whose posteriors are known: standard normal cells, all correlated alike."""

    def gaussian(codec, correlation=0.0):
        cells, model = codec.layout.cells, MixtureModel(codec.layout, VP(), Gaussian())
        covariance = correlation + (1 - correlation) * torch.eye(cells)
        model.keep([torch.ones(1), torch.zeros(1, cells), covariance[None]])
        return model

    return gaussian
