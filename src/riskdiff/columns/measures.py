"""Coders for the columns that are measured: numbers and dates."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from riskdiff.columns import cells, cuts, dates
from riskdiff.columns.angles import Circle
from riskdiff.columns.scale import (
    ENOUGH_EXACT,
    MAX_DECIMALS,
    SHOW_A_SIGN,
    Scale,
    count_decimals,
    rounded,
    trusted,
)
from riskdiff.columns.schema import Column
from riskdiff.errors import InputError

MAX_GRID = 12
ZERO_SHARE = 0.03
STRAYS = 0.1
"""So small a share of values, which do not recur, does not set a column's precision."""
RECURS = 3
UNIT_DAYS = {"Y": 365.2425, "M": 365.2425 / 12, "D": 1, "h": 1 / 24, "m": 1 / 1440, "s": 1 / 86400}
UNIT_DAYS |= {"ms": 1e-3 / 86400, "us": 1e-6 / 86400}


@dataclass(frozen=True)
class NumberCoder:
    """One cell for the value and, in a column with many exact zeros, one that flags them."""

    column: Column
    dtype: str
    scale: Scale
    grid: list[float] | None = None
    """The only values there are, in a column that repeats a few."""
    least_nonzero: float | None = None
    """The smallest magnitude besides zero, in a column with a flag."""
    only_zeros_exact: bool = False
    atoms: list[float] | None = None
    """Values that many rows have exactly, in a column that has others too."""
    edges: list[float] | None = None
    """Bins for those others, encoded."""
    shortest: bool = False
    """Whether a value gets the fewest decimals that give its cell. Earlier releases' did not."""
    window: cuts.Window | None = None
    """What passes the column's cut."""
    circle: Circle | None = None
    """Of an angle, whose values are places on a line until they are written."""
    count: int = 0
    """The values that it was learnt from, if that is known."""

    @classmethod
    def fit(cls, column: Column, series: pd.Series, risks: np.ndarray) -> Self:
        values, risks = _observed(column, cells.numbers(series, column.missing), risks)
        sure, exact = trusted(values, risks), values[risks == 0]
        dtype = "int64" if column.kind == "integer" else "float64"
        if cells.holds_numbers(series) and (column.kind == "integer" or series.dtype.kind == "f"):
            dtype = str(series.dtype)
        # Whole values in a column that is stated to be real are not rounded.
        tolerance = 1e-7 if dtype.lower() == "float32" else 1e-15
        decimals = _without_strays(sure, count_decimals(sure, tolerance) or None, tolerance)
        decimals = 0 if column.kind == "integer" else decimals
        if column.period:
            circle = Circle.fit(column.period, values, risks, decimals)
            scale = Scale.fit(line := circle.unrolled(values), risks, decimals).opened(line, risks)
            return cls(column, dtype, scale, shortest=True, circle=circle)
        pivot = float(np.quantile(values[values > 0], 0.01) / 2) if column.log_scale else None
        pivot = pivot or (cuts.log_pivot(column.cut, values, risks) if column.cut else None)
        scale = Scale.fit(values, risks, decimals, pivot, column.law).opened(values, risks)
        scale = cuts.widened(scale, column.cut) if column.cut else scale
        scale = scale.within(column.min, column.max).within(*held_by(dtype))
        coder = cls(column, dtype, scale, shortest=True, count=len(values))
        if column.cut:
            return replace(coder, window=cuts.Window.fit(column.cut, scale, values, risks))

        distinct, counts = np.unique(values, return_counts=True)
        few = len(distinct) <= MAX_GRID and counts.mean() >= 10
        if not risks.any() and (few or len(distinct) == 1):
            return replace(coder, grid=np.unique(scale.round(distinct)).tolist())

        only_zeros_exact = bool(np.count_nonzero(exact) < ENOUGH_EXACT and risks.any())
        zeros = np.count_nonzero(exact == 0)
        many_zeros = zeros >= max(5, ZERO_SHARE * len(values if only_zeros_exact else exact))
        zero_width = np.ptp(scale.encode(np.array([-0.5, 0.5]) * scale.step))
        # On a coarse scale, rounding alone brings the zeros back.
        if many_zeros and zero_width < 0.2 and sure.any():
            least = float(np.abs(sure[sure != 0]).min())
            coder = replace(coder, least_nonzero=least, only_zeros_exact=only_zeros_exact)
        return coder

    @property
    def width(self) -> int:
        return 1 if self.least_nonzero is None else 2

    @property
    def risk_unit(self) -> float:
        """The size of a value's unit in the units of its risk."""
        return 1.0

    def unclipped(self, rows: int) -> Self:
        """Samples stay near the range that was seen, which would cut an interval short."""
        if self.column.kind == "date" or self.grid:
            return self
        scale = self.scale.unclipped(rows, rows < SHOW_A_SIGN and self.column.kind == "real")
        scale = scale.within(self.column.min, self.column.max).within(*held_by(self.dtype))
        return replace(self, scale=scale)

    def read(self, series: pd.Series) -> np.ndarray:
        values = cells.numbers(series, self.column.missing)
        return self.circle.unrolled(values) if self.circle else values

    def wrapped(self, values: np.ndarray) -> np.ndarray:
        """Return values as the table has them. Only those of an angle differ."""
        return self.circle.wrapped(values) if self.circle else values

    def write(self, values: np.ndarray) -> pd.Series:
        return pd.Series(self.wrapped(values)).astype(self.dtype)

    def can_write(self, value: float) -> bool:
        try:
            with np.errstate(all="ignore"):
                return bool(np.isclose(self.read(self.write(np.array([value])))[0], value))
        except (OverflowError, TypeError, ValueError):
            return False

    def encode(self, values: np.ndarray, risks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, risk = ([field] for field in self.scale.measure(values, risks / self.risk_unit))
        if self.least_nonzero is not None:
            x.append(np.where(values == 0, 1.0, -1.0))
            # Noise hides whether the true value is zero, unless zeros never have any.
            risk.append(np.where((risks == 0) | self.only_zeros_exact, 0, np.inf))
        return np.stack(x, axis=1), np.stack(risk, axis=1)

    def decode(self, x: np.ndarray) -> np.ndarray:
        values = self.scale.decode(x[:, 0])
        if self.grid is not None:
            grid = np.array(self.grid)
            knots = self.scale.encode(grid)
            return grid[np.searchsorted((knots[1:] + knots[:-1]) / 2, x[:, 0])]
        if self.shortest:
            values = self._shortened(values)
        if self.atoms:
            atoms = np.array(self.atoms)
            coded = self.scale.encode(atoms).astype(np.float32)
            nearest = np.searchsorted(coded, x[:, 0]).clip(max=len(atoms) - 1)
            return np.where(coded[nearest] == x[:, 0], atoms[nearest], values)
        if self.least_nonzero is not None:
            nonzero = self.least_nonzero * (1 if self.scale.high > 0 else -1)
            return np.where(x[:, 1] > 0, 0.0, np.where(values == 0, nonzero, values))
        return values

    def _shortened(self, values: np.ndarray) -> np.ndarray:
        """A cell is a float32, which would turn 20 into 19.999999923 in a column of many digits."""
        scale, cells = self.scale, self.scale.encode(values)
        blur = abs(scale.invert(cells + 2e-7 * np.maximum(abs(cells), 0.1)) - values)
        # Under a hundredth of other values lie so near to one that is 200 times as coarse.
        power = 10.0 ** np.floor(-np.log10(200 * blur.clip(1e-20))).clip(min=0)
        short = (values * power).round() / power
        return np.where((abs(short - values) <= blur) & (blur > scale.step / 2), short, values)

    def is_atom(self, values: np.ndarray) -> np.ndarray:
        """Tell which values are ones that many rows have exactly."""
        return np.isin(
            values, self.grid or self.atoms or ([] if self.least_nonzero is None else [0])
        )

    def off_step(self, values: np.ndarray, risks: np.ndarray) -> np.ndarray:
        """Tell which measurements are finer than the column's precision, and so stay unrounded."""
        scale, risks = self.scale, risks / self.risk_unit
        if self.column.kind == "real":
            return (risks > 0) & (risks < scale.step)
        return abs(scale.round(values) - values) > 3 * risks

    def state(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key != "column"}

    @classmethod
    def from_state(cls, column: Column, state: dict[str, Any]) -> Self:
        scale, window = Scale.from_state(state["scale"]), state.get("window")
        circle = state.get("circle")
        return replace(
            cls(column, **state),
            scale=scale,
            window=window and cuts.Window(**window),
            circle=circle and Circle(**circle),
        )


@dataclass(frozen=True)
class DateCoder(NumberCoder):
    """Counts the coarsest unit of time that writes every date. Risks are in days."""

    unit: str = "D"

    @classmethod
    def fit(cls, column: Column, series: pd.Series, risks: np.ndarray) -> Self:
        times = dates.read(series, column)
        seen = times[~np.isnat(times)]
        unit = next(u for u in UNIT_DAYS if (seen.astype(f"datetime64[{u}]") == seen).all())
        values, risks = _observed(column, _count(times, unit), risks / UNIT_DAYS[unit])
        dtype = dates.type_of(series)
        return cls(column, dtype, Scale.fit(values, risks, 0), unit=unit)

    @property
    def risk_unit(self) -> float:
        return UNIT_DAYS[self.unit]

    def read(self, series: pd.Series) -> np.ndarray:
        return _count(dates.read(series, self.column), self.unit)

    def position(self, date: Any) -> float:
        """Return the value of an ISO date or timestamp: whole only if the unit can hold it."""
        time = dates.read(pd.Series([date]), replace(self.column, date_format=dates.ISO))
        start = time.astype(f"datetime64[{self.unit}]")
        return _count(time, self.unit)[0] + (0.0 if start == time else 0.5)

    def write(self, values: np.ndarray) -> pd.Series:
        return self.write_as(values, self.dtype)

    def times(self, values: np.ndarray) -> np.ndarray:
        """Return datetime64[us] values, with NaT for a gap."""
        return values.round().astype(f"datetime64[{self.unit}]").astype("datetime64[us]")

    def write_as(self, values: np.ndarray, dtype: str) -> pd.Series:
        """Return dates or timestamps if `dtype` is a type of them, and otherwise text."""
        return dates.write(self.times(values), self.column, dtype)


def _without_strays(values: np.ndarray, decimals: int | None, tolerance: float) -> int | None:
    """Return the decimals of all but a few values, such as some averages among whole scores.

    A few finer ones may also recur, as a mean that fills the gaps does. They can be atoms.
    """
    finer, counts = np.unique(values[values != 0], return_counts=True)
    distinct, total = len(finer), counts.sum()
    for fewer in range(MAX_DECIMALS if decimals is None else decimals):
        off = ~np.isclose(rounded(finer, fewer), finer, rtol=tolerance, atol=0)
        finer, counts = finer[off], counts[off]
        recur, coarse = counts >= RECURS, distinct - len(finer)
        if not len(finer) or counts[~recur].sum() > STRAYS * total:
            continue
        if recur.sum() > (3 if coarse > 2 * MAX_GRID else 0) or counts.sum() > total / 2:
            continue
        # Where the digits are significant ones, the finer values are the smallest.
        smallest = np.median(abs(finer)) <= np.quantile(abs(values[values != 0]), STRAYS)
        vanish = not rounded(finer, fewer).all() and values.all()
        if not (vanish or (smallest and len(finer) >= RECURS)):
            return fewer
    return decimals


def held_by(dtype: str) -> tuple[float, float]:
    """Return the least and the greatest float that a column of this type holds."""
    kind = np.dtype(getattr(pd.api.types.pandas_dtype(dtype), "numpy_dtype", dtype))
    info = np.finfo(kind) if kind.kind == "f" else np.iinfo(kind)
    most = float(info.max)
    return float(info.min), float(np.nextafter(most, 0)) if most > info.max else most


def _count(times: np.ndarray, unit: str) -> np.ndarray:
    return np.where(np.isnat(times), np.nan, times.astype(f"datetime64[{unit}]").astype(np.int64))


def _observed(column: Column, values: np.ndarray, risks: np.ndarray) -> tuple[np.ndarray, ...]:
    known = ~np.isnan(values)
    if not known.any():
        raise InputError(f"Column {column.name!r} is empty. Give it `kind: ignore` in the schema.")
    return values[known], risks[known]
