"""A long file, which has a reading a row: `id, time, variable, value`."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from riskdiff.columns import cells, limits, notation, pairing, risks
from riskdiff.columns.categories import CategoryCoder
from riskdiff.columns.column_codec import Coder
from riskdiff.columns.schema import Column, Name
from riskdiff.errors import InputError
from riskdiff.series.form import Form, column_of

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

OPTIONAL = ("value_err", "value_err1", "value_err2", "value_lim", "person")
LARGEST_VALUE = 1e30
MAX_TEXT_SHARE = 0.1
"""Dropping more of a variable's readings than this would bias what is left."""


def read_events(
    frame: pd.DataFrame,
    form: Form = Form(),  # noqa: B008
    coders: Mapping[Name, Coder] | None = None,
) -> pd.DataFrame:
    """Return checked events from cells of text or of any type. Ids stay as they are.

    A row without a value stays, since it names a series. A level's value is its position in its
    coder. Lopsided errors and limits add the columns of `with_details`.
    """
    frame = frame[~cells.blank_rows(frame)]
    given = notation.split_errors(_known_columns(frame, form), "value")
    if given.empty:
        raise InputError("The events have no rows. Add the readings.")
    events = form.read(frame).assign(variable=_names(given["variable"]))
    levels = {n: c for n, c in (coders or {}).items() if isinstance(c, CategoryCoder)}
    is_level = events["variable"].isin(levels).to_numpy()
    value, side = _limits(given["value"].mask(is_level) if levels else given["value"])
    values = _values(value, events["variable"])
    for name, coder in levels.items():
        rows = (events["variable"] == name).to_numpy()
        values[rows] = known_levels(name, coder.read(given["value"][rows]))
    events["value"] = values
    read = ~np.isnan(values)
    if "person" in given:
        cells.refuse(given["person"], cells.labels(given["person"]).isna(), "is empty. Fill it in.")
        events["person"] = given["person"].to_numpy()
    form.require_times(frame, read & events["time"].isna())
    problem = "is empty, and a reading needs its variable. Fill it in."
    cells.refuse(given["variable"], read & events["variable"].isna(), problem)
    if "value_lim" in given:
        flags = np.nan_to_num(cells.numbers(given["value_lim"]))
        cells.refuse(given["value_lim"], ~np.isin(flags, (-1, 0, 1)), "is not -1, 0 or 1.")
        side = np.where(side == 0, flags, side)
    # As in a table, no stated error means exact.
    sources = pairing.conventional("value", given)
    widths = risks.widths(given, Column("value", "real"), sources, values)
    factors = {name: coder.column.risk_factor for name, coder in (coders or {}).items()}
    factor = events["variable"].map(factors).astype(float).fillna(1).to_numpy()
    up, down = np.nan_to_num(widths) * ~is_level * factor
    risk = risks.of_limits(values, (up + down) / 2, side * ~is_level)
    return with_details(events.assign(value_err=risk), up, down, side * ~is_level)


def with_details(
    events: pd.DataFrame, up: np.ndarray, down: np.ndarray, side: np.ndarray
) -> pd.DataFrame:
    """Add what `value_err` cannot say, if there is any such thing."""
    if side.any() or (up != down).any():
        events = events.assign(up=up, down=down, side=side)
    return events.reset_index(drop=True)


def text_variables(frame: pd.DataFrame, wanted: Callable[[str, int], bool]) -> dict[Name, Coder]:
    """Return coders for those variables of text whose name and number of levels are `wanted`."""
    value = column_of(frame, None, "value")
    if cells.holds_numbers(value):
        return {}
    words = cells.is_text(value) & ~cells.matches(
        cells.text(value), f"{limits.LIMIT}|{notation.WITH_ERROR}"
    )
    names = cells.labels(column_of(frame, None, "variable")).str.strip().to_numpy()
    coders: dict[Name, Coder] = {}
    for name in pd.unique(names[words & pd.notna(names)]):
        rows = names == name
        is_text = words[rows].sum() > cells.text(value[rows]).count() / 2
        if is_text and wanted(name, value[rows].nunique()):
            coders[name] = CategoryCoder.fit(Column(name, "category"), value[rows], np.empty(0))
    return coders


