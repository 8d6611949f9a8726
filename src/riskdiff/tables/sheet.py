"""A table to denoise, and its results in the same columns and types."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from riskdiff.columns import cells, notation, pairing, risks
from riskdiff.columns.categories import CategoryCoder
from riskdiff.columns.column_codec import NO_MORE, Coder, More, Readings, Sheet, Values
from riskdiff.columns.measures import DateCoder, NumberCoder
from riskdiff.columns.schema import Name, Schema, find
from riskdiff.errors import InputError


class TableSheet(Sheet):
    def __init__(
        self, frame: pd.DataFrame, readings: Readings, schema: Schema, coders: dict[Name, Coder]
    ) -> None:
        self.frame, self.rows, self.readings, self.coders = frame, len(frame), readings, coders
        self.names = {name: find(name, frame.columns, "") for name in coders}
        self.values = {name: values for name, (values, _) in readings.items()}
        self.damaged = {
            name: np.isnan(values) | (risk > 0) | bool(coders[name].column.blunders)
            for name, (values, risk) in readings.items()
        }
        self.spelt = notation.spell_out(frame, schema.columns)
        paired = pairing.of(self.spelt, schema)
        sources, spent = paired.risks, paired.spent
        self.kept = [name for name in frame.columns if name not in spent]
        self.changed = dict(self.damaged)
        """The damaged cells, and the gaps that other rows of the same object fill."""
        if schema.in_role("repeats") is not None:
            self.changed = {name: own | self._borrowed(name) for name, own in self.damaged.items()}
        self._warn_of_unseen_levels()
        absent = [
            r for c in schema.modelled if not (sources[c.name] or c.error) for r in c.risk or ()
        ]
        if absent:
            warnings.warn(
                f"The training table had errors in {', '.join(map(repr, absent))}, and this one "
                "has none, so those values are taken as exact. Add the errors if they are not.",
                stacklevel=1,
            )

    def estimates(
        self, centres: Values, deviations: Values, blunders: Values, more: More = NO_MORE
    ) -> Iterator[pd.DataFrame]:
        result = self._table(centres, np.arange(self.rows), whole=False)
        beside: dict[Any, Any] = {column: {column: series} for column, series in result.items()}
        for name, deviation in deviations.items():
            added = {risks.error_name(name): deviation}
            added |= {f"{name}_blunder": blunders[name]} if name in blunders else {}
            added |= {f"{name}{suffix}": v for suffix, v in more.get(name, {}).items()}
            for label, column in added.items():
                self._refuse_taken(label)
                beside[self.names[name]][label] = np.where(np.isnan(centres[name]), np.nan, column)
        columns = {label: column for group in beside.values() for label, column in group.items()}
        yield pd.DataFrame(columns).set_axis(self.frame.index)

    def copies(self, rows: np.ndarray, draws: np.ndarray, values: Values) -> pd.DataFrame:
        for tag in ("_row", "_draw"):
            self._refuse_taken(tag)
        return self._table(values, rows, whole=True).assign(_row=rows, _draw=draws)

    def _table(self, estimates: Values, rows: np.ndarray, whole: bool) -> pd.DataFrame:
        """Return these rows of the input with their damaged cells replaced."""
        table = {name: self.frame[name].iloc[rows].reset_index(drop=True) for name in self.kept}
        for name, column in self.names.items():
            coder, damaged = self.coders[name], self.damaged[name][rows]
            read = self.values[name][rows]
            skipped = np.isnan(estimates[name])  # as questions that do not apply
            if isinstance(coder, CategoryCoder | DateCoder):
                values = np.where(damaged, estimates[name], read)
                changed = self.changed[name][rows] & ~np.isnan(values)
                table[column] = _replace(table[column], changed, coder, values[changed])
            elif self.changed[name].any() or not cells.holds_numbers(table[column]):
                if coder.circle:  # An exact angle stays as it was written.
                    written = cells.numbers(self.spelt[column].iloc[rows], coder.column.missing)
                    read = np.where(np.isnan(written), coder.wrapped(read), written)
                values = np.where(damaged, coder.wrapped(estimates[name]), read)
                dtype = self._number_dtype(name, coder, whole)
                dtype = "Int64" if skipped.any() and dtype.startswith(("int", "uint")) else dtype
                table[column] = pd.Series(values).astype(dtype)
        return pd.DataFrame(table)

    def _borrowed(self, name: Name) -> np.ndarray:
        series, coder = self.frame[self.names[name]], self.coders[name]
        if isinstance(coder, CategoryCoder):
            return np.isnan(coder.read(series)) & (self.values[name] >= 0)
        return ~cells.is_filled(series, coder.column.missing)

    def _number_dtype(self, name: Name, coder: NumberCoder, whole: bool) -> str:
        """Keep the input's type wherever it can hold the result."""
        series, damaged = self.frame[self.names[name]], self.damaged[name]
        typed = cells.holds_numbers(series)
        if typed and series.dtype.kind == "f":
            return str(series.dtype)
        values, stated = self.readings[name]
        fractions = (damaged.any() and not whole) or coder.off_step(values, stated).any()
        if fractions or coder.column.kind != "integer":
            return "float64"
        own = replace(coder, dtype=str(series.dtype))
        known = values[~np.isnan(values)]
        ends = known.min(initial=coder.scale.support[0]), known.max(initial=coder.scale.support[1])
        return own.dtype if typed and all(map(own.can_write, ends)) else "int64"

    def _refuse_taken(self, name: str) -> None:
        if name in self.kept:
            raise InputError(f"The result needs the column name {name!r}. Rename that column.")

    def _warn_of_unseen_levels(self) -> None:
        for name, coder in self.coders.items():
            if isinstance(coder, CategoryCoder) and (unseen := self.values[name] < 0).any():
                example = self.frame[self.names[name]].iloc[unseen.argmax()]
                warnings.warn(
                    f"{name!r} has levels that the model has not seen, such as {example!r}. "
                    "They are kept, and tell it nothing about the rest of their rows.",
                    stacklevel=1,
                )


def _replace(
    original: pd.Series, damaged: np.ndarray, coder: CategoryCoder | DateCoder, values: np.ndarray
) -> pd.Series:
    """Put levels or dates into a column, in its own type."""
    if not damaged.any():
        return original
    is_time = isinstance(coder, DateCoder) and original.dtype.kind == "M"
    if isinstance(coder, DateCoder):
        dtype = "date" if infer_dtype(original) == "date" else str(original.dtype)
        filling = coder.write_as(values, dtype)
    else:
        filling = coder.write(values)
    merged = original.to_numpy(dtype=object, copy=True)
    merged[damaged] = filling.to_numpy(dtype=object)
    if isinstance(original.dtype, pd.CategoricalDtype):
        levels = original.cat.categories.union(pd.Index(filling.unique().tolist()), sort=False)
        return pd.Series(pd.Categorical(merged, levels, original.cat.ordered))
    keeps_type = is_time or not isinstance(original.dtype, np.dtype)
    return (
        pd.Series(merged, dtype=original.dtype) if keeps_type else pd.Series(merged).infer_objects()
    )
