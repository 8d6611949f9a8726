"""From a user's own file of readings or of visits, and any statics, to a cohort."""

import math
import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from riskdiff.columns import angles, cells, notation, pairing
from riskdiff.columns.column_codec import Coder
from riskdiff.columns.measures import NumberCoder
from riskdiff.columns.schema import Column, Name, Schema, find
from riskdiff.data.clinical.extraction import Cohort, Selection, survey
from riskdiff.errors import InputError
from riskdiff.series import statics as attached
from riskdiff.series import timing
from riskdiff.series.form import Form
from riskdiff.series.grid import Clock, count_replaced
from riskdiff.series.long_file import EventsFrame, read_events, text_variables
from riskdiff.series.visits import divide, read_visits
from riskdiff.tables.summary import summarise
from riskdiff.tables.table_codec import TableCodec

HOURS = 48
MOST_LEVELS = 64


class Grid(NamedTuple):
    """What the user stated of the clock."""

    hours: float | None
    step: float | None
    length: int | None

    def check(self) -> None:
        for name, value in self._asdict().items():
            whole = name == "length"
            fits = isinstance(value, int if whole else int | float) and 0 < value < math.inf
            if value is not None and not fits:
                kind = "whole number" if whole else "number"
                raise InputError(f"data.{name} must be a positive {kind}, not {value!r}.")

    def clock(self, events: pd.DataFrame, form: Form) -> Clock:
        """A length prevails over hours, unless the two are to settle the step."""
        hours, step, length = self
        if form.monthly:
            step = float(np.gcd.reduce(events["time"].dropna().astype(int)) or 1)
        if form.calendar and hours:
            hours, step = hours / 24, step or (None if length else 1 / 24)
        if not (form.wide or form.calendar):
            if length and (step or not hours):
                return Clock(length * (step or 1), step or 1, unit=form.unit)
            step = step or (None if length else 1)
            if not hours and step:
                hours = HOURS if math.isclose((HOURS / step + 0.5) % 1, 0.5) else HOURS * step
        return timing.suit(events, form.unit, None if length and step else hours, step, length)


def read_own(
    frame: pd.DataFrame,
    statics: pd.DataFrame | None,
    form: Form,
    schema: Schema,
    grid: Grid,
    selection: Selection,
) -> tuple[Cohort, Clock]:
    stated = None if statics is None else attached.read_statics(statics, form)
    columns = [*form.wide, *([] if stated is None else stated.columns)]
    # A variable of a long file has no column, and the schema can only give it a period.
    described = [
        c
        for c in schema.columns
        if (c.period or c.risk_from_value is not None) and not form.wide and c.name not in columns
    ]
    for column in (column for column in schema.columns if column not in described):
        find(
            column.name,
            [*columns, form.id],
            f"The schema names {column.name!r}, which is in neither the visits nor the statics.",
        )
    notes: list[str] = []
    if form.wide:
        changing, inline = divide(frame[~cells.blank_rows(frame)], form, schema)
        stated = attached.merged(inline if inline.shape[1] else None, stated)
        readers = _wide_readers(changing, schema, notes)
        events = read_visits(frame, form, list(readers.values()))
    else:
        asked = selection.variables if isinstance(selection.variables, list) else []
        readers = text_variables(
            frame, lambda name, count: name in asked or bool(form.calendar and count <= MOST_LEVELS)
        )
        events = read_events(frame, form, readers)
        readers |= _described_readers(events, described, notes)

    clock = grid.clock(events, form)
    if isinstance(selection.variables, list):
        events_asked = events[events["variable"].isin(selection.variables)]
    else:
        events_asked = events
    cautions = timing.cautions(events_asked, clock)
    try:
        variables, dropped = survey(EventsFrame(events), replace(selection, clock=clock))
    except InputError as error:
        raise InputError(" ".join([str(error), *cautions])) from None
    for caution in [*cautions, *notes]:
        warnings.warn(caution, stacklevel=1)
    if form.wide:
        variables = [name for name in readers if str(name) in variables]

    series = pd.factorize(events["id"])[0]
    person = pd.Series(pd.factorize(events.get("person", events["id"]))[0])
    events["person"] = person.groupby(series).transform("min")
    kept = events["variable"].isin(variables) & events["value"].notna()
    kept = np.flatnonzero(kept & clock.holds(events["time"].to_numpy()))
    events = events.iloc[kept[series[kept].argsort(kind="stable")]]
    if replaced := count_replaced(events, clock):
        dropped.append(f"Left out {replaced:,} readings that share a step with a later one.")
    return Cohort(events, variables, dropped, stated, readers), clock


def fit_columns(frame: pd.DataFrame, schema: Schema, notes: list[str]) -> list[Coder]:
    """Work out the columns as a table's, and add what the user should know to `notes`."""
    names = set(map(cells.composed, frame.columns))
    own = Schema(tuple(column for column in schema.columns if cells.composed(column.name) in names))
    frame = notation.spell_out(frame, own.columns)
    codec = TableCodec.fit(frame, own)
    notes += [note for note in summarise(frame, codec).notes if not note.startswith("Rows with no")]
    if pairing.of(frame, codec.schema).correlations:
        notes.append("Correlations between errors are not used for series.")
    return list(codec.coders.values())


def _described_readers(
    events: pd.DataFrame, described: list[Column], notes: list[str]
) -> dict[Name, Coder]:
    read = {n: v.to_numpy(float) for n, v in events.groupby("variable", observed=True)["value"]}
    readers: dict[Name, Coder] = {}
    for column in described:
        name = find(column.name, read, f"The schema names {column.name!r}, which is no variable.")
        values = pd.Series(read.pop(name))
        readers[name] = NumberCoder.fit(
            Column(name, "real", period=column.period, risk_from_value=column.risk_from_value),
            values,
            np.zeros(len(values)),
        )
    notes += angles.hint(read)
    return readers


def _wide_readers(changing: pd.DataFrame, schema: Schema, notes: list[str]) -> dict[Name, Coder]:
    readers = {coder.column.name: coder for coder in fit_columns(changing, schema, notes)}
    if dated := [name for name, coder in readers.items() if coder.column.kind == "date"]:
        notes.append(f"Not modelled, as dates that change by visit: {', '.join(map(repr, dated))}.")
    if len(dated) == len(readers):
        raise InputError("Only dates change from visit to visit, so there is no signal to model.")
    return {name: coder for name, coder in readers.items() if name not in dated}