def known_levels(name: Name, positions: np.ndarray) -> np.ndarray:
    if unseen := np.count_nonzero(positions < 0):
        note = f"{unseen:,} values of {name!r} are levels that the model has not seen"
        warnings.warn(f"{note}, and count as gaps.", stacklevel=2)
    return np.where(positions < 0, np.nan, positions)


def _known_columns(frame: pd.DataFrame, form: Form) -> pd.DataFrame:
    spelt = {str(name).strip().lower() for name in frame.columns}
    roles: dict[str, Name | None] = {"id": form.id, "time": form.time}
    roles |= dict.fromkeys(["variable", "value", *(name for name in OPTIONAL if name in spelt)])
    known = {role: column_of(frame, name, role) for role, name in roles.items()}
    used = {column.name for column in known.values()}
    if unused := [str(name) for name in frame.columns if name not in used]:
        warnings.warn(f"Columns not used for series: {', '.join(unused[:20])}.", stacklevel=2)
    return frame[[column.name for column in known.values()]].set_axis(list(known), axis=1)


def _names(column: pd.Series) -> np.ndarray:
    codes, typed = pd.factorize(cells.labels(column))
    names = [name.strip() for name in typed]
    first: dict[str, str] = {}
    for name in dict.fromkeys(names):
        if (other := first.setdefault(name.casefold().rstrip("."), name)) != name:
            note = (
                f"{other!r} and {name!r} count as two variables. If they are one, spell it one way."
            )
            warnings.warn(note, stacklevel=2)
    return np.array([*names, None], dtype=object)[codes]


def _limits(column: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """Return the column with each limit, such as <0.5, as a number, and which side it bounds."""
    side = np.zeros(len(column))
    if not cells.holds_numbers(column):
        text = cells.text(column)
        if (limited := cells.matches(text, limits.LIMIT)).any():
            values, side[limited] = limits.parse(text[limited])
            text[limited] = values.astype(str)
            return text, side
    return column, side


def _values(column: pd.Series, variable: pd.Series) -> np.ndarray:
    """Drop a variable of text, and stray text among another's numbers."""
    text = cells.is_text(column)
    values = cells.numbers(column.mask(text) if text.any() else column)
    if text.any():
        filled = pd.Series(np.where(text, 1.0, values * 0))
        share = filled.groupby(variable.to_numpy()).transform("mean").to_numpy()
        problem = (
            f"is not a number, like over {MAX_TEXT_SHARE:.0%} of that variable's values. "
            "Make them numbers, or remove them."
        )
        cells.refuse(column, text & (share > MAX_TEXT_SHARE) & (share < 1), problem)
        first = text.argmax()
        place = f"{column.index.name or 'row'} {column.index[first]}"
        example = f"{str(column.iloc[first])[:60]!r} ({place})"
        note = f"Dropped {text.sum():,} values of text, such as {example}."
        if wordy := ", ".join(variable[share == 1].unique()[:20]):
            note += f" Variables left without a number: {wordy}."
        warnings.warn(note, stacklevel=2)
    cells.refuse(column, abs(values) > LARGEST_VALUE, "is too large. Correct it, or remove it.")
    return values


@dataclass(frozen=True, eq=False)
class EventsFrame:
    """The result of `read_events` as a source."""

    events: pd.DataFrame

    def attach(self, db: "DuckDBPyConnection") -> None:
        events = self.events
        # Numbers stand in for the ids, so that the split does not depend on how they are typed.
        numbered = events[["time", "variable", "value", "value_err"]].assign(
            id=pd.factorize(events["id"])[0],
            person=pd.factorize(events.get("person", events["id"]))[0],
        )
        db.register("numbered", numbered)
        db.execute("""
            CREATE TABLE stays AS SELECT id, min(person) AS person FROM numbered GROUP BY id;
            CREATE VIEW readings AS
            SELECT id, time, variable::VARCHAR AS item, value, value_err, false AS flagged
            FROM numbered
        """)
