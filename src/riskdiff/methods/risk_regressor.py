"""Appendix A.2, the classifier-guided form."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from riskdiff.diffusion.guidance import classifier, guided
from riskdiff.diffusion.score import Score
from riskdiff.methods.risk_guided import RiskGuided, capped
from riskdiff.networks import Backbone
from riskdiff.observation.batch import Batch


class RiskRegressor(RiskGuided):
    """A second network predicts a noised row's risks, and sampling descends its prediction."""

    def __init__(self, *, backbone: Callable[..., Backbone], **kwargs: Any) -> None:
        super().__init__(backbone=backbone, **kwargs)
        self.regressor = backbone(self.layout, 1, 1)

    def predicted_risk(self, x: Tensor, t: Tensor) -> Tensor:
        """Eq. 86."""
        sigma = self.sde.sigma(t)
        scaled = x / (self.sde.u(t) * (1 + sigma**2).sqrt())
        return torch.nn.functional.softplus(self.regressor(scaled[:, None], sigma.log() / 4)[:, 0])

    def loss(self, batch: Batch) -> Tensor:
        # The two networks share no weight, so one optimiser trains each as if alone.
        t = self.draw_times(torch.zeros_like(batch.x))
        predicted = self.predicted_risk(self.sde.kernel(batch.x, t, torch.randn_like(batch.x)), t)
        return super().loss(batch) + (predicted - capped(batch.risk)).square().mean()

    def learnt_score(self) -> Score:
        """Eq. 88, with the sign that steers towards low risk."""
        low_risk = classifier(lambda x, t: -self.predicted_risk(x, t).sum(dim=1))
        return guided(self.network, low_risk, self.scale.item())
