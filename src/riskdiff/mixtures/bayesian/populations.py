"""Several populations as one batch, and the completion of damaged rows under each.

A row has levels c, a component k whose odds depend on them, and numbers

    x ~ N(mean[k] + Σ effects[column][c], covariance[k])

All is in float64, with the populations on the first axis and the rows on the last.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from riskdiff.mixtures.bayesian import levels as chain
from riskdiff.mixtures.bayesian.levels import choose, look_up
from riskdiff.mixtures.bayesian.strata import reshaped, stratum_of
from riskdiff.observation.likelihood import Likelihood

FINEST, VAGUEST = 1e-5, 1e3
"""These risks stand for an exact cell and for a gap, so that neither is a special case."""
MOST_BY_ELIMINATION = 8
"""LAPACK spends most of its time on a smaller matrix in calling it."""


class Populations(NamedTuple):
    odds: list[Tensor]
    """Of each category, and last of the component."""
    effects: list[Tensor]
    """For each category, (populations, numbers, levels)."""
    mean: Tensor
    """(populations, numbers, components)"""
    covariance: Tensor
    """(populations, components, numbers, numbers)"""
    strata: Tensor
    """Each stratum's map of the standardised deviations, in samples. One alone is left out."""

    def map(self, change: Callable[[Tensor], Tensor]) -> "Populations":
        return Populations(
            [*map(change, self.odds)], [*map(change, self.effects)], *map(change, self[2:])
        )

    def take(self, some: Tensor) -> "Populations":
        return self.map(lambda field: field[some])

    def tensors(self) -> list[Tensor]:
        return [*self.odds, *self.effects, *self[2:]]

    @classmethod
    def of(cls, tensors: list[Tensor]) -> "Populations":
        columns = (len(tensors) - 2) // 2
        return cls(tensors[:columns], tensors[columns:-3], *tensors[-3:])

    def shift(self, levels: Tensor) -> Tensor:
        none = self.mean.new_zeros(*self.mean.shape[:2], levels.shape[2])
        return sum(map(look_up, self.effects, levels.unbind(1)), none)

    def deviation(self, component: Tensor, normal: Tensor) -> Tensor:
        """Turn standard normal draws into ones with each row's covariance."""
        each = root(self.covariance) @ normal[:, None]
        return each.gather(1, component[:, None, None].expand_as(each[:, :1]))[:, 0]

    def sample(self, shares: Tensor, strides: Tensor) -> tuple[Tensor, Tensor]:
        """Return levels and numbers, from uniform draws (populations, 1 + both, rows)."""
        discrete, rest = shares.tensor_split([len(self.odds)], dim=1)
        levels = chain.fill(self.odds, torch.full_like(discrete, -1, dtype=torch.long), discrete)
        k, normal = levels[:, -1], torch.special.ndtri(rest.clamp(1e-12, 1 - 1e-12))
        if self.strata.shape[3]:
            normal = reshaped(normal, stratum_of(levels, strides), self.strata)
        numbers = look_up(self.mean, k) + self.shift(levels) + self.deviation(k, normal)
        return levels[:, :-1], numbers


class Seen(NamedTuple):
    """What is known of some rows."""

    levels: Tensor
    """(categories, rows), with −1 for a gap."""
    numbers: Likelihood
    """Each field starts with (numbers, rows)."""
    shared: Tensor | None = None
    """(numbers, sources, rows): errors that are correlated are `shared` @ a standard normal."""


