"""`--errors learn` and `--weight` for series."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from riskdiff.columns import cells
from riskdiff.columns.column_codec import Coder
from riskdiff.columns.measures import NumberCoder
from riskdiff.columns.schema import Column, Name, Schema, find
from riskdiff.errors import InputError
from riskdiff.inference.error_scales import Factor, calibrate
from riskdiff.observation.noise import Noise
from riskdiff.series.form import Form, column_of
from riskdiff.series.statics import read_statics
from riskdiff.tables.table_codec import TableCodec

MOST_READINGS = 5000


def signal_factors(
    events: pd.DataFrame, coders: Sequence[Coder], noise: Noise
) -> dict[Name, Factor | None]:
    """Learn from a table of each noisy reading, with the readings before and after it.

    Those tell much of its true value, so that what is left shows the size of its error.
    """
    factors = {}
    for name in (coder.column.name for coder in coders if isinstance(coder, NumberCoder)):
        read = events[(events["variable"] == name) & (events.get("side", 0) == 0)]
        if not (read := read[read["value"].notna()])["value_err"].any():
            continue
        by_series = read.sort_values("time").groupby("id", sort=False)[["value", "value_err"]]
        sides = {"before": 1, "now": 0, "after": -1}
        table = pd.concat(
            [by_series.shift(n).set_axis([s, f"{s}_err"], axis=1) for s, n in sides.items()], axis=1
        ).dropna(axis=1, how="all")
        table = table.iloc[torch.randperm(len(table))[:MOST_READINGS].numpy()]
        factors[name] = table_factors(table, [Column(s, "real") for s in sides], noise).get("now")
    return factors


def table_factors(
    table: pd.DataFrame, columns: Sequence[Column], noise: Noise
) -> dict[Name, Factor | None]:
    codec = TableCodec.fit(table, Schema(tuple(c for c in columns if c.name in table)))
    rows = codec.encode(table)
    is_noisy = ((rows.risk > 0) & ~rows.gaps).any()
    return calibrate(codec, rows, noise, True).factors if is_noisy else {}


def with_factor(coder: Coder, factor: Factor | None) -> Coder:
    if factor is None:
        return coder
    value = float(f"{factor.value * (coder.column.risk_factor or 1):.3g}")
    return replace(coder, column=replace(coder.column, risk_factor=value))


def rescaled(events: pd.DataFrame, factors: dict[Name, Factor | None]) -> pd.DataFrame:
    known = {name: factor.value for name, factor in factors.items() if factor}
    each = events["variable"].astype(object).map(known).fillna(1).to_numpy(float)
    return events.assign(
        **{n: events[n] * each for n in ("value_err", "up", "down") if n in events}
    )


def take_weights(
    name: Name, frame: pd.DataFrame, statics: pd.DataFrame | None, form: Form
) -> tuple[pd.Series, pd.DataFrame, pd.DataFrame | None]:
    """Return each series' weight under its id's label, and the two tables without that column."""
    absent = f"--weight names {name!r}, which is in neither the series nor the statics."
    name = find(name, [*frame.columns, *([] if statics is None else statics.columns)], absent)
    if statics is not None and name in statics:
        column = read_statics(statics, form)[name]
        ids, statics = column.index.to_series(), statics.drop(columns=name)
    else:
        rows = frame[~cells.blank_rows(frame)]
        column, ids = rows[name], cells.labels(column_of(rows, form.id, "id"))
    weight = cells.numbers(column)
    by_id = pd.Series(weight).groupby(ids.to_numpy())
    bad = (weight < 0) | by_id.transform("first").isna().to_numpy()
    cells.refuse(column, bad, "is no weight. Give each series a number from 0 up.")
    differs = (weight != by_id.transform("first").to_numpy()) & ~np.isnan(weight)
    cells.refuse(column, differs, "is a second weight for its series. Give each series one.")
    statics = statics if statics is not None and statics.shape[1] > 1 else None
    return by_id.first(), frame.drop(columns=name, errors="ignore"), statics


def weights_of(ids: pd.Series, weights: pd.Series) -> np.ndarray:
    found = weights.reindex(cells.labels(ids).to_numpy())
    if found.isna().any():
        raise InputError(f"The series {found.index[found.isna()][0]!r} has no weight. Give it one.")
    return found.to_numpy(float)
