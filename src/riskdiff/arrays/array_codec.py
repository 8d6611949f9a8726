"""Between arrays in their own units and a model's cells."""

import math
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from riskdiff.arrays import mapped
from riskdiff.arrays.features import features
from riskdiff.arrays.measured import Arrays, read_arrays
from riskdiff.errors import InputError
from riskdiff.observation import Batch, Observation
from riskdiff.observation.batch import NARROW, Layout
from riskdiff.observation.operators import Linear

SAMPLED_CELLS = 2**22
CROWDED = 0.01
"""If so many of the exact cells have the least or the greatest value, it is a bound."""
LEAST_SIGNAL = 0.05
"""The share of the variance that counts as signal, where the noise would explain it all."""


@dataclass(frozen=True)
class ArrayCodec:
    shape: tuple[int, ...]
    centre: list[float]
    scale: list[float]
    """For each channel or, in a narrow row, for each number."""
    unit: float
    """Of what an operator measures."""
    low: float | None
    high: float | None
    bits: int | None
    """8 or 16, if the arrays were unsigned integers such as an image file holds."""
    risk: float | None
    """The error of arrays that state none."""

    @classmethod
    def fit(cls, arrays: Arrays, risk: float | None = None) -> Self:
        cells = math.prod(arrays.shape)
        groups = cells if cells <= NARROW else (1, 1, *arrays.shape)[-3]
        most = max(4, SAMPLED_CELLS // (groups * max(cells, arrays.x[0].size)))
        some = arrays.take(slice(None, None, -(-len(arrays) // most)))
        y, err = some.values(risk)
        if np.isinf(err).all():
            raise InputError("These arrays have nothing but gaps.")
        centre, scale, unit = _moments(some, y, err, groups)
        exact = y[err == 0] if arrays.operator is None else np.empty(0)
        low, high = (
            float(end) if (exact == end).sum() > CROWDED * np.isfinite(err).sum() else None
            for end in (exact.min(initial=np.inf), exact.max(initial=-np.inf))
        )
        bits = {np.dtype(np.uint8): 8, np.dtype(np.uint16): 16}.get(arrays.x.dtype)
        return cls(arrays.shape, centre.tolist(), scale.tolist(), unit, low, high, bits, risk)

    @cached_property
    def layout(self) -> Layout:
        if len(self.shape) == 1:
            return Layout((1, *self.shape), axes=("channel", "position"))
        return Layout((1, *self.shape)[-3:])

    @cached_property
    def centres(self) -> np.ndarray:
        return np.repeat(self.centre, self.layout.cells // len(self.centre))

    @cached_property
    def scales(self) -> np.ndarray:
        return np.repeat(self.scale, self.layout.cells // len(self.scale))

    def encode(self, frame: Any) -> Batch:
        """Under an operator, a row's cells are its measurements, less those of the centre."""
        arrays = read_arrays(frame, shape=self.shape)
        x, risk = (mapped.empty((len(arrays), math.prod(arrays.x.shape[1:]))) for _ in range(2))
        for at in mapped.parts(arrays.x):
            part = arrays.take(at)
            (y, err), unit = part.values(self.risk), self.unit if part.operator else self.scales
            x[at] = np.where(np.isinf(err), 0, y - _measured(part, self.centres)) / unit
            risk[at] = (err / unit).clip(max=1e9) + np.where(np.isinf(err), np.inf, 0)
        rows = Batch(torch.from_numpy(x), torch.from_numpy(risk))
        if arrays.operator is None:
            return rows
        gain = torch.tensor(self.scales / self.unit, dtype=torch.float32)
        return Observation(*rows, (Linear(arrays.operator, self.shape, arrays.x.shape[1:], gain),))

    def decode(self, x: Tensor) -> Any:
        return {"x": np.clip(self.values(x), self.low, self.high)}

    def values(self, x: Tensor) -> np.ndarray:
        """Return the cells in their own units and shape, also past any bound."""
        values = x.detach().cpu().numpy() * self.scales + self.centres
        # Single precision would lose a small signal on a large offset.
        dtype = np.float64 if (abs(self.centres) > 1e3 * self.scales).any() else np.float32
        return values.astype(dtype).reshape(-1, *self.shape)

    def scaled(self, spread: Tensor) -> np.ndarray:
        return (spread.cpu().numpy() * self.scales).astype(np.float32).reshape(-1, *self.shape)

    def flatten(self, frame: Any) -> pd.DataFrame:
        return pd.DataFrame(features(frame["x"] / max(self.scale))).add_prefix("feature_")

    def state(self) -> dict[str, Any]:
        return asdict(self) | {"shape": list(self.shape)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return replace(cls(**state), shape=tuple(state["shape"]))


def _measured(arrays: Arrays, clean: np.ndarray) -> np.ndarray:
    """Return each row's measurement of one clean array, (rows, measurements)."""
    if arrays.operator is None:
        return np.broadcast_to(clean, (len(arrays), len(clean)))
    size = abs(clean).max() or 1.0
    x = torch.tensor(clean / size, dtype=torch.float32).repeat(len(arrays), 1)
    return size * arrays.operator.forward(x.view(-1, *arrays.shape)).flatten(1).double().numpy()


def _moments(
    arrays: Arrays, y: np.ndarray, err: np.ndarray, groups: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return each group's mean and standard deviation before the noise, by least squares."""
    seen, cells = np.isfinite(err), math.prod(arrays.shape)
    members = np.eye(groups).repeat(cells // groups, axis=1)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], cells)
    flat, rough = (
        np.stack([_measured(arrays, member * pattern)[seen] for member in members], axis=1)
        for pattern in (1, signs)
    )
    y, noise = y[seen], err[seen] ** 2
    # A cell with a huge error, which is how some files flag it, must not set the scale.
    weight = 1 / np.maximum(noise / (100 * np.median(noise[noise > 0])), 1) if noise.any() else 1
    weight = np.broadcast_to(weight, y.shape)[:, None]
    centre = np.linalg.lstsq(weight * flat, weight[:, 0] * y)[0]
    squares, design = weight[:, 0] * (y - flat @ centre) ** 2, weight * (flat**2 + rough**2) / 2
    variance = np.linalg.lstsq(design, squares - weight[:, 0] * noise)[0]
    least = LEAST_SIGNAL * (squares @ design) / np.maximum((design**2).sum(axis=0), 1e-300)
    scale = np.sqrt(np.maximum(variance, least))
    is_constant = scale <= 1e-9 * abs(centre)
    scale[is_constant] = 1e-6 * (abs(centre).max() or 1)
    return centre, scale, math.sqrt((design @ scale**2).mean()) or 1.0
