"""A user's own readings: `id, time, variable, value`."""

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from riskdiff.columns import cells, pairing, risks
from riskdiff.columns.schema import Column
from riskdiff.errors import InputError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

REQUIRED = ("id", "time", "variable", "value")
OPTIONAL = ("value_err", "value_err1", "value_err2", "person")
LARGEST_VALUE = 1e30
MAX_TEXT_SHARE = 0.1
"""Dropping more of a variable's readings than this would bias what is left."""


def read_events(frame: pd.DataFrame) -> pd.DataFrame:
    """Return checked events from cells of text or of any type. Ids stay as they are.

    A row without a value stays, since it names a series.
    """
    given = _known_columns(frame)
    given = given[~cells.blank_rows(given)]
    if given.empty:
        raise InputError("The events have no rows. Add the readings.")
    events = given.assign(time=_hours(given["time"]), variable=_names(given["variable"]))
    events["value"] = _values(given["value"], events["variable"])
    read = events["value"].notna()
    for name in given.columns.intersection(["id", "person"]):
        cells.refuse(given[name], cells.labels(given[name]).isna(), "is empty. Fill it in.")
    for name in ("time", "variable"):
        empty = read & events[name].isna()
        cells.refuse(given[name], empty, f"is empty, and a reading needs its {name}. Fill it in.")
    errors = risks.stated(given, Column("value", "real"), pairing.conventional("value", given))
    events["value_err"] = np.nan_to_num(errors)  # as in a table, no stated error means exact
    return events.reset_index(drop=True)


def _known_columns(frame: pd.DataFrame) -> pd.DataFrame:
    names = pd.Index([str(name).strip().lower() for name in frame.columns])
    counts = {name: int((names == name).sum()) for name in (*REQUIRED, *OPTIONAL)}
    if wrong := [name for name, n in counts.items() if n > 1 or (n == 0 and name in REQUIRED)]:
        raise InputError(
            f"Series need exactly one column named {wrong[0]!r}, and the columns are "
            f"{', '.join(map(str, frame.columns[:20]))}. Give one reading a row, under id, "
            "time (in hours), variable and value."
        )
    known = names.isin(counts)
    if not known.all():
        unused = ", ".join(map(str, frame.columns[~known][:20]))
        warnings.warn(f"Columns not used for series: {unused}.", stacklevel=2)
    return frame.loc[:, known].set_axis(names[known], axis=1)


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


def _is_text(column: pd.Series) -> np.ndarray:
    if cells.holds_numbers(column):
        return np.zeros(len(column), dtype=bool)
    text = cells.text(column)
    return text.notna().to_numpy() & ~cells.matches(text, cells.NUMBER)


def _hours(column: pd.Series) -> np.ndarray:
    if column.dtype.kind == "m":
        return (column.dt.total_seconds() / 3600).to_numpy(float)
    problem = "is not a number. Give the hours since the series began, such as 1.5."
    cells.refuse(column, _is_text(column), problem)
    return cells.numbers(column)


def _values(column: pd.Series, variable: pd.Series) -> np.ndarray:
    """Drop a variable of text, and stray text among another's numbers."""
    text = _is_text(column)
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