class Completion:
    """A Markov chain over what is unknown of each row, under each population.

    Its state is the levels, the component, and a Gaussian view of each cell's evidence. The clean
    numbers are integrated out of every step that can afford it, since noise would pin them.
    """

    def __init__(self, seen: Seen, populations: Populations, collapsed: bool = True) -> None:
        """Unless `collapsed`, a component is drawn given the clean numbers, which costs less."""
        cells, count = seen.numbers, len(populations.mean)
        self.seen, self.known = seen, seen.levels.expand(count, -1, -1)
        self.levels = chain.fill(populations.odds, self.known)
        self.x = cells.x[..., 0].clamp(cells.low, cells.high).repeat(count, 1, 1)
        self.risk = cells.risk[..., 0].clamp(FINEST, VAGUEST).repeat(count, 1, 1)
        self.clean = self.x.clamp(-4, 4)
        self.component = torch.zeros_like(self.x.sum(dim=1), dtype=torch.long)
        unsettled = cells.bounded | cells.several_terms
        if seen.shared is not None:
            unsettled &= ~seen.shared.any(dim=1)
        self.unsettled = [(j, at.nonzero()[:, 0]) for j, at in enumerate(unsettled) if at.any()]
        """The cells whose evidence is not Gaussian: each number that has any, and their rows."""
        self.has_gaps = bool((seen.levels < 0).any())
        self.collapsed = collapsed
        self.pattern, self.examples = patterns(seen.levels)

    @property
    def is_exact(self) -> bool:
        """Whether one step forgets the start."""
        return self.collapsed and not (self.unsettled or self.has_gaps)

    def step(self, populations: Populations) -> Tensor:
        """Draw everything once, and return the clean numbers."""
        self.draw_component(populations, self.draw_levels(populations))
        return self.draw_clean(populations)

    def draw_levels(self, populations: Populations) -> Tensor:
        """Move the missing levels. Return ln p(numbers | component), for each component."""
        fit = self._fit(populations, self.levels)
        if not self.has_gaps:
            return fit

        def score(levels: Tensor, fit: Tensor) -> Tensor:
            gate = self.gate(populations, levels)
            stated = chain.log_chance(populations.odds, levels, self.known >= 0)
            return stated + (gate + fit).logsumexp(dim=1)

        other = chain.fill(populations.odds, self.known)
        other_fit = self._fit(populations, other)
        accepted = accept(score(other, other_fit) - score(self.levels, fit))[:, None]
        self.levels = other.where(accepted, self.levels)
        return other_fit.where(accepted, fit)

    def draw_component(self, populations: Populations, fit: Tensor) -> None:
        """Also leaves the `precision` of each row's view, and its `offset` from its mean."""
        self.component = choose(self.gate(populations, self.levels) + fit)
        own = look_up(populations.covariance.flatten(2).mT, self.component)
        total = own.unflatten(1, populations.covariance.shape[2:]) + self.errors()
        self.precision = inverse(total)
        centre = look_up(populations.mean, self.component) + populations.shift(self.levels)
        self.offset = self.x - centre

    def draw_clean(self, populations: Populations) -> Tensor:
        for cell, rows in self.unsettled:
            self._draw_view(cell, rows)
        # Matheron's rule, applied to the error: move a draw from its prior to fit what was seen.
        error, shared = self._own_risk() * torch.randn_like(self.x), self.seen.shared
        if shared is not None:
            sources = error.new_empty(len(error), 1, *shared.shape[1:]).normal_()
            error += (shared * sources).sum(dim=2)
        prior = populations.deviation(self.component, torch.randn_like(self.x))
        error += apply(self.errors(), apply(self.precision, self.offset - prior - error))
        self.clean = self.x - error
        self.deviation = self.offset - error
        return self.clean

    def gate(self, populations: Populations, levels: Tensor) -> Tensor:
        """Return ln p(component | levels)."""
        each = chain.logits(populations.odds, -1, levels[..., self.examples]).log_softmax(dim=1)
        return each.index_select(2, self.pattern)

    def errors(self) -> Tensor:
        """The covariance of each row's errors, (populations, numbers, numbers, rows)."""
        own, shared = (self._own_risk() ** 2).mT.diag_embed(dim1=1, dim2=2), self.seen.shared
        return own if shared is None else own + torch.einsum("isn,jsn->ijn", shared, shared)

    def _own_risk(self) -> Tensor:
        shared = self.seen.shared
        return self.risk if shared is None else self.risk.masked_fill(shared.any(dim=1), FINEST)

    def _fit(self, populations: Populations, levels: Tensor) -> Tensor:
        values = (self.x if self.collapsed else self.clean) - populations.shift(levels)
        offset = values[:, None] - populations.mean.mT[..., None]
        if self.collapsed:
            return log_normal(offset, populations.covariance[..., None] + self.errors()[:, None])
        roots = root(populations.covariance)
        energy = torch.linalg.solve_triangular(roots, offset, upper=False).square().sum(dim=2)
        return -energy / 2 - roots.diagonal(dim1=2, dim2=3).log().sum(dim=2, keepdim=True)

    def _draw_view(self, cell: int, rows: Tensor) -> None:
        """Draw one cell's view given the others', and update the precision to match."""
        line, x, old = self.precision[:, cell, :, rows], self.x[:, cell, rows], self.risk[:, cell]
        own, old = line[:, cell], old[:, rows] ** 2
        mean = x - (line * self.offset[..., rows]).sum(dim=1) / own
        evidence = Likelihood(
            *(f.expand(len(x), *f.shape) for f in self.seen.numbers.at(cell, rows))  # type: ignore[arg-type]
        )
        view, _ = evidence.under(mean, (1 / own - old).clamp(min=FINEST**2))
        risk = view.risk.clamp(FINEST, VAGUEST)
        self.offset[:, cell, rows] += view.x - x
        self.x[:, cell, rows], self.risk[:, cell, rows] = view.x, risk
        gain = (added := risk**2 - old) / (1 + added * own).clamp(min=1e-16)
        self.precision[..., rows] -= line[:, None] * (gain[:, None] * line)[:, :, None]


