"""Where a cell's risk comes from."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from riskdiff.columns import cells
from riskdiff.columns.schema import MEASURED, Column, Name, Schema, find
from riskdiff.errors import InputError


def error_name(name: Name) -> str:
    return f"{name}_err"


def conventional(name: Name, names: Iterable[Name]) -> tuple[Name, ...]:
    """Return `<name>_err`, or else the pair `_err1` and `_err2`, as far as they exist."""
    present, stem = set(names), str(name)
    for word in ("_err", "_Err", "_ERR"):
        for ends in ([""], ["1", "2"]):
            if found := tuple(stem + word + end for end in ends if stem + word + end in present):
                return found
    return ()


def sources(frame: pd.DataFrame, schema: Schema) -> dict[Name, tuple[Name, ...]]:
    """Return each modelled column's risk columns in a frame that may not be the training one."""
    spare = set(frame.columns) - {column.name for column in schema.columns}
    return {
        column.name: tuple(name for name in column.risk or () if name in spare)
        or conventional(column.name, spare)
        for column in schema.modelled
    }


def stated(frame: pd.DataFrame, column: Column, names: tuple[Name, ...]) -> np.ndarray:
    """Return a column's risks, with NaN where none is stated. A pair gives its mean magnitude."""
    errors = pd.DataFrame(index=range(len(frame)), dtype=float)
    for name in names:
        errors[name] = values = cells.numbers(frame[name], column.missing)
        if len(names) == 1:
            cells.refuse(frame[name], values < 0, "is negative, and an error is a scale. Fix it.")
        if column.kind not in MEASURED:
            problem = f"is an error for {column.name!r}, a {column.kind}, which is exact or empty."
            cells.refuse(frame[name], np.abs(values) > 0, f"{problem} Remove it.")
    return errors.abs().mean(axis=1).to_numpy(dtype=float)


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
