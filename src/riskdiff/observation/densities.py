"""Numerical forms of a symmetric density: from its characteristic function, and as Gaussians."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad, softplus

STEP, NODES = 1 / 128, 1920
"""A table's nodes are sinh((i + ½)·STEP): even near zero, and geometric out to a million."""

SKEWS = torch.linspace(0, 0.96, 25, dtype=torch.float64)
"""(wide − narrow) / (wide + narrow), for the two halves of a lopsided density."""


class Gaussians(NamedTuple):
    """The terms of a sum of Gaussians, along the last axis."""

    log_weight: Tensor
    mean: Tensor
    std: Tensor


def nodes() -> Tensor:
    return ((torch.arange(NODES, dtype=torch.float64) + 0.5) * STEP).sinh()


def look_up(table: Tensor, at: Tensor) -> Tensor:
    """Interpolate an even function from its values at the nodes."""
    place = (at.abs().asinh() / STEP - 0.5).nan_to_num().clamp(max=NODES - 1)
    left, table = place.long().clamp(0, NODES - 2), table.to(at)
    return table[left].lerp(table[left + 1], place - left)


def invert(characteristic: Callable[[Tensor], Tensor]) -> Tensor:
    """Return ln f at the nodes, where f(x) = ∫₀^∞ φ(u/s)·cos(u·x/s) du / πs and s² = ¼ + x².

    The integral is damped, which blurs f by a hundredth of s and so makes it converge for any φ.
    """
    t = torch.arange(-40, 700, 0.25, dtype=torch.float64)
    u, x = softplus(t, threshold=40), nodes()
    weight = 0.25 * t.sigmoid() * (-0.5 * (u / 100) ** 2).exp() / math.pi
    density = [
        (characteristic(u / s).real.nan_to_num() * (u * at / s).cos()) @ weight / s
        for at, s in zip(x, (0.25 + x**2).sqrt(), strict=True)
    ]
    return torch.stack(density).maximum(1e-10 / (1 + x**3)).log()


def masses(log_density: Tensor) -> Tensor:
    """Return the probability around each node. They add up to a half."""
    return (log_density + 0.5 * nodes().square().log1p()).softmax(dim=0) / 2


def as_gaussians(log_density: Tensor) -> Gaussians:
    """Fit eight Gaussians by EM for each of `SKEWS`, to halves of widths 1 − skew and 1 + skew."""
    x, mass = nodes().view(-1, 8).mean(dim=1), masses(log_density).view(-1, 8).sum(dim=1)
    x, mass = x[mass > 1e-9], mass[mass > 1e-9]
    levels = torch.tensor([0.3, 0.5, 0.9, 0.99, 0.999]).double() / 2
    sizes = x[torch.searchsorted(mass.cumsum(dim=0), levels)]
    skew = SKEWS[:, None]
    points = torch.cat([(skew - 1) * x, (skew + 1) * x], dim=1)[..., None]
    mass = torch.cat([(1 - skew) * mass, (1 + skew) * mass], dim=1)[..., None]
    # Five terms start side by side, for the shape, and three ever wider, for the tails.
    places = torch.tensor([-1, -0.4, 0, 0.4, 1]).double()
    widths = 1 + skew * places.sign()
    mean = torch.cat([sizes[1] * (skew + places * widths), (sizes[1] * skew).expand(-1, 3)], dim=1)
    std = torch.cat([sizes[1] * widths, sizes[2:].expand(len(skew), -1) / 2], dim=1)
    weight = torch.tensor([1, 1, 1, 1, 1, 0.5, 0.05, 0.005]).double().expand_as(mean)
    for _ in range(200):
        distance = (points - mean[:, None]) / std[:, None]
        share = mass * ((weight / std).log()[:, None] - 0.5 * distance**2).softmax(dim=2)
        weight = share.sum(dim=1) + 1e-30
        mean = (share * points).sum(dim=1) / weight
        variance = (share * (points - mean[:, None]) ** 2).sum(dim=1) / weight
        std = variance.sqrt().maximum(sizes[0] / 10)
    return Gaussians(weight.log(), mean, std)


def step_as_gaussians(cdf: Callable[[Tensor], Tensor]) -> tuple[Gaussians, float]:
    """Write a cumulative distribution as a sum of ever wider Gaussians, and a constant.

    It holds to about 2% up to 130. Also return the point under which it is all but 0.
    """
    places = torch.arange(-2, 11, dtype=torch.float64) / 2
    mean, std = 2 * places.sinh(), 0.54 * places.cosh()
    at = 2 * torch.linspace(-5, 4.9, 400, dtype=torch.float64).sinh()
    at = at[cdf(at) > 2e-4]
    terms = (-0.5 * ((at[:, None] - mean) / std) ** 2).exp() / (std * math.sqrt(2 * math.pi))
    terms = torch.cat([terms, torch.ones_like(at[:, None])], dim=1)
    weight, wanted = torch.ones_like(terms[0]), cdf(at)
    for _ in range(500):  # Richardson and Lucy's iteration, which keeps the weights positive
        weight *= (wanted / (terms @ weight)) @ terms / terms.sum(dim=0)
    mean, std = pad(mean, (0, 1)), pad(std, (0, 1), value=torch.inf)
    return Gaussians(weight.clamp(min=1e-30).log(), mean, std), at[0].item()


def pick(log_weights: Tensor) -> Tensor:
    """Draw an index along the last axis, which is kept."""
    below = log_weights.softmax(dim=-1).cumsum(dim=-1)
    return (below < torch.rand_like(below[..., :1]) * below[..., -1:]).sum(dim=-1, keepdim=True)
