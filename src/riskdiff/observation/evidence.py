"""Rows whose errors are more than one symmetric scale for each cell."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, Self

import torch
from torch import Tensor

from riskdiff.observation.batch import Batch
from riskdiff.observation.noise import Noise

if TYPE_CHECKING:
    from riskdiff.observation.likelihood import Likelihood


@dataclass(frozen=True)
class Kind(ABC):
    """A kind of error. Each field is a float tensor that starts with (rows, cells)."""

    name: ClassVar[str]

    @abstractmethod
    def refine(self, cells: "Likelihood", noise: Noise) -> "Likelihood":
        """Return the cells' likelihood with this kind taken into account."""

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        return replace(self, **{name: change(field) for name, field in vars(self).items()})

    def absent(self, rows: int) -> Self:
        """Return this kind for rows that have no such error."""
        return self.map(lambda field: field.new_zeros(rows, *field.shape[1:]))

    def join(self, other: Self) -> Self:
        fields = {name: torch.cat([f, getattr(other, name)]) for name, f in vars(self).items()}
        return replace(self, **fields)


class Evidence(Batch):
    """A batch with further kinds of error, applied in order, and a weight for each row.

    `x` and `risk` hold each cell's nearest Gaussian. A risk of 0 or ∞ overrides every kind, so a
    cell that a kind describes has a risk between the two.
    """

    kinds: tuple[Kind, ...] = ()
    weight: Tensor | None = None

    def __new__(
        cls, x: Tensor, risk: Tensor, kinds: tuple[Kind, ...] = (), weight: Tensor | None = None
    ) -> Self:
        self = super().__new__(cls, x, risk)
        self.kinds, self.weight = kinds, weight
        return self

    def map(self, change: Callable[[Tensor], Tensor]) -> "Evidence":
        kinds = tuple(kind.map(change) for kind in self.kinds)
        weight = None if self.weight is None else change(self.weight)
        return Evidence(change(self.x), change(self.risk), kinds, weight)

    def join(self, other: Batch) -> "Evidence":
        ours, theirs = ({type(kind): kind for kind in rows.kinds} for rows in (self, other))
        ours = {key: k.absent(self.rows) for key, k in theirs.items() if key not in ours} | ours
        kinds = tuple(k.join(theirs.get(key) or k.absent(other.rows)) for key, k in ours.items())
        weight = None
        if self.weight is not None and other.weight is not None:
            weight = torch.cat([self.weight, other.weight])
        x, risk = super().join(other)
        return Evidence(x, risk, kinds, weight)

    def with_cells(self, x: Tensor, risk: Tensor) -> "Evidence":
        return Evidence(x, risk, self.kinds, self.weight)
