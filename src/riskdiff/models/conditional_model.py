"""DiffEM's two denoisers: one that is told the measurement, and one that is not."""

from collections.abc import Callable

import torch
from torch import Tensor

from riskdiff.diffusion.score import Score, ScoreNetwork
from riskdiff.diffusion.sde import SDE
from riskdiff.mixtures.matrix_free import Normal
from riskdiff.models.evidence_channels import CHANNELS, channels
from riskdiff.models.score_model import ScoreModel
from riskdiff.networks import Backbone
from riskdiff.observation.batch import Batch, Layout
from riskdiff.observation.noise import Noise


class ConditionalModel(ScoreModel):
    def __init__(
        self, layout: Layout, sde: SDE, noise: Noise, backbone: Callable[..., Backbone], **own: int
    ) -> None:
        super().__init__(layout, sde, noise, backbone, **own)
        self.conditional = ScoreNetwork(sde, backbone(layout, 1 + CHANNELS, 1), layout.cells)

    def score_given(self, evidence: Batch) -> Score:
        with torch.no_grad():
            nothing = Normal.standard(evidence.rows, self.layout.cells, evidence.x)
            context: Tensor = channels(nothing, self.as_gaussian(evidence), self.layout.shape)
        return lambda x, t: self.conditional(x, t, context.flatten(1))
