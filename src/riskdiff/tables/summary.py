"""What was understood of a table, for the user to check."""

import unicodedata
from typing import NamedTuple

import numpy as np
import pandas as pd

from riskdiff.columns import angles, cells, pairing, risks
from riskdiff.columns.categories import CategoryCoder
from riskdiff.columns.pairing import Pairing
from riskdiff.columns.schema import NUMBERS, Column
from riskdiff.tables.table_codec import Coder, TableCodec

SENTINELS = (-99999, -9999, -999, -99, 999, 9999, 99999)
HUGE = 1e30
"""NetCDF and its like fill a gap with a number past this."""
TOO_WIDE, SWAMPED = 0.6, 1.2
"""Bounds on the values' scatter over their errors, which is 1 if they are nothing but noise."""


class Summary(NamedTuple):
    columns: pd.DataFrame
    """A row for each column, as text."""
    notes: list[str]
    """The rules that were applied where the table left a choice."""


def summarise(frame: pd.DataFrame, codec: TableCodec) -> Summary:
    values = {name: coder.read(frame[name]) for name, coder in codec.coders.items()}
    numbers = [column for column in codec.schema.modelled if column.kind in NUMBERS]
    values |= {c.name: cells.numbers(frame[c.name], c.missing) for c in numbers if c.period}
    used = np.any([~np.isnan(column) for column in values.values()], axis=0)
    paired = pairing.of(frame, codec.schema)
    lines, left_out, unstated, doubts, too_wide, swamped = [], [], [], [], [], []
    for column in codec.schema.columns:
        name, sources = column.name, paired.risks[column.name]
        if name not in codec.coders:
            lines.append({"column": str(name), "kind": column.role or "left out"})
            left_out += [] if column.role else [repr(name)]
            continue
        coder, known = codec.coders[name], ~np.isnan(values[name][used])
        risk = risks.stated(frame, column, sources)[used]
        limited = known & (risks.sides(frame, column, paired)[used] != 0)
        read, errors = values[name][used][known & ~limited], risk[known & ~limited]
        lines.append(
            {
                "column": str(name),
                "kind": _kind(coder),
                "missing": _share(~known),
                "noisy": _share(known & ~limited & (risk > 0)),
                "risk from": _sources(column, paired),
            }
            | ({"limits": _share(limited)} if limited.any() else {})
            | ({"blunders": f"{column.blunders:.1%}"} if column.blunders else {})
        )
        if column.risk and (count := np.isnan(errors).sum()):
            unstated.append(f"{count:,} in {name!r}")
        doubts += [f"{mark} in {name!r}" for mark in _marks(coder, read)]
        doubts += [
            f"{mark} in {sources[0]!r}" for mark in _sentinels(errors[errors > 0], False) if sources
        ]
        if column.kind in NUMBERS and (scatter := _scatter(read, errors)) < TOO_WIDE:
            too_wide.append(f"{_sources(column, paired)!r} for {name!r}")
        elif column.kind in NUMBERS and scatter < SWAMPED:
            swamped.append(repr(name))

    notes = {
        "Not modelled, as ids, free text or empty columns: {}. To model one, state its kind in "
        "the schema.": left_out,
        "Values with an empty error are taken as exact: {}.": unstated,
        "Kept as values: {}. If one marks a gap, list it under `missing` in the schema.": doubts,
        "Kept as different levels: {}. If they are one, spell them alike.": _twins(codec),
        "Modelled as data: {}. If one is another column's error, name it as that column's `risk` "
        "in the schema. An error is a number that is not negative, in its column's unit; a flag is "
        "-1, 0 or 1; a correlation lies from -1 to 1, between two columns with errors.": [
            repr(name) for name in pairing.unpaired(frame, list(codec.coders))
        ],
        "Errors far wider than the values' own scatter cannot be right: {}. If they are variances, "
        "percentages or other units, convert them, or give the schema a `risk_as` or a "
        "`risk_factor`.": too_wide,
        "Noise swamps {}. The data say little of the true values there, so their spread is largely "
        "a guess, and their intervals are wide.": swamped,
        "Rows with no value are skipped: {}.": [] if used.all() else [f"{(~used).sum():,}"],
    }
    return Summary(
        pd.DataFrame(lines).fillna(""),
        [note.format(", ".join(items)) for note, items in notes.items() if items]
        + angles.hint({c.name: values[c.name] for c in numbers if not c.period}),
    )


def _kind(coder: Coder) -> str:
    kind = str(coder.column.kind)
    if isinstance(coder, CategoryCoder):
        return f"{kind} ({len(coder.levels)})" if kind == "category" else kind
    if coder.circle:
        return f"{kind}, period {coder.column.period:g}"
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


def _sources(column: Column, paired: Pairing) -> str:
    names = [column.error] if column.error else list(paired.risks[column.name])
    names += [name for both, name in paired.correlations.items() if column.name in both]
    factor = f" × {column.risk_factor:.3g}" if column.risk_factor else ""
    origin = " (from the value)" if column.risk_from_value and not column.error else ""
    form = f" as {column.risk_as}" if column.risk_as else ""
    return ", ".join(map(str, names)) + form + factor + origin


def _scatter(values: np.ndarray, errors: np.ndarray) -> float:
    """Return the values' scatter in units of their errors, as high as chance allows."""
    noisy = errors > 0
    if len(values) < 20 or noisy.mean() < 0.5:
        return np.inf
    distance = np.abs(values - np.median(values))[noisy] / errors[noisy]
    scatter = np.quantile(distance, 0.683) * (1 + 1 / noisy.sum() ** 0.5)
    # Exact values tell the spread, however wide the errors of the others are.
    return scatter if scatter < TOO_WIDE or noisy.mean() > 0.9 else np.inf


def _marks(coder: Coder, values: np.ndarray) -> list[str]:
    """Return the column's values that other tables use to mark a gap."""
    if isinstance(coder, CategoryCoder):
        return [repr(level) for level in coder.levels if str(level).lower() in cells.MISSING]
    return _sentinels(values, True) if coder.column.kind in NUMBERS else []


def _sentinels(values: np.ndarray, any_value: bool) -> list[str]:
    """Return well-known marks and, if `any_value`, whatever repeats far from all the rest."""
    distinct, counts = np.unique(values, return_counts=True)
    marked = np.abs(distinct) > HUGE
    for mark in SENTINELS:
        marked |= (distinct == mark) & ((distinct[~marked] / mark > 0.5).sum() == 1)
    # Surveys use two or three codes side by side, such as -7, -8 and -9.
    for end in (slice(None), slice(None, None, -1)) if any_value else ():
        for codes in (1, 2, 3):
            order = np.flatnonzero(~marked)[end]
            outer, rest = order[:codes], order[codes:]
            if len(rest) < 4 or counts[outer].min() < 3 or not distinct[outer].all():
                break
            others = np.repeat(distinct[rest], counts[rest])
            low, high = np.quantile(others, [0.1, 0.9])
            gap, *steps = np.abs(np.diff(distinct[order[codes - 1 : codes + 6]]))
            step = min(steps[0], np.median(steps))
            lone_negative = (distinct[outer] < 0).all() and others.min() >= 0
            if gap > 2 * step and (
                lone_negative or gap > max(0.6 * (high - low), 0.2 * np.ptp(others))
            ):
                marked[outer] = True
                break
    return [f"{mark:.10g}" for mark in distinct[marked]]
