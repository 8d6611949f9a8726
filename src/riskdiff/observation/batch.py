"""Rows as the models see them."""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from riskdiff.errors import InputError
from riskdiff.observation.tokens import Tokens

if TYPE_CHECKING:
    from riskdiff.observation.evidence import Kind

USUAL_AXES = {1: ("cell",), 2: ("variable", "time"), 3: ("channel", "height", "width")}
NARROW = 16
"""An array of at most so many cells is a short list of numbers, and no picture."""


class Rows(ABC):
    """What can be done with any rows, whether they are a `Batch` or an `Observation`."""

    x: Tensor
    risk: Tensor

    @abstractmethod
    def map(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        """Apply `change` to every tensor. Each starts with (rows,)."""

    @abstractmethod
    def with_cells(self, x: Tensor, risk: Tensor) -> "Batch": ...

    @classmethod
    def exact(cls, x: Tensor) -> "Batch":
        return Batch(x, torch.zeros_like(x))

    @property
    def rows(self) -> int:
        """Their number."""
        return self.x.shape[0]

    @property
    def gaps(self) -> Tensor:
        """Marks the missing cells."""
        return self.risk.isinf()

    def fixed(self, mask: Tensor, values: Tensor) -> "Batch":
        """Take the cells in `mask` as known exactly."""
        return self.with_cells(values.where(mask, self.x), self.risk.masked_fill(mask, 0))

    def hidden(self, mask: Tensor) -> "Batch":
        """Take the cells in `mask` as gaps."""
        return self.with_cells(self.x.masked_fill(mask, 0), self.risk.masked_fill(mask, torch.inf))

    def take(self, rows: Tensor | slice | tuple[Tensor, ...]) -> "Batch":
        """Return some of the rows, by a mask, their positions or a slice."""
        return self.map(lambda field: field[rows])

    def to(self, *target: Any, **options: Any) -> "Batch":
        """As `Tensor.to`."""
        return self.map(lambda field: field.to(*target, **options))

    def pin_memory(self) -> "Batch":
        return self.map(lambda field: field.pin_memory())

    def repeat(self, times: int) -> "Batch":
        """Stack whole copies, so that `view(times, rows, cells)` separates them again."""
        return self.map(lambda field: field.repeat(times, *[1] * (field.ndim - 1)))

    def digest(self) -> str:
        """Hash every tensor, without loading one that is mapped or spreading one that is shared."""
        content = hashlib.sha256()

        def add(field: Tensor) -> Tensor:
            content.update((field if field.stride(0) else field[:1]).contiguous().numpy().data)
            return field

        self.map(add)
        return content.hexdigest()

    def chunks(self, rows: int) -> list["Batch"]:
        return [self.take(slice(i, i + rows)) for i in range(0, max(self.rows, 1), rows)]


class _Pair(NamedTuple):
    x: Tensor
    risk: Tensor


class Batch(_Pair, Rows):
    """The paper's (x̃₀, r): encoded values and the scale of their noise, each (rows, cells).

    An exact cell has risk 0. A gap has infinite risk and the value 0. Only an `Observation` has
    `kinds`, a `weight` or an `index`.
    """

    kinds: tuple["Kind", ...] = ()
    weight: Tensor | None = None
    index: Tensor | None = None  # type: ignore[assignment]

    def map(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        return Batch(change(self.x), change(self.risk))

    def with_cells(self, x: Tensor, risk: Tensor) -> "Batch":
        return Batch(x, risk)

    def join(self, other: "Batch") -> "Batch":
        if other.kinds and not self.kinds:
            return other.take(slice(0)).join(self).join(other)
        return Batch(torch.cat([self.x, other.x]), torch.cat([self.risk, other.risk]))


class Bounds(NamedTuple):
    """A range for each cell, (cells,). An open side is infinite."""

    low: Tensor
    high: Tensor


@dataclass(frozen=True)
class Layout:
    """What the cells of a row are."""

    shape: tuple[int, ...]
    """A row's shape. Tensors hold it flat, and `unflatten` views them in it."""

    categories: tuple[tuple[int, int], ...] = ()
    """The cells [start, stop) of each category column. They are known or missing together."""

    tokens: tuple[Tokens, ...] = ()
    """Each column's levels, atoms and bins, if the codec has looked for them."""

    attributes: int = 0
    """The cells that follow a series' grid, one for each of its attributes."""

    axes: tuple[str, ...] = ()
    """A name for each axis of `shape`. Unless they are given, they are `USUAL_AXES`."""

    dependent_risks: tuple[int, ...] = ()
    """The cells whose risk follows from the seen value, and so says nothing more of the truth."""

    def __post_init__(self) -> None:
        axes = tuple(self.axes) or USUAL_AXES.get(len(self.shape), ())
        if len(set(axes)) != len(self.shape):
            raise InputError(f"A layout of shape {self.shape} needs a name for each of its axes.")
        object.__setattr__(self, "axes", axes)

    @property
    def is_series(self) -> bool:
        # A layout from a checkpoint of an earlier release has no axes.
        return "time" in self.axes if self.axes else len(self.shape) == 2

    @property
    def is_array(self) -> bool:
        return "channel" in self.axes

    def unflatten(self, cells: Tensor) -> Tensor:
        """View (..., cells) as (..., *shape). Any attributes are left out."""
        return cells[..., : math.prod(self.shape)].unflatten(-1, self.shape)

    @property
    def cells(self) -> int:
        """The length of a flat row."""
        return math.prod(self.shape) + self.attributes

    def columns(self) -> Tensor:
        """Number the cells so that those of one category column share a number."""
        first = torch.arange(self.cells)
        for start, stop in self.categories:
            first[start:stop] = start
        return first.unique(return_inverse=True)[1]
