"""Any noise family as Gaussian noise whose variance is itself unknown."""

from collections.abc import Callable

import torch
from torch import Tensor

from riskdiff.observation.batch import Batch
from riskdiff.observation.noise import Gaussian, Noise

SWEEPS = 8


def as_gaussian(rows: Batch, clean: Tensor, noise: Noise) -> Batch:
    """Draw each cell's standard deviation given its clean value: half of a Gibbs sweep."""
    noisy = (rows.risk > 0) & ~rows.gaps
    residual = torch.where(noisy, (rows.x - clean) / rows.risk, 1.0).clamp(-1e6, 1e6)
    return Batch(rows.x, rows.risk * noise.variance_given(residual).clamp(min=1e-12).sqrt())


def gibbs(rows: Batch, noise: Noise, draw_clean: Callable[[Batch], Tensor]) -> Batch:
    """Draw scales and clean values in turn, to tell which cells the noise has thrown far."""
    seen = as_gaussian(rows, torch.zeros_like(rows.x), noise)
    for _ in range(0 if isinstance(noise, Gaussian) else SWEEPS):
        seen = as_gaussian(rows, draw_clean(seen), noise)
    return seen
