"""A table's corruptions, applied to the readings of series. A visit stands for a row."""

import warnings
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from riskdiff.columns import cells
from riskdiff.columns.schema import Column, Name, Schema
from riskdiff.columns.stated_errors import Measurements
from riskdiff.data.corruption import Corruption
from riskdiff.data.error_model import ErrorModel
from riskdiff.errors import NotApplicableError
from riskdiff.series.grid import Clock, to_grids
from riskdiff.series.long_file import with_details
from riskdiff.tables import error_bars

UNDERSTOOD = {"errors", "noise", "blunders", "weight", "repeats"}
"""The options of a corruption that series can act on."""


class Damaged(NamedTuple):
    events: pd.DataFrame
    """A reading that is lost stays with no value, so that every series keeps its place."""
    weight: np.ndarray | float = 1.0
    """For each series. One that was left out has 0."""


def damage(
    corruption: Corruption,
    events: pd.DataFrame,
    variables: Sequence[Name],
    clock: Clock,
    levels: Collection[Name],
) -> Damaged:
    values, risks, *details = (
        grid.swapaxes(1, 2) for grid in to_grids(events, variables, clock, levels)
    )
    is_level, read = np.array([name in levels for name in variables]), ~np.isnan(values)
    if (name := corruption.options.get("weight")) is not None:  # It selects whole series.
        with np.errstate(invalid="ignore"):
            means = np.nansum(values, axis=1) / read.sum(axis=1)
        weight = _applied(corruption, _complete(means, is_level))[name]
        return Damaged(events, weight.reindex(range(len(values)), fill_value=0).to_numpy())

    series, step = read.any(axis=2).nonzero()
    value, risk = values[series, step], risks[series, step]
    up, down, side = [grid[series, step] for grid in details] or [risk, risk, 0 * risk]
    before = np.stack([value, risk, up, down, side])
    after = _measured(corruption, _complete(value, is_level))
    after[0] = np.where(is_level & ~np.isnan(after[0]), value, after[0])
    after[1:4] = np.hypot(after[1:4], before[1:4])
    after = np.where((side != 0) & ~np.isnan(after[0]), before, after)  # A limit stays one.

    visit, signal = np.nonzero(~np.isnan(value))
    value, risk, up, down, side = after[:, visit, signal]
    damaged = {
        "id": events["id"].drop_duplicates().to_numpy()[series[visit]],
        "time": clock.times[step[visit]],
        "variable": pd.Categorical.from_codes(signal, list(variables)),
        "value": value,
        "value_err": np.nan_to_num(risk),
    }
    return Damaged(with_details(pd.DataFrame(damaged), *np.nan_to_num([up, down, side])))


def _applied(corruption: Corruption, clean: pd.DataFrame) -> pd.DataFrame:
    damaged = corruption(clean)
    if unknown := corruption.options_for(damaged).keys() - UNDERSTOOD:
        raise NotApplicableError(
            f"{type(corruption).__name__} needs --{min(unknown)}, which series do not take."
        )
    return damaged


def _complete(values: np.ndarray, is_level: np.ndarray) -> pd.DataFrame:
    """A corruption takes a table with no gaps. Other readings stand in, and are dropped again."""
    table = {}
    for i, column in enumerate(values.T):
        read = column[~np.isnan(column)] if (~np.isnan(column)).any() else np.zeros(1)
        others = read[torch.randint(len(read), column.shape).numpy()]
        filled = pd.Series(np.where(np.isnan(column), others, column))
        table[f"signal{i}"] = filled.astype("category") if is_level[i] else filled
    return pd.DataFrame(table)


def _measured(corruption: Corruption, clean: pd.DataFrame) -> np.ndarray:
    """Return the value, risk, up, down and side of each damaged cell, (5, rows, columns)."""
    frame, numbers = _applied(corruption, clean), clean.select_dtypes("number").columns
    schema = Schema(tuple(Column(n, "real" if n in numbers else "ignore") for n in clean))
    rows = frame.index
    if (repeats := corruption.options.get("repeats")) is not None:
        frame, schema = ErrorModel(repeats=repeats).arrange(frame, schema)
        rows = frame[repeats]
    read: Measurements = error_bars.read(
        frame, schema, lambda pooled: {name: cells.numbers(pooled[name]) for name in numbers}
    )
    if read.correlations:
        warnings.warn("Correlations between errors are not used for series.", stacklevel=1)
    fields = np.zeros((5, *clean.shape))
    fields[0] = np.nan
    for i, name in enumerate(clean):
        if name in read:
            value, risk = read[name]
            up, down, side = read.details[name]
            stated = (up + down > 0) | (side != 0)
            fields[:, rows, i] = value, risk, *np.where(stated, [up, down], risk), side
        else:
            fields[0, rows, i] = frame[name].astype(float)
    return fields
