"""Reads a table's values together with all that its other columns say of their errors."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from riskdiff.columns import cells, notation, pairing, risks
from riskdiff.columns.schema import MEASURED, NUMBERS, Column, Name, Schema, cuts_of, find
from riskdiff.columns.stated_errors import Detail, Measurements
from riskdiff.errors import InputError
from riskdiff.tables import repeats

OUTSIDE = "lies outside the min and max of the schema. Correct it, or list it under `missing`."


def read(
    frame: pd.DataFrame,
    schema: Schema,
    values_of: Callable[[pd.DataFrame], Mapping[Name, np.ndarray]],
) -> Measurements:
    """A value with no stated risk is exact."""
    frame = repeats.pooled(notation.spell_out(frame, schema.columns), schema)
    values, paired, found = values_of(frame), pairing.of(frame, schema), Measurements()
    for column in schema.modelled:
        name, sources = column.name, paired.risks[column.name]
        side = risks.sides(frame, column, paired)
        risk = np.nan_to_num(risks.stated(frame, column, sources))
        found[name] = values[name], risks.of_limits(values[name], risk, side)
        if column.kind in MEASURED:
            up, down = np.nan_to_num(risks.widths(frame, column, sources, values[name])) * (
                column.risk_factor or 1
            )
            up, down = (np.where(side == 0, width, risk) for width in (up, down))
            found.details[name] = Detail(up, down, side)
        exact = (found[name][1] == 0) & (not column.blunders)
        sharp = side * (risk == 0)
        if column.min is not None:
            cells.refuse(frame[name], (exact | (sharp > 0)) & (values[name] < column.min), OUTSIDE)
        if column.max is not None:
            cells.refuse(frame[name], (exact | (sharp < 0)) & (values[name] > column.max), OUTSIDE)
    for both, name in paired.correlations.items():
        if found.details.keys() >= set(both):
            found.correlations[both] = np.nan_to_num(cells.numbers(frame[name]))
    if (weight := schema.in_role("weight")) in frame:
        found.weight = np.nan_to_num(cells.numbers(frame[weight])).clip(min=0)
    if (repeated := schema.in_role("repeats")) is not None and repeated in frame:
        objects = repeats.objects(frame, repeated)
        _, first, each = np.unique(objects, return_index=True, return_inverse=True)
        found.first_rows = first[each]
    return found


def with_cuts(frame: pd.DataFrame, schema: Schema, cuts: Mapping[Name, Any] | None) -> Schema:
    """Put `cuts` into the schema, and refuse a table whose rows do not pass those that it has."""
    columns = {column.name: column for column in schema.columns}
    for key, ends in cuts_of({} if cuts is None else cuts).items():
        name = find(key, columns, f"--cut names {key!r}, which is no column of values.")
        columns[name] = replace(columns[name], cut=ends)
    for name, column in columns.items():
        if column.cut and column.kind not in NUMBERS:
            raise InputError(f"A cut needs a column of numbers, which {name!r} is not.")
        if column.cut and name in frame:
            problem = "does not pass the cut. Drop such rows, or correct the cut."
            cells.refuse(frame[name], ~passing(frame, [column]), problem)
    return replace(schema, columns=tuple(columns.values()))


def passing(frame: pd.DataFrame, columns: Iterable[Column]) -> np.ndarray:
    """Tell which rows pass the cuts of these columns."""
    kept = np.ones(len(frame), dtype=bool)
    for column in columns:
        if column.cut:
            values, (low, high) = cells.numbers(frame[column.name], column.missing), column.cut
            kept &= ~(values < (-np.inf if low is None else low))
            kept &= ~(values > (np.inf if high is None else high))
    return kept
