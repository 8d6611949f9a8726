"""Between `id, time, variable, value` and a model's cells."""

from dataclasses import asdict, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from torch import Tensor

from riskdiff.columns.codec import Coder, ColumnCodec, Readings, Values
from riskdiff.columns.measures import NumberCoder
from riskdiff.columns.scale import Scale
from riskdiff.columns.schema import Column, Name
from riskdiff.errors import DivergedError, InputError
from riskdiff.observation.batch import Batch, Layout
from riskdiff.series.events import read_events
from riskdiff.series.grid import Clock, to_events, to_grid
from riskdiff.series.sheet import SeriesSheet, report_unused

FARTHEST = 1e4
"""In standard deviations."""


class SeriesCodec(ColumnCodec):
    """A row is one series: its variables one after another, each at every step of the clock."""

    def __init__(self, scales: dict[str, Scale], clock: Clock) -> None:
        coders: list[Coder] = [
            NumberCoder(Column(name, "real"), "float64", scale) for name, scale in scales.items()
        ]
        super().__init__(coders, (clock.steps,))
        self.scales, self.clock = scales, clock

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SeriesCodec) and self.state() == other.state()

    @classmethod
    def fit(cls, events: pd.DataFrame, variables: list[str], clock: Clock) -> Self:
        """Learn from training readings inside the window. A variable with none is left out."""
        values, variable = events["value"].to_numpy(float), events["variable"]
        readings = ((name, values[variable == name]) for name in variables)
        return cls({name: Scale.of_signal(read) for name, read in readings if len(read)}, clock)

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
        return self.encode_values(self._readings(values, risks), len(values))

    def _readings(self, values: np.ndarray, risks: np.ndarray) -> Readings:
        for i, (name, scale) in enumerate(self.scales.items()):
            if (far := abs(scale.encode(values[:, i])) > FARTHEST).any():
                raise InputError(
                    f"The {name} reading {values[:, i][far][0]:g} is too far from the training "
                    f"readings, {scale.low:g} to {scale.high:g}. Correct it, or remove it."
                )
        return {
            name: (values[:, i], np.nan_to_num(risks[:, i])) for i, name in enumerate(self.scales)
        }

    def open(self, frame: pd.DataFrame) -> SeriesSheet:
        events = read_events(frame)
        report_unused(events, self.names, self.clock)
        readings = self._readings(*to_grid(events, self.names, self.clock))
        return SeriesSheet(pd.Index(events["id"].drop_duplicates()), readings, self.clock)

    def write(self, values: Values, first: int = 0) -> pd.DataFrame:
        """Return every variable at every step."""
        grid = np.stack([values[name] for name in self.names], axis=1)
        return to_events(first + np.arange(len(grid)), self.names, self.clock, value=grid)

    def flatten(self, frame: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(self.encode(frame).x.numpy())

    def attribute(self, name: Name) -> Name:
        raise InputError("`given` is for tables. To complete a series from readings, use denoise.")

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
