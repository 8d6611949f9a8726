"""Ways to damage a clean table, in its own units. They draw from torch's global stream."""

import logging
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from riskdiff.errors import InputError
from riskdiff.observation.noise import Noise

log = logging.getLogger(__name__)


class Corruption(ABC):
    @abstractmethod
    def __call__(self, clean: pd.DataFrame) -> pd.DataFrame:
        """Return a damaged copy, with gaps as empty cells and risks in `<column>_err`."""


@dataclass(frozen=True)
class Missing(Corruption):
    """Blanks each cell, number or category, with probability `share`."""

    share: float
    noise: Noise | None = None
    """Unused. It lets one sweep set `corruption.noise` for every kind of corruption."""

    def __post_init__(self) -> None:
        _require("share", self.share, 0, 1)

    def __call__(self, clean: pd.DataFrame) -> pd.DataFrame:
        # Plain integers cannot be empty, and would turn into floats.
        whole = dict.fromkeys(clean.select_dtypes("integer"), "Int64")
        return clean.astype(whole).mask(_uniform(*clean.shape) < self.share)


@dataclass(frozen=True, kw_only=True)
class AddedNoise(Corruption):
    """Adds noise to numbers. Categories have no scale to add it on, and stay exact."""

    noise: Noise
    risk_factor: float = 1.0
    """The stated risk over the true one."""

    def __post_init__(self) -> None:
        _require("risk_factor", self.risk_factor, 0)

    @abstractmethod
    def scales(self, numbers: pd.DataFrame) -> np.ndarray:
        """Return the true scale of each cell's noise, 0 where it gets none."""

    def __call__(self, clean: pd.DataFrame) -> pd.DataFrame:
        numbers = clean.select_dtypes("number").astype(float)
        if numbers.empty:
            log.warning("The table has no numbers to add noise to, so it stays clean.")
            return clean.copy()
        scales = self.scales(numbers)
        damaged = clean.copy()
        damaged[numbers.columns] = numbers + scales * self.noise.sample(numbers.shape).numpy()
        risks = pd.DataFrame(self.risk_factor * scales, numbers.index, numbers.columns)
        return pd.concat([damaged, risks.add_suffix("_err")], axis=1)


@dataclass(frozen=True, kw_only=True)
class CellNoise(AddedNoise):
    """Hits each number with probability `share`."""

    share: float
    level: float
    """The mean scale, in standard deviations of the clean column."""
    spread: float = 0.0
    """A cell's scale is uniform within level · (1 ± spread)."""
    growth: float = 0.0
    """The scale is multiplied by 1 − growth at a column's least value, up to 1 + growth."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _require("share", self.share, 0, 1)
        _require("level", self.level, 0)
        _require("spread", self.spread, 0, 1)
        _require("growth", self.growth, 0, 1)

    def hits(self, rows: int, columns: int) -> np.ndarray:
        return _uniform(rows, columns) < self.share

    def scales(self, numbers: pd.DataFrame) -> np.ndarray:
        drawn = self.level * (1 + self.spread * (2 * _uniform(*numbers.shape) - 1))
        # Ranks give `growth` one meaning whatever a column's sign, offset or tail.
        rank = (numbers.rank().to_numpy() - 0.5) / len(numbers)
        grown = drawn * (1 + self.growth * (2 * rank - 1))
        return self.hits(*numbers.shape) * grown * numbers.std().to_numpy()


class RowNoise(CellNoise):
    """Hits each row with probability `share`, in all of its numbers."""

    def hits(self, rows: int, columns: int) -> np.ndarray:
        return _uniform(rows, 1) < self.share


@dataclass(frozen=True, kw_only=True)
class UnevenNoise(AddedNoise):
    """Hits rows whose numbers are all positive more often than others, as in the paper's Fig. 3."""

    scale: float
    """In the data's own units."""
    positive_share: float
    share: float

    def __post_init__(self) -> None:
        super().__post_init__()
        _require("scale", self.scale, 0)
        _require("positive_share", self.positive_share, 0, 1)
        _require("share", self.share, 0, 1)

    def scales(self, numbers: pd.DataFrame) -> np.ndarray:
        chance = np.where((numbers > 0).all(axis=1), self.positive_share, self.share)
        hit = _uniform(len(numbers), 1) < chance[:, None]
        return hit * np.full(numbers.shape, float(self.scale))


def _uniform(rows: int, columns: int) -> np.ndarray:
    return torch.rand(rows, columns, dtype=torch.float64).numpy()


def _require(option: str, value: object, low: float, high: float = math.inf) -> None:
    if not (isinstance(value, int | float) and math.isfinite(value) and low <= value <= high):
        span = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise InputError(f"corruption.{option} must be a number {span}, not {value!r}.")
