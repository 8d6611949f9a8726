"""The kinds of error, in the order in which they apply."""

import math
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from riskdiff.observation.batch import Batch
from riskdiff.observation.densities import SKEWS
from riskdiff.observation.evidence import Kind
from riskdiff.observation.likelihood import Likelihood
from riskdiff.observation.noise import Noise

COPIES = 4
LIMIT_REACH = 1.5
"""A limit's nearest Gaussian is that of a value anywhere so many standard deviations past it."""
BLUNDER_SCALE = 1.5
"""A blunder follows a Cauchy law of this scale: it is often a usual value, and may be any."""


@dataclass
class Lopsided(Kind):
    """Truth minus `value` follows the noise family, with one scale above zero and one below.

    Both are 0 in a cell whose error is symmetric.
    """

    name = "lopsided errors"
    value: Tensor
    up: Tensor
    down: Tensor

    def refine(self, cells: Likelihood, noise: Noise) -> Likelihood:
        scale = (self.up + self.down) / 2
        skew = ((self.up - self.down) / (2 * scale)).nan_to_num()
        nearest = (skew.abs() / SKEWS[1].item()).round().long().clamp(max=len(SKEWS) - 1)
        log_weight, mean, std = (field.to(scale)[nearest] for field in noise.gaussians)
        x = self.value[..., None] + scale.copysign(skew)[..., None] * mean
        return cells.replaced(scale > 0, log_weight, x, scale[..., None] * std)

    def simulate(self, seen: Batch, clean: Tensor, noise: Noise) -> tuple[Batch, Self]:
        both = self.up + self.down
        width = self.up.where(both * torch.rand_like(both) < self.up, -self.down)
        value = clean - width * noise.sample(tuple(clean.shape)).abs().to(clean)
        mean = value + math.sqrt(2 / math.pi) * (self.up - self.down)
        return Batch(mean.where(both > 0, seen.x), seen.risk), replace(self, value=value)


@dataclass
class Correlated(Kind):
    """Gaussian errors whose correlation matrix is root @ rootᵀ.

    A cell whose error is independent has a row of zeros in `root`.
    """

    name = "correlated errors"
    root: Tensor

    def refine(self, cells: Likelihood, noise: Noise) -> Likelihood:
        """Each cell on its own is as it was. The mixtures see the rest through `split_errors`."""
        return cells

    def coupling(self, rows: Batch, clean: Tensor) -> Tensor:
        tied = self.root.any(dim=2) & (rows.risk > 0) & ~rows.gaps
        root, error = self.root * tied[..., None], ((rows.x - clean) / rows.risk).where(tied, 0)
        matrix = (root @ root.mT).double() + (~tied + 1e-9).diag_embed()
        energy = error * (torch.linalg.solve(matrix, error.double()) - error)
        return -0.5 * (energy.sum(dim=1) + matrix.logdet()).to(clean)

    def simulate(self, seen: Batch, clean: Tensor, noise: Noise) -> tuple[Batch, Self]:
        error = (self.root * torch.randn_like(self.root[:, :1])).sum(dim=2)
        x = (clean + seen.risk * error).where(self.root.any(dim=2), seen.x)
        return Batch(x, seen.risk), self


@dataclass
class Limits(Kind):
    """The truth lies from `low` to `high`. Where `measured` is 0, nothing else is known of it."""

    name = "limits"
    low: Tensor
    high: Tensor
    measured: Tensor

    def refine(self, cells: Likelihood, noise: Noise) -> Likelihood:
        zero = torch.zeros_like(self.low)[..., None]
        cells = cells.replaced(self.measured == 0, zero, zero, zero + torch.inf)
        return cells._replace(low=cells.low.maximum(self.low), high=cells.high.minimum(self.high))

    def simulate(self, seen: Batch, clean: Tensor, noise: Noise) -> tuple[Batch, Self]:
        """A value on the other side of its limit is seen, and exactly."""
        limited = self.measured == 0
        found = limited & ((clean < self.low) | (clean > self.high))
        reach = (self.high - self.low).clamp(max=LIMIT_REACH) / 2
        middle = torch.where(self.high.isfinite(), self.high - reach, self.low + reach)
        cells = Batch(middle.where(limited, seen.x), seen.risk).fixed(found, clean)
        low, high = self.low.masked_fill(found, -torch.inf), self.high.masked_fill(found, torch.inf)
        return cells, replace(
            self, low=low, high=high, measured=self.measured.masked_fill(found, 1)
        )

    def absent(self, rows: int) -> "Limits":
        zero = self.low.new_zeros(rows, self.low.shape[1])
        return Limits(zero - torch.inf, zero + torch.inf, zero + 1)


@dataclass
class NonDetects(Kind):
    """A measurement with an error fell beyond `limit`: its likelihood is F((limit − x) / error).

    `error` is positive under an upper limit, negative over a lower one, and otherwise 0.
    """

    name = "limits with errors"
    limit: Tensor
    error: Tensor

    def refine(self, cells: Likelihood, noise: Noise) -> Likelihood:
        terms, start = noise.step
        log_weight, mean, std = (field.to(self.limit) for field in terms)
        limited, edge = self.error != 0, self.limit - start * self.error
        error = self.error.where(limited, 1)[..., None]
        log_weight = log_weight + error.abs().log() * std.isfinite()
        x = self.limit[..., None] - error * mean
        return cells.replaced(limited, log_weight, x, error.abs() * std)._replace(
            low=cells.low.maximum(edge).where(self.error < 0, cells.low),
            high=cells.high.minimum(edge).where(self.error > 0, cells.high),
        )

    def simulate(self, seen: Batch, clean: Tensor, noise: Noise) -> tuple[Batch, Self]:
        value = clean + self.error * noise.sample(tuple(clean.shape)).to(clean)
        missed = (self.limit - value) * self.error > 0
        found = (self.error != 0) & ~missed
        x = (self.limit - self.error.sign() * LIMIT_REACH / 2).where(missed, seen.x)
        cells = Batch(value.where(found, x), self.error.abs().where(found, seen.risk))
        return cells, replace(self, error=self.error * missed)


