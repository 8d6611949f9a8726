"""What was understood of a table, for the user to check."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from riskdiff.tables import cells, risks
from riskdiff.tables.categories import CategoryCoder
from riskdiff.tables.codec import Coder, TableCodec


class Summary(NamedTuple):
    columns: pd.DataFrame
    """A row for each column, as text."""
    notes: list[str]


def summarise(frame: pd.DataFrame, codec: TableCodec) -> Summary:
    values = {name: coder.read(frame[name]) for name, coder in codec.coders.items()}
    used = np.any([~np.isnan(column) for column in values.values()], axis=0)
    lines, notes = [], []
    if not used.all():
        notes.append(f"Rows with no value, and so skipped: {(~used).sum():,}.")
    for column in codec.schema.columns:
        line = {"column": str(column.name), "kind": "left out"}
        if coder := codec.coders.get(column.name):
            known = ~np.isnan(values[column.name][used])
            risk = risks.stated(frame, column, column.risk or ())[used]
            line |= {
                "kind": _kind(coder),
                "missing": _share(~known),
                "noisy": _share(known & (risk > 0)),
                "risk from": ", ".join(map(str, column.risk or ())),
            }
            if column.risk and (count := (known & np.isnan(risk)).sum()):
                notes.append(
                    f"{column.name}: values with an empty error, taken as exact: {count:,}."
                )
            notes.extend(_doubtful_levels(coder))
        lines.append(line)
    return Summary(pd.DataFrame(lines).fillna(""), notes)


def _kind(coder: Coder) -> str:
    kind = str(coder.column.kind)
    if isinstance(coder, CategoryCoder):
        return f"{kind} ({len(coder.levels)})" if kind == "category" else kind
    return kind if coder.scale.pivot is None else f"{kind}, log scale"


def _share(marked: np.ndarray) -> str:
    return "<1%" if 0 < marked.mean() < 0.005 else f"{marked.mean():.0%}"


def _doubtful_levels(coder: Coder) -> list[str]:
    return [
        f"{coder.column.name}: {level!r} is kept as a level. "
        "If it marks a gap, list it under `missing` in the schema."
        for level in (coder.levels if isinstance(coder, CategoryCoder) else ())
        if str(level).lower() in cells.MISSING
    ]
