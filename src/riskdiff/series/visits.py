"""A wide file, which has a row a visit and a column a variable."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from riskdiff.columns import cells, limits, risks
from riskdiff.columns.categories import CategoryCoder
from riskdiff.columns.column_codec import Coder
from riskdiff.columns.recognition import check_frame
from riskdiff.columns.schema import Column, Name, Schema
from riskdiff.columns.stated_errors import Detail, Measurements
from riskdiff.errors import InputError
from riskdiff.series.form import Form, column_of
from riskdiff.series.long_file import known_levels, with_details
from riskdiff.tables.table_codec import TableCodec


def divide(frame: pd.DataFrame, form: Form, stated: Schema) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the columns that change within some id, and the others with a row for each id.

    A column's errors and flags go with it.
    """
    check_frame(frame)
    ids = form.read(frame)["id"]
    frame = limits.spell_out(frame.drop(columns=[form.id, form.time]), stated.columns)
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
        if (_keys(frame[name], column).groupby(pd.factorize(ids)[0]).nunique() > 1).any():
            changing += family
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


def _keys(series: pd.Series, column: Column) -> pd.Series:
    """Return cells that are equal where they mean the same, as 1 and 1.0 do."""
    if cells.holds_numbers(series) or not cells.is_text(series).any():
        return pd.Series(cells.numbers(series, column.missing))
    return pd.Series(cells.text(series, column.missing).to_numpy())
