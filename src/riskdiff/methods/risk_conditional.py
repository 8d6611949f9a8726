"""Appendix A.2, the classifier-free form."""

import torch
from torch import Tensor

from riskdiff.diffusion.guidance import classifier_free, guided
from riskdiff.diffusion.score import Score
from riskdiff.methods.risk_guided import RiskGuided, capped
from riskdiff.observation.batch import Batch

UNKNOWN = -1.0
"""The paper's ∅, which no real risk can be."""

UNKNOWN_SHARE = 0.15


class RiskConditional(RiskGuided):
    """The network sees each row's risks, and is asked for rows of zero risk."""

    inputs = 2

    def loss(self, batch: Batch) -> Tensor:
        hidden = torch.rand_like(batch.x[:, :1]) < UNKNOWN_SHARE
        risk = torch.where(hidden, UNKNOWN, capped(batch.risk))
        return self.risk_free_loss(
            lambda x, t: self.network(x, t, risk), batch.x, torch.zeros_like(risk)
        )

    def learnt_score(self) -> Score:
        """Eq. 85: (1 + γ)·s(x, t, 0) − γ·s(x, t, ∅)."""
        exact, unknown = self._at(0.0), self._at(UNKNOWN)
        return guided(exact, classifier_free(exact, unknown), self.scale.item())

    def _at(self, risk: float) -> Score:
        return lambda x, t: self.network(x, t, torch.full_like(x, risk))
