"""A Gaussian under linear evidence, y = A·x + r·ε, with no matrix of cells by cells.

With the prior N(m, V) and C = A·V·Aᵀ + r², everything follows from the *pull* Aᵀ·C⁻¹·(y − A·m).
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from riskdiff.observation.batch import Batch
from riskdiff.observation.operators import operator_of

ITERATIONS = 16
"""Too few bias the gradient of a wide V upwards, and training then runs away."""
SPREAD_DRAWS = 16
LEAST_VARIANCE = 1e-6
"""Of a measurement, so that C can be solved for where it is exact."""


class Normal(NamedTuple):
    """N(mean, diag(variance) + factors·factorsᵀ) for each row."""

    mean: Tensor
    variance: Tensor
    factors: Tensor | None = None
    """(cells, rank), the same for all rows."""

    @classmethod
    def standard(cls, rows: int, cells: int, like: Tensor) -> "Normal":
        return cls(like.new_zeros(rows, cells), like.new_ones(rows, cells))

    def given_cells(self, seen: Batch) -> "Normal":
        """Return the posterior where each cell is measured alone, and there are no factors."""
        share = self.variance / (self.variance + _variance(seen)) * ~seen.gaps
        variance = (share * _variance(seen)).where(~seen.gaps, self.variance)
        return Normal(self.mean + share * (seen.x - self.mean), variance)

    def mean_given(self, seen: Batch) -> Tensor:
        return self.mean + self._times(self._pull(seen, seen.x - measure(seen, self.mean)))

    def draw_given(self, seen: Batch) -> Tensor:
        """Move a draw from the prior, by what a simulated measurement of it misses."""
        x = self.mean + self.deviation()
        return x + self._times(self._pull(seen, seen.x - _simulated(seen, x)))

    def moments_given(self, seen: Batch) -> Batch:
        """Return each cell's mean and standard deviation, which an operator leaves to draws."""
        if self.factors is None and not operator_of(seen):
            mean, variance, _ = self.given_cells(seen)
            return Batch(mean, variance.sqrt()).fixed(seen.risk == 0, seen.x)
        mean = self.mean_given(seen)
        squares = sum((self.draw_given(seen) - mean) ** 2 for _ in range(SPREAD_DRAWS))
        return Batch(mean, (squares / SPREAD_DRAWS) ** 0.5)

    def deviation(self) -> Tensor:
        own = self.variance.sqrt() * torch.randn_like(self.mean)
        if self.factors is None:
            return own
        return own + torch.randn_like(self.mean[:, :1] * self.factors[0]) @ self.factors.T

    def log_evidence(self, seen: Batch) -> Tensor:
        """Return a term for each cell, such that their sum has the gradient of ln p(y).

        That gradient is the pull for m. For V it is half of pull·pullᵀ less its expectation, which
        one simulated measurement estimates. Where each cell is alone, the terms are ln p itself.
        """
        if self.factors is None and not operator_of(seen):
            variance = self.variance + _variance(seen)
            return -0.5 * ((seen.x - self.mean) ** 2 / variance + variance.log()) * ~seen.gaps
        with torch.no_grad():
            pull = self._pull(seen, seen.x - measure(seen, self.mean))
            chance = self._pull(seen, _simulated(seen, self.deviation()))
        terms = pull * self.mean + (pull * self._times(pull) - chance * self._times(chance)) / 2
        return terms - terms.detach() - (pull * self._times(pull)).detach() / 2

    def _times(self, cells: Tensor) -> Tensor:
        shared = 0 if self.factors is None else cells @ self.factors @ self.factors.T
        return self.variance * cells + shared

    def _pull(self, seen: Batch, residual: Tensor) -> Tensor:
        operator, noise = operator_of(seen), _variance(seen)
        if self.factors is None and not operator:
            return residual / (self.variance + noise) * ~seen.gaps

        def covariance(m: Tensor) -> Tensor:
            return measure(seen, self._times(back_project(seen, m))) + noise * m

        typical = self.variance.mean(dim=1, keepdim=True) if operator else self.variance
        iterations = min(ITERATIONS * (1 if self.factors is None else 2), residual.shape[1])
        solved = conjugate_gradients(
            covariance, residual, ~seen.gaps / (typical + noise), iterations
        )
        return back_project(seen, solved)


def measure(seen: Batch, clean: Tensor) -> Tensor:
    """A·x"""
    return operator.measure(clean) if (operator := operator_of(seen)) else clean


def back_project(seen: Batch, y: Tensor) -> Tensor:
    """Aᵀ·y"""
    return operator.back_project(y) if (operator := operator_of(seen)) else y


def conjugate_gradients(
    matrix: Callable[[Tensor], Tensor], target: Tensor, preconditioner: Tensor, iterations: int
) -> Tensor:
    """Solve matrix(m) = target for each row. Where `preconditioner` is 0, m is 0."""

    def dot(a: Tensor, b: Tensor) -> Tensor:
        return (a * b).sum(dim=1, keepdim=True)

    solution, residual, direction = torch.zeros_like(target), target, preconditioner * target
    size = first = dot(residual, direction)
    for _ in range(iterations):
        image = matrix(direction)
        curvature = dot(direction, image)
        going = (curvature > 0) & (size > 1e-8 * first)
        step = torch.where(going, size / curvature, 0.0)
        solution, residual = solution + step * direction, residual - step * image
        before, size = size, dot(residual, scaled := preconditioner * residual)
        direction = torch.where(going, scaled + size / before * direction, 0.0)
    return solution


def _variance(seen: Batch) -> Tensor:
    return seen.risk.nan_to_num(posinf=1) ** 2 + LEAST_VARIANCE


def _simulated(seen: Batch, clean: Tensor) -> Tensor:
    return measure(seen, clean) + _variance(seen).sqrt() * torch.randn_like(seen.x)
