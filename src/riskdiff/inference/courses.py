"""What `given` asks of the signals of a series."""

from dataclasses import dataclass, field

import numpy as np

from riskdiff.columns.column_codec import Values
from riskdiff.columns.scale import Scale
from riskdiff.columns.schema import Name
from riskdiff.errors import InputError


@dataclass(frozen=True)
class Courses:
    """For each signal, the least and the greatest value at each step. NaN leaves a step free."""

    ends: dict[Name, np.ndarray] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.ends)

    def add(self, name: Name, steps: np.ndarray, low: float, high: float) -> None:
        ends = self.ends.setdefault(name, np.full((2, len(steps)), np.nan))
        ends[:, steps] = np.fmax(ends[0, steps], low), np.fmin(ends[1, steps], high)
        if (ends[0] > ends[1]).any():
            raise InputError(f"The conditions on {name!r} leave it no value. Drop one.")

    @property
    def exact(self) -> Values:
        return {n: np.where(low == high, low, np.nan) for n, (low, high) in self.ends.items()}

    @property
    def ranged(self) -> bool:
        return any((low < high).any() for low, high in self.ends.values())

    @staticmethod
    def box(scale: Scale, ends: np.ndarray) -> np.ndarray:
        """Return the cells that decode into one signal's ranges. Other steps are unbounded."""
        sides = np.array([[-1], [1]])
        is_open = ~(ends[0] < ends[1]) | (sides * ends >= sides * scale.decode(1e9 * sides))
        return np.where(is_open, sides * np.inf, scale.encode(ends + sides * scale.step / 2))

    def select(self, values: Values) -> np.ndarray | bool:
        """Put in the exact values, and tell which series have a reading within every range."""
        kept: np.ndarray | bool = True
        for name, (low, high) in self.ends.items():
            values[name] = drawn = np.where(low == high, low, values[name])
            kept &= (np.isnan(low) | (low <= drawn) & (drawn <= high)).all(axis=1)
        return kept
