"""Ways to damage a clean table, in its own units. They draw from torch's global stream."""

import logging
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd
import torch

from riskdiff.errors import InputError
from riskdiff.observation.batch import Batch
from riskdiff.observation.kinds import Correlated, Lopsided
from riskdiff.observation.noise import Gaussian, Noise

log = logging.getLogger(__name__)


class Corruption(ABC):
    """Damages a benchmark's training rows and, in a call of its own, its validation rows."""

    @property
    def options(self) -> dict[str, Any]:
        """The options that a user would give `fit` for such a table, such as `blunders`."""
        return {}

    def options_for(self, damaged: pd.DataFrame) -> dict[str, Any]:
        """The same, for a corruption whose options depend on the table that it made."""
        return self.options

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
        require("share", self.share, 0, 1)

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
    errors: str = "stated"
    """With "learn", the model is told that the stated risks may be off by a factor."""
    matched: bool = False
    """Whether the scales are divided by the family's `strength`, so that families compare."""

    @property
    def options(self) -> dict[str, Any]:
        return {"errors": self.errors, "noise": self.noise}

    def __post_init__(self) -> None:
        require("risk_factor", self.risk_factor, 0)
        if not isinstance(self.matched, bool):
            raise InputError(f"corruption.matched must be true or false, not {self.matched!r}.")

    @abstractmethod
    def scales(self, numbers: pd.DataFrame) -> np.ndarray:
        """Return the true scale of each cell's noise, 0 where it gets none."""

    def __call__(self, clean: pd.DataFrame) -> pd.DataFrame:
        numbers = clean.select_dtypes("number").astype(float)
        if numbers.empty:
            log.warning("The table has no numbers to add noise to, so it stays clean.")
            return clean.copy()
        scales = pd.DataFrame(self.scales(numbers), numbers.index, numbers.columns)
        if self.matched:
            scales /= strength(self.noise)
        noise, stated = self.draw(self.risk_factor * scales)
        damaged = clean.copy()
        damaged[numbers.columns] = numbers + scales * noise
        return pd.concat([damaged, stated], axis=1)

    def draw(self, risks: pd.DataFrame) -> tuple[np.ndarray, pd.DataFrame]:
        """Return noise at unit scale, and the columns that state it."""
        return self.noise.sample(risks.shape).numpy(), risks.add_suffix("_err")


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
        require("share", self.share, 0, 1)
        require("level", self.level, 0)
        require("spread", self.spread, 0, 1)
        require("growth", self.growth, 0, 1)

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
        require("scale", self.scale, 0)
        require("positive_share", self.positive_share, 0, 1)
        require("share", self.share, 0, 1)

    def scales(self, numbers: pd.DataFrame) -> np.ndarray:
        chance = np.where((numbers > 0).all(axis=1), self.positive_share, self.share)
        hit = _uniform(len(numbers), 1) < chance[:, None]
        return hit * np.full(numbers.shape, float(self.scale))


@dataclass(frozen=True, kw_only=True)
class LopsidedNoise(CellNoise):
    """Truth minus value is `ratio` times as wide above zero as below."""

    ratio: float

    def __post_init__(self) -> None:
        super().__post_init__()
        require("ratio", self.ratio, 0.02, 50)

    def draw(self, risks: pd.DataFrame) -> tuple[np.ndarray, pd.DataFrame]:
        up, down = 2 * self.ratio / (1 + self.ratio), -2 / (1 + self.ratio)
        zero = torch.zeros(risks.shape, dtype=torch.float64)
        _, seen = Lopsided(zero, zero + up, zero - down).simulate(
            Batch.exact(zero), zero, self.noise
        )
        stated = (up * risks).add_suffix("_err1").join((down * risks).add_suffix("_err2"))
        return seen.value.numpy(), stated


@dataclass(frozen=True, kw_only=True)
class CorrelatedNoise(CellNoise):
    """The errors of the first two numbers are correlated, those of the next two, and so on."""

    correlation: float

    def __post_init__(self) -> None:
        super().__post_init__()
        require("correlation", self.correlation, -1, 1)
        if not isinstance(self.noise, Gaussian):
            raise InputError("Correlated errors are Gaussian. Drop the `noise` option.")

    def draw(self, risks: pd.DataFrame) -> tuple[np.ndarray, pd.DataFrame]:
        stated, root, rho = risks.add_suffix("_err"), torch.eye(risks.shape[1]), self.correlation
        for i in range(1, risks.shape[1], 2):
            root[i, i - 1], root[i, i] = rho, math.sqrt(1 - rho**2)
            stated[f"{risks.columns[i - 1]}_{risks.columns[i]}_corr"] = float(rho)
        zero = torch.zeros(risks.shape)
        kind = Correlated(root.expand(len(risks), -1, -1))
        return kind.simulate(Batch(zero, zero + 1), zero, self.noise)[0].x.numpy(), stated