@dataclass
class Blunders(Kind):
    """With probability `rate`, `value` has nothing to do with the truth.

    Where `exact` is 1 it is otherwise the truth itself. The batch's risk for such a cell is the
    column's precision over √2π, which turns a density into the probability of one value.
    """

    name = "blunders"
    value: Tensor
    rate: Tensor
    exact: Tensor

    def refine(self, cells: Likelihood, noise: Noise) -> Likelihood:
        value, rate = self.value[..., None], self.rate[..., None]
        zero = torch.zeros_like(value)
        cells = cells.replaced(self.exact > 0, zero, value, zero)
        density = 1 / (math.pi * BLUNDER_SCALE * (1 + (value / BLUNDER_SCALE) ** 2))
        return cells._replace(
            log_weight=torch.cat([cells.log_weight + (-rate).log1p(), (rate * density).log()], -1),
            x=torch.cat([cells.x, zero], dim=-1),
            risk=torch.cat([cells.risk, zero + torch.inf], dim=-1),
        )

    def simulate(self, seen: Batch, clean: Tensor, noise: Noise) -> tuple[Batch, Self]:
        wrong = torch.rand_like(clean) < self.rate
        wild = torch.empty_like(clean).cauchy_(sigma=BLUNDER_SCALE)
        value = wild.where(wrong, clean.where(self.exact > 0, seen.x))
        return Batch(value, seen.risk), replace(self, value=value)


@dataclass
class Cut(Kind):
    """The row is listed only because each cell's measurement lay from `low` to `high`.

    That changes no row's own likelihood, but a fit must divide by the chance of it. `error` is the
    scale of the cell's noise at the threshold.
    """

    name = "a cut"
    low: Tensor
    high: Tensor
    error: Tensor

    def refine(self, cells: Likelihood, noise: Noise) -> Likelihood:
        return cells

    def simulate(self, seen: Batch, clean: Tensor, noise: Noise) -> tuple[Batch, Self]:
        """Every row is kept, and `passes` tells which would be listed."""
        return seen, self

    def passes(self, measured: Tensor) -> Tensor:
        return ((self.low <= measured) & (measured <= self.high)).all(dim=-1)

    def absent(self, rows: int) -> "Cut":
        zero = self.low.new_zeros(rows, self.low.shape[1])
        return Cut(zero - torch.inf, zero + torch.inf, zero)


def cut_of(rows: Batch) -> Cut | None:
    return next((kind for kind in rows.kinds if isinstance(kind, Cut)), None)


def split_errors(rows: Batch) -> tuple[Tensor, Tensor | None]:
    """Write Gaussian errors as risk·ε + shared @ η, and return risk and, if needed, shared."""
    for kind in rows.kinds:
        if isinstance(kind, Correlated):
            shared = rows.risk.nan_to_num(posinf=0)[..., None] * kind.root
            return rows.risk.masked_fill(shared.any(dim=2), 0), shared
    return rows.risk, None


def correlated(rows: Batch) -> Tensor:
    """Mark the cells whose errors are correlated with another's."""
    return split_errors(rows)[0] != rows.risk


def censored(rows: Batch) -> Tensor:
    """Mark the cells of which only a limit is known."""
    marked = torch.zeros_like(rows.gaps)
    for kind in rows.kinds:
        if isinstance(kind, Limits):
            marked |= kind.measured == 0
        if isinstance(kind, NonDetects):
            marked |= kind.error != 0
    return marked


def nearest_gaussian(rows: Batch) -> Batch:
    """Return plain rows, in which any weighted row recurs in proportion to its weight."""
    plain = Batch(*rows)
    for kind in rows.kinds:
        if isinstance(kind, Blunders):
            plain = plain.fixed(kind.exact > 0, plain.x)
    if rows.weight is None:
        return plain
    due = (rows.weight.double() * COPIES / rows.weight.mean()).cumsum(dim=0).round().long()
    return plain.take(torch.repeat_interleave(due.diff(prepend=due.new_zeros(1))))


def stated_noise(rows: Batch) -> Tensor:
    """Mark the cells that are measurements with an error."""
    noisy = (rows.risk > 0) & ~rows.gaps & ~censored(rows)
    for kind in rows.kinds:
        if isinstance(kind, Blunders):
            noisy &= kind.exact == 0
    return noisy


def blunder_chance(rows: Batch, noise: Noise, clean: Tensor) -> Tensor:
    """Return the probability that each cell is a blunder, if these are the true values."""
    if not any(isinstance(kind, Blunders) for kind in rows.kinds):
        return torch.zeros_like(clean)
    terms = Likelihood.of(rows, noise).log_terms(clean, (1e-6 * (1 + clean.abs())) ** 2)
    return terms.softmax(dim=-1)[..., -1]


def described(rows: Batch) -> Tensor:
    """Mark the cells whose likelihood a kind holds itself, so that moving `x` would not move it."""
    marked = censored(rows)
    for kind in rows.kinds:
        if isinstance(kind, Lopsided):
            marked |= kind.up + kind.down > 0
        if isinstance(kind, Limits):
            marked |= kind.low.isfinite() | kind.high.isfinite()
        if isinstance(kind, Blunders):
            marked |= kind.rate > 0
    return marked
