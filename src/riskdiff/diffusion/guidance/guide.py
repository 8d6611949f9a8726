"""The h-transform, and the two guides that a second network or a second pass provides."""

from collections.abc import Callable

import torch
from torch import Tensor

from riskdiff.diffusion.score import Score

Guide = Callable[[Tensor, Tensor], Tensor]
"""∇ ln h(x, t), shaped like a score."""


def guided(score: Score, guide: Guide, scale: float = 1.0) -> Score:
    """∇ ln p_t(x | condition) = ∇ ln p_t(x) + ∇ ln h(x, t). A scale above 1 overstates it."""
    if scale == 0:
        return score
    return lambda x, t: score(x, t) + scale * guide(x, t)


def classifier(log_h: Callable[[Tensor, Tensor], Tensor]) -> Guide:
    """Differentiate ln h, one value a row, as a classifier or regressor of noised rows gives it."""

    def guide(x: Tensor, t: Tensor) -> Tensor:
        with torch.enable_grad():
            point = x if x.requires_grad else x.detach().requires_grad_()
            total = log_h(point, t).sum()
            # The graph is kept when a further guide is differentiating this one.
            return torch.autograd.grad(total, point, create_graph=x.requires_grad)[0]

    return guide


def classifier_free(conditional: Score, unconditional: Score) -> Guide:
    """Bayes' rule: ∇ ln h = ∇ ln p_t(x | condition) − ∇ ln p_t(x)."""
    return lambda x, t: conditional(x, t) - unconditional(x, t)