def patterns(levels: Tensor) -> tuple[Tensor, Tensor]:
    """Number the rows so that those with the same levels, all known, share a number.

    Also return one row for each number.
    """
    rows = torch.arange(levels.shape[1], device=levels.device)
    keys = torch.cat([levels, (rows + 1)[None] * (levels < 0).any(dim=0)])
    distinct, pattern = keys.unique(dim=1, return_inverse=True)
    return pattern, rows.new_zeros(distinct.shape[1]).scatter_(0, pattern, rows)


def accept(log_ratio: Tensor) -> Tensor:
    """Metropolis' rule. A ratio that is not a number is refused."""
    return torch.rand_like(log_ratio).log() < log_ratio


def root(covariance: Tensor) -> Tensor:
    """Cholesky's, of matrices that rounding may have made singular."""
    ridge = 1e-7 * covariance.diagonal(dim1=-2, dim2=-1) + FINEST**2
    return torch.linalg.cholesky_ex(covariance + ridge.diag_embed()).L


def apply(matrix: Tensor, vector: Tensor) -> Tensor:
    return (matrix * vector[:, None]).sum(dim=2)


def log_normal(offset: Tensor, covariance: Tensor) -> Tensor:
    """Of (..., numbers, rows) under (..., numbers, numbers, rows), less a constant."""
    energy = offset.new_zeros(*offset.shape[:-2], offset.shape[-1])
    while offset.shape[-2]:
        pivot, first = covariance[..., 0, :1, :].clamp(min=FINEST**2), offset[..., :1, :]
        energy += (first**2 / pivot + pivot.log())[..., 0, :]
        slope = covariance[..., 1:, 0, :] / pivot
        offset = offset[..., 1:, :] - slope * first
        covariance = covariance[..., 1:, 1:, :] - slope[..., None, :] * covariance[..., :1, 1:, :]
    return -energy / 2


def inverse(matrices: Tensor) -> Tensor:
    """Of positive definite (populations, numbers, numbers, rows), by Gauss-Jordan elimination."""
    if matrices.shape[1] > MOST_BY_ELIMINATION:
        return torch.linalg.inv_ex(matrices.movedim(3, 1)).inverse.movedim(1, 3).contiguous()
    matrices = matrices.clone()
    for j in range(matrices.shape[1]):
        column = matrices[:, :, j].clone()
        matrices[:, :, j], matrices[:, j, j] = 0, 1
        row = matrices[:, j] / column[:, j, None].clamp(min=FINEST**2)
        matrices.addcmul_(column[:, :, None], row[:, None], value=-1)
        matrices[:, j] = row
    return matrices
