"""How a user's file lays its readings out, so that results can come back the same way."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from riskdiff.columns import cells, dates
from riskdiff.columns.schema import Column, Name, find
from riskdiff.errors import InputError
from riskdiff.series.timing import MOST_MERGED

DAY = np.timedelta64(86_400_000_000, "us")
MONTH = 365.2425 / 12
"""In days."""
NEAR_A_MONTH, MONTHLY = 3.5, 0.9
"""Visits are monthly if this share of them lie within so many days of a whole number of months."""
LONG = {"variable", "value"}


@dataclass(frozen=True)
class Calendar:
    """The spelling of a time column of dates. A series counts from its own first date."""

    column: Column
    dtype: str
    starts: list[float]
    """Some quantiles of the first dates, in days since 1970."""
    grain: float
    """The finest unit in the dates, in days."""
    monthly: bool = False
    """Whether times are whole months, which differ in length, and not days."""
    day: int | None = None
    """The day of the month that all monthly visits share, if any. 31 is the last."""

    @classmethod
    def of(cls, times: pd.Series, ids: pd.Series, in_days: bool = False) -> Self | None:
        column: Column | None = Column(str(times.name), "date")
        if times.dtype.kind != "M":
            plain = Column(str(times.name))
            numeric = times.dtype.kind == "m" or not cells.is_text(times).mean() > 0.5
            column = (
                None if numeric and not dates.in_digits(plain, times) else dates.infer(plain, times)
            )
        if column is None:
            return None
        moments = pd.Series(dates.read(times, column))
        days = (moments - np.datetime64(0, "us")) / DAY
        seconds = (86_400 * days.dropna()).round()
        grain = next((g for g in (86_400, 3600, 60) if not (seconds % g).any()), 1) / 86_400
        starts = days.groupby(ids.to_numpy()).min().quantile(np.linspace(0.05, 0.95, 10))
        calendar = cls(column, dates.type_of(times), starts.tolist(), grain)
        series = pd.factorize(ids)[0]
        same_day = bool((moments.dt.day.groupby(series).nunique() <= 1).all())
        if in_days or not _are_monthly(days, series, same_day):
            return calendar
        moments = moments.dropna()
        shared = {31} if moments.dt.is_month_end.all() else set(moments.dt.day.tolist())
        return replace(calendar, monthly=True, day=shared.pop() if len(shared) == 1 else None)

    def since(self, starts: np.ndarray, moments: np.ndarray) -> np.ndarray:
        days = (moments - starts) / DAY
        return (days / MONTH).round() if self.monthly else days

    def draw_starts(self, count: int) -> np.ndarray:
        places = torch.rand(count).numpy() * (len(self.starts) - 1)
        days = np.interp(places, range(len(self.starts)), self.starts)
        starts = np.datetime64(0, "us") + _duration((days / self.grain).round() * self.grain)
        return starts if self.day is None else _months_after(starts, np.zeros(count), self.day)

    def moments(self, starts: np.ndarray, times: np.ndarray) -> np.ndarray:
        """The inverse of `since`."""
        if not self.monthly:
            return starts + _duration(times)
        first = pd.DatetimeIndex(starts)
        is_last = first.is_month_end & (self.day == 31)
        return _months_after(starts, times, np.where(is_last, 31, first.day))

    def write(self, moments: np.ndarray) -> pd.Series:
        codes, distinct = pd.factorize(moments)
        return dates.write(distinct, self.column, self.dtype).iloc[codes].reset_index(drop=True)


@dataclass(frozen=True)
class Form:
    id: Name = "id"
    time: Name = "time"
    wide: tuple[Name, ...] = ()
    """The columns of a file that has a row a visit, in order. A long file has none."""
    calendar: Calendar | None = None

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        id: Name | None = None,
        time: Name | None = None,
        in_days: bool = False,
    ) -> Self:
        """With `in_days`, even monthly dates count in days."""
        ids, times = column_of(frame, id, "id"), column_of(frame, time, "time")
        if ids.name == times.name:
            raise InputError("--id and --time must name different columns.")
        calendar = Calendar.of(times, ids, in_days)
        if is_long(frame):
            return cls(ids.name if id else "id", times.name if time else "time", (), calendar)
        return cls(ids.name, times.name, tuple(frame.columns), calendar)

    @property
    def monthly(self) -> bool:
        return bool(self.calendar and self.calendar.monthly)

    @property
    def unit(self) -> str:
        """What to call a time in a message."""
        if self.calendar:
            return "month" if self.monthly else "day"
        return str(self.time) if self.wide or self.time != "time" else "hour"

    def read(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return each row's `id` and `time`, and with dates its `date` and its series' `start`."""
        ids, times = column_of(frame, self.id, "id"), column_of(frame, self.time, "time")
        cells.refuse(ids, cells.labels(ids).isna(), "is empty. Fill it in.")
        if self.calendar:
            moments = pd.Series(dates.read(times, self.calendar.column))
            starts = moments.groupby(pd.factorize(ids)[0]).transform("min").to_numpy()
            time = self.calendar.since(starts, date := moments.to_numpy())
            return pd.DataFrame({"id": ids, "time": time, "start": starts, "date": date})
        if times.dtype.kind == "m":
            return pd.DataFrame({"id": ids, "time": times.dt.total_seconds().to_numpy() / 3600})
        problem = (
            "is not a number. Give all times as numbers, such as the hours since the series began."
        )
        cells.refuse(times, cells.is_text(times) | (times.dtype.kind == "M"), problem)
        return pd.DataFrame({"id": ids, "time": cells.numbers(times)})

    def require_times(self, frame: pd.DataFrame, lacking: np.ndarray | pd.Series) -> None:
        problem = "is empty, and a reading needs its time. Fill it in."
        cells.refuse(column_of(frame, self.time, "time"), lacking, problem)

    def state(self) -> dict[str, Any]:
        calendar = self.calendar and vars(self.calendar) | {"column": self.calendar.column.entry()}
        return vars(self) | {"calendar": calendar}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        calendar = state["calendar"]
        if calendar:
            column = Column.from_entry(state["time"], calendar["column"])
            calendar = Calendar(**calendar | {"column": column})
        return cls(state["id"], state["time"], tuple(state["wide"]), calendar)


