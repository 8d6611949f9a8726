"""Appendix A.1."""

import torch
from torch import Tensor

from riskdiff.diffusion.guidance import guided, reconstruction
from riskdiff.diffusion.samplers import Sampler
from riskdiff.diffusion.score import Score, bounded
from riskdiff.methods.risk_guided import RiskGuided, capped
from riskdiff.observation.batch import Batch, Bounds


class RiskVariable(RiskGuided):
    """Models z = x ⊕ r, and steers its second half towards zero."""

    inputs = 2
    outputs = 2

    def loss(self, batch: Batch) -> Tensor:
        z = torch.cat([batch.x, capped(batch.risk)], dim=1)
        return self.risk_free_loss(self.network, z, torch.zeros_like(z))

    def learnt_score(self) -> Score:
        """Eq. 84, whose guide −γ·r/‖r‖ is taken as a proximal step, before the network is called.

        Added to the score as printed, it throws r far past zero in any but the shortest steps.
        """
        scale, cells = self.scale.item(), self.layout.cells

        def score(z: Tensor, t: Tensor) -> Tensor:
            x, risk, variance = z[:, :cells], z[:, cells:], self.sde.v(t) ** 2
            pull = -scale * risk / risk.norm(dim=1, keepdim=True).clamp(min=scale * variance)
            guide = torch.cat([torch.zeros_like(x), pull], dim=1)
            return self.network(z + variance * guide, t) + guide

        return score if scale else self.network

    def score(self) -> Score:
        return bounded(self.learnt_score(), self.sde, self._widen(Bounds(self.low, self.high)))

    def score_given(self, evidence: Batch) -> Score:
        score, risk = self.learnt_score(), self.noise.psi(evidence.risk).sqrt()
        guide = reconstruction(
            score, self.sde, evidence.x, risk, lambda z: z[:, : self.layout.cells]
        )
        return bounded(guided(score, guide), self.sde, self._widen(Bounds(self.low, self.high)))

    def draw_given(self, sampler: Sampler, evidence: Batch, bounds: Bounds | None) -> Tensor:
        return super().draw_given(sampler, evidence, bounds and self._widen(bounds))

    def solve(self, sampler: Sampler, score: Score, n: int) -> Tensor:
        z = sampler(score, self.sde, torch.randn(n, 2 * self.layout.cells, device=self.device))
        return z[:, : self.layout.cells]

    def _widen(self, bounds: Bounds) -> Bounds:
        free = torch.full_like(bounds.low, torch.inf)
        return Bounds(torch.cat([bounds.low, -free]), torch.cat([bounds.high, free]))
