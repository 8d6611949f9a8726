"""What a network predicts for one cell: a mixture of logistics over its normal score."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from riskdiff.observation.densities import pick

POINT = 3e-4
"""RankedColumns that are closer than this count as one value."""
POINT_SCALE = POINT / 10
"""The scale of a component that stands for one value: a level, or a repeated reading."""
FARTHEST = 6.0


class LogisticMixture(NamedTuple):
    """Each field is (cells, components)."""

    log_weight: Tensor
    centre: Tensor
    scale: Tensor

    def take(self, cells: Tensor) -> "LogisticMixture":
        return LogisticMixture(*(field[cells] for field in self))

    def log_mass(self, low: Tensor, high: Tensor) -> Tensor:
        """Return ln P(low < z < high) for intervals of the shape (cells, any)."""
        log_weight, centre, scale = (field[:, None] for field in self)
        a, b = (low[..., None] - centre) / scale, (high[..., None] - centre) / scale
        # σ(b) − σ(a) = σ(b)·σ(−a)·(1 − e^(a − b)), which keeps its digits in both tails.
        width = ((high - low)[..., None] / scale).clamp(1e-12, 50)
        each = logsigmoid(b) + logsigmoid(-a) + (-(-width).expm1()).log()
        return (log_weight + each).logsumexp(dim=-1)

    def sample(self) -> Tensor:
        chosen = pick(self.log_weight)
        centre, scale = (field.gather(1, chosen)[:, 0] for field in self[1:])
        return centre + scale * torch.rand_like(centre).logit(eps=1e-6)

    def quantile(
        self, share: Tensor, low: Tensor | float = -FARTHEST, high: Tensor | float = FARTHEST
    ) -> Tensor:
        """Return the score below which this share of the mass from `low` to `high` lies."""
        weight, centre, rate = (
            field.T.contiguous() for field in (self.log_weight.exp(), self.centre, 1 / self.scale)
        )

        def below(z: Tensor) -> Tensor:
            return (z - centre).mul_(rate).sigmoid_().mul_(weight).sum(dim=0)

        low, high = ((end + 0 * share).clamp(-FARTHEST, FARTHEST) for end in (low, high))
        wanted, z, stride = below(low).lerp(below(high), share), (low + high) / 2, (high - low) / 4
        for _ in range(18):  # Bisection, to well within `POINT`.
            z, stride = z + stride.copysign(wanted - below(z)), stride / 2
        return z
