"""Our method, which learns from every cell. docs/posterior.md derives it."""

import math
from typing import Any

import torch
from torch import Tensor

from riskdiff.batch import Batch, Bounds
from riskdiff.methods.diffusion import Diffusion
from riskdiff.mixtures.scales import as_gaussian
from riskdiff.mixtures.variational import VariationalMixture
from riskdiff.noise import Gaussian
from riskdiff.score import Score, bounded

SIGMA_CENTRE = -1.2
SIGMA_SPREAD = 1.3
CAP=1

MOST_DRAWS = 32
MOST_CELLS = 2**23
"""Each row gets `MOST_DRAWS` draws, or fewer if they would hold more than `MOST_CELLS` in all."""

SWEEPS = 8
"""Gibbs sweeps that tell which cells of a new row heavy-tailed noise has thrown far."""

EXACT = 1e-3
"""The risk that stands for zero, so that its logarithm is finite."""


class Posterior(Diffusion):
    """A mixture draws clean rows from each row's posterior, and a network learns from the draws.

    The network takes a noise level for each cell, so it also denoises given any evidence.
    """

    sees_gaps = True
    inputs = 2

    def __init__(
        self,
        *args: Any,
        components: int | None = None,
        factors: int | None = None,
        mixture_steps: int = 1000,
        guess_weight: float = 0.1,
        evidence_share: float = 0.3,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        cells = self.layout.cells
        factors = min(cells, factors or max(16, round(3 * math.sqrt(cells))))
        components = components or max(4, min(32, 8192 // factors**2))
        self.mixture = VariationalMixture(cells, components, factors)
        self.mixture_steps = mixture_steps
        self.guess_weight = guess_weight
        self.evidence_share = evidence_share

    def prepare(self, rows: Batch) -> Batch:
        """Return copies of the rows, each with fresh draws in place of its damaged cells."""
        damaged = rows.risk.any(dim=1)
        # Under other noise, new rows will need the mixture even if these do not.
        if damaged.any() or not isinstance(self.noise, Gaussian):
            clean = self.mixture.fit(rows, self.noise, self.mixture_steps)[damaged]
        if not damaged.any():
            return super().prepare(rows)
        copies = max(1, min(MOST_DRAWS, MOST_CELLS // rows.x.numel()))
        x, seen = rows.x.repeat(copies, 1, 1), rows.take(damaged)
        for copy in x:
            copy[damaged] = clean = self.mixture.draw_clean(as_gaussian(seen, clean, self.noise))
            self._snap_categories(copy, rows)
        return Batch(super().prepare(Batch.exact(x.flatten(0, 1))).x, rows.risk.repeat(copies, 1))

    def loss(self, batch: Batch) -> Tensor:
        sigma = (SIGMA_CENTRE + SIGMA_SPREAD * torch.randn_like(batch.x[:, :1])).exp()
        levels = (sigma**-2 + self._pretended_risk(batch) ** -2).rsqrt()
        error = self.denoise(batch.x + levels * torch.randn_like(levels), levels, sigma) - batch.x
        # Below a cell's risk, its draw shows the mixture's opinion and not a measurement.
        measured = sigma**2 / (sigma**2 + batch.risk.clamp(max=CAP) ** 2)
        weight = measured + (1 - measured) * self.guess_weight * ~batch.gaps
        return (weight * (1 + sigma**-2) * error**2).mean()

    def denoise(self, z: Tensor, levels: Tensor, sigma: Tensor) -> Tensor:
        """E[x₀ | z], where z = x₀ + levels·η and no level is above `sigma`."""
        spread = (1 + levels**2).sqrt()
        channels = torch.stack([z / spread, (levels / sigma).log() / 2], dim=1)
        correction = self.network.backbone(channels, sigma.log() / 4)[:, 0]
        return (z / spread + levels * correction) / spread

    def learnt_score(self) -> Score:
        nothing = torch.zeros_like(self.low)
        return self._score(Batch(nothing, nothing + torch.inf))

    def score_given(self, evidence: Batch) -> Score:
        clean = torch.zeros_like(evidence.x)
        if not isinstance(self.noise, Gaussian):
            for _ in range(SWEEPS):
                clean = self.mixture.draw_clean(as_gaussian(evidence, clean, self.noise))
        score = self._score(as_gaussian(evidence, clean, self.noise))
        # A measurement outside the training range may be right.
        reach = 3 * evidence.risk
        low, high = self.low.minimum(evidence.x + reach), self.high.maximum(evidence.x - reach)
        return bounded(score, self.sde, Bounds(low, high))

    def _score(self, evidence: Batch) -> Score:
        """The state and the evidence are two noisy views of x₀, so their weighted mean is all."""
        precision = evidence.risk.clamp(min=EXACT) ** -2

        def score(x: Tensor, t: Tensor) -> Tensor:
            sigma = self.sde.sigma(t)
            variance = 1 / (sigma**-2 + precision)
            z = (x / self.sde.u(t)).lerp(evidence.x.expand_as(x), variance * precision)
            return self.sde.score(x, t, self.denoise(z, variance.sqrt(), sigma))

        return score

    def _pretended_risk(self, batch: Batch) -> Tensor:
        """Give some rows evidence to practise on: exact, noisy or absent, in random shares."""
        told, seen_share, exact_share, cut = torch.rand_like(batch.x[:, :1].expand(4, -1, 1))
        chance = torch.rand_like(batch.x)
        for start, stop in self.layout.categories:
            chance[:, start:stop] = chance[:, start, None]
        seen_share = (1.25 * seen_share).clamp(max=1)
        seen = (told < self.evidence_share) & (chance < seen_share) & ~batch.gaps
        if len(self.layout.shape) == 2:
            variables, hours = self.layout.shape
            hour = torch.linspace(0, 1, hours, device=chance.device).repeat(variables)
            seen &= hour < 3 * cut  # A third of the series practise forecasting.
        exact = chance < seen_share * (3 * exact_share - 1)
        risk = torch.where(exact, EXACT, (torch.randn_like(chance) - 1).exp())
        return torch.where(seen, risk, torch.inf)

    def _snap_categories(self, x: Tensor, rows: Batch) -> None:
        """A Gaussian draw falls between a category's codes, so move it to the nearest."""
        for start, stop in self.layout.categories:
            gaps = rows.gaps[:, start]
            if gaps.any() and not gaps.all():
                codes = rows.x[~gaps, start:stop].unique(dim=0)
                x[gaps, start:stop] = codes[torch.cdist(x[gaps, start:stop], codes).argmin(dim=1)]
