"""The three baselines of the paper's Appendix A: guidance towards low risk, at the scale γ."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from riskdiff.diffusion.guidance import classifier, classifier_free, guided, reconstruction
from riskdiff.diffusion.samplers import Sampler
from riskdiff.diffusion.score import Score, bounded
from riskdiff.models.score_model import ScoreModel
from riskdiff.networks import Backbone
from riskdiff.observation.batch import Batch, Bounds

UNKNOWN = -1.0
"""The paper's ∅, which no real risk can be."""


class RiskGuidedModel(ScoreModel):
    scale: Tensor

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.register_buffer("scale", torch.tensor(1.0))


class RiskConditionalModel(RiskGuidedModel):
    """The network sees each row's risks, and is asked for rows of zero risk."""

    inputs = 2

    def learnt_score(self) -> Score:
        """Eq. 85: (1 + γ)·s(x, t, 0) − γ·s(x, t, ∅)."""
        exact, unknown = self._at(0.0), self._at(UNKNOWN)
        return guided(exact, classifier_free(exact, unknown), self.scale.item())

    def _at(self, risk: float) -> Score:
        return lambda x, t: self.network(x, t, torch.full_like(x, risk))


class RiskRegressorModel(RiskGuidedModel):
    """A second network predicts a noised row's risks, and sampling descends its prediction."""

    def __init__(self, *, backbone: Callable[..., Backbone], **kwargs: Any) -> None:
        super().__init__(backbone=backbone, **kwargs)
        self.regressor = backbone(self.layout, 1, 1)

    def predicted_risk(self, x: Tensor, t: Tensor) -> Tensor:
        """Eq. 86."""
        sigma = self.sde.sigma(t)
        scaled = x / (self.sde.u(t) * (1 + sigma**2).sqrt())
        return torch.nn.functional.softplus(self.regressor(scaled[:, None], sigma.log() / 4)[:, 0])

    def learnt_score(self) -> Score:
        """Eq. 88, with the sign that steers towards low risk."""
        low_risk = classifier(lambda x, t: -self.predicted_risk(x, t).sum(dim=1))
        return guided(self.network, low_risk, self.scale.item())


class RiskVariableModel(RiskGuidedModel):
    """Models z = x ⊕ r, and steers its second half towards zero."""

    inputs = 2
    outputs = 2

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
        return bounded(guided(score, guide), self.sde, self._widen(self.bounds_given(evidence)))

    def draw_given(self, sampler: Sampler, evidence: Batch, bounds: Bounds | None) -> Tensor:
        return super().draw_given(sampler, evidence, bounds and self._widen(bounds))

    def solve(self, sampler: Sampler, score: Score, n: int) -> Tensor:
        z = sampler(score, self.sde, torch.randn(n, 2 * self.layout.cells, device=self.device))
        return z[:, : self.layout.cells]

    def _widen(self, bounds: Bounds) -> Bounds:
        free = torch.full_like(bounds.low, torch.inf)
        return Bounds(torch.cat([bounds.low, -free], -1), torch.cat([bounds.high, free], -1))
