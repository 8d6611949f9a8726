"""Rows as the models see them."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor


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

    def take(self, rows: Tensor | slice) -> "Batch":
        return Batch(self.x[rows], self.risk[rows])

    def to(self, target: torch.device | torch.dtype) -> "Batch":
        return Batch(self.x.to(target), self.risk.to(target))

    def repeat(self, times: int) -> "Batch":
        """Stack whole copies, so that `view(times, rows, cells)` separates them again."""
        return Batch(self.x.repeat(times, 1), self.risk.repeat(times, 1))

    def join(self, other: "Batch") -> "Batch":
        return Batch(torch.cat([self.x, other.x]), torch.cat([self.risk, other.risk]))

    def chunks(self, rows: int) -> list["Batch"]:
        return [
            Batch(*pair) for pair in zip(self.x.split(rows), self.risk.split(rows), strict=True)
        ]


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

    @property
    def cells(self) -> int:
        return math.prod(self.shape)

    def columns(self) -> Tensor:
        """Number the cells so that those of one category column share a number."""
        first = torch.arange(self.cells)
        for start, stop in self.categories:
            first[start:stop] = start
        return first.unique(return_inverse=True)[1]
