"""Rows that measure one object more than once."""

from dataclasses import replace

import numpy as np
import pandas as pd

from riskdiff.columns import angles, cells, pairing, risks
from riskdiff.columns.schema import NUMBERS, Column, Name, Schema
from riskdiff.errors import InputError


def objects(frame: pd.DataFrame, name: Name) -> np.ndarray:
    """Number each row's object. A row that names none is an object of its own."""
    codes = pd.factorize(cells.labels(frame[name]))[0]
    return np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)


def with_scatter(frame: pd.DataFrame, schema: Schema, name: Name) -> Schema:
    """Give each number that has no stated error the scatter of its repeats."""
    group, paired = objects(frame, name), pairing.of(frame, schema)
    if len(np.unique(group)) == len(group):
        raise InputError(f"No value of {name!r} is in two rows, so there are no repeats to use.")

    def measured(column: Column) -> Column:
        if column.kind not in NUMBERS or paired.risks[column.name] or column.error:
            return column
        values = cells.numbers(frame[column.name], column.missing)
        values[risks.sides(frame, column, paired) != 0] = np.nan
        firsts = pd.Series(values).groupby(group).transform("first").to_numpy()
        values = angles.beside(values, firsts, column.period)
        return replace(column, error=_scatter(pd.Series(values).dropna(), group))

    return replace(schema, columns=tuple(map(measured, schema.columns)))


def pooled(frame: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Give every row its object's mean values, and their errors."""
    if (name := schema.in_role("repeats")) is None or name not in frame:
        return frame
    group, paired, result = objects(frame, name), pairing.of(frame, schema), frame.copy(deep=False)

    def over_repeats(values: np.ndarray | pd.Series, how: str) -> np.ndarray:
        return pd.Series(values).groupby(group).transform(how).to_numpy()

    for column in (column for column in schema.modelled if column.name in frame):
        series, sources = frame[column.name], paired.risks[column.name]
        if column.kind not in NUMBERS:
            filled = cells.labels(series, column.missing).notna().to_numpy()
            first = over_repeats(np.where(filled, np.arange(len(frame)), np.nan), "first")
            source = np.where(filled | np.isnan(first), np.arange(len(frame)), first)
            result[column.name] = series.iloc[source.astype(int)].set_axis(frame.index)
            continue
        read, side = cells.numbers(series, column.missing), risks.sides(frame, column, paired)
        read = angles.beside(read, over_repeats(read, "first"), column.period)
        values = np.where(side == 0, read, np.nan)
        # A relative error is taken of the mean: of each value, it would favour the low ones.
        level = over_repeats(values, "mean")
        risk = risks.scale(frame, column, sources, np.where(np.isnan(level), read, level))
        if column.risk_from_value:
            risk = np.where(
                risk > 0, over_repeats(np.where(risk > 0, risk**2, np.nan), "mean") ** 0.5, risk
            )
        exact = ~np.isnan(values) & ~(risk > 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            weight = np.where(any_exact := over_repeats(exact, "max"), exact, risk**-2.0)
            weight = np.where(np.isnan(values), 0, weight)
            total, origin = over_repeats(weight, "sum"), over_repeats(values, "first")
            mean = origin + over_repeats(weight * (values - origin), "sum") / total
            error = np.where(any_exact | (total == 0), 0, total**-0.5)
        if column.name in paired.flags:
            side = side * ~np.isnan(read)
            mean, error, side = _with_limits(group, mean, error, read, np.nan_to_num(risk), side)
            result[paired.flags[column.name]] = side
        result[column.name] = mean
        if sources or error.any():
            for source_name in sources or (risks.error_name(column.name),):
                result[source_name] = risks.as_stated(frame, column, source_name, mean, error)
    return result


def _with_limits(
    group: np.ndarray,
    mean: np.ndarray,
    error: np.ndarray,
    limit: np.ndarray,
    blur: np.ndarray,
    side: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Take in each object's limits in turn, and return its value or limit, error and side.

    After each, the likelihood is replaced by one of the same form, with the same two moments.
    """
    from scipy.stats import norm  # slow to import, and reading a file has no use for it

    _, first, objects = np.unique(group, return_index=True, return_inverse=True)
    centre, variance, sides = mean[first], error[first] ** 2, np.zeros(len(first))
    limited = np.flatnonzero(side)
    for _, turn in pd.Series(limited).groupby(
        pd.Series(limited).groupby(objects[limited]).cumcount()
    ):
        at, (edge, own, s) = objects[turn], (field[turn] for field in (limit, blur**2, side))
        m, v = centre[at], variance[at]
        width = np.sqrt(v + own).clip(min=1e-100)
        z = (s * (edge - m) / width).clip(-1e4, 1e4)
        # A measurement is drawn towards the limit's side of it.
        pull = np.exp(norm.logpdf(z) - norm.logcdf(z))
        value = m - s * v * pull / width, v * (1 - v / width**2 * (pull * (z + pull)).clip(0, 1))
        # Two limits bound it by the tighter of two noisy edges (Clark, 1961).
        kept, density = norm.cdf(z), norm.pdf(z)
        move = s * (edge - m) * (1 - kept) - width * density
        square = v * kept + ((edge - m) ** 2 + own) * (1 - kept) - s * (edge - m) * width * density
        tighter = np.where(v + own > 0, m + s * move, s * np.minimum(s * m, s * edge))
        both = tighter, (square - move**2).clip(min=0) * (v + own > 0)
        cases = [np.isnan(m), sides[at] == 0, sides[at] == s]
        centre[at], variance[at] = np.select(cases, np.array([(edge, own), value, both]), [m, v])
        sides[at] = np.where(np.isnan(m), s, sides[at])
    return centre[objects], variance[objects] ** 0.5, sides[objects]


def _scatter(values: pd.Series, group: np.ndarray) -> str | None:
    """Return the pooled standard deviation, or that in percent if a relative error fits better."""
    by_object = values.groupby(group[values.index])
    count, mean = by_object.transform("count"), by_object.transform("mean")
    if not (by_object.max() > by_object.min()).any():
        return None
    residual, size = (values - mean)[count > 1], mean[count > 1]
    freedom = 1 - 1 / count[count > 1]
    absolute = np.sqrt((residual**2).sum() / freedom.sum())
    if (size > 0).all():
        relative = np.sqrt(((residual / size) ** 2).sum() / freedom.sum())
        if (freedom * np.log(absolute / (relative * size))).sum() > 2:
            return f"{100 * relative:.4g}%"
    return f"{absolute:.4g}"
