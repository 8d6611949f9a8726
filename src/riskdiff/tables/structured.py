"""The codec of a table for a model of levels, atoms and rules."""

from dataclasses import asdict, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from torch import Tensor

from riskdiff.columns.atoms import with_tokens
from riskdiff.columns.categories import CategoryCoder
from riskdiff.columns.column_codec import Coder, Readings
from riskdiff.columns.measures import NumberCoder
from riskdiff.columns.rules import RULES, Order, Rule, Scaled, Values
from riskdiff.columns.scale import ENOUGH_EXACT
from riskdiff.columns.schema import Column, Name, Schema
from riskdiff.columns.stated_errors import Measurements
from riskdiff.observation.batch import Batch, Layout
from riskdiff.observation.noise import Noise
from riskdiff.observation.tokens import Tokens
from riskdiff.tables.discovery import Discovery
from riskdiff.tables.stated_rules import with_stated
from riskdiff.tables.table_codec import TableCodec

MOST_BINS, ALL_BINS = 32, 2000
"""For one column, and for the table."""
CLOSE = 0.15
"""Two ordered columns are close if their difference has under this share of their spread."""
OFTEN_EQUAL = 0.02


class StructuredCodec(TableCodec):
    """After the columns' own cells comes one for the difference of each close, ordered pair."""

    def __init__(
        self,
        schema: Schema,
        coders: list[Coder],
        rules: list[Rule],
        differences: list[NumberCoder],
        gappy: list[Name],
    ) -> None:
        super().__init__(schema, coders)
        self.rules, self.gappy = rules, gappy
        self.differences = {coder.column.name: coder for coder in differences}
        self.first_difference = sum(coder.width for coder in coders)

    @classmethod
    def fit(
        cls, frame: pd.DataFrame, schema: Schema | None = None, noise: Noise | None = None
    ) -> Self:
        plain = TableCodec.fit(frame, schema)
        readings = Measurements.of(plain.read(frame))
        bins = max(4, min(MOST_BINS, ALL_BINS // len(plain.coders)))
        numbers = {
            name: with_tokens(coder, *readings[name], bins, readings.sides(name), noise)
            for name, coder in plain.coders.items()
            if isinstance(coder, NumberCoder)
        }
        coders = plain.coders | numbers
        exact = _exact(readings)
        rules = with_stated(Discovery(readings, coders, noise), plain.schema.rules)
        differences = [
            with_tokens(
                NumberCoder.fit(Column(name), pd.Series(d), np.zeros(len(d))),
                d,
                np.zeros(len(d)),
                bins,
            )
            for name, d in _close_pairs(rules, exact, numbers).items()
        ]
        dropped = [e for e in plain.schema.rules if str(e.get("use")).lower() in ("false", "no")]
        schema = replace(plain.schema, rules=(*(rule.entry() for rule in rules), *dropped))
        gappy = [name for name, (values, _) in readings.items() if np.isnan(values).any()]
        return cls(schema, list(coders.values()), rules, differences, gappy)

    @cached_property
    def layout(self) -> Layout:
        places = {name: i for i, name in enumerate(self.coders)}
        scaled = {rule.column: places[rule.by] for rule in self.rules if isinstance(rule, Scaled)}
        tokens, cell = [], 0
        for name, coder in (self.coders | self.differences).items():
            if isinstance(coder, CategoryCoder):
                column = Tokens(cell, tuple(map(tuple, coder.codes.tolist())), is_number=False)
            else:
                atoms = coder.scale.encode(np.array(coder.grid or coder.atoms or [])).tolist()
                points, edges = tuple((atom,) for atom in atoms), tuple(coder.edges or ())
                column = Tokens(cell, points, edges, True, coder.only_zeros_exact, scaled.get(name))
            tokens.append(replace(column, has_gaps=name in self.gappy))
            cell += coder.width
        return Layout((cell,), super().layout.categories, tuple(tokens))

    def encode_values(self, columns: Readings, rows: int) -> Batch:
        batch, exact = super().encode_values(columns, rows), _exact(columns)
        for cell, (rule, coder) in enumerate(self._close, self.first_difference):
            doubted = any(self.coders[name].column.blunders for name in rule.columns)
            if set(rule.columns) <= exact.keys() and not doubted:
                difference = coder.scale.round(exact[rule.second] - exact[rule.first])
                known = difference >= 0
                batch.x.numpy()[known, cell] = coder.scale.encode(difference[known])
                batch.risk.numpy()[known, cell] = 0
        return batch

    def decode_columns(self, x: Tensor) -> Values:
        values = super().decode_columns(x)
        for cell, (rule, coder) in enumerate(self._close, self.first_difference):
            values[rule.difference] = coder.decode(x[:, cell, None].cpu().double().numpy())
        return values

    def blank(self, frame: pd.DataFrame, gaps: Tensor) -> pd.DataFrame:
        for name in self.gappy:
            column = (
                frame[name].convert_dtypes() if frame[name].dtype.kind in "biu" else frame[name]
            )
            frame[name] = column.mask(gaps[:, self.spans[name].start].numpy())
        return frame

    @property
    def _close(self) -> list[tuple[Order, NumberCoder]]:
        orders = {rule.difference: rule for rule in self.rules if isinstance(rule, Order)}
        return [(orders[str(name)], coder) for name, coder in self.differences.items()]

    def state(self) -> dict[str, Any]:
        return super().state() | {
            "rules": [[rule.key, asdict(rule)] for rule in self.rules],  # type: ignore[call-overload]
            "stated_rules": self.schema.rules,
            "differences": [[name, coder.state()] for name, coder in self.differences.items()],
            "gappy": self.gappy,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        plain = TableCodec.from_state(state)
        return cls(
            replace(plain.schema, rules=tuple(state["stated_rules"])),
            list(plain.coders.values()),
            [RULES[key](**fields) for key, fields in state["rules"]],
            [NumberCoder.from_state(Column(name), s) for name, s in state["differences"]],
            state["gappy"],
        )


def _exact(readings: Readings) -> Values:
    return {
        name: np.where(risks == 0, values, np.nan) for name, (values, risks) in readings.items()
    }


def _close_pairs(rules: list[Rule], exact: Values, coders: dict[Name, NumberCoder]) -> Values:
    """Return the differences that would be lost in the spread of their columns, one a column."""
    close: dict[Name, tuple[Order, np.ndarray]] = {}
    for rule in rules:
        if not isinstance(rule, Order) or all(coders[name].grid for name in rule.columns):
            continue
        known = exact[rule.second] >= exact[rule.first]
        first, second = (exact[name][known] for name in rule.columns)
        finer = min((coders[name].scale for name in rule.columns), key=lambda scale: scale.step)
        difference = finer.round(second - first)
        if len(difference) >= ENOUGH_EXACT:
            equal = np.mean((difference == 0) & ~coders[rule.first].is_atom(first))
            is_close = difference.std() < CLOSE * first.std() or equal >= OFTEN_EQUAL
            if is_close and difference.std() < close.get(rule.second, (rule, first))[1].std():
                close[rule.second] = rule, difference
    return {rule.difference: difference for rule, difference in close.values()}
