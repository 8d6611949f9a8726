"""Coders that give a signal or an attribute one cell, whatever its kind."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from riskdiff.columns import limits
from riskdiff.columns.angles import Circle
from riskdiff.columns.atoms import with_tokens
from riskdiff.columns.categories import CategoryCoder
from riskdiff.columns.column_codec import Coder
from riskdiff.columns.error_laws import ErrorLaw
from riskdiff.columns.measures import NumberCoder, held_by
from riskdiff.columns.risks import follow_from, tell_origins
from riskdiff.columns.scale import Scale, trusted
from riskdiff.columns.schema import Column, Name
from riskdiff.errors import InputError
from riskdiff.observation.tokens import Tokens
from riskdiff.tables.table_codec import CODERS


class LevelCoder(CategoryCoder):
    """A level's cell is its position among the levels, scaled to lie from −1 to 1."""

    @cached_property
    def codes(self) -> np.ndarray:
        return np.linspace(-1, 1, len(self.levels))[:, None]

    def decode(self, x: np.ndarray) -> np.ndarray:
        return ((x[:, 0].clip(-1, 1) + 1) / 2 * (len(self.levels) - 1)).round()


def signal_coder(name: Name, reader: Coder | None, events: pd.DataFrame) -> Coder:
    """Learn a signal's scale and atoms from its events. Without a `reader`, it is a number."""
    values, risks = events[["value", "value_err"]].to_numpy(float).T
    if isinstance(reader, CategoryCoder):
        return in_one_cell(reader, values, risks)
    if circle := reader and reader.circle:
        events = events.assign(value=followed(circle, events))
    scale, values = signal_scale(events)
    column, dtype = (reader.column, reader.dtype) if reader else (Column(name, "real"), "float64")
    if column.cut:
        raise InputError(f"The schema gives {name!r} a cut, which does not apply to series.")
    if law := _law(column, events):
        scale = scale.with_law(law, values)
    scale = scale.within(column.min, column.max).within(*held_by(dtype))
    scale = replace(scale, decimals=0) if column.kind == "integer" else scale
    return in_one_cell(NumberCoder(column, dtype, scale, circle=circle or None), values, risks)


def _law(column: Column, events: pd.DataFrame) -> ErrorLaw | None:
    """Return how a signal's errors follow from its readings, if they do."""
    measured = events[events["side"] == 0] if "side" in events else events
    values, errors = measured[["value", "value_err"]].to_numpy(float).T
    if column.risk_from_value is None and follow_from(values, errors):
        tell_origins([] if column.error else [column.name])
    elif not column.risk_from_value:
        return None
    return ErrorLaw.fit(values, errors)


def followed(circle: Circle, events: pd.DataFrame) -> np.ndarray:
    """Return an angle's readings on a line, along which each series moves without jumps."""
    values, times = events[["value", "time"]].to_numpy(float).T
    return circle.followed(values, pd.factorize(events["id"])[0], times)


def signal_scale(events: pd.DataFrame) -> tuple[Scale, np.ndarray]:
    """Also return the values that it was learnt from, with a likely one in place of each limit."""
    values = events["value"].to_numpy(float)
    if "side" in events and (side := events["side"].to_numpy()).any():
        measured = Scale.of_signal(values if side.all() else values[side == 0])
        signed = bool(events["up"][side > 0].any())  # An error bar lets the truth be negative.
        values = measured.round(limits.stand_ins(values, side, signed)[0])
    scale = Scale.of_signal(values)
    if "value_err" in events and (risks := events["value_err"].to_numpy(float)).any():
        decimals = Scale.of_signal(trusted(values, risks)).decimals  # Noise adds digits.
        low, high = np.round([scale.low, scale.high], decimals or 0).tolist()
        scale = replace(scale, low=low, high=high, decimals=decimals)
    return scale.opened(values), values


def in_one_cell(coder: Coder, values: np.ndarray, risks: np.ndarray) -> Coder:
    if isinstance(coder, CategoryCoder):
        return LevelCoder.from_state(coder.column, coder.state())
    return replace(with_tokens(coder, values, risks, bins=1), edges=None)


def tokens_of(coder: Coder, cell: int) -> Tokens:
    """List a column's values if it has few."""
    if isinstance(coder, CategoryCoder):
        return Tokens(cell, tuple(map(tuple, coder.codes.tolist())), is_number=False)
    points = coder.scale.encode(np.array(coder.grid or [])).tolist()
    return Tokens(cell, tuple((point,) for point in points))


def state_of(coder: Coder) -> list[Any]:
    return [coder.column.name, coder.column.entry(), coder.state()]


def from_state(name: str | int, entry: dict[str, Any], state: dict[str, Any]) -> Coder:
    column = Column.from_entry(name, entry)
    kind = CODERS[column.kind]
    return (LevelCoder if kind is CategoryCoder else kind).from_state(column, state)
