"""Rules that hold in every row. They are applied outside the networks, and so hold exactly."""

import calendar
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch

from riskdiff.columns.categories import CategoryCoder, Level
from riskdiff.columns.measures import NumberCoder
from riskdiff.columns.schema import Name

Values = dict[Name, np.ndarray]
"""Each column in its own units: (rows,) in a table, and (rows, steps) in a series."""

NO_CHANCE = 20
"""Independent columns would have broken a rule in at least so many rows."""
MOST_TESTED = 2000
"""Noisy rows, of which each is held against every band."""
GAP = 1e200
"""The doubt about a cell of which nothing was seen. It is finite, so that it can be lowered."""


class Room(NamedTuple):
    """How far a rule may move each cell of a column. The cell in most doubt moves first."""

    doubt: np.ndarray
    low: np.ndarray
    high: np.ndarray
    coder: NumberCoder | CategoryCoder
    seen: np.ndarray | bool = False
    """Where the row had a value, however noisy."""


Rooms = dict[Name, Room]


class Rule(ABC):
    key: ClassVar[str]
    """Its name in a schema."""
    lists_values: ClassVar[bool] = False
    """Whether it gives its first column values that a formula had better leave alone."""

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(**state)

    @property
    def cell(self) -> str | None:
        """The name of a further cell, from which the model can learn what the rule needs."""
        return None

    def measure(self, exact: Values) -> np.ndarray:
        """Return the values of that cell."""
        raise NotImplementedError

    def lattice(self, values: Values) -> tuple[float, np.ndarray | float] | None:
        """Return the step and the offset of the values that it leaves its one column."""
        return None

    @property
    @abstractmethod
    def columns(self) -> tuple[Name, ...]: ...

    @abstractmethod
    def entry(self) -> dict[str, Any]:
        """Return the rule as a schema states it."""

    def broken(self, values: Values) -> np.ndarray:
        """Tell which rows break it. A gap breaks nothing."""
        return np.zeros(len(values[self.columns[0]]), dtype=bool)

    def excess(self, values: Values, risks: Values) -> tuple[np.ndarray, np.ndarray]:
        """Return by how much each row's measurements break it, and the risk of that amount."""
        return np.zeros(0), np.zeros(0)

    def repair(self, values: Values, rooms: Rooms) -> None:  # noqa: B027
        """Move cells, each within its room, so that the rule holds."""

    def determine(self, values: Values, rooms: Rooms) -> None:  # noqa: B027
        """Make each cell exact that the exact cells of its row leave no choice about."""


@dataclass(frozen=True)
class Order(Rule):
    key = "order"
    first: Name
    second: Name
    margin: float = 0.0
    """One step, if the two are never equal."""

    @property
    def columns(self) -> tuple[Name, ...]:
        return self.first, self.second

    @property
    def cell(self) -> str:
        """A model has it only where the two are close."""
        return f"\0{self.second} − {self.first}"

    def measure(self, exact: Values) -> np.ndarray:
        difference = exact[self.second] - exact[self.first]
        return np.where(difference >= 0, difference, np.nan)

    def __str__(self) -> str:
        return f"{self.first} {'<' if self.margin else '≤'} {self.second}"

    def entry(self) -> dict[str, Any]:
        return {self.key: [self.first, self.second]}

    def broken(self, values: Values) -> np.ndarray:
        return values[self.second] - values[self.first] < self.margin / 2

    def excess(self, values: Values, risks: Values) -> tuple[np.ndarray, np.ndarray]:
        first, second = self.columns
        return values[first] - values[second], np.hypot(risks[first], risks[second])

    def repair(self, values: Values, rooms: Rooms) -> None:
        looser = rooms[self.second].doubt >= rooms[self.first].doubt
        # The cell that moves loses room, or its own rules could move it back across the other.
        first, second, broken = rooms[self.first], rooms[self.second], self.broken(values)
        at = broken & looser
        second.low[at] = _tidy(values[self.first] + self.margin).clip(second.low, second.high)[at]
        at = broken & ~looser
        first.high[at] = _tidy(values[self.second] - self.margin).clip(first.low, first.high)[at]
        self._place(values, rooms, self.margin, looser & self.broken(values), self.broken(values))
        self._place(values, rooms, self.margin, ~looser & self.broken(values), self.broken(values))

    def spread(self, values: Values, rooms: Rooms) -> None:
        """Set a gap at the drawn difference from the other cell."""
        first, second = rooms[self.first].doubt, rooms[self.second].doubt
        self._place(values, rooms, values[self.cell], second == GAP, first == GAP)
        first[:], second[:] = (
            np.where((a == GAP) & (b < GAP), GAP / 2, a)
            for a, b in ((first, second), (second, first))
        )

    def _place(
        self, values: Values, rooms: Rooms, apart: Any, second: np.ndarray, first: np.ndarray
    ) -> None:
        move(values, rooms, self.second, _tidy(values[self.first] + apart), second)
        move(values, rooms, self.first, _tidy(values[self.second] - apart), first & ~second)


