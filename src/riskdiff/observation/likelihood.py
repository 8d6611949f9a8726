"""One form for every kind of evidence: a sum of Gaussians, between two bounds.

Once a term is drawn for each cell, the evidence is Gaussian, and the mixtures can use it.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from riskdiff.observation.batch import Batch
from riskdiff.observation.densities import pick
from riskdiff.observation.noise import Gaussian, Noise

BEYOND_A_LIMIT = -1e4
"""The log-likelihood there. It is finite, and falls further, so that the nearest token wins."""


class Likelihood(NamedTuple):
    """L(c) = Σₘ exp(log_weightₘ)·N(c; xₘ, riskₘ²) for c from `low` to `high`, and 0 elsewhere.

    The terms are on the last axis of the first three fields. One of infinite risk is a constant.
    """

    log_weight: Tensor
    x: Tensor
    risk: Tensor
    low: Tensor
    high: Tensor

    @classmethod
    def of(cls, rows: Batch, noise: Noise) -> "Likelihood":
        x, risk = rows.x[..., None], rows.risk[..., None]
        zero, wide = torch.zeros_like(x), torch.full_like(rows.x, torch.inf)
        plain = cells = cls(zero, x, risk, -wide, wide)
        settled = (rows.risk == 0) | rows.gaps
        if not isinstance(noise, Gaussian):
            log_weight, mean, std = (field[0].to(x) for field in noise.gaussians)
            cells = cells.replaced(~settled, zero + log_weight, x + risk * mean, risk * std)
        for kind in rows.kinds:
            cells = kind.refine(cells, noise)
        low, high = cells.low.where(~settled, -wide), cells.high.where(~settled, wide)
        return cells.replaced(settled, *plain[:3])._replace(low=low, high=high)

    @property
    def bounded(self) -> Tensor:
        return self.low.isfinite() | self.high.isfinite()

    @property
    def several_terms(self) -> Tensor:
        return self.log_weight[..., 1:].isfinite().any(dim=-1)

    def replaced(self, mask: Tensor, log_weight: Tensor, x: Tensor, risk: Tensor) -> "Likelihood":
        """Give the cells in `mask` other terms."""
        terms = max(x.shape[-1], self.x.shape[-1])

        def merge(new: Tensor, old: Tensor, unused: float) -> Tensor:
            new, old = (pad(t, (0, terms - t.shape[-1]), value=unused) for t in (new, old))
            return new.where(mask[..., None], old)

        merged = map(merge, (log_weight, x, risk), self, (-torch.inf, 0, 1))
        return self._replace(**dict(zip(self._fields, merged, strict=False)))

    def at(self, *index: Tensor | slice) -> "Likelihood":
        return Likelihood(*(field[index] for field in self))

    def log_terms(self, mean: Tensor, variance: Tensor | float = 0.0) -> Tensor:
        """Return ln E[each term] for c ~ N(mean, variance), with the bounds left aside."""
        total = self.risk**2 + (variance + torch.full_like(mean, 1e-14))[..., None]
        energy = (self.x - mean[..., None]) ** 2 / total + (2 * math.pi * total).log()
        return self.log_weight - 0.5 * energy.masked_fill(self.risk.isinf(), 0)

    def given(self, clean: Tensor) -> Batch:
        """Draw each cell's term given its clean value."""
        return self.term(self.log_terms(clean))

    def under(self, mean: Tensor, variance: Tensor) -> tuple[Batch, Tensor]:
        """For c ~ N(mean, variance), return a Gaussian view drawn given the evidence, and ln E[L].

        No Gaussian has a bound, so a bounded cell's view is a draw of its value, taken as exact.
        """
        log_terms, bounded = self.log_terms(mean, variance), self.bounded
        if not bounded.any():
            return self.term(log_terms), log_terms.logsumexp(dim=-1)
        gain = 1 / (1 + self.risk**2 / variance[..., None])
        centre = mean[..., None].lerp(self.x, gain)
        std = (variance[..., None] * (1 - gain)).sqrt().clamp(min=1e-9)
        inside, drawn = truncate(centre, std, self.low[..., None], self.high[..., None])
        term = pick(log_terms + inside)
        x = drawn.where(bounded[..., None], self.x).gather(-1, term)[..., 0]
        risk = self.risk.gather(-1, term)[..., 0].masked_fill(bounded, 0)
        return Batch(x, risk), (log_terms + inside).logsumexp(dim=-1)

    def term(self, log_terms: Tensor) -> Batch:
        """Draw one term for each cell, at these odds."""
        term = pick(log_terms)
        return Batch(self.x.gather(-1, term)[..., 0], self.risk.gather(-1, term)[..., 0])


