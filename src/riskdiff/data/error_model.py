"""The options of `fit` that say more about errors than the table's own columns do."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from riskdiff.columns import cells, notation, outliers, pairing, risks
from riskdiff.columns.recognition import check_frame, infer_schema
from riskdiff.columns.schema import NUMBERS, ROLES, Column, Name, Schema, find
from riskdiff.errors import InputError
from riskdiff.inference.error_scales import Factor, calibrate
from riskdiff.mixtures.calibration import FIRST_RATE
from riskdiff.observation.noise import Gaussian, Noise
from riskdiff.tables import error_bars, repeats
from riskdiff.tables.table_codec import TableCodec

FEW_VALUES = 5
"""In a column of no more values than this, a rare one cannot be told from a blunder."""


@dataclass(frozen=True)
class ErrorModel:
    errors: str = "stated"
    blunders: bool = False
    weight: Name | None = None
    repeats: Name | None = None
    noise: Noise = field(default_factory=Gaussian)
    cut: Mapping[Name, Any] | None = None

    def __post_init__(self) -> None:
        if self.errors not in ("stated", "learn"):
            raise InputError(f"`errors` must be stated or learn, not {self.errors!r}.")
        if not isinstance(self.blunders, bool):
            raise InputError(f"`blunders` must be true or false, not {self.blunders!r}.")
        if self.weight is not None and self.weight == self.repeats:
            raise InputError("--weight and --repeats must name different columns.")

    def arrange(self, frame: pd.DataFrame, stated: Schema | None) -> tuple[pd.DataFrame, Schema]:
        """Return a row for each object that has weight, with limits as flags, and the schema."""
        check_frame(frame)
        stated = stated or Schema()
        for role in ROLES:
            if (name := getattr(self, role)) is not None:
                absent = f"--{role} names {name!r}, which is not in the table."
                stated = stated.with_role(role, find(name, frame.columns, absent))
        frame = notation.spell_out(frame, stated.columns)
        schema = infer_schema(frame, stated)
        if (name := schema.in_role("weight")) is not None:
            weight = cells.numbers(frame[name])
            bad = ~(weight >= 0) & ~cells.blank_rows(frame)
            cells.refuse(frame[name], bad, "is no weight. Give each row a number from 0 up.")
            frame = frame[weight > 0]
        if (name := schema.in_role("repeats")) is not None:
            schema = repeats.with_scatter(frame, schema, name)
        schema = _with_origins(frame, schema, stated)
        if name is not None:
            first = ~pd.Series(repeats.objects(frame, name)).duplicated().to_numpy()
            frame = repeats.pooled(frame, schema)[first]
        return frame, error_bars.with_cuts(frame, schema, self.cut)

    def learn(self, frame: pd.DataFrame, schema: Schema) -> tuple[pd.DataFrame, Schema]:
        """Put error factors and rates of blunders into the schema.

        The frame comes back with likely values in place of blunders, to learn the columns from.
        """
        columns = [self._doubted(column, frame) for column in schema.columns]
        doubted = [column for column in columns if column.blunders]
        if self.errors == "learn" and any(column.cut for column in columns):
            raise InputError(
                "--errors learn would take a cut's sharp edge for small errors. Drop one."
            )
        if self.errors != "learn" and not doubted:
            return frame, schema
        codec = TableCodec.fit(_trimmed(frame, doubted), replace(schema, columns=tuple(columns)))
        found = calibrate(codec, codec.encode(frame), self.noise, self.errors == "learn")
        if self.errors == "learn":
            tell_factors(found.factors)
        mended = frame.copy(deep=False)
        for i, column in enumerate(columns):
            if factor := found.factors.get(column.name):
                column = replace(
                    column, risk_factor=_tidy(factor.value * (column.risk_factor or 1))
                )
            if column.blunders:
                column = (
                    replace(column, blunders=_tidy(found.rates[column.name]))
                    if self.blunders
                    else column
                )
                wrong, likely = found.blunders[column.name], found.clean[column.name]
                mended[column.name] = _replaced(frame[column.name], column, wrong, likely)
            columns[i] = column
        return mended, replace(schema, columns=tuple(columns))

    def _doubted(self, column: Column, frame: pd.DataFrame) -> Column:
        if self.blunders and column.kind in NUMBERS and frame[column.name].nunique() > FEW_VALUES:
            return replace(column, blunders=FIRST_RATE)
        return column


def _with_origins(frame: pd.DataFrame, schema: Schema, stated: Schema) -> Schema:
    """Mark the columns whose errors follow from their values, and name those that were found so."""
    paired, columns, found = pairing.of(frame, schema), [], []
    typed = {str(column.name) for column in stated.columns if column.kind}
    for before in schema.columns:
        column = before if before.kind == "ignore" else risks.with_origin(frame, before, paired)
        if column.risk_from_value and not (before.risk_from_value or column.error):
            found.append(column.name)
        if column.risk_from_value and str(column.name) not in typed:
            errors = risks.stated(frame, column, paired.risks[column.name])
            if not column.error and (errors[~np.isnan(errors)] > 0).all():
                column = replace(column, kind="real")  # The truth behind a count is a rate.
        columns.append(column)
    risks.tell_origins(found)
    return replace(schema, columns=tuple(columns))


def _trimmed(frame: pd.DataFrame, columns: list[Column]) -> pd.DataFrame:
    """Blank the wildest values, which would set the scale on which the rest are judged."""
    trimmed = frame.copy(deep=False)
    for column in columns:
        values = cells.numbers(frame[column.name], column.missing)
        if (wild := outliers.wild(values)).any():
            trimmed[column.name] = np.where(wild, np.nan, values)
    return trimmed


def _replaced(
    series: pd.Series, column: Column, wrong: np.ndarray, likely: np.ndarray
) -> pd.Series:
    """Take the sound value next to each likely one, so as to keep the column's steps and atoms."""
    read = cells.numbers(series, column.missing)
    if len(sound := np.unique(read[~wrong & ~np.isnan(read)])):
        likely = sound[np.searchsorted((sound[1:] + sound[:-1]) / 2, likely)]
    values = pd.Series(np.where(wrong, likely, read), series.index)
    return values.astype(series.dtype) if cells.holds_numbers(series) else values


def _tidy(value: float) -> float:
    return float(f"{value:.3g}")


def tell_factors(factors: dict[Name, Factor | None]) -> None:
    told = [f"{f.value:.2f} ± {f.error:.2f} for {name!r}" for name, f in factors.items() if f]
    untold = [repr(name) for name, factor in factors.items() if not factor]
    if not factors:
        warnings.warn("No column has errors, so there is no factor to learn.", stacklevel=1)
    if told:
        warnings.warn(f"The stated errors are multiplied by {', '.join(told)}.", stacklevel=1)
    if untold:
        warnings.warn(
            f"The data cannot tell whether the errors of {', '.join(untold)} are right, so they "
            "stand as stated. That takes rows whose errors differ.",
            stacklevel=1,
        )
