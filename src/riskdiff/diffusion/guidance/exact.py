"""The two cases in which h is known. They are the ground truth for the other guides."""

from torch import Tensor

from riskdiff.diffusion.guidance.guide import Guide, classifier_free
from riskdiff.diffusion.sde import SDE
from riskdiff.mixtures.gaussian import GaussianMixture


def pinned_brownian(end: Tensor | float, sigma: float = 1.0, horizon: float = 1.0) -> Guide:
    """For dx = σ dw, h = N(end; x, σ²·(horizon − t)). The drift σ²·∇ ln h pins the path."""
    return lambda x, t: (end - x) / (sigma**2 * (horizon - t))


def mixture_guide(
    mixture: GaussianMixture, sde: SDE, observed: Tensor, operator: Tensor, risk: Tensor
) -> Guide:
    """Condition a mixture on `observed` = `operator` @ x(0) + `risk`·ε, which leaves a mixture."""
    posterior = mixture.given(observed, operator, risk)
    return classifier_free(posterior.score(sde), mixture.score(sde))
