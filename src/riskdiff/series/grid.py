"""The regular grid that irregular readings are put on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from riskdiff.errors import InputError

MAX_STEPS = 500
MAX_CELLS = 2_400
"""Variables times steps, in one series."""
MAX_GRID = 100_000_000
"""Cells in all the series together."""


@dataclass(frozen=True)
class Clock:
    """The window [0, hours), cut into steps of `step` hours."""

    hours: float
    step: float = 1

    def __post_init__(self) -> None:
        for name, value in (("hours", self.hours), ("step", self.step)):
            if not isinstance(value, int | float) or not 0 < value < math.inf:
                raise InputError(f"data.{name} must be a positive number of hours, not {value!r}.")
        if not math.isclose(self.steps * self.step, self.hours):
            raise InputError(
                f"{self.hours:g} hours is not a whole number of steps of {self.step:g}. "
                "Change data.hours or data.step."
            )
        if self.steps > MAX_STEPS:
            raise InputError(
                f"{self.hours:g} hours make {self.steps:,} steps, and the limit is {MAX_STEPS}. "
                "Raise data.step or lower data.hours."
            )

    @property
    def steps(self) -> int:
        return round(self.hours / self.step)

    @property
    def times(self) -> np.ndarray:
        """The start of each step; integers if steps are whole hours."""
        step = int(self.step) if self.step == int(self.step) else self.step
        return (np.arange(self.steps) * step).round(9)

    def step_of(self, time: np.ndarray) -> np.ndarray:
        """Return the step that each time in the window falls in."""
        # Without the nudge, 0.3 / 0.1 would fall in step 2.
        return np.minimum(time / self.step + 1e-9, self.steps - 1).astype(int)


def check_size(series: int, variables: int, clock: Clock) -> None:
    cells = variables * clock.steps
    if cells > MAX_CELLS:
        raise InputError(
            f"{variables:,} variables at {clock.steps} steps make {cells:,} cells a series, and "
            f"the limit is {MAX_CELLS:,}. Choose fewer with data.variables, or raise data.step."
        )
    if series * cells > MAX_GRID:
        raise InputError(
            f"{series:,} series of {cells:,} cells pass the limit of {MAX_GRID:,} cells in all. "
            "Use fewer series, choose fewer variables with data.variables, or raise data.step."
        )


def to_grid(
    events: pd.DataFrame, variables: Sequence[str], clock: Clock
) -> tuple[np.ndarray, np.ndarray]:
    """Return values and risks, each (series, variables, steps) and NaN where nothing was read.

    Series come in order of first appearance. A step takes its last reading, and readings made at
    the same time are averaged.
    """
    series, ids = pd.factorize(events["id"])
    check_size(len(ids), len(variables), clock)
    variable = pd.Index(variables).get_indexer(events["variable"])
    time, value = events["time"].to_numpy(float), events["value"].to_numpy(float)
    risk = events["value_err"].to_numpy(float) if "value_err" in events else np.zeros(len(events))
    rows = np.flatnonzero((variable >= 0) & (time >= 0) & (time < clock.hours) & ~np.isnan(value))

    shape = (len(ids), len(variables), clock.steps)
    cell = np.ravel_multi_index((series[rows], variable[rows], clock.step_of(time[rows])), shape)
    latest = np.zeros(math.prod(shape))
    np.maximum.at(latest, cell, time[rows])
    last = time[rows] == latest[cell]
    rows, cell = rows[last], cell[last]

    count = np.bincount(cell, minlength=len(latest)).astype(float)
    count[count == 0] = np.nan
    means = np.bincount(cell, value[rows], len(count)) / count
    risks = np.sqrt(np.bincount(cell, risk[rows] ** 2, len(count))) / count
    return means.reshape(shape), risks.reshape(shape)


def to_events(
    ids: np.ndarray | pd.Index, variables: Sequence[str], clock: Clock, **grids: np.ndarray
) -> pd.DataFrame:
    """List every cell by id, time and variable. Each grid becomes a column of its name."""
    series, step, variable = np.indices((len(ids), clock.steps, len(variables))).reshape(3, -1)
    cells = {
        "id": ids[series],
        "time": clock.times[step],
        "variable": pd.Index(variables)[variable],
    }
    return pd.DataFrame(cells | {name: grid.swapaxes(1, 2).ravel() for name, grid in grids.items()})
