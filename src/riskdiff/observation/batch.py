"""Rows as the models see them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from riskdiff.observation.tokens import Tokens

if TYPE_CHECKING:
    from riskdiff.observation.evidence import Kind


class Batch(NamedTuple):
    """The paper's (x̃₀, r): encoded values and the scale of their noise, each (rows, cells).

    An exact cell has risk 0. A gap has infinite risk and the value 0.
    """

    x: Tensor
    risk: Tensor

    @classmethod
    def exact(cls, x: Tensor) -> "Batch":
        return cls(x, torch.zeros_like(x))

    @property
    def rows(self) -> int:
        return self.x.shape[0]

    @property
    def gaps(self) -> Tensor:
        return self.risk.isinf()

    @property
    def kinds(self) -> tuple["Kind", ...]:
        """Further kinds of error, which only `Evidence` has."""
        return ()

    @property
    def weight(self) -> Tensor | None:
        """How many of the population each row stands for, if the rows differ in that."""
        return None

    def map(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        return Batch(change(self.x), change(self.risk))

    def with_cells(self, x: Tensor, risk: Tensor) -> "Batch":
        return Batch(x, risk)

    def fixed(self, mask: Tensor, values: Tensor) -> "Batch":
        """Take the cells in `mask` as known exactly."""
        return self.with_cells(values.where(mask, self.x), self.risk.masked_fill(mask, 0))

    def hidden(self, mask: Tensor) -> "Batch":
        """Take the cells in `mask` as gaps."""
        return self.with_cells(self.x.masked_fill(mask, 0), self.risk.masked_fill(mask, torch.inf))

    def take(self, rows: Tensor | slice | tuple[Tensor, ...]) -> "Batch":
        return self.map(lambda field: field[rows])

    def to(self, target: torch.device | torch.dtype) -> "Batch":
        return self.map(lambda field: field.to(target))

    def repeat(self, times: int) -> "Batch":
        """Stack whole copies, so that `view(times, rows, cells)` separates them again."""
        return self.map(lambda field: field.repeat(times, *[1] * (field.ndim - 1)))

    def join(self, other: "Batch") -> "Batch":
        if other.kinds and not self.kinds:
            return other.take(slice(0)).join(self).join(other)
        return Batch(torch.cat([self.x, other.x]), torch.cat([self.risk, other.risk]))

    def chunks(self, rows: int) -> list["Batch"]:
        return [self.take(slice(i, i + rows)) for i in range(0, max(self.rows, 1), rows)]


class Bounds(NamedTuple):
    """A range for each cell, (cells,). An open side is infinite."""

    low: Tensor
    high: Tensor


@dataclass(frozen=True)
class Layout:
    """What the cells of a row are."""

    shape: tuple[int, ...]
    """(cells,) for a table; (variables, hours) for a series, whose rows are flattened from it."""

    categories: tuple[tuple[int, int], ...] = ()
    """The cells [start, stop) of each category column. They are known or missing together."""

    tokens: tuple[Tokens, ...] = ()
    """Each column's levels, atoms and bins, if the codec has looked for them."""

    attributes: int = 0
    """The cells that follow a series' grid, one for each of its attributes."""

    @property
    def cells(self) -> int:
        return math.prod(self.shape) + self.attributes

    def columns(self) -> Tensor:
        """Number the cells so that those of one category column share a number."""
        first = torch.arange(self.cells)
        for start, stop in self.categories:
            first[start:stop] = start
        return first.unique(return_inverse=True)[1]
