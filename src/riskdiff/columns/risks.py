"""Where a cell's risk comes from."""

from dataclasses import replace

import numpy as np
import pandas as pd

from riskdiff.columns import cells, limits, pairing
from riskdiff.columns.pairing import Pairing, conventional
from riskdiff.columns.scale import count_decimals
from riskdiff.columns.schema import MEASURED, NUMBERS, Column, Name, find
from riskdiff.errors import InputError


def error_name(name: Name) -> str:
    return f"{name}_err"


def assign(frame: pd.DataFrame, columns: dict[Name, Column]) -> tuple[list[Column], Pairing]:
    """Return the columns that are data, each with the source of its risks."""
    for name, column in columns.items():
        named = (
            [other for other in frame.columns if str(other) == column.error] if column.error else []
        )
        column = replace(column, risk=tuple(named), error=None) if named else column
        columns[name] = replace(column, kind="ignore") if column.role else column
    spare = {name for name, column in columns.items() if column.kind is None}
    paired = pairing.pair(frame, columns, spare)
    data, spent = [], paired.spent
    for name, column in columns.items():
        sources = paired.risks[name]
        missing = [*column.risk_missing, *(m for s in sources for m in columns[s].missing)]
        if name not in spent:
            data.append(replace(column, risk=sources, risk_missing=tuple(dict.fromkeys(missing))))
    return data, paired


def widths(frame: pd.DataFrame, column: Column, names: tuple[Name, ...]) -> np.ndarray:
    """Return the upper and lower errors in these columns, (2, rows). NaN is none."""
    errors = np.full((2, len(frame)), np.nan)
    for i, name in enumerate(names):
        errors[i] = values = cells.numbers(frame[name], column.missing + column.risk_missing)
        if len(names) == 1:
            problem = "is negative, and an error is a scale. Fix it, or list it under `missing`."
            cells.refuse(frame[name], values < 0, problem)
        if column.kind not in MEASURED:
            problem = f"is an error for {column.name!r}, a {column.kind}, which is exact or empty."
            cells.refuse(frame[name], np.abs(values) > 0, f"{problem} Remove it.")
    return np.abs(np.where(np.isnan(errors), errors[::-1], errors))


def scale(
    frame: pd.DataFrame, column: Column, names: tuple[Name, ...], values: np.ndarray
) -> np.ndarray:
    """Return the stated scale of each of these values' noise, and NaN where there is none."""
    risk = widths(frame, column, names).mean(axis=0)
    if column.error is None:
        return risk
    relative, amount = column.error.endswith("%"), float(column.error.rstrip("% "))
    if column.kind not in (NUMBERS if relative else MEASURED):
        raise InputError(
            f"Column {column.name!r} is a {column.kind}: it has no risk of {column.error}."
        )
    return np.where(np.isnan(risk), amount * (np.abs(values) / 100 if relative else 1), risk)


def sides(frame: pd.DataFrame, column: Column, paired: Pairing) -> np.ndarray:
    """Return 1 for an upper limit, −1 for a lower one, and 0 for a value."""
    if column.name not in paired.flags:
        return np.zeros(len(frame))
    return np.nan_to_num(cells.numbers(frame[paired.flags[column.name]]))


def stated(frame: pd.DataFrame, column: Column, names: tuple[Name, ...]) -> np.ndarray:
    """Return one symmetric risk for each cell, and NaN where none is stated."""
    values = np.zeros(len(frame))
    if column.error and column.kind in NUMBERS:
        values = cells.numbers(frame[find(column.name, frame.columns, "")], column.missing)
    return scale(frame, column, names, values) * (column.risk_factor or 1)


def of_limits(values: np.ndarray, risk: np.ndarray, side: np.ndarray) -> np.ndarray:
    """Give each limit a risk, which only shows that it is no exact value."""
    return np.where(side == 0, risk, np.nan_to_num(np.abs(values)) / 2 + 1e-30)


def without_limits(frame: pd.DataFrame, paired: Pairing) -> pd.DataFrame:
    measured = frame.copy(deep=False)
    for name in paired.flags:
        if (limited := sides(frame, Column(name), paired) != 0).any():
            measured[name] = frame[name].mask(limited)
    return measured


def for_fitting(
    frame: pd.DataFrame, column: Column, paired: Pairing
) -> tuple[Column, pd.Series, np.ndarray]:
    """Return the column, values and risks from which to learn a scale, precision and range."""
    series, risk = (
        frame[column.name],
        np.nan_to_num(stated(frame, column, paired.risks[column.name])),
    )
    if not (side := sides(frame, column, paired)).any():
        return column, series, risk
    values = cells.numbers(series, column.missing)
    likely, logarithm = limits.stand_ins(values, side)
    column = replace(column, log_scale=logarithm)
    decimals = count_decimals(values[(side == 0) & ~np.isnan(values)])
    likely = likely if decimals is None else np.where(side == 0, values, likely.round(decimals))
    return column, pd.Series(likely, series.index, name=series.name), of_limits(likely, risk, side)


def attach(frame: pd.DataFrame, risk: pd.DataFrame | np.ndarray | None) -> pd.DataFrame:
    """Return the frame with a risk frame's columns added as `<column>_err`."""
    if risk is None:
        return frame
    if isinstance(risk, pd.DataFrame):
        errors = risk
    elif np.shape(risk) == frame.shape:
        errors = pd.DataFrame(risk, index=frame.index, columns=frame.columns)
    else:
        raise InputError(f"`risk` must be a DataFrame, or an array of shape {frame.shape}.")
    if not errors.index.equals(frame.index):
        if not (errors.index.is_unique and frame.index.isin(errors.index).all()):
            raise InputError("`risk` must have the index of the table, row for row.")
        errors = errors.loc[frame.index]
    for name in errors.columns:
        find(name, frame.columns, f"`risk` has a column {name!r}, and the table has none.")
        if twice := conventional(name, frame.columns):
            raise InputError(f"The risk of {name!r} is in both `risk` and {twice[0]!r}. Keep one.")
    return pd.concat([frame, errors.rename(columns=error_name)], axis=1)
