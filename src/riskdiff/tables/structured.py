"""The codec of a table for a model of levels, atoms and rules."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from torch import Tensor

from riskdiff.columns.atoms import with_tokens
from riskdiff.columns.categories import CategoryCoder
from riskdiff.columns.column_codec import Coder, Readings
from riskdiff.columns.enforcement import RULES, skip
from riskdiff.columns.formulas import Formula
from riskdiff.columns.measures import NumberCoder
from riskdiff.columns.rules import Asked, Order, Rule, Scaled, TimeOfDay, Values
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
    """After the columns' own cells come those of rules: close differences, and times of day."""

    def __init__(
        self,
        schema: Schema,
        coders: list[Coder],
        rules: list[Rule],
        further: list[NumberCoder],
        gappy: list[Name],
    ) -> None:
        super().__init__(schema, coders)
        self.rules, self.gappy = rules, gappy
        self.further = {coder.column.name: coder for coder in further}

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
        measured = _close_pairs(rules, exact, numbers)
        measured |= {r.cell: r.measure(exact) for r in rules if isinstance(r, TimeOfDay)}
        further = []
        for name, values in measured.items():
            coder = NumberCoder.fit(Column(name), pd.Series(values), risks := np.zeros(len(values)))
            further.append(with_tokens(coder, values, risks, bins))
        dropped = [e for e in plain.schema.rules if str(e.get("use")).lower() in ("false", "no")]
        schema = replace(plain.schema, rules=(*(rule.entry() for rule in rules), *dropped))
        gappy = [name for name, (values, _) in readings.items() if np.isnan(values).any()]
        return cls(schema, list(coders.values()), rules, further, gappy)

    @cached_property
    def layout(self) -> Layout:
        places = {name: i for i, name in enumerate(self.coders)}
        scaled = {rule.column: places[rule.by] for rule in self.rules if isinstance(rule, Scaled)}
        tokens, cell = [], 0
        for name, coder in (self.coders | self.further).items():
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
        for cell, rule, coder in self._further_cells():
            doubted = any(self.coders[name].column.blunders for name in rule.columns)
            if set(rule.columns) <= exact.keys() and not doubted:
                values = coder.scale.round(rule.measure(exact))
                known = ~np.isnan(values)
                batch.x.numpy()[known, cell] = coder.scale.encode(values[known])
                batch.risk.numpy()[known, cell] = 0
        return batch

    def decode_columns(self, x: Tensor) -> Values:
        values = super().decode_columns(x)
        for cell, _, coder in self._further_cells():
            values[coder.column.name] = coder.decode(x[:, cell, None].cpu().double().numpy())
        return values

    def write(self, values: Values, first: int = 0) -> pd.DataFrame:
        """A question that does not apply is left empty."""
        values = skip(self.rules, values, {})
        skipped = {rule.column for rule in self.rules if isinstance(rule, Asked)}
        gaps = {name: np.isnan(values[name]) for name in skipped}
        frame = super().write(values | {n: np.where(g, 0, values[n]) for n, g in gaps.items()})
        for name, empty in gaps.items():
            frame[name] = _emptied(frame[name], empty)
        return frame

    def decode(self, x: Tensor, first_id: int = 0) -> pd.DataFrame:
        """Metrics compare complete rows, so these have a value for every question."""
        return super().write(self.decode_values(x))

    def blank(self, frame: pd.DataFrame, gaps: Tensor) -> pd.DataFrame:
        for name in self.gappy:
            frame[name] = _emptied(frame[name], gaps[:, self.spans[name].start].numpy())
        return frame

    def _further_cells(self) -> Iterator[tuple[int, Rule, NumberCoder]]:
        rules, first = {r.cell: r for r in self.rules}, sum(c.width for c in self.coders.values())
        for cell, (name, coder) in enumerate(self.further.items(), first):
            yield cell, rules[str(name)], coder

    def state(self) -> dict[str, Any]:
        return super().state() | {
            "rules": [[rule.key, asdict(rule)] for rule in self.rules],  # type: ignore[call-overload]
            "stated_rules": self.schema.rules,
            "differences": [[name, coder.state()] for name, coder in self.further.items()],
            "rules_in_estimates": self.rules_in_estimates,
            "gappy": self.gappy,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        plain = TableCodec.from_state(state)
        codec = cls(
            replace(plain.schema, rules=tuple(state["stated_rules"])),
            list(plain.coders.values()),
            [RULES[key].from_state(fields) for key, fields in state["rules"]],
            [NumberCoder.from_state(Column(name), s) for name, s in state["differences"]],
            state["gappy"],
        )
        codec.rules_in_estimates = state.get("rules_in_estimates", False)
        return codec


def _emptied(column: pd.Series, gaps: np.ndarray) -> pd.Series:
    return (column.convert_dtypes() if column.dtype.kind in "biu" else column).mask(gaps)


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
        if any(isinstance(r, Formula) and set(rule.columns) <= set(r.columns) for r in rules):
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
    return {rule.cell: difference for rule, difference in close.values()}
