"""What was understood of a table, for the user to check."""

import re
import unicodedata
from typing import NamedTuple

import numpy as np
import pandas as pd

from riskdiff.columns import cells, risks
from riskdiff.columns.categories import CategoryCoder
from riskdiff.tables.codec import Coder, TableCodec

SENTINELS = (-99999, -9999, -999, -99, 999, 9999, 99999)
ERROR_NAME = re.compile(r"(?i)(?:e|err|sigma)_(.+)|(.+?)[\W_]+(?:err|error|sd|std|se|sigma|unc)\d?")


class Summary(NamedTuple):
    columns: pd.DataFrame
    """A row for each column, as text."""
    notes: list[str]
    """The rules that were applied where the table left a choice."""


def summarise(frame: pd.DataFrame, codec: TableCodec) -> Summary:
    values = {name: coder.read(frame[name]) for name, coder in codec.coders.items()}
    used = np.any([~np.isnan(column) for column in values.values()], axis=0)
    lines, left_out, unstated, doubts = [], [], [], []
    for column in codec.schema.columns:
        if column.name not in codec.coders:
            lines.append({"column": str(column.name), "kind": "left out"})
            left_out.append(repr(column.name))
            continue
        coder, known = codec.coders[column.name], ~np.isnan(values[column.name][used])
        risk = risks.stated(frame, column, column.risk or ())[used]
        lines.append(
            {
                "column": str(column.name),
                "kind": _kind(coder),
                "missing": _share(~known),
                "noisy": _share(known & (risk > 0)),
                "risk from": ", ".join(map(str, column.risk or ())),
            }
        )
        if column.risk and (count := (known & np.isnan(risk)).sum()):
            unstated.append(f"{count:,} in {column.name!r}")
        doubts += [f"{mark!r} in {column.name!r}" for mark in _marks(coder, values[column.name])]

    notes = {
        "Not modelled, as ids, free text or empty columns: {}. To model one, state its kind in "
        "the schema.": left_out,
        "Values with an empty error are taken as exact: {}.": unstated,
        "Kept as values: {}. If one marks a gap, list it under `missing` in the schema.": doubts,
        "Kept as different levels: {}. If they are one, spell them alike.": _twins(codec),
        "Modelled as data: {}. If one is another column's error, name it as that column's `risk` "
        "in the schema.": _like_errors(codec),
        "Rows with no value are skipped: {}.": [] if used.all() else [f"{(~used).sum():,}"],
    }
    return Summary(
        pd.DataFrame(lines).fillna(""),
        [note.format(", ".join(items)) for note, items in notes.items() if items],
    )


def _kind(coder: Coder) -> str:
    kind = str(coder.column.kind)
    if isinstance(coder, CategoryCoder):
        return f"{kind} ({len(coder.levels)})" if kind == "category" else kind
    return kind if coder.scale.pivot is None else f"{kind}, log scale"


def _share(marked: np.ndarray) -> str:
    return "<1%" if 0 < marked.mean() < 0.005 else f"{marked.mean():.0%}"


def _twins(codec: TableCodec) -> list[str]:
    """Return a pair from each category whose levels differ in case, spacing or Unicode form."""
    pairs = {}
    for name, coder in codec.coders.items():
        seen: dict[str, object] = {}
        for level in coder.levels if isinstance(coder, CategoryCoder) else ():
            key = " ".join(unicodedata.normalize("NFKC", str(level)).casefold().split())
            if (twin := seen.setdefault(key.rstrip("."), level)) != level:
                pairs[name] = f"{twin!r} and {level!r} in {name!r}"
    return list(pairs.values())


def _like_errors(codec: TableCodec) -> list[str]:
    names = {str(name).lower() for name in codec.coders}
    matches = (ERROR_NAME.fullmatch(str(name)) for name in codec.coders)
    return [repr(m[0]) for m in matches if m and (m[1] or m[2]).lower() in names]


def _marks(coder: Coder, values: np.ndarray) -> list[object]:
    """Return the column's values that other tables use to mark a gap."""
    if isinstance(coder, CategoryCoder):
        return [level for level in coder.levels if str(level).lower() in cells.MISSING]
    return [
        mark
        for mark in SENTINELS
        if (values == mark).any() and not (values[values != mark] / mark > 0.5).any()
    ]
