"""Between `id, time, variable, value` and a model's cells."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from scipy.stats import skew
from torch import Tensor

from riskdiff.batch import Batch, Layout
from riskdiff.clinical.grid import Clock, to_events, to_grid
from riskdiff.errors import DivergedError


@dataclass(frozen=True)
class Variable:
    """One signal's scale, range and precision."""

    name: str
    center: float
    spread: float
    knee: float | None
    """If set, the signal is modelled as asinh(value / knee): a logarithm that allows zero."""
    low: float
    high: float
    decimals: int

    @classmethod
    def fit(cls, name: str, values: np.ndarray) -> Self:
        knee = _knee(values)
        warped = values if knee is None else np.arcsinh(values / knee)
        low, high = float(values.min()), float(values.max())
        spread = float(warped.std()) if low < high else 1.0
        return cls(name, float(warped.mean()), spread, knee, low, high, _decimals(values))

    def encode(self, value: np.ndarray, risk: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.knee is not None:
            value, risk = np.arcsinh(value / self.knee), risk / np.hypot(value, self.knee)
        return (value - self.center) / self.spread, risk / self.spread

    def in_units(self, x: np.ndarray) -> np.ndarray:
        warped = x * self.spread + self.center
        if self.knee is not None:
            with np.errstate(over="ignore"):
                warped = np.sinh(warped) * self.knee
        return warped.clip(self.low, self.high)

    def rounded(self, value: np.ndarray) -> np.ndarray:
        # Adding zero turns -0.0 into 0.0.
        return value.round(self.decimals).clip(self.low, self.high) + 0.0


def _knee(values: np.ndarray) -> float | None:
    """Choose a log scale for values that are never negative, if it halves a skewness above 1."""
    if values.min() < 0 or len(np.unique(values)) < 10 or (skewness := skew(values)) <= 1:
        return None
    knee = float(np.quantile(values[values > 0], 0.01) / 2)
    return knee if abs(skew(np.arcsinh(values / knee))) < skewness / 2 else None


def _decimals(values: np.ndarray) -> int:
    """Return the fewest decimals that write 99% of the values, to single precision."""
    for decimals in range(30):
        if np.isclose(values, values.round(decimals), rtol=1e-7, atol=0).mean() >= 0.99:
            break
    return decimals


@dataclass(frozen=True)
class SeriesCodec:
    """A row is one series: its variables one after another, each at every step of the clock."""

    variables: tuple[Variable, ...]
    clock: Clock

    @classmethod
    def fit(cls, events: pd.DataFrame, variables: list[str], clock: Clock) -> Self:
        """Learn from training readings inside the window. Each variable needs at least one."""
        values = events.groupby("variable", observed=True)["value"]
        fitted = (Variable.fit(name, values.get_group(name).to_numpy(float)) for name in variables)
        return cls(tuple(fitted), clock)

    @property
    def names(self) -> list[str]:
        return [variable.name for variable in self.variables]

    @property
    def layout(self) -> Layout:
        return Layout((len(self.variables), self.clock.steps))

    def encode(self, frame: pd.DataFrame) -> Batch:
        """Return a row for each id, in order of first appearance. An unread step is a gap."""
        return self.encode_grid(*to_grid(frame, self.names, self.clock))

    def encode_grid(self, values: np.ndarray, risks: np.ndarray) -> Batch:
        x, risk = np.empty((2, *values.shape), np.float32)
        for i, variable in enumerate(self.variables):
            x[:, i], risk[:, i] = variable.encode(values[:, i], risks[:, i])
        gaps = np.isnan(values)
        x[gaps], risk[gaps] = 0, np.inf
        return Batch(torch.from_numpy(x).flatten(1), torch.from_numpy(risk).flatten(1))

    def decode(self, x: Tensor, first_id: int = 0) -> pd.DataFrame:
        """Return every variable at every step, for series numbered from `first_id`."""
        ids = np.arange(first_id, first_id + len(x))
        return to_events(ids, self.names, self.clock, value=self.rounded(self.in_units(x)))

    def in_units(self, x: Tensor) -> np.ndarray:
        """Return (series, variables, steps) in the data's units and ranges, unrounded."""
        if x.isnan().any():
            raise DivergedError("The model gave values that are not numbers. Train it again.")
        grid = x.detach().cpu().double().unflatten(1, self.layout.shape).numpy()
        return np.stack([v.in_units(grid[:, i]) for i, v in enumerate(self.variables)], axis=1)

    def rounded(self, grid: np.ndarray) -> np.ndarray:
        return np.stack([v.rounded(grid[:, i]) for i, v in enumerate(self.variables)], axis=1)

    def state(self) -> dict[str, Any]:
        return {"variables": [asdict(v) for v in self.variables], "clock": asdict(self.clock)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(tuple(Variable(**v) for v in state["variables"]), Clock(**state["clock"]))
