"""Any noise family as Gaussian noise whose variance is itself unknown."""

import torch
from torch import Tensor

from riskdiff.batch import Batch
from riskdiff.noise import Noise


def as_gaussian(rows: Batch, clean: Tensor, noise: Noise) -> Batch:
    """Draw each cell's standard deviation given its clean value: half of a Gibbs sweep."""
    noisy = (rows.risk > 0) & ~rows.gaps
    residual = torch.where(noisy, (rows.x - clean) / rows.risk, 1.0).clamp(-1e6, 1e6)
    return Batch(rows.x, rows.risk * noise.variance_given(residual).clamp(min=1e-12).sqrt())
