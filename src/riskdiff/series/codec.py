"""Between `id, time, variable, value` and a model's cells."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from scipy.stats import skew
from torch import Tensor

from riskdiff.columns.scale import Scale
from riskdiff.errors import DivergedError, InputError
from riskdiff.observation.batch import Batch, Layout
from riskdiff.series.grid import Clock, to_events, to_grid

FARTHEST = 1e4
"""In standard deviations."""
MAX_DECIMALS = 30


@dataclass(frozen=True)
class SeriesCodec:
    """A row is one series: its variables one after another, each at every step of the clock."""

    scales: dict[str, Scale]
    clock: Clock

    @classmethod
    def fit(cls, events: pd.DataFrame, variables: list[str], clock: Clock) -> Self:
        """Learn from training readings inside the window. A variable with none is left out."""
        values, variable = events["value"].to_numpy(float), events["variable"]
        readings = ((name, values[variable == name]) for name in variables)
        return cls({name: _fit_scale(read) for name, read in readings if len(read)}, clock)

    @property
    def names(self) -> list[str]:
        return list(self.scales)

    @property
    def layout(self) -> Layout:
        return Layout((len(self.scales), self.clock.steps))

    def encode(self, frame: pd.DataFrame) -> Batch:
        """Return a row for each id, in order of first appearance. An unread step is a gap."""
        return self.encode_grid(*to_grid(frame, self.names, self.clock))

    def encode_grid(self, values: np.ndarray, risks: np.ndarray) -> Batch:
        x, risk = (np.empty(values.shape, np.float32) for _ in range(2))
        for i, (name, scale) in enumerate(self.scales.items()):
            encoded = scale.encode(values[:, i])
            if (far := abs(encoded) > FARTHEST).any():
                raise InputError(
                    f"The {name} reading {values[:, i][far][0]:g} is too far from the training "
                    f"readings, {scale.low:g} to {scale.high:g}. Correct it, or remove it."
                )
            x[:, i] = encoded
            risk[:, i] = scale.encode_risk(values[:, i], risks[:, i])
        gaps = np.isnan(values)
        x[gaps], risk[gaps] = 0, np.inf
        return Batch(torch.from_numpy(x).flatten(1), torch.from_numpy(risk).flatten(1))

    def decode(self, x: Tensor, first_id: int = 0) -> pd.DataFrame:
        """Return every variable at every step, for series numbered from `first_id`."""
        ids = np.arange(first_id, first_id + len(x))
        return to_events(ids, self.names, self.clock, value=self.in_units(x))

    def in_units(self, x: Tensor, rounded: bool = True) -> np.ndarray:
        """Return (series, variables, steps), in each variable's units and range."""
        if x.isnan().any():
            raise DivergedError("The model gave values that are not numbers. Train it again.")
        grid = x.detach().cpu().double().unflatten(1, self.layout.shape).numpy()
        scales = (s if rounded else replace(s, decimals=None) for s in self.scales.values())
        return np.stack([scale.decode(grid[:, i]) for i, scale in enumerate(scales)], axis=1)

    def state(self) -> dict[str, Any]:
        variables = [[name, asdict(scale)] for name, scale in self.scales.items()]
        return {"variables": variables, "clock": asdict(self.clock)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        scales = {name: Scale(**scale) for name, scale in state["variables"]}
        return cls(scales, Clock(**state["clock"]))


def _fit_scale(values: np.ndarray) -> Scale:
    pivot = _pivot(values)
    warped = values if pivot is None else np.arcsinh(values / pivot)
    decimals = _decimals(values)
    low, high = np.round([values.min(), values.max()], decimals).tolist()
    spread = float(warped.std()) if np.ptp(values) else 1.0
    return Scale(float(warped.mean()), spread, pivot, low, high, decimals)


def _decimals(values: np.ndarray) -> int:
    """Return the precision of 99% of the readings, or more if the variation is in the rest."""
    for decimals in range(MAX_DECIMALS):
        lost = values - values.round(decimals)
        fits = abs(lost) <= 1e-7 * abs(values)  # single-precision noise does not count
        if fits.all() or (fits.mean() >= 0.99 and lost.std() < 0.1 * values.std()):
            break
    return decimals


def _pivot(values: np.ndarray) -> float | None:
    """Choose a log scale for values that are never negative, if it halves a skewness above 1."""
    if values.min() < 0 or len(np.unique(values)) < 10 or (skewness := skew(values)) <= 1:
        return None
    pivot = float(np.quantile(values[values > 0], 0.01) / 2)
    return pivot if abs(skew(np.arcsinh(values / pivot))) < skewness / 2 else None
