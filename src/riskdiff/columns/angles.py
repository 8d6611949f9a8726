"""An angle or a phase. A model sees it on a line, cut open where the circle is emptiest."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from riskdiff.columns.scale import rounded
from riskdiff.columns.schema import Name, schema_line

ANGLE_NAME = re.compile(
    r"(?i)direction|angle|azimuth|bearing|heading|phase|aspect|longitude|°"
    r"|(^|[\W_])(dir|wdir|wd|deg|degrees|rad|radians|ra|lon|phi|hour)($|[\W_])"
)
USUAL_PERIODS = (360, 24, 2 * np.pi, 1)
PLACES = 72
"""At which a cut is tried."""


@dataclass(frozen=True)
class Circle:
    period: float
    start: float
    """Where the line starts. It lies past zero, which would pass for a bound."""
    overlap: float
    """How far the line's two ends fade into each other. A sharp end would push noisy values in."""
    origin: float
    """The table writes its values from here on, for one period."""
    ends_on_period: bool
    """Whether it writes 360 for 0, as months run from 1 to 12."""
    decimals: int | None

    @classmethod
    def fit(
        cls, period: float, values: np.ndarray, risks: np.ndarray, decimals: int | None
    ) -> Self:
        if decimals is not None:  # Whole turns must keep a value's digits.
            period = round(period, decimals) or period
        places = period * (1 + np.arange(PLACES) / PLACES)
        some = values[:: len(values) // 10_000 + 1, None]
        crowding = np.exp(16 * np.cos(2 * np.pi * (some - places) / period)).sum(axis=0)
        overlap = min(2 * np.quantile(risks, 0.9), period / 8)
        exact = values[risks == 0]
        outside = [((values < low) | (values > low + period)).sum() for low in (0, -period / 2)]
        origin = 0.0 if outside[0] <= outside[1] else -period / 2
        ends_on_period = origin + period in exact and origin not in exact
        start = float(places[crowding.argmin()])
        return cls(period, start, float(overlap), origin, ends_on_period, decimals)

    def unrolled(self, values: np.ndarray) -> np.ndarray:
        """Return each value's place on the line."""
        fade = self.overlap * np.random.default_rng(0).standard_normal(values.shape)
        return self._turned(values, -np.floor((values + fade - self.start) / self.period))

    def followed(self, values: np.ndarray, series: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Unroll each series by the shorter way from reading to reading, so that it never jumps."""
        order = np.lexsort((times, series))
        order = order[~np.isnan(values[order])]
        read, series = pd.Series(values[order]), series[order]
        turns = -(read.groupby(series).diff() / self.period).round().fillna(0)
        turns = turns.groupby(series).cumsum()
        centres = (read + turns * self.period).groupby(series).transform("mean")
        turns -= np.floor((centres - self.start) / self.period)
        followed = values.copy()
        followed[order] = self._turned(read.to_numpy(), turns.to_numpy())
        return followed

    def arc(self, low: float, high: float) -> tuple[float, float]:
        """Return a range's ends on the line. It may run through zero, as from 350 to 10."""
        low = self.origin if np.isinf(low) else low
        high = (
            self.origin + self.period - 1e-8 * (not self.ends_on_period) if np.isinf(high) else high
        )
        turns = -np.floor((low - self.start) / self.period) + np.array([0, high < low])
        return tuple(self._turned(np.array([low, high]), turns).tolist())

    def is_cut(self, low: float, high: float) -> bool:
        """Tell whether some of an arc's values lie at the line's other end."""
        margin = 3 * self.overlap
        return low < self.start + margin or high >= self.start + self.period - margin

    def gathered(self, draws: np.ndarray) -> np.ndarray:
        """Bring draws, on the first axis, within half a turn of their circular mean."""
        phases = np.exp(2j * np.pi * (draws - draws[0]) / self.period)
        centre = draws[0] + np.angle(phases.sum(axis=0)) * self.period / (2 * np.pi)
        return beside(draws, centre, self.period)

    def centred(self, values: np.ndarray) -> np.ndarray:
        """Return values that are cut where the line is, and as near as can be to the table's."""
        middle = self.wrapped(np.array(self.start + self.period / 2))
        return beside(values, float(middle), self.period)

    def wrapped(self, values: np.ndarray) -> np.ndarray:
        """Return values as the table writes them."""
        turns = (values - self.origin) / self.period
        whole = np.ceil(turns - 1e-12) - 1 if self.ends_on_period else np.floor(turns + 1e-12)
        return self._turned(values, -whole)

    def _turned(self, values: np.ndarray, turns: np.ndarray) -> np.ndarray:
        turned = values + turns * self.period
        tidy = rounded(turned, 12 if self.decimals is None else self.decimals + 3)
        return np.where(abs(tidy - turned) < 1e-13 * self.period, tidy, turned) + 0.0


def beside(values: np.ndarray, anchors: np.ndarray | float, period: float | None) -> np.ndarray:
    """Turn each angle to within half a period of its anchor, so that the two can be averaged."""
    return values - period * ((values - anchors) / period).round() if period else values


def hint(columns: Mapping[Name, np.ndarray]) -> list[str]:
    """Point out the columns that are named like angles, and have values at both ends of a turn."""
    periods = {name: _likely_period(name, v[~np.isnan(v)]) for name, v in columns.items()}
    return [
        f"{name!r} looks like an angle or a phase, and is modelled as a plain number. If it wraps "
        f"around, {schema_line(name, f'period: {period:.7g}')}."
        for name, period in periods.items()
        if period
    ]


def _likely_period(name: Name, values: np.ndarray) -> float | None:
    if not ANGLE_NAME.search(str(name)) or len(np.unique(values)) < 8:
        return None
    for period in USUAL_PERIODS:
        for low in (0, -period / 2):
            shares = (values - low) / period
            if -0.01 <= shares.min() < 0.07 and 0.87 < shares.max() <= 1.01:
                return period
    return None
