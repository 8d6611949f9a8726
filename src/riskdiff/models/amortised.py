"""A denoiser with a noise level for each cell, which therefore needs no guide to take evidence."""

from typing import Any

import torch
from torch import Tensor

from riskdiff.diffusion.samplers import Sampler
from riskdiff.diffusion.score import Score, bounded, score_from_denoiser
from riskdiff.mixtures.variational import VariationalMixture, mixture_sizes
from riskdiff.models.score_model import ScoreModel
from riskdiff.observation.batch import Batch, Bounds


class AmortisedModel(ScoreModel):
    """The network takes Gaussian evidence. The mixture finds that view of any other kind."""

    inputs = 3

    def __init__(
        self, *args: Any, components: int | None = None, factors: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        sizes = mixture_sizes(self.layout.cells, components, factors)
        self.mixture = VariationalMixture(self.layout.cells, **sizes)
        self.sizes |= sizes

    def denoise(self, z: Tensor, levels: Tensor, sigma: Tensor) -> Tensor:
        """E[x₀ | z], where z = x₀ + levels·η and no level is above `sigma`."""
        spread = (1 + levels**2).sqrt()
        share = 1 - (levels / sigma) ** 2  # the evidence's share of z
        # Without a channel of its own, one observed cell is lost among the noisy ones.
        channels = torch.stack([z / spread, share, share * z / spread**2], dim=1)
        correction = self.network.backbone(channels, sigma.log() / 4)[:, 0]
        return (z / spread + levels * correction) / spread

    def complete(self, rows: Batch, start: Tensor | None = None) -> Tensor:
        """Draw the rows from the mixture's posterior, with each category at its nearest level."""
        x = self.mixture.posterior(rows, self.noise, start)
        for first, stop in self.layout.categories:
            gaps = rows.gaps[:, first]
            if gaps.any() and not gaps.all():
                codes = rows.x[~gaps, first:stop].unique(dim=0)
                x[gaps, first:stop] = codes[torch.cdist(x[gaps, first:stop], codes).argmin(dim=1)]
        return x

    def learnt_score(self) -> Score:
        nothing = torch.zeros_like(self.low)
        return score_from_denoiser(self.denoise, self.sde, Batch(nothing, nothing + torch.inf))

    def draw_given(self, sampler: Sampler, evidence: Batch, bounds: Bounds | None) -> Tensor:
        if not evidence.kinds or bounds is not None:
            return super().draw_given(sampler, evidence, bounds)
        seen, _ = self.mixture.infer(evidence, self.noise)
        score = score_from_denoiser(self.denoise, self.sde, seen)
        drawn = self.solve(sampler, bounded(score, self.sde, self.bounds_given(seen)), seen.rows)
        return seen.x.where(seen.risk == 0, drawn)

    def score_given(self, evidence: Batch) -> Score:
        seen, _ = self.mixture.infer(evidence, self.noise)
        score = score_from_denoiser(self.denoise, self.sde, seen)
        return bounded(score, self.sde, self.bounds_given(evidence))