def log_mass(rows: Batch, noise: Noise, cells: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Return (rows, tokens): ln of cell `cells[t]`'s mean likelihood from `low[t]` to `high[t]`.

    The ends are finite, and may be equal. The results for exact cells and gaps are finite, and
    mean nothing.
    """
    risk = rows.risk.clamp(1e-9, 1e9)[:, cells]
    plain = _log_mean(noise, (low + high) / 2 - rows.x[:, cells], (high - low) / 2, risk)
    plain = plain - risk.log()
    if not rows.kinds:
        return plain
    each = Likelihood.of(rows, noise)
    refined = each.bounded | (each.risk[..., 0] != rows.risk) | (each.log_weight[..., 0] != 0)
    row, token = refined[:, cells].nonzero(as_tuple=True)
    each, low, high = each.at(row, cells[token]), low[token], high[token]
    start, stop = low.maximum(each.low), high.minimum(each.high)
    share = torch.where(high > low, (stop - start) / (high - low), (stop >= start).to(low))
    middle, half = ((start + stop) / 2)[:, None], ((stop - start) / 2).clamp(min=0)[:, None]
    scale = each.risk.where(each.risk > 0, risk[row, token, None]).clamp(max=1e9)
    terms = _log_mean(Gaussian(), middle - each.x, half, scale) - scale.log()
    total = (each.log_weight + terms.masked_fill(each.risk.isinf(), 0)).logsumexp(dim=1)
    beyond = BEYOND_A_LIMIT * (1 + start - stop)
    return plain.index_put((row, token), torch.where(share > 0, total + share.log(), beyond))


def _log_mean(noise: Noise, offset: Tensor, half: Tensor, scale: Tensor) -> Tensor:
    """ln of the mean of the noise's density at unit scale, over (offset ± half) / scale."""
    half = half / scale
    near = offset.abs() / scale - half
    mass = noise.cdf(-near) - noise.cdf(-near - 2 * half)
    # A difference of probabilities has no digits left for a narrow interval, or a far one.
    narrow = half < 0.01 + 1e-4 * near
    at_a_point = noise.log_density(torch.where(narrow, near + half, near.clamp(min=0)))
    mean = (mass.clamp(min=1e-30) / (2 * half).clamp(min=0.01)).log()
    far = at_a_point - (2 * half * near).clamp(min=1).log()
    return torch.where(narrow, at_a_point, torch.where(mass > 1e-25, mean, far))


def truncate(mean: Tensor, std: Tensor, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
    """Return ln P(low ≤ c ≤ high) for a Gaussian c, and a draw of c given that."""
    a, b = ((low - mean) / std).double(), ((high - mean) / std).double()
    flipped = a > -b  # Probabilities are precise in the left tail alone.
    a, b = torch.where(flipped, -b, a), torch.where(flipped, -a, b)
    log_below = torch.special.log_ndtr(b)
    share = (-(torch.special.log_ndtr(a) - log_below).expm1()).clamp(min=1e-300)
    log_u = (-share * torch.rand_like(share).clamp(min=1e-12)).log1p()
    z = torch.where(b > -30, torch.special.ndtri((log_below + log_u).exp()), b - log_u / b)
    drawn = mean + std * torch.where(flipped, -z, z).to(mean)
    return (log_below + share.log()).to(mean), drawn.clamp(low, high)
