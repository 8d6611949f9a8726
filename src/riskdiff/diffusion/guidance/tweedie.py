"""Guides for any trained model, which take p(x(0) | x(t)) for a Gaussian.

Tweedie's formulas give its mean x̂ and its covariance C = (v²/u)·∂x̂/∂x, so there is no scale to
tune. If the condition moves the mean by C·m, then ∇ ln h = (u/v²)·C·m = (∂x̂/∂x)ᵀ·m.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from riskdiff.diffusion.guidance.guide import Guide
from riskdiff.diffusion.score import Score
from riskdiff.diffusion.sde import SDE
from riskdiff.mixtures.matrix_free import conjugate_gradients
from riskdiff.observation.batch import Bounds

Function = Callable[[Tensor], Tensor]

JITTER = 0.01
"""Added to C, as a share of its typical size: a network's can be singular where C is only thin."""


def reconstruction(
    score: Score,
    sde: SDE,
    observed: Tensor,
    risk: Tensor | float = 0.0,
    operator: Tensor | Function | None = None,
    iterations: int = 4,
) -> Guide:
    """Condition on `observed` = A(x(0)) + `risk`·ε, by h = N(observed; A(x̂), A·C·Aᵀ + risk²).

    A is the identity, a matrix or a differentiable function, which is linearised at x̂. An infinite
    risk masks its entry. The system is solved by conjugate gradients (Rozet et al., 2024).
    """
    variance = torch.as_tensor(risk).to(observed) ** 2
    seen = variance.isfinite()
    variance = torch.where(seen, variance, 0.0)

    def measure(x0: Tensor) -> Tensor:
        if operator is None:
            return x0
        return x0 @ operator.mT if isinstance(operator, Tensor) else operator(x0)

    def guide(x: Tensor, t: Tensor) -> Tensor:
        mean, pull_back = _denoise(score, sde, x, t)
        predicted, transposed = torch.func.vjp(measure, mean)[:2]
        forward = torch.func.vjp(lambda m: transposed(m)[0], predicted)[1]
        scale, typical = sde.v(t) ** 2 / sde.u(t), _typical_variance(sde, t)
        # Without this preconditioner, the few iterations would all go to the noisiest entries.
        preconditioner = seen / (variance + typical)

        def covariance(m: Tensor) -> Tensor:
            (cells,) = transposed(m)
            (spread,) = forward(scale * pull_back(cells) + JITTER * typical * cells)
            return spread + variance * m

        residual = torch.where(seen, observed - predicted, 0.0)
        move = conjugate_gradients(covariance, residual, preconditioner, iterations)
        return pull_back(transposed(move)[0])

    return guide


def within(score: Score, sde: SDE, bounds: Bounds) -> Guide:
    """Condition on ranges, by truncating the Gaussian along one bounded cell after another."""
    cells = (bounds.low.isfinite() | bounds.high.isfinite()).nonzero()[:, 0].tolist()

    def guide(x: Tensor, t: Tensor) -> Tensor:
        mean, pull_back = _denoise(score, sde, x, t)
        scale, units = sde.v(t) ** 2 / sde.u(t), torch.eye(x.shape[1], device=x.device)
        typical = _typical_variance(sde, t)
        columns = {i: scale * pull_back(units[i].expand_as(x)) for i in cells}
        move = torch.zeros_like(x)
        for i in cells:
            column = columns.pop(i)
            own = column[:, i, None].clamp(min=0)
            # A network's C need not be a covariance: unchecked, it can drive a row away for good.
            limit = 2 * (own * own.maximum(typical)).sqrt()
            column, variance = column.clamp(-limit, limit), own + JITTER * typical
            centre = (mean + move)[:, i, None]
            shift, kept = _truncate(*((edge[i] - centre) / variance.sqrt() for edge in bounds))
            move = move + column * shift / variance.sqrt()
            for j, other in columns.items():
                columns[j] = other - (1 - kept) * column * column[:, j, None] / variance
        return move / scale

    return guide


def soft_constraint(score: Score, sde: SDE, log_likelihood: Function, draws: int = 256) -> Guide:
    """Tilt samples by exp(`log_likelihood`), which maps (..., cells) to (...).

    h is the likelihood's mean over draws around x̂. Their spread is that of standard normal data,
    since Tweedie's C has no cheap square root. Reweighting them, where one might differentiate,
    keeps the guide finite however sharp the likelihood is.
    """

    def guide(x: Tensor, t: Tensor) -> Tensor:
        mean, pull_back = _denoise(score, sde, x, t)
        spread = _typical_variance(sde, t).sqrt()
        eta = torch.randn(draws // 2, *x.shape, device=x.device)
        eta = torch.cat([eta, -eta])
        weights = log_likelihood(mean + spread * eta).softmax(dim=0).nan_to_num()
        return pull_back((weights[..., None] * eta).sum(dim=0) / spread)

    return guide


def _typical_variance(sde: SDE, t: Tensor) -> Tensor:
    """C for standard normal data."""
    return sde.sigma(t) ** 2 / (1 + sde.sigma(t) ** 2)


def _denoise(score: Score, sde: SDE, x: Tensor, t: Tensor) -> tuple[Tensor, Function]:
    """Return x̂ and the map m ↦ (∂x̂/∂x)ᵀ·m."""
    with torch.enable_grad():
        x = x.detach().requires_grad_()
        mean = sde.denoised(x, t, score(x, t))
    return mean.detach(), lambda m: torch.autograd.grad(mean, x, m, retain_graph=True)[0]


def _truncate(low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean and variance of a standard normal kept between `low` and `high`."""
    # Mirror into the lower tail, where ln Φ keeps its digits.
    sign = torch.where(low + high > 0, -1.0, 1.0)
    edges = (sign * torch.stack([low, high])).double().clamp(-1e4, 1e4).sort(dim=0).values
    edges[0] -= 1e-6
    below, above = torch.special.log_ndtr(edges)
    log_mass = above + (-(below - above).expm1()).log()
    density = (-0.5 * edges**2 - 0.5 * math.log(2 * math.pi) - log_mass).exp()
    mean = density[0] - density[1]
    variance = 1 + edges[0] * density[0] - edges[1] * density[1] - mean**2
    return sign * mean.to(low), variance.clamp(0, 1).to(low)