@dataclass(frozen=True, kw_only=True)
class Repeats(CellNoise):
    """Measures each row from one to `most` times, and states no error."""

    most: int

    def __post_init__(self) -> None:
        super().__post_init__()
        require("most", self.most, 2, 100)

    @property
    def options(self) -> dict[str, Any]:
        return {"repeats": "_object"}

    def __call__(self, clean: pd.DataFrame) -> pd.DataFrame:
        objects = np.arange(len(clean)).repeat(1 + torch.randint(int(self.most), (len(clean),)))
        measured = super().__call__(clean.iloc[objects].reset_index(drop=True))
        return measured[clean.columns].assign(_object=objects)


@dataclass(frozen=True, kw_only=True)
class Threshold(CellNoise):
    """Drops the rows whose first number is measured in the lowest `lost` of its column."""

    lost: float

    def __post_init__(self) -> None:
        super().__post_init__()
        require("lost", self.lost, 0, 0.95)

    def options_for(self, damaged: pd.DataFrame) -> dict[str, Any]:
        least = damaged.select_dtypes("number").iloc[:, :1].min()
        return self.options | {"cut": {name: (value, None) for name, value in least.items()}}

    def __call__(self, clean: pd.DataFrame) -> pd.DataFrame:
        damaged = super().__call__(clean)
        first = damaged.select_dtypes("number").iloc[:, :1]
        return damaged[(first >= first.quantile(self.lost)).all(axis=1)]


@dataclass(frozen=True)
class DetectionLimits(Corruption):
    """Gives each number a limit, anywhere in its column's lowest 2·`share`.

    So about `share` of the numbers lie under theirs, and show only that.
    """

    share: float
    noise: Noise | None = None

    def __post_init__(self) -> None:
        require("share", self.share, 0, 0.5)

    def __call__(self, clean: pd.DataFrame) -> pd.DataFrame:
        damaged = clean.copy()
        for name, values in clean.select_dtypes("number").items():
            ranks = 2 * self.share * _uniform(len(clean), 1)[:, 0]
            limit = np.quantile(values, ranks, method="lower")
            # A flag's limit includes its end.
            damaged[name], damaged[f"{name}_lim"] = values.clip(lower=limit), 1 * (values <= limit)
        return damaged


@dataclass(frozen=True)
class Blunders(Corruption):
    """Gives `share` of the numbers another row's value or a slipped decimal point, unmarked."""

    share: float
    noise: Noise | None = None

    def __post_init__(self) -> None:
        require("share", self.share, 0, 0.2)

    @property
    def options(self) -> dict[str, Any]:
        return {"blunders": True}

    def __call__(self, clean: pd.DataFrame) -> pd.DataFrame:
        damaged = clean.copy()
        for name, values in clean.select_dtypes("number").items():
            chance, others = _uniform(len(clean), 1)[:, 0], torch.randperm(len(clean)).numpy()
            wrong = np.where(chance < self.share / 2, values.iloc[others], 10 * values)
            damaged[name] = values.mask(chance < self.share, wrong)
        return damaged


@dataclass(frozen=True)
class Selection(Corruption):
    """Keeps a row more often the greater its first number is, and weights it to make up."""

    least: float
    """The chance that the row with the least value is kept. For the greatest it is 1."""
    noise: Noise | None = None

    def __post_init__(self) -> None:
        require("least", self.least, 0.001, 1)

    @property
    def options(self) -> dict[str, Any]:
        return {"weight": "_weight"}

    def __call__(self, clean: pd.DataFrame) -> pd.DataFrame:
        numbers = clean.select_dtypes("number")
        rank = 1 if numbers.empty else numbers.iloc[:, 0].rank(pct=True)
        chance = self.least + (1 - self.least) * rank**2
        return clean.assign(_weight=1 / chance)[_uniform(len(clean), 1)[:, 0] < chance]


def strength(noise: Noise) -> float:
    """A family's standard deviation or, if it has none, its median size over a Gaussian's."""
    if math.isfinite(deviation := noise.deviation()):
        return round(deviation, 5)
    sizes = torch.logspace(-2, 3, 5000)
    return float(np.interp(0.75, noise.cdf(sizes), sizes)) / NormalDist().inv_cdf(0.75)


def _uniform(rows: int, columns: int) -> np.ndarray:
    return torch.rand(rows, columns, dtype=torch.float64).numpy()


def require(option: str, value: object, low: float, high: float = math.inf) -> None:
    if not (isinstance(value, int | float) and math.isfinite(value) and low <= value <= high):
        span = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise InputError(f"corruption.{option} must be a number {span}, not {value!r}.")
