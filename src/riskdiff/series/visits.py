"""A wide file, which has a row a visit and a column a variable."""

import difflib
import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from riskdiff.columns import cells, notation, pairing, risks
from riskdiff.columns.categories import CategoryCoder
from riskdiff.columns.column_codec import Coder
from riskdiff.columns.recognition import check_frame
from riskdiff.columns.schema import Column, Name, Schema
from riskdiff.columns.stated_errors import Detail, Measurements
from riskdiff.errors import InputError
from riskdiff.series.form import Form, column_of
from riskdiff.series.long_file import known_levels, with_details
from riskdiff.tables.table_codec import TableCodec

RARELY = 0.05
"""A column that changes within a smaller share of the ids may be an attribute with mistakes."""


def divide(frame: pd.DataFrame, form: Form, stated: Schema) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the columns that change within some id, and the others with a row for each id.

    A column's errors and flags go with it.
    """
    check_frame(frame)
    ids = form.read(frame)["id"]
    frame = notation.spell_out(frame.drop(columns=[form.id, form.time]), stated.columns)
    known = {str(column.name): column for column in stated.columns}
    columns = {n: replace(known.get(str(n), Column(n)), name=n) for n in frame.columns}
    data, paired = risks.assign(frame, columns)
    changing: list[Name] = []
    for column in data:
        name = column.name
        family = [
            name,
            *paired.risks[name],
            *([paired.flags[name]] if name in paired.flags else []),
        ]
        values = _values_by_id(frame[name], ids, column)
        if (changes := values.index[values > 1]).size:
            changing += family
        if 0 < len(changes) < RARELY * len(values) and _keys(frame[name], column).notna().all():
            warnings.warn(
                f"{name!r} changes within only {len(changes):,} of {len(values):,} ids, such as "
                f"{changes[0]!r}, and so counts as a signal. If it is an attribute, correct those.",
                stacklevel=1,
            )
    if not changing:
        raise InputError(
            f"No column changes within one {form.id!r}, so there are no series. Check --id, or "
            "fit the file as a table, without --series."
        )
    fixed = [
        name for name in frame if name not in changing and name not in paired.correlations.values()
    ]
    return frame[[name for name in frame if name in changing]], by_record(
        frame[fixed], ids, columns
    )


def by_record(frame: pd.DataFrame, ids: pd.Series, columns: Mapping[Name, Column]) -> pd.DataFrame:
    """Return each column's first value for each id, under the id's label."""
    record, labels = pd.factorize(cells.labels(ids))
    firsts = {}
    for name, series in frame.items():
        empty = _keys(series, columns.get(name, Column(name))).isna().to_numpy()
        order = np.lexsort((empty, record))
        firsts[name] = series.iloc[order[np.diff(record[order], prepend=-1) > 0]].set_axis(labels)
    return pd.DataFrame(firsts, index=labels)


def report_changes(frame: pd.DataFrame, ids: pd.Series, columns: Mapping[Name, Column]) -> None:
    for name in (name for name in columns if name in frame):
        values = _values_by_id(frame[name], ids, columns[name])
        if (changes := values.index[values > 1]).size:
            warnings.warn(
                f"{name!r} is an attribute, but changes within {len(changes):,} ids, such as "
                f"{changes[0]!r}. The value in each one's first row is used.",
                stacklevel=1,
            )


def report_unknown(
    frame: pd.DataFrame, coders: Sequence[Coder], trained_with: Collection[Name] = ()
) -> None:
    """Name the columns that are neither a model's nor their errors, with any likely misspelling."""
    schema = Schema(tuple(coder.column for coder in coders))
    present = set(map(cells.composed, frame.columns))
    known = {cells.composed(column.name) for column in schema.columns}
    absent = {name.casefold(): name for name in known - present}
    known |= set(map(cells.composed, [*pairing.of(frame, schema).spent, *trained_with]))
    named = []
    for name in (name for name in frame.columns if cells.composed(name) not in known):
        meant = difflib.get_close_matches(str(name).strip().casefold(), absent, n=1)
        named.append(f"{name!r} (is it {absent[meant[0]]!r}?)" if meant else repr(name))
    if named:
        warnings.warn(f"Not used, as the model lacks them: {', '.join(named[:20])}.", stacklevel=1)


def read_columns(frame: pd.DataFrame, coders: Sequence[Coder]) -> Measurements:
    """Read these columns as a table's are read. One that the frame lacks is all gaps."""
    present = set(map(cells.composed, frame.columns))
    absent = [c.column.name for c in coders if cells.composed(c.column.name) not in present]
    frame = frame.reindex(columns=[*frame.columns, *absent])
    schema = Schema(tuple(coder.column for coder in coders))
    read = Measurements.of(TableCodec(schema, list(coders)).read(frame))
    for coder in coders:
        if isinstance(coder, CategoryCoder):
            name = coder.column.name
            read[name] = known_levels(name, read[name][0]), read[name][1]
    return read


def read_visits(frame: pd.DataFrame, form: Form, coders: Sequence[Coder]) -> pd.DataFrame:
    """Return the events of these columns, as `read_events` does."""
    frame = frame[~cells.blank_rows(frame)]
    if frame.empty:
        raise InputError("The visits have no rows. Add them.")
    when = form.read(frame)
    own = [column_of(frame, form.id, "id").name, column_of(frame, form.time, "time").name]
    read, nothing = read_columns(frame.drop(columns=own), coders), np.zeros(len(frame))
    values, errors = (np.stack(field, axis=1) for field in zip(*read.values(), strict=True))
    known = ~np.isnan(values)
    form.require_times(frame, known.any(axis=1) & when["time"].isna())
    known[:, 0] |= ~known.any(axis=1)  # A visit without a value still names a series.
    row, column = known.nonzero()
    names = np.array(list(read), dtype=object)[column]
    events = when.iloc[row].assign(variable=names, value=values[known], value_err=errors[known])
    details = (read.details.get(name, Detail(nothing, nothing, nothing)) for name in read)
    return with_details(events, *(np.stack(f, axis=1)[known] for f in zip(*details, strict=True)))


def _values_by_id(series: pd.Series, ids: pd.Series, column: Column) -> pd.Series:
    return _keys(series, column).groupby(cells.labels(ids).to_numpy()).nunique()


def _keys(series: pd.Series, column: Column) -> pd.Series:
    """Return cells that are equal where they mean the same, as 1 and 1.0 do."""
    if cells.holds_numbers(series) or not cells.is_text(series).any():
        return pd.Series(cells.numbers(series, column.missing))
    return pd.Series(cells.text(series, column.missing).to_numpy())
