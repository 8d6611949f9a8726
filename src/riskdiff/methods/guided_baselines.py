"""The three baselines of the paper's Appendix A, which learn where risk is low and steer there."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from riskdiff.diffusion.score import Score
from riskdiff.errors import InputError
from riskdiff.methods.diffusion import Diffusion
from riskdiff.models import RiskConditionalModel, RiskRegressorModel, RiskVariableModel
from riskdiff.models.risk_guided import UNKNOWN, RiskGuidedModel
from riskdiff.observation.batch import Batch

UNKNOWN_SHARE = 0.15


class RiskGuided(Diffusion):
    """After training, the best of `scales` on the validation rows becomes the paper's γ."""

    model: RiskGuidedModel
    model_class: type[RiskGuidedModel] = RiskGuidedModel

    def __init__(self, *args: Any, scales: Sequence[float] = (1.0,), **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not isinstance(scales, Sequence) or not scales or min(scales) < 0:
            raise InputError(f"method.scales is {scales}; give a list of scales, such as [0,1,3].")
        self.scales = [float(scale) for scale in scales]
        self.model.scale.fill_(self.scales[0])

    def tune(self, error: Callable[[], float]) -> None:
        def error_at(scale: float) -> float:
            self.model.scale.fill_(scale)
            return error()

        best = min(self.scales, key=error_at)
        self.model.scale.fill_(best)
        self.facts["guidance_scale"] = best


class RiskVariable(RiskGuided):
    """Appendix A.1: the risks are further cells of the row."""

    model_class = RiskVariableModel
    inputs = 2
    outputs = 2

    def loss(self, batch: Batch) -> Tensor:
        z = torch.cat([batch.x, capped(batch.risk)], dim=1)
        return self.risk_free_loss(self.model.network, z, torch.zeros_like(z))

    def row_score(self) -> Score:
        """The score of a row whose risks are zero."""
        score, cells = self.score(), self.layout.cells

        def of_row(x: Tensor, t: Tensor) -> Tensor:
            return score(torch.cat([x, self.sde.v(t) * torch.randn_like(x)], dim=1), t)[:, :cells]

        return of_row


class RiskConditional(RiskGuided):
    """Appendix A.2, the classifier-free form."""

    model_class = RiskConditionalModel
    inputs = 2

    def loss(self, batch: Batch) -> Tensor:
        hidden = torch.rand_like(batch.x[:, :1]) < UNKNOWN_SHARE
        risk = torch.where(hidden, UNKNOWN, capped(batch.risk))
        return self.risk_free_loss(
            lambda x, t: self.model.network(x, t, risk), batch.x, torch.zeros_like(risk)
        )


class RiskRegressor(RiskGuided):
    """Appendix A.2, the classifier-guided form."""

    model: RiskRegressorModel
    model_class = RiskRegressorModel

    def loss(self, batch: Batch) -> Tensor:
        # The two networks share no weight, so one optimiser trains each as if alone.
        t = self.draw_times(torch.zeros_like(batch.x))
        noised = self.sde.kernel(batch.x, t, torch.randn_like(batch.x))
        error = self.model.predicted_risk(noised, t) - capped(batch.risk)
        return super().loss(batch) + error.square().mean()


def capped(risk: Tensor) -> Tensor:
    """Beyond ten standard deviations a value says nothing, and its risk would swamp the input."""
    return risk.clamp(max=10)
