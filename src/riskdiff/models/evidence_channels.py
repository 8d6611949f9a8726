"""What a network is shown of linear evidence, whose operator may differ from row to row."""

import math
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from riskdiff.mixtures.matrix_free import Normal, back_project, measure
from riskdiff.observation.batch import Batch
from riskdiff.observation.operators import operator_of

HALF_PERIODS = (2**30, 4, 2, 1)
"""Of the square waves that probe an operator, in cells. The first is flat."""
CHANNELS = 2 + len(HALF_PERIODS)
FINEST_RISK = 0.01
SURROUNDINGS = 0.25
"""A wider mean counts as this share of one exact cell."""


def channels(prior: Normal, seen: Batch, shape: tuple[int, ...]) -> Tensor:
    """Return (rows, CHANNELS, cells): the posterior's mean and spread under a plain `prior`, and
    how the evidence's precision differs between scales, which tells one operator from another.
    """
    precisions, known = _precisions(seen, shape), 1 / prior.variance
    typical = precisions.mean(dim=1)
    spread = (known + typical.clamp(min=0)).rsqrt()
    unit = precisions.abs().mean(dim=2, keepdim=True).amax(dim=1, keepdim=True) + known[:, None]
    mean = interpolated(prior.mean_given(seen), 1 - spread**2, shape)
    moments = torch.stack([mean, 2 * spread - 1], dim=1)
    return torch.cat([moments, (precisions - typical[:, None]) / unit], dim=1)


def interpolated(shrunk: Tensor, share: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Shrink each cell to its surroundings, where `shrunk` kept `share` of it and shrank it to 0.

    An array then looks much the same to a network, however densely it was measured.
    """

    def local_mean(sums: Tensor) -> Tensor:
        if math.prod(sums.shape[2:]) == 1:
            total, weight = sums.chunk(2, dim=1)
            return total / (weight + SURROUNDINGS)
        wider = local_mean(functional.avg_pool2d(functional.pad(sums, _to_even(sums)), 2) * 4)
        wider = functional.interpolate(wider, scale_factor=2.0, mode="bilinear")
        total, weight = _near(sums).chunk(2, dim=1)
        wider = wider[..., : total.shape[2], : total.shape[3]]
        return (total + SURROUNDINGS * wider) / (weight + SURROUNDINGS)

    planes = (len(shrunk), shape[0], *(1, *shape[1:])[-2:])
    sums = torch.cat([shrunk.view(planes), share.view(planes)], dim=1)
    return shrunk + (1 - share) * local_mean(sums).flatten(1)


def _near(x: Tensor) -> Tensor:
    """Add half of each neighbour, along both axes."""
    x = functional.pad(x, (1, 1, 1, 1))
    x = x[..., 1:-1] + (x[..., :-2] + x[..., 2:]) / 2
    return x[..., 1:-1, :] + (x[..., :-2, :] + x[..., 2:, :]) / 2


def _to_even(x: Tensor) -> tuple[int, ...]:
    return 0, x.shape[3] % 2, 0, x.shape[2] % 2


def typical_precision(seen: Batch, shape: tuple[int, ...]) -> Tensor:
    """Return how well each cell was measured, which is r⁻² if there is no operator."""
    return _precisions(seen, shape).mean(dim=1).clamp(min=0)


def _precisions(seen: Batch, shape: tuple[int, ...]) -> Tensor:
    """Return u ⊙ Aᵀ·r⁻²·A·u for each wave u, as (rows, waves, cells)."""
    precision = seen.risk.clamp(min=FINEST_RISK) ** -2
    if not operator_of(seen):
        return precision[:, None].expand(-1, len(HALF_PERIODS), -1)
    waves = _waves(shape).to(seen.x)[:, None].expand(-1, seen.rows, -1)
    return torch.stack([u * back_project(seen, precision * measure(seen, u)) for u in waves], dim=1)


@cache
def _waves(shape: tuple[int, ...]) -> Tensor:
    places = torch.stack(torch.meshgrid(*map(torch.arange, shape[1:]), indexing="ij"))
    signs = torch.stack([(places // half).sum(dim=0) % 2 for half in HALF_PERIODS])
    return (1 - 2 * signs).view(-1, math.prod(shape[1:])).repeat(1, shape[0])