@dataclass(frozen=True)
class Fixed(Rule):
    """One column is a function of another: of its value, or of the band that it lies in."""

    key, lists_values = "fixed", True
    column: Name
    by: Name
    starts: list[float]
    stops: list[float]
    """Each band of `by` runs from a start to a stop, which may be one value."""
    results: list[float]

    @property
    def columns(self) -> tuple[Name, ...]:
        return self.column, self.by

    def __str__(self) -> str:
        return f"{self.column} is fixed by {self.by}"

    def entry(self) -> dict[str, Any]:
        return {self.key: self.column, "by": self.by}

    def broken(self, values: Values) -> np.ndarray:
        result, inside = self._look_up(values[self.by])
        return inside & (abs(values[self.column] - result) > 0)

    def excess(self, values: Values, risks: Values) -> tuple[np.ndarray, np.ndarray]:
        """The distance to the nearest pair that the rule allows, in units of the row's risks."""
        noisy = np.flatnonzero(risks[self.by] + risks[self.column] > 0)[:MOST_TESTED]
        source, result = (values[name][noisy, None] for name in (self.by, self.column))
        offsets = source - source.clip(self.starts, self.stops), result - self.results
        with np.errstate(divide="ignore"):
            across, along = (
                np.divide(offset, risks[name][noisy, None], where=offset != 0, out=offset)
                for offset, name in zip(offsets, (self.by, self.column), strict=True)
            )
        # Samples would lack a value that is in no band, so that too tells against the rule.
        return np.hypot(across, along).min(axis=1).clip(max=1e6), np.ones(len(noisy))

    def repair(self, values: Values, rooms: Rooms) -> None:
        source, results = values[self.by], np.array(self.results)
        move(
            values,
            rooms,
            self.by,
            self._nearest(source, np.ones(len(results), bool)),
            source == source,
        )
        looser = rooms[self.column].doubt >= rooms[self.by].doubt
        result, _ = self._look_up(values[self.by])
        move(values, rooms, self.column, result, looser & self.broken(values))
        broken = self.broken(values)
        for result in np.intersect1d(values[self.column][broken], results):
            fitting = self._nearest(source, results == result)
            move(values, rooms, self.by, fitting, broken & (values[self.column] == result))
        rooms[self.column].doubt[:] = (
            np.minimum(*(rooms[name].doubt for name in self.columns))
            * 1e-6
            * (rooms[self.column].doubt > 0)
        )

    def determine(self, values: Values, rooms: Rooms) -> None:
        result, inside = self._look_up(values[self.by])
        fix(values, rooms, self.column, result, inside & (rooms[self.by].doubt == 0))

    def _look_up(self, source: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        band = (np.searchsorted(self.starts, source, side="right") - 1).clip(min=0)
        inside = (source >= self.starts[0]) & (source <= np.array(self.stops)[band])
        return np.array(self.results)[band], inside

    def _nearest(self, source: np.ndarray, bands: np.ndarray) -> np.ndarray:
        starts, stops = np.array(self.starts)[bands], np.array(self.stops)[bands]
        band = np.searchsorted((stops[:-1] + starts[1:]) / 2, source)
        return source.clip(starts[band], stops[band])


@dataclass(frozen=True)
class Step(Rule):
    key = "step"
    column: Name
    size: float
    offset: float
    precision: float

    @property
    def columns(self) -> tuple[Name, ...]:
        return (self.column,)

    def __str__(self) -> str:
        return f"{self.column} comes in steps of {self.size:g}"

    def entry(self) -> dict[str, Any]:
        return {self.key: self.column, "of": self.size}

    def lattice(self, values: Values) -> tuple[float, float]:
        return self.size, self.offset

    def broken(self, values: Values) -> np.ndarray:
        return abs(self._rounded(values[self.column]) - values[self.column]) > 0.3 * self.precision

    def excess(self, values: Values, risks: Values) -> tuple[np.ndarray, np.ndarray]:
        return abs(self._rounded(values[self.column]) - values[self.column]), risks[self.column]

    def repair(self, values: Values, rooms: Rooms) -> None:
        # An end of the room that lay between two steps would hold a value there.
        room, half = rooms[self.column], (self.size - self.precision) / 2
        low, high = self._rounded(room.low + half), self._rounded(room.high - half)
        for end, inner in ((room.low, low), (room.high, high)):
            np.copyto(end, inner, where=low <= high)
        # The values were rounded once already, and those halfway must not all go one way.
        column = values[self.column] + self.precision * (uniform(len(values[self.column])) - 0.5)
        move(values, rooms, self.column, self._rounded(column), self.broken(values))

    def _rounded(self, column: np.ndarray) -> np.ndarray:
        return _tidy(self.offset + self.size * np.round((column - self.offset) / self.size))


@dataclass(frozen=True)
class Weekdays(Rule):
    key = "weekdays"
    column: Name
    days: list[int]
    """From 0 for Monday."""
    day: float
    """The length of a day in the column's unit."""

    @property
    def columns(self) -> tuple[Name, ...]:
        return (self.column,)

    def __str__(self) -> str:
        return f"{self.column} falls on {', '.join(self.entry()['on'])}"

    def entry(self) -> dict[str, Any]:
        return {self.key: self.column, "on": [WEEK[day] for day in self.days]}

    def broken(self, values: Values) -> np.ndarray:
        column = values[self.column]
        return ~np.isin(weekday(column, self.day), self.days) & ~np.isnan(column)

    def excess(self, values: Values, risks: Values) -> tuple[np.ndarray, np.ndarray]:
        return self.broken(values) * self.day / 2, risks[self.column]

    def repair(self, values: Values, rooms: Rooms) -> None:
        """Any allowed day within three will do. The nearest would crowd Fridays and Mondays."""
        column, room = values[self.column], rooms[self.column]
        near = column + self.day * np.arange(-3, 4)[:, None]
        allowed = (
            np.isin(weekday(near, self.day), self.days) & (near >= room.low) & (near <= room.high)
        )
        choice = (allowed * uniform(*near.shape)).argmax(axis=0)
        moved = near[choice, np.arange(len(column))]
        move(values, rooms, self.column, moved, self.broken(values) & allowed.any(axis=0))


@dataclass(frozen=True)
class TimeOfDay(Rule):
    """A day is too short to show on a timestamp's scale, so its time has a cell of its own."""

    key = "time_of_day"
    column: Name
    day: float
    """The length of a day in the column's unit."""
    usual: float
    """The time that an estimate gets."""
    leads: bool
    """Whether another timestamp follows it within hours, and so may set its time instead."""

    @property
    def columns(self) -> tuple[Name, ...]:
        return (self.column,)

    @property
    def cell(self) -> str:
        return f"\0{self.column}'s time of day"

    def __str__(self) -> str:
        return f"{self.column} keeps its time of day"

    def entry(self) -> dict[str, Any]:
        return {self.key: self.column}

    def measure(self, exact: Values) -> np.ndarray:
        return exact[self.column] % self.day

    def lattice(self, values: Values) -> tuple[float, np.ndarray | float]:
        return self.day, values.get(self.cell, self.usual)

    def repair(self, values: Values, rooms: Rooms) -> None:
        room, time = rooms[self.column], self.lattice(values)[1]
        near = time + self.day * np.round((values[self.column] - time) / self.day)
        near += self.day * (1.0 * (near < room.low) - (near > room.high))
        open_ = room.doubt >= (GAP if self.leads else self.day)
        move(values, rooms, self.column, near, open_ & (room.low <= near) & (near <= room.high))


@dataclass(frozen=True)
class Asked(Rule):
    """Skip logic: a column has a value only if its gate has one of some answers, or a range."""

    key = "asked"
    column: Name
    gate: Name
    answers: list[Level] | None
    """As the table spells them."""
    closed: list[float]
    """The gate's other values."""
    low: float | None
    high: float | None
    whole: bool
    """Whether a mean of the gate stands for the nearest whole number."""
    rate: float
    """The share of rows that answer, of those that are asked."""

    @property
    def columns(self) -> tuple[Name, ...]:
        return self.column, self.gate

    def __str__(self) -> str:
        ends = (("at least", self.low), ("at most", self.high))
        span = " and ".join(f"{word} {end:.15g}" for word, end in ends if end is not None)
        condition = span or " or ".join(map(str, self.answers or ()))
        return f"{self.column} is empty unless {self.gate} is {condition}"

    def entry(self) -> dict[str, Any]:
        parts = {"is": self.answers, "from": self.low, "to": self.high}
        stated = {key: part for key, part in parts.items() if part is not None}
        return {self.key: self.column, "if": self.gate} | stated

    def closes(self, gate: np.ndarray) -> np.ndarray:
        gate = gate.round() if self.whole else gate
        return np.isin(gate, self.closed) | (abs(gate.clip(*self._range) - gate) > 0)

    def broken(self, values: Values) -> np.ndarray:
        return self.closes(values[self.gate]) & ~np.isnan(values[self.column])

    def repair(self, values: Values, rooms: Rooms) -> None:
        """A row that answered was asked."""
        gate, options = values[self.gate], self._options(rooms)
        near = gate.clip(*self._range)
        if len(options):
            near = options[np.searchsorted((options[1:] + options[:-1]) / 2, gate)]
        move(values, rooms, self.gate, near, self.closes(gate) & rooms[self.column].seen)

    def determine(self, values: Values, rooms: Rooms) -> None:
        if len(options := self._options(rooms)) == 1:
            only = np.full_like(values[self.gate], options[0])
            fix(values, rooms, self.gate, only, np.asarray(rooms[self.column].seen))

    @property
    def _range(self) -> tuple[float, float]:
        return -np.inf if self.low is None else self.low, np.inf if self.high is None else self.high

    def _options(self, rooms: Rooms) -> np.ndarray:
        every = listed_values(rooms[self.gate].coder)
        return every[~self.closes(every)]


@dataclass(frozen=True)
class Scaled(Rule):
    """The continuous stage keeps this rule, by a centre, a spread and a range for each level."""

    key = "scaled"
    column: Name
    by: Name

    @property
    def columns(self) -> tuple[Name, ...]:
        return self.column, self.by

    def __str__(self) -> str:
        return f"{self.column} has a scale for each {self.by}"

    def entry(self) -> dict[str, Any]:
        return {self.key: self.column, "by": self.by}


WEEK = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")


def listed_values(coder: NumberCoder | CategoryCoder) -> np.ndarray:
    """Return all that a column's values can be, or nothing if it is a measurement."""
    if isinstance(coder, CategoryCoder):
        return np.arange(len(coder.levels), dtype=float)
    return np.array(coder.grid or [])


def weekday(times: np.ndarray, day: float) -> np.ndarray:
    return (np.floor(times / day) + calendar.THURSDAY) % 7  # the first day of 1970


def move(values: Values, rooms: Rooms, name: Name, to: np.ndarray, where: np.ndarray) -> None:
    room = rooms[name]
    values[name] = np.where(where & (room.doubt > 0), to.clip(room.low, room.high), values[name])


def fix(values: Values, rooms: Rooms, name: Name, to: np.ndarray, where: np.ndarray) -> None:
    room = rooms[name]
    where = where & (room.low <= to) & (to <= room.high)
    move(values, rooms, name, to, where)
    room.doubt[where] = 0


def _tidy(values: np.ndarray) -> np.ndarray:
    """Take the last bits off a sum, so that 0.1 + 0.2 is 0.3."""
    largest = abs(values).max(initial=1e-200, where=np.isfinite(values))
    return values.round(max(0, 13 - int(np.log10(largest)))) + 0.0


def uniform(*shape: int) -> np.ndarray:
    return torch.rand(shape, dtype=torch.float64).numpy()
