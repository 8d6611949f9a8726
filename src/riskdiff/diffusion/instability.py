"""The measure of perturbation instability, Eq. 14."""

import torch
from torch import Tensor

from riskdiff.diffusion.sde import SDE
from riskdiff.observation.noise import Noise


def instability(
    sde: SDE, noise: Noise, risk: Tensor, t: Tensor, psi: Tensor | None = None
) -> Tensor:
    """Return S_t(r) = ∫ Ω(y)·|χ̃(y) − χ(y)|² dy for one row of risks at each time in `t`.

    The data's own cumulants cancel (Eq. 57), leaving a sum of one term for each cell:

        χ̃ − χ = Σ ln φ(u·r·y) + ½·(v(0, t)² − v(r, t)²)·y²

    Ω is `noise.weight` at u·r·y, scaled to integrate to one. `psi` is Theorem 5's unless given;
    zeros give the instability of ordinary training.
    """
    risk, t = risk.double(), t.double()[:, None]
    psi = noise.psi(risk) if psi is None else psi.double()
    withheld = torch.minimum(sde.sigma(t) ** 2, psi)[:, risk > 0] / risk[risk > 0] ** 2
    weight, y, log_phi = noise.quadrature
    terms = log_phi + 0.5 * withheld[..., None] * y**2
    mean, square = terms @ weight, terms**2 @ weight
    return mean.sum(1) ** 2 + (square - mean**2).sum(1)
