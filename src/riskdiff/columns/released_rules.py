"""The rule by which models of release 53fafbb keep their sums. A new model has a `Formula`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from riskdiff.columns.rules import Rooms, Rule, Values, fix, move
from riskdiff.columns.schema import Name


@dataclass(frozen=True)
class Sum(Rule):
    key = "sum"
    total: Name
    plus: list[Name]
    minus: list[Name]
    constant: float
    decimals: int

    @property
    def columns(self) -> tuple[Name, ...]:
        return self.total, *self.plus, *self.minus

    def __str__(self) -> str:
        terms = [f"{self.constant:g}"] * bool(self.constant or not self.plus) + self.plus
        return f"{self.total} = {' + '.join(map(str, terms))}" + "".join(
            f" − {n}" for n in self.minus
        )

    def entry(self) -> dict[str, Any]:
        parts = {"plus": self.plus, "minus": self.minus, "constant": self.constant}
        return {self.key: self.total} | {key: part for key, part in parts.items() if part}

    def broken(self, values: Values) -> np.ndarray:
        size = sum(abs(values[name]) for name in self.columns)
        return abs(self._excess(values)) > np.maximum(0.3 * 10.0**-self.decimals, 1e-13 * size)

    def repair(self, values: Values, rooms: Rooms) -> None:
        doubts = np.array([rooms[name].doubt for name in self.columns])
        for choice in np.argsort(-doubts, axis=0, kind="stable"):
            if not (broken := self.broken(values)).any():
                break
            for i, name in enumerate(self.columns):
                move(values, rooms, name, self._solved(values, name), broken & (choice == i))
        for name in self.columns:  # A later rule is to move other cells first.
            rooms[name].doubt[:] *= 1e-6

    def determine(self, values: Values, rooms: Rooms) -> None:
        alone = np.sum([rooms[name].doubt > 0 for name in self.columns], axis=0) == 1
        for name in self.columns:
            fix(values, rooms, name, self._solved(values, name), alone)

    def _excess(self, values: Values) -> np.ndarray:
        parts = sum(values[n] for n in self.plus) - sum(values[n] for n in self.minus)
        return values[self.total] - parts - self.constant

    def _solved(self, values: Values, name: Name) -> np.ndarray:
        rest = self._excess(values | {name: np.zeros_like(values[name])})
        return (rest if name in self.plus else -rest).round(self.decimals) + 0.0
