"""Series to denoise, and their results: every variable at every step for each id."""

import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from riskdiff.columns.categories import CategoryCoder
from riskdiff.columns.cells import label
from riskdiff.columns.column_codec import NO_MORE, More, Readings, Sheet, Values
from riskdiff.columns.schema import Name
from riskdiff.errors import InputError
from riskdiff.series.grid import Clock, count_replaced
from riskdiff.series.output import Columns, column, write_records

if TYPE_CHECKING:
    from riskdiff.series.series_codec import RecordCodec

CELLS_AT_ONCE = 500_000
MOST_OUTCOMES = 8
"""An attribute of no more values gets the probability of each. That of 0 or 1 is its mean."""


class SeriesSheet(Sheet):
    def __init__(self, codec: "RecordCodec", events: pd.DataFrame, readings: Readings) -> None:
        series = events.drop_duplicates("id").filter(["id", "start"])
        self.dates = _visit_dates(events, codec.clock) if codec.form.monthly else None
        self.codec, self.series, self.rows, self.readings = codec, series, len(series), readings
        self.levels: dict[Name, list] = {}
        for name in codec.attributes:
            coder = codec.coders[name]
            levels = coder.levels if isinstance(coder, CategoryCoder) else coder.grid
            if (
                levels
                and 1 < len(levels) <= MOST_OUTCOMES
                and (levels != [0, 1] or isinstance(coder, CategoryCoder))
            ):
                self.levels[name] = levels
        self.chances = {n: np.zeros((self.rows, len(levels))) for n, levels in self.levels.items()}
        self.fractions = {n for n, (v, r) in readings.items() if (v % 1 > 0).any() or r.any()}

    def estimates(
        self, centres: Values, deviations: Values, blunders: Values, more: More = NO_MORE
    ) -> Iterator[pd.DataFrame]:
        size, written = CELLS_AT_ONCE // self.codec.layout.cells + 1, 0
        for start in range(0, self.rows, size):
            part, columns = slice(start, start + size), Columns()
            for name, coder in self.codec.coders.items():
                columns[name] = {"": column(coder, centres[name][part], fractions=True)}
                for suffix, values in (("_err", deviations), ("_blunder", blunders)):
                    if name in values:
                        columns[name][suffix] = pd.Series(values[name][part].ravel())
                for suffix, found in more.get(name, {}).items():
                    columns[name][suffix] = pd.Series(found[part].ravel())
                for level, chance in zip(
                    self.levels.get(name, ()), self._chances(name)[part].T, strict=True
                ):
                    columns[name][f"_p_{label(level)}"] = pd.Series(chance.round(4))
            frame = write_records(self.codec, self.series[part], columns, self._dates(part))
            yield frame.set_axis(frame.index + written)
            written += len(frame)

    def copies(self, rows: np.ndarray, draws: np.ndarray, values: Values) -> pd.DataFrame:
        columns = {
            name: {"": column(coder, values[name], name in self.fractions)}
            for name, coder in self.codec.coders.items()
        }
        series = self.series.iloc[rows].assign(_draw=draws)
        return write_records(self.codec, series, columns, self._dates(rows))

    def _dates(self, rows: np.ndarray | slice) -> np.ndarray | None:
        return None if self.dates is None else self.dates[rows]

    def _chances(self, name: Name) -> np.ndarray:
        return self.chances.get(name, np.empty((self.rows, 0)))


def _visit_dates(events: pd.DataFrame, clock: Clock) -> np.ndarray:
    """Return the date of the last visit in each step, (series, steps), or NaT."""
    series, ids = pd.factorize(events["id"])
    visits = events.assign(series=series)[clock.holds(events["time"].to_numpy())]
    last = visits.groupby(["series", clock.step_of(visits["time"].to_numpy())])["date"].max()
    dates = np.full((len(ids), clock.steps), "NaT", "datetime64[us]")
    dates[last.index.get_level_values(0), last.index.get_level_values(1)] = last
    return dates


def report_unused(events: pd.DataFrame, variables: list[Name], clock: Clock) -> None:
    read, known = events["value"].notna(), events["variable"].isin(variables)
    inside, start, end = clock.holds(events["time"].to_numpy(float)), *clock.ends
    if read.any() and not (read & known & inside).any():
        raise InputError(
            f"No reading can be used. The model knows {', '.join(map(str, variables))}, "
            f"from {start} up to {end}."
        )
    if (unknown := read & ~known).any():
        names = ", ".join(events["variable"][unknown].unique()[:10])
        note = f"Left out {unknown.sum():,} readings of variables not in the model: {names}."
        warnings.warn(note, stacklevel=2)
    if outside := (read & known & ~inside).sum():
        note = f"Left out {outside:,} readings before {start}, or at or after {end}."
        warnings.warn(note, stacklevel=2)
    if replaced := count_replaced(events[read & known & inside], clock):
        note = f"Left out {replaced:,} readings that share a step with a later one."
        warnings.warn(f"{note} The model's grid has {clock}.", stacklevel=2)
