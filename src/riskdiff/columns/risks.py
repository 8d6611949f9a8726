"""Where a cell's risk comes from."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

from riskdiff.columns import cells, error_laws, limits, pairing
from riskdiff.columns.pairing import Pairing, conventional
from riskdiff.columns.scale import count_decimals
from riskdiff.columns.schema import MEASURED, NUMBERS, Column, Name, find, schema_line
from riskdiff.errors import InputError

SHARES: dict[str | None, float] = {"percent": 0.01, "fraction": 1.0}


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
    paired = pairing.pair(frame, columns, spare, lone=True)
    data, spent = [], paired.spent
    for name, column in columns.items():
        sources = paired.risks[name]
        missing = [*column.risk_missing, *(m for s in sources for m in columns[s].missing)]
        if column.risk_as and not sources:
            raise InputError(f"The schema gives {name!r} a risk_as, but no column as its risk.")
        if sources and column.risk is None and pairing.is_lone(sources[0]):
            warnings.warn(
                f"{sources[0]!r} is taken for the error of {name!r}. If it is not, "
                f"{schema_line(sources[0], 'kind: real')}.",
                stacklevel=1,
            )
        if sources and not column.risk_as:
            column = replace(column, risk_as=pairing.scale_of(frame, name, sources[0]))
        if name not in spent:
            data.append(replace(column, risk=sources, risk_missing=tuple(dict.fromkeys(missing))))
    return data, paired


def widths(
    frame: pd.DataFrame, column: Column, names: tuple[Name, ...], values: np.ndarray
) -> np.ndarray:
    """Return the upper and lower errors of these values, (2, rows). NaN is none."""
    errors = np.full((2, len(frame)), np.nan)
    for i, name in enumerate(names):
        missing = column.missing + column.risk_missing
        amounts = cells.numbers(pairing.bare_errors(frame[name]), missing)
        if len(names) == 1:
            problem = "is negative, and an error is a scale. Fix it, or list it under `missing`."
            cells.refuse(frame[name], amounts < 0, problem)
        if column.kind not in MEASURED:
            problem = f"is an error for {column.name!r}, a {column.kind}, which is exact or empty."
            cells.refuse(frame[name], np.abs(amounts) > 0, f"{problem} Remove it.")
        scale = _scale_of(frame, column, name)
        shares = np.full(len(frame), SHARES.get(scale, np.nan))
        if not (cells.holds_numbers(frame[name]) or scale == "absolute"):
            in_points = scale is None and pairing.in_percent(frame, column.name)
            shares[cells.matches(cells.text(frame[name]), ".*%") & (not in_points)] = 0.01
        if column.kind == "date":
            problem = "is relative, and a date's error is in days. Correct it."
            cells.refuse(frame[name], np.abs(shares * amounts) > 0, problem)
        amounts = np.abs(amounts) ** (0.5 if scale == "variance" else 1)
        errors[i] = amounts * np.where(np.isnan(shares), 1, shares * np.abs(values))
    return np.where(np.isnan(errors), errors[::-1], errors)


def as_stated(
    frame: pd.DataFrame, column: Column, name: Name, values: np.ndarray, errors: np.ndarray
) -> np.ndarray:
    """Return errors in the form that the column `name` holds, for `widths` to read again."""
    scale = _scale_of(frame, column, name)
    if scale in SHARES:
        return errors / (SHARES[scale] * np.where(values == 0, np.inf, np.abs(values)))
    return errors**2 if scale == "variance" else errors


def _scale_of(frame: pd.DataFrame, column: Column, name: Name) -> str | None:
    """The schema speaks of the columns that it names, and another table may have others."""
    is_named = name in (column.risk or ())
    return column.risk_as if is_named else pairing.scale_of(frame, column.name, name)


def scale(
    frame: pd.DataFrame, column: Column, names: tuple[Name, ...], values: np.ndarray
) -> np.ndarray:
    """Return the stated scale of each of these values' noise, and NaN where there is none."""
    risk = widths(frame, column, names, values).mean(axis=0).clip(min=column.risk_floor or 0)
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
    return pairing.sides(frame[paired.flags[column.name]])


