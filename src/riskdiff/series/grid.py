"""The regular grid that irregular readings are put on."""

import math
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from riskdiff.errors import InputError
from riskdiff.series.simultaneous import combined

MAX_STEPS = 500
MAX_CELLS = 50_000
"""Variables times steps, in one series."""
MAX_GRID = 100_000_000
"""Cells in all the series together."""


@dataclass(frozen=True)
class Clock:
    """A window from `start` on, cut into steps. All is in one `unit`, by default the hour."""

    hours: float
    """The window's span."""
    step: float = 1
    start: float = 0
    unit: str = "hour"

    def __post_init__(self) -> None:
        for name, value in (("hours", self.hours), ("step", self.step)):
            if not isinstance(value, int | float) or not 0 < value < math.inf:
                raise InputError(f"data.{name} must be a positive number, not {value!r}.")
        if not math.isclose(self.steps * self.step, self.hours):
            raise InputError(
                f"A window of {self.hours:g} is not a whole number of steps of {self.step:g}. "
                "Change data.hours or data.step, or give data.length."
            )
        if self.steps > MAX_STEPS:
            raise InputError(
                f"A window of {self.hours:g} makes {self.steps:,} steps of {self.step:g}, and the "
                f"limit is {MAX_STEPS}. Raise data.step, or lower data.length or data.hours."
            )

    def __str__(self) -> str:
        return f"{self.steps} steps of {self.step:g}, from {' up to '.join(self.ends)}"

    @property
    def ends(self) -> list[str]:
        return [f"{self.unit} {time:g}" for time in (self.start, self.start + self.hours)]

    @property
    def steps(self) -> int:
        return round(self.hours / self.step)

    @property
    def times(self) -> np.ndarray:
        """The start of each step; integers if they are all whole."""
        times = (self.start + np.arange(self.steps) * self.step).round(9)
        return times if self.step % 1 or self.start % 1 else times.astype(int)

    def holds(self, time: np.ndarray) -> np.ndarray:
        return (time >= self.start) & (time < self.start + self.hours)

    def step_of(self, time: np.ndarray) -> np.ndarray:
        """Return the step that each time in the window falls in."""
        # Without the nudge, 0.3 / 0.1 would fall in step 2.
        return np.minimum((time - self.start) / self.step + 1e-7, self.steps - 1).astype(int)

    def steps_at(self, text: str) -> np.ndarray:
        """Mark the step of a time, or the steps of "first:last". An empty end is open."""
        parts, last = text.split(":"), self.start + self.hours - self.step
        try:
            low, high = parts * (2 // len(parts))
            ends = np.array([float(low or self.start), float(high or last)])
        except ValueError:
            ends = np.full(2, np.nan)
        if not (text and self.holds(ends).all() and ends[0] <= ends[1]):
            raise InputError(
                f"After @ comes a time or a range such as 0:6, not {text!r}. The grid has {self}."
            )
        (first, final), steps = self.step_of(ends), np.arange(self.steps)
        return (first <= steps) & (steps <= final)


def check_size(series: int, variables: int, clock: Clock, most: int = MAX_CELLS) -> None:
    cells = variables * clock.steps
    if cells > most:
        raise InputError(
            f"{variables:,} variables at {clock.steps} steps make {cells:,} cells a series, and "
            f"the limit is {most:,}. Choose fewer with data.variables, or raise data.step."
        )
    if series * cells > MAX_GRID:
        raise InputError(
            f"{series:,} series of {cells:,} cells pass the limit of {MAX_GRID:,} cells in all. "
            "Use fewer series, choose fewer variables with data.variables, or raise data.step."
        )


def when(events: pd.DataFrame) -> np.ndarray:
    """Return what orders the readings in a step. Times that are whole months cannot."""
    if "date" in events:
        return (events["date"] - events["start"]).dt.total_seconds().to_numpy()
    return events["time"].to_numpy(float)


def count_replaced(readings: pd.DataFrame, clock: Clock) -> int:
    """Count the readings in the window that a later one in their step takes the place of."""
    step, moment = clock.step_of(readings["time"].to_numpy(float)), when(readings)
    cells = readings[["id", "variable"]].assign(step=step, moment=moment)
    latest = cells.groupby(["id", "variable", "step"], observed=True)["moment"].transform("max")
    return int((cells["moment"] < latest).sum())


def to_grid(
    events: pd.DataFrame, variables: Sequence[Hashable], clock: Clock
) -> tuple[np.ndarray, np.ndarray]:
    """Return values and risks, each (series, variables, steps) and NaN where nothing was read."""
    values, risks, *_ = to_grids(events, variables, clock)
    return values, risks


def to_grids(
    events: pd.DataFrame, variables: Sequence[Hashable], clock: Clock, levels: Collection = ()
) -> list[np.ndarray]:
    """Return `to_grid`'s grids, and those of `up`, `down` and `side` if the events have them.

    Series come in order of first appearance. A step takes its last reading. Readings made at the
    same time are combined, unless they are `levels`, of which the last in the file counts.
    """
    series, ids = pd.factorize(events["id"])
    check_size(len(ids), len(variables), clock)
    variable = pd.Index(variables).get_indexer(events["variable"])
    time, value = events["time"].to_numpy(float), events["value"].to_numpy(float)
    risk = events["value_err"].to_numpy(float) if "value_err" in events else np.zeros(len(events))
    rows = np.flatnonzero((variable >= 0) & clock.holds(time) & ~np.isnan(value))

    shape = (len(ids), len(variables), clock.steps)
    cell = np.ravel_multi_index((series[rows], variable[rows], clock.step_of(time[rows])), shape)
    latest, moment = np.full(math.prod(shape), -np.inf), when(events)[rows]
    np.maximum.at(latest, cell, moment)
    last = moment == latest[cell]
    rows, cell = rows[last], cell[last]

    fields = [value, risk]
    if "side" in events:
        fields += list(events[["up", "down", "side"]].to_numpy(float).T)
    grids = np.zeros((len(fields), len(latest)))
    grids[:2] = np.nan
    grids[:, cell] = [field[rows] for field in fields]
    is_level = np.isin(variable[rows], pd.Index(variables).get_indexer(list(levels)))
    if (together := (np.bincount(cell)[cell] > 1) & ~is_level).any():
        cells, group = np.unique(cell[together], return_inverse=True)
        grids[:, cells] = combined(group, *(field[rows[together]] for field in fields))
    return [grid.reshape(shape) for grid in grids]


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
