"""Ways to damage clean arrays, in their own units. They draw from torch's global stream."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from riskdiff.arrays.measured import Arrays, read_arrays
from riskdiff.data.corruption import CellNoise, Corruption, Missing, RowNoise, require, strength
from riskdiff.errors import NotApplicableError
from riskdiff.observation.noise import Noise
from riskdiff.observation.operators import Function, Kernel, Matrix, Operator


class ArrayCorruption(Corruption):
    @abstractmethod
    def measure(self, clean: Tensor) -> dict[str, Any]:
        """Return what a file of measurements would hold: `x`, and any `err` or operator."""

    def __call__(self, clean: pd.DataFrame) -> pd.DataFrame:
        raise NotApplicableError(f"The corruption {type(self).__name__} is for arrays alone.")


@dataclass(frozen=True, kw_only=True)
class Holes(ArrayCorruption):
    """Deletes pixels, in all their channels, and a block whose side is `block` of the array's."""

    share: float
    block: float
    noise: Noise | None = None

    def __post_init__(self) -> None:
        require("share", self.share, 0, 1)
        require("block", self.block, 0, 1)

    def measure(self, clean: Tensor) -> dict[str, Any]:
        sides = clean.shape[1:][-2:]
        runs = [_run(len(clean), side, round(self.block * side)) for side in sides]
        inside = runs[0] if len(runs) == 1 else runs[0][:, :, None] & runs[1][:, None]
        gaps = inside | (torch.rand(inside.shape) < self.share)
        return {"x": clean.masked_fill(gaps[:, None] if clean.ndim == 4 else gaps, torch.nan)}


@dataclass(frozen=True, kw_only=True)
class LinearCorruption(ArrayCorruption):
    """Measures through an operator, and adds noise."""

    level: float
    """The noise's scale, in standard deviations of the clean measurements."""
    noise: Noise

    def __post_init__(self) -> None:
        require("level", self.level, 0)

    @abstractmethod
    def draw_operator(self, clean: Tensor) -> Operator: ...

    def measure(self, clean: Tensor) -> dict[str, Any]:
        operator = self.draw_operator(clean)
        exact = operator.forward(clean)
        err = self.level * exact.std()
        seen = exact + err * self.noise.sample(tuple(exact.shape))
        return {"x": seen, "err": err, "operator": operator, "shape": clean.shape[1:]}


@dataclass(frozen=True, kw_only=True)
class Blur(LinearCorruption):
    """A Gaussian kernel for each array, of `width` · (1 ± `spread`) pixels."""

    width: float
    spread: float

    def __post_init__(self) -> None:
        super().__post_init__()
        require("width", self.width, 0.1, 20)
        require("spread", self.spread, 0, 0.99)

    def draw_operator(self, clean: Tensor) -> Operator:
        widths = self.width * (1 + self.spread * (2 * torch.rand(len(clean), 1) - 1))
        reach = max(1, int(3 * self.width * (1 + self.spread)))
        profile = (-0.5 * (torch.arange(-reach, reach + 1) / widths) ** 2).softmax(dim=1)
        return Kernel.of(profile if clean.ndim == 2 else profile[:, :, None] * profile[:, None])


@dataclass(frozen=True, kw_only=True)
class Projection(LinearCorruption):
    """Sees each array along so many random directions of its own."""

    views: int

    def __post_init__(self) -> None:
        super().__post_init__()
        require("views", self.views, 1, 1000)

    def draw_operator(self, clean: Tensor) -> Operator:
        directions = torch.randn(len(clean), int(self.views), clean[0].numel())
        return Matrix(directions.div_(directions.norm(dim=2, keepdim=True)))


@dataclass(frozen=True, kw_only=True)
class Forward(LinearCorruption):
    """Any linear function of (rows, *shape), which is the same for all arrays."""

    forward: Callable[[Tensor], Tensor]

    def draw_operator(self, clean: Tensor) -> Operator:
        return Function(self.forward)


def is_harmless(corruption: Corruption | None) -> bool:
    return corruption is None or (isinstance(corruption, Missing) and not corruption.share)


def damaged(clean: Arrays, corruption: Any) -> Arrays:
    """Gaps and noise are those of tables, but one standard deviation serves all the cells."""
    x = torch.from_numpy(np.array(clean.x, np.float32))
    if isinstance(corruption, ArrayCorruption):
        return read_arrays(corruption.measure(x))
    if isinstance(corruption, Missing):
        return read_arrays(x.masked_fill(torch.rand_like(x) < corruption.share, torch.nan))
    if type(corruption) not in (CellNoise, RowNoise) or corruption.growth:
        raise NotApplicableError(f"This {type(corruption).__name__} is a corruption of tables.")
    hits = torch.tensor(corruption.hits(len(x), x[0].numel())).expand(len(x), x[0].numel())
    err = corruption.level * x.std() * (1 + corruption.spread * (2 * torch.rand_like(x) - 1))
    err = hits.reshape(x.shape) * err / (strength(corruption.noise) if corruption.matched else 1)
    noisy = x + err * corruption.noise.sample(tuple(x.shape))
    return read_arrays({"x": noisy, "err": corruption.risk_factor * err})


def _run(rows: int, side: int, size: int) -> Tensor:
    """Mark so many places in a row, from a random start."""
    past = torch.arange(side) - torch.randint(side - size + 1, (rows, 1))
    return (past >= 0) & (past < size)