def stated(frame: pd.DataFrame, column: Column, names: tuple[Name, ...]) -> np.ndarray:
    """Return one symmetric risk for each cell, and NaN where none is stated."""
    values = np.zeros(len(frame))
    if (names or column.error) and column.kind in NUMBERS:
        values = cells.numbers(frame[find(column.name, frame.columns, "")], column.missing)
    return scale(frame, column, names, values) * (column.risk_factor or 1)


def with_origin(frame: pd.DataFrame, column: Column, paired: Pairing) -> Column:
    """Find whether the errors were worked out from the values, unless the schema says."""
    sources = paired.risks[column.name]
    if column.kind not in NUMBERS or column.risk_from_value is False:
        return column
    if not (sources or column.error):
        if column.risk_from_value:
            raise InputError(f"The schema gives {column.name!r} risk_from_value, but no risk.")
        return column
    values, errors = _measured(frame, column, paired)
    known = ~np.isnan(values + errors)
    stated = column.risk_from_value or (column.error or "").endswith("%")
    if not (stated or follow_from(values, errors)):
        return column
    if column.risk_floor is None and error_laws.zero_count(values, errors) is not None:
        column = replace(column, risk_floor=float(errors[known & (errors > 0)].min()))
    return replace(column, risk_from_value=True)


def follow_from(values: np.ndarray, errors: np.ndarray) -> bool:
    """Whether errors are a function of their values, to the precision of both."""
    known = errors + 0 * values > 0
    decimals = (count_decimals(field[known]) for field in (values, errors))
    of_values, of_errors = (0.0 if places is None else 10.0**-places for places in decimals)
    return error_laws.follows_value(values, errors, (of_values, of_errors))


def tell_origins(names: list[Name]) -> None:
    if names:
        warnings.warn(
            f"The errors of {', '.join(map(repr, names))} follow from the values, as √N or a "
            "percentage does, so each is taken at the true value. To take them as they stand, give "
            "the column `risk_from_value: false` in the schema.",
            stacklevel=1,
        )


def law_of(frame: pd.DataFrame, column: Column, paired: Pairing) -> error_laws.ErrorLaw | None:
    if not column.risk_from_value:
        return None
    values, errors = _measured(frame, replace(column, risk_floor=None), paired)
    if column.error and column.error.endswith("%"):  # Then it is known beyond any limit too.
        values = limits.stand_ins(
            cells.numbers(frame[column.name], column.missing), sides(frame, column, paired)
        )[0]
        errors = scale(frame, column, (), values)
    return error_laws.ErrorLaw.fit(values, errors)


def _measured(
    frame: pd.DataFrame, column: Column, paired: Pairing
) -> tuple[np.ndarray, np.ndarray]:
    """Return the values, with limits as gaps, and their stated errors."""
    values = cells.numbers(frame[column.name], column.missing)
    values = np.where(sides(frame, column, paired) == 0, values, np.nan)
    return values, scale(frame, column, paired.risks[column.name], values)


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
    column = replace(column, law=law_of(frame, column, paired))
    series, risk = (
        frame[column.name],
        np.nan_to_num(stated(frame, column, paired.risks[column.name])),
    )
    if not (side := sides(frame, column, paired)).any():
        return column, series, risk
    values = cells.numbers(series, column.missing)
    # A measurement with an error may well have been negative, where a limit now hides it.
    signed = risk[side > 0].any() if column.min is None else column.min < 0
    likely, logarithm = limits.stand_ins(values, side, bool(signed))
    # Noise that is large beside the values is additive only on the linear scale.
    column = replace(column, log_scale=logarithm and bool(np.mean(risk > values / 2) < 0.1))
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
