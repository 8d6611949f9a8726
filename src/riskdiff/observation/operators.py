"""Linear measurements of a clean array: y = A·x + r·ε. A mask needs no class, since it is gaps."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional

from riskdiff.observation.batch import Batch
from riskdiff.observation.evidence import Kind
from riskdiff.observation.likelihood import Likelihood
from riskdiff.observation.noise import Noise

DIRECT_ENTRIES = 128
"""A larger kernel, or a spectrum's, is quicker by the FFT."""


class Operator(ABC):
    """A linear map of clean arrays. A subclass writes `forward`, with torch's operations.

    Each attribute that is a tensor has a row for each array, and is batched with the arrays.
    """

    @abstractmethod
    def forward(self, x: Tensor) -> Tensor:
        """Return A·x, for x of shape (rows, *shape of a clean array)."""

    def adjoint(self, y: Tensor, shape: tuple[int, ...]) -> Tensor:
        """Return Aᵀ·y, of shape (rows, *shape). It is the gradient of y·(A·x)."""
        return torch.func.vjp(self.forward, y.new_zeros(len(y), *shape))[1](y)[0]

    def map(self, change: Callable[..., Tensor], *others: Self) -> Self:
        changed = copy(self)
        for name, field in vars(self).items():
            if isinstance(field, Tensor):
                vars(changed)[name] = change(field, *(vars(other)[name] for other in others))
        return changed


@dataclass(frozen=True)
class Function(Operator):
    """The same map for every array."""

    function: Callable[[Tensor], Tensor]

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x)


@dataclass(frozen=True)
class Kernel(Operator):
    """Convolution of each channel, with zeros outside."""

    kernel: Tensor
    """(rows, h, w), or (rows, w) for spectra. Each side is odd."""

    @classmethod
    def of(cls, kernel: Tensor) -> Self:
        """Take a kernel of any size, whose centre is at `size // 2`."""
        largest = kernel.abs().flatten(1).amax(dim=1).view(-1, *[1] * (kernel.ndim - 1))
        # Far tails give denormal numbers, with which a CPU is several times slower.
        kernel = kernel.masked_fill(kernel.abs() < 1e-9 * largest, 0)
        padding = [n for size in reversed(kernel.shape[1:]) for n in (0, 1 - size % 2)]
        return cls(functional.pad(kernel, padding))

    def forward(self, x: Tensor) -> Tensor:
        return _correlated(x, _flipped(self.kernel))

    def adjoint(self, y: Tensor, shape: tuple[int, ...]) -> Tensor:
        return _correlated(y, self.kernel)


@dataclass(frozen=True)
class Matrix(Operator):
    matrix: Tensor
    """(rows, measurements, cells)"""

    def forward(self, x: Tensor) -> Tensor:
        return (x.flatten(1)[:, None] @ self.matrix.mT)[:, 0]

    def adjoint(self, y: Tensor, shape: tuple[int, ...]) -> Tensor:
        return (y[:, None] @ self.matrix).view(-1, *shape)


@dataclass
class Linear(Kind):
    """The rows are measurements by an operator, which is here made to act on encoded cells."""

    name = "a linear operator"
    operator: Operator
    shape: tuple[int, ...]
    seen_shape: tuple[int, ...]
    """Of a clean array, and of its measurement."""
    gain: Tensor
    """(cells,): each cell's unit, over the measurements' unit."""

    def measure(self, clean: Tensor) -> Tensor:
        return self.operator.forward((clean * self.gain.to(clean)).view(-1, *self.shape)).flatten(1)

    def back_project(self, seen: Tensor) -> Tensor:
        cells = self.operator.adjoint(seen.reshape(-1, *self.seen_shape), self.shape)
        return cells.flatten(1) * self.gain.to(seen)

    def matrices(self, like: Tensor) -> Tensor:
        """Return (rows, measurements, cells), which only narrow rows can afford."""
        if isinstance(self.operator, Matrix):
            return self.operator.matrix.to(like) * self.gain.to(like)
        units = torch.eye(math.prod(self.shape), device=like.device)
        single = self.map(lambda field: field.float() if field.is_floating_point() else field)
        return torch.stack([single.measure(u.expand(len(like), -1)) for u in units], 2).to(like)

    def refine(self, cells: Likelihood, noise: Noise) -> Likelihood:
        return cells

    def simulate(self, seen: Batch, clean: Tensor, noise: Noise) -> tuple[Batch, Self]:
        return seen, self

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        return replace(self, operator=self.operator.map(change))

    def join(self, other: Any, dim: int = 0) -> Self:
        return replace(self, operator=self.operator.map(lambda *f: torch.cat(f), other.operator))


def operator_of(rows: Batch) -> Linear | None:
    return next((kind for kind in rows.kinds if isinstance(kind, Linear)), None)


def _correlated(x: Tensor, kernel: Tensor) -> Tensor:
    """Each array has its own kernel, so the arrays are the groups of one convolution."""
    sizes, sides = kernel.shape[1:], x.shape[1 - kernel.ndim :]
    planes, reach = x.reshape(len(x), -1, *sides).transpose(0, 1), [size // 2 for size in sizes]
    if len(sizes) == 2 and math.prod(sizes) <= DIRECT_ENTRIES:
        planes = functional.conv2d(planes, kernel[:, None], padding=reach, groups=len(x))
    else:
        from scipy.fft import next_fast_len  # Here, as sampling a table starts without scipy.

        whole = [next_fast_len(n + k - 1, real=True) for n, k in zip(sides, sizes, strict=True)]
        spectrum = torch.fft.rfftn(planes, whole) * torch.fft.rfftn(_flipped(kernel), whole)
        inside = (slice(at, at + side) for at, side in zip(reach, sides, strict=True))
        planes = torch.fft.irfftn(spectrum, whole)[..., *inside]
    return planes.transpose(0, 1).reshape(x.shape)


def _flipped(kernel: Tensor) -> Tensor:
    return kernel.flip([*range(1, kernel.ndim)])
