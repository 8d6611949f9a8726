"""What the three baselines of Appendix A share: guidance towards low risk, at a chosen scale."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from riskdiff.errors import InputError
from riskdiff.methods.diffusion import Diffusion


class RiskGuided(Diffusion):
    """After training, the best of `scales` on the validation rows becomes the paper's γ."""

    scale: Tensor

    def __init__(self, *args: Any, scales: Sequence[float] = (1.0,), **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not isinstance(scales, Sequence) or not scales or min(scales) < 0:
            raise InputError(f"method.scales is {scales}; give a list of scales, such as [0,1,3].")
        self.scales = [float(scale) for scale in scales]
        self.register_buffer("scale", torch.tensor(self.scales[0]))

    def tune(self, error: Callable[[], float]) -> None:
        def error_at(scale: float) -> float:
            self.scale.fill_(scale)
            return error()

        best = min(self.scales, key=error_at)
        self.scale.fill_(best)
        self.facts["guidance_scale"] = best


def capped(risk: Tensor) -> Tensor:
    """Beyond ten standard deviations a value says nothing, and its risk would swamp the input."""
    return risk.clamp(max=10)
