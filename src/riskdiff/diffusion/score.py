"""Scores, and the preconditioning that turns a backbone into one."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from riskdiff.diffusion.sde import SDE
from riskdiff.networks import Backbone
from riskdiff.observation.batch import Batch, Bounds

Score = Callable[[Tensor, Tensor], Tensor]
"""∇ ln p_t(x), for x of shape (rows, cells) and t of shape (rows, 1)."""

Denoiser = Callable[[Tensor, Tensor, Tensor], Tensor]
"""E[x₀ | z] from (z, levels, σ), where z = x₀ + levels·η and no cell's level is above σ."""

EXACT = 1e-3
"""The risk that stands for zero, so that its logarithm is finite."""


class ScoreNetwork(nn.Module):
    """s_θ(x, t), as a correction to the score of standard normal data (Karras et al., 2022).

    The backbone's input and target then have unit scale at every noise level of either SDE.
    """

    def __init__(self, sde: SDE, backbone: Backbone, cells: int) -> None:
        super().__init__()
        self.sde = sde
        self.backbone = backbone
        self.cells = cells

    def forward(self, x: Tensor, t: Tensor, *context: Tensor) -> Tensor:
        """`x` may hold several channels side by side; `context` gives further ones."""
        u, sigma = self.sde.u(t), self.sde.sigma(t)
        spread = u * (1 + sigma**2).sqrt()
        scaled = x / spread
        channels = torch.cat([scaled, *context], dim=1).unflatten(1, (-1, self.cells))
        correction = self.backbone(channels, sigma.log() / 4).flatten(1)
        return (correction / sigma - scaled) / spread


def score_from_denoiser(denoise: Denoiser, sde: SDE, evidence: Batch) -> Score:
    """The state and the evidence are two noisy views of x₀, so their weighted mean is all."""
    precision = evidence.risk.clamp(min=EXACT) ** -2

    def score(x: Tensor, t: Tensor) -> Tensor:
        sigma = sde.sigma(t)
        variance = 1 / (sigma**-2 + precision)
        z = (x / sde.u(t)).lerp(evidence.x.expand_as(x), variance * precision)
        return sde.score(x, t, denoise(z, variance.sqrt(), sigma))

    return score


def bounded(score: Score, sde: SDE, bounds: Bounds) -> Score:
    """Keep the denoised estimate within `bounds`, where the true one must lie."""

    def bounded_score(x: Tensor, t: Tensor) -> Tensor:
        lowest, highest = (sde.score(x, t, edge) for edge in bounds)
        return score(x, t).clamp(lowest, highest)

    return bounded_score
