"""Series to denoise, and their results: every variable at every step for each id."""

import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd

from riskdiff.columns.codec import Readings, Sheet, Values
from riskdiff.errors import InputError
from riskdiff.series.grid import Clock, to_events

CELLS_AT_ONCE = 500_000


class SeriesSheet(Sheet):
    def __init__(self, ids: pd.Index, readings: Readings, clock: Clock) -> None:
        self.ids, self.rows, self.readings, self.clock = ids, len(ids), readings, clock
        self.names = [str(name) for name in readings]
        self.cells = len(readings) * clock.steps

    def estimates(
        self, centres: Values, deviations: Values, blunders: Values
    ) -> Iterator[pd.DataFrame]:
        size = CELLS_AT_ONCE // self.cells + 1
        for start in range(0, self.rows, size):
            part = slice(start, start + size)
            value, error = (self._grid(values, part) for values in (centres, deviations))
            events = to_events(self.ids[part], self.names, self.clock, value=value, value_err=error)
            if blunders:
                events["value_blunder"] = self._grid(blunders, part).swapaxes(1, 2).ravel()
            yield events.set_axis(events.index + start * self.cells)

    def copies(self, rows: np.ndarray, draws: np.ndarray, values: Values) -> pd.DataFrame:
        events = to_events(self.ids[rows], self.names, self.clock, value=self._grid(values))
        return events.assign(_draw=draws.repeat(self.cells))

    def _grid(self, values: Values, part: slice = slice(None)) -> np.ndarray:
        return np.stack([values[name][part] for name in self.names], axis=1)


def report_unused(events: pd.DataFrame, variables: list[str], clock: Clock) -> None:
    read, hours = events["value"].notna(), clock.hours
    known = events["variable"].isin(variables)
    inside = events["time"].between(0, hours, inclusive="left")
    if read.any() and not (read & known & inside).any():
        raise InputError(
            f"No reading can be used. The model knows {', '.join(variables)}, "
            f"from hour 0 up to hour {hours:g}."
        )
    if (unknown := read & ~known).any():
        names = ", ".join(events["variable"][unknown].unique()[:10])
        note = f"Left out {unknown.sum():,} readings of variables not in the model: {names}."
        warnings.warn(note, stacklevel=2)
    if outside := (read & known & ~inside).sum():
        note = f"Left out {outside:,} readings before hour 0, or at or after hour {hours:g}."
        warnings.warn(note, stacklevel=2)
