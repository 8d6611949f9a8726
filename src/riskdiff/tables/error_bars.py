"""Reads a table's values together with all that its other columns say of their errors."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from riskdiff.columns import cells, limits, pairing, risks
from riskdiff.columns.schema import MEASURED, Name, Schema
from riskdiff.columns.stated_errors import Detail, Measurements
from riskdiff.tables import repeats

OUTSIDE = "lies outside the min and max of the schema. Correct it, or list it under `missing`."


def read(
    frame: pd.DataFrame,
    schema: Schema,
    values_of: Callable[[pd.DataFrame], Mapping[Name, np.ndarray]],
) -> Measurements:
    """A value with no stated risk is exact."""
    frame = repeats.pooled(limits.spell_out(frame, schema.columns), schema)
    values, paired, found = values_of(frame), pairing.of(frame, schema), Measurements()
    for column in schema.modelled:
        name, sources = column.name, paired.risks[column.name]
        side = risks.sides(frame, column, paired)
        risk = np.nan_to_num(risks.stated(frame, column, sources))
        found[name] = values[name], risks.of_limits(values[name], risk, side)
        if column.kind in MEASURED:
            up, down = np.nan_to_num(risks.widths(frame, column, sources)) * (
                column.risk_factor or 1
            )
            found.details[name] = Detail(up, down, side)
        exact = (found[name][1] == 0) & (not column.blunders)
        if column.min is not None:
            cells.refuse(frame[name], (exact | (side > 0)) & (values[name] < column.min), OUTSIDE)
        if column.max is not None:
            cells.refuse(frame[name], (exact | (side < 0)) & (values[name] > column.max), OUTSIDE)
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
