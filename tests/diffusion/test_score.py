import pytest
import torch
from torch.testing import assert_close

from riskdiff.diffusion.score import ScoreNetwork, bounded
from riskdiff.networks import MLP, Temporal, Transformer
from riskdiff.observation.batch import Bounds, Layout


@pytest.mark.parametrize("backbone", [MLP, Temporal, Transformer])
def test_an_untrained_network_is_the_score_of_standard_normal_data(sde, backbone):
    network = ScoreNetwork(sde, backbone(Layout((3,)), width=8), cells=3)
    x, t = torch.randn(20, 3), torch.rand(20, 1)
    assert_close(network(x, t), -x / (sde.u(t) ** 2 + sde.v(t) ** 2))


def test_bounds_clamp_the_denoised_estimate_and_nothing_else(sde, three_gaussians):
    score, bounds = three_gaussians.score(sde), torch.tensor([[-0.5, -torch.inf], [0.5, 0.0]])
    x, t = torch.randn(200, 2), torch.full((200, 1), 0.3)
    free, kept = (
        sde.denoised(x, t, s(x, t)) for s in (score, bounded(score, sde, Bounds(*bounds)))
    )
    assert not torch.allclose(kept, free)
    assert_close(kept, free.clamp(*bounds))