def is_long(frame: pd.DataFrame) -> bool:
    return {_plain(name) for name in frame.columns} >= LONG


def column_of(
    frame: pd.DataFrame, name: Name | None, role: str, table: str = "Series"
) -> pd.Series:
    """Find a column in any case and spacing, by its own name or else by that of its role."""
    wanted = role if name is None else name
    found = [column for column in frame.columns if _plain(column) == _plain(wanted)]
    if len(found) > 1 and (exact := [column for column in found if column == wanted]):
        found = exact
    if len(found) == 1:
        return frame[found[0]]
    if wanted != role and not found:
        return frame[find(wanted, frame.columns, f"No column is named {wanted!r}, for the {role}.")]
    advice = f" Name the column of the {role} with --{role}." * (role in ("id", "time"))
    raise InputError(
        f"{table} need exactly one column named {wanted!r}, and the columns are "
        f"{', '.join(map(str, frame.columns[:20]))}.{advice}"
    )


def _plain(name: object) -> str:
    return str(name).strip().lower()


def _are_monthly(days: pd.Series, series: np.ndarray, same_day: bool) -> bool:
    """Visits every so many days, such as 28 or 30, keep their dates as they are."""
    visits = pd.DataFrame({"series": series, "days": days - days.groupby(series).transform("min")})
    visits = visits.dropna().drop_duplicates()
    later = visits["days"][visits["days"] > 0]
    months = (visits["days"] / MONTH).round()
    shared = visits.assign(days=months).duplicated().sum()
    if later.empty or shared > MOST_MERGED * len(later):
        return False
    near = ((later - MONTH * months[later.index]).abs() < NEAR_A_MONTH).mean()
    is_even = np.gcd.reduce(later.round().astype(int)) >= 7 and not same_day
    return bool(near >= MONTHLY and not is_even)


def _months_after(starts: np.ndarray, months: np.ndarray, day: np.ndarray | int) -> np.ndarray:
    """Keep the time of day. A month that is too short for `day` gives its last."""
    month = starts.astype("datetime64[M]") + months.round().astype(int)
    first, following = (each.astype("datetime64[D]") for each in (month, month + 1))
    return np.minimum(first + day - 1, following - 1) + (starts - starts.astype("datetime64[D]"))


def _duration(days: np.ndarray) -> np.ndarray:
    return (86_400 * days).round().astype("timedelta64[s]")
