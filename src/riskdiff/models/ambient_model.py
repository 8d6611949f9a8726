"""Ambient Diffusion's denoiser, which sees only some cells of the state (Daras et al., 2023)."""

from typing import Any

import torch
from torch import Tensor

from riskdiff.diffusion.samplers import Sampler
from riskdiff.diffusion.score import Score
from riskdiff.models.score_model import ScoreModel
from riskdiff.observation.batch import Batch
from riskdiff.observation.operators import operator_of

MASKS = 256


class AmbientModel(ScoreModel):
    inputs = 2

    masks: Tensor
    """Some of the masks that the network was shown."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.register_buffer("masks", torch.ones(MASKS, self.layout.cells, dtype=torch.bool))

    def denoise(self, state: Tensor, sigma: Tensor, shown: Tensor) -> Tensor:
        """E[x₀ | the shown cells of x₀ + σ·η]"""
        scaled = shown * state / (1 + sigma**2).sqrt()
        # Unshown cells are taken from the very last step, so the level must not run off with ln σ.
        level = 2 * sigma / (1 + sigma)
        correction = self.network.backbone(torch.stack([scaled, shown.to(state)], 1), level)
        return scaled / (1 + sigma**2).sqrt() + doubt(sigma, shown) * correction[:, 0]

    def learnt_score(self, measured: Tensor | bool = False) -> Score:
        """Their fixed-mask sampler: each row keeps one mask throughout.

        A guide works through the state, so the network is also shown the `measured` cells.
        """
        first = torch.randint(MASKS, (), device=self.device)

        def score(x: Tensor, t: Tensor) -> Tensor:
            shown = self.masks[(first + torch.arange(len(x), device=x.device)) % MASKS] | measured
            return self.sde.score(x, t, self.denoise(x / self.sde.u(t), self.sde.sigma(t), shown))

        return score

    def score_given(self, evidence: Batch) -> Score:
        measured = False if operator_of(evidence) else ~evidence.gaps
        return self.conditioned(self.learnt_score(measured), evidence)

    def moments(self, sampler: Sampler, evidence: Batch) -> Batch:
        """Gaps among exact cells are filled by one call of the network, as in the paper."""
        drawn, exact = super().moments(sampler, evidence), evidence.risk == 0
        if operator_of(evidence) or not (exact | evidence.gaps).all():
            return drawn
        sigma = torch.full_like(evidence.x[:, :1], 0.01)
        return Batch(self.denoise(evidence.x, sigma, exact), drawn.risk).fixed(exact, evidence.x)


def doubt(sigma: Tensor, shown: Tensor) -> Tensor:
    """The posterior's standard deviation in each cell of standard normal data."""
    return (sigma / (1 + sigma**2).sqrt()).where(shown, 1)
