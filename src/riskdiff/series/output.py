"""Records as a frame in the form of the user's own file."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from riskdiff.columns.categories import CategoryCoder
from riskdiff.columns.column_codec import Coder
from riskdiff.columns.measures import DateCoder
from riskdiff.columns.schema import Name
from riskdiff.series.statics import PREFIX

if TYPE_CHECKING:
    from riskdiff.series.series_codec import RecordCodec

Columns = dict[Name, dict[str, pd.Series]]
"""For each signal and attribute, its flattened values under "", and any more under a suffix."""


def column(coder: Coder, values: np.ndarray, fractions: bool = False) -> pd.Series:
    """Write values in their column's type, or with `fractions` any numbers as floats."""
    values, gaps = values.ravel(), np.isnan(values.ravel())
    if isinstance(coder, CategoryCoder):
        written = coder.write(np.nan_to_num(values))
    elif isinstance(coder, DateCoder) or not fractions:
        written = coder.write(np.where(gaps, coder.scale.low, values))
    else:
        return pd.Series(coder.wrapped(values))
    if not gaps.any():
        return written
    return (written.convert_dtypes() if written.dtype.kind in "biu" else written).mask(gaps)


def write_records(
    codec: "RecordCodec", series: pd.DataFrame, columns: Columns, dates: np.ndarray | None = None
) -> pd.DataFrame:
    """Leave out the readings, or the visits, that are empty. Attributes ride under `PREFIX`.

    `dates`, (series, steps), has those of any steps that keep a date of their own.
    """
    form, steps = codec.form, codec.clock.steps
    known = np.stack([columns[key][""].notna().to_numpy() for key in codec.signals], axis=1)
    readings: dict[Name, pd.Series | pd.Index]
    if form.wide:
        visit = np.flatnonzero(known.any(axis=1))
        readings = {}
        labels = {name: key for key, name in codec.signals.items()}
        for name in form.wide:
            key, at = (labels[name], visit) if name in labels else (name, visit // steps)
            for suffix, values in columns.get(key, {}).items():
                readings[f"{name}{suffix}" if suffix else name] = _compact(
                    values.iloc[at], codec.coders[key]
                )
    else:
        visit, signal = known.nonzero()
        readings = {"variable": pd.Index(codec.signals.values())[signal]}
        for suffix in dict.fromkeys(suffix for key in codec.signals for suffix in columns[key]):
            each = [
                columns[key].get(suffix, pd.Series(np.zeros(len(known)))) for key in codec.signals
            ]
            if any(
                values.dtype.kind != "f" for values in each
            ):  # Levels and numbers share a column.
                each = [values.astype(str) for values in each]
            stacked = pd.concat(each, ignore_index=True)
            readings[f"value{suffix}"] = stacked.iloc[signal * len(known) + visit]

    record, step = np.divmod(visit, steps)
    time = pd.Series(codec.clock.times[step])
    if form.calendar:
        moments = form.calendar.moments(series["start"].to_numpy()[record], time.to_numpy())
        own = moments if dates is None else dates[record, step]
        time = form.calendar.write(np.where(np.isnat(own), moments, own))
    table = {form.id: series["id"].iloc[record], form.time: time} | readings
    if "_draw" in series:
        table["_draw"] = series["_draw"].iloc[record]
    for name in codec.attributes:
        table |= {f"{PREFIX}{name}{s}": values.iloc[record] for s, values in columns[name].items()}
    return pd.DataFrame({name: values.array for name, values in table.items()})


def _compact(values: pd.Series, coder: Coder) -> pd.Series:
    """A type that can be empty was only needed for the visits that are now left out."""
    is_nullable = isinstance(values.dtype, pd.api.extensions.ExtensionDtype)
    return (
        values.astype(coder.dtype)
        if is_nullable and values.dtype.kind in "biu" and not values.hasnans
        else values
    )
