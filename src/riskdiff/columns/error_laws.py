"""Errors that were worked out from the seen value, as √N or a percentage is.

Such an error g(y) says nothing new, and as a fixed width it favours the values that fell low. The
noise has the width g(x) of the truth, so it is constant in u = ∫ dy / g(y).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

FEWEST = 12
AGREEMENT, SLACK = 0.9, 0.02
"""So many of the errors must follow the value, to within their rounding and this share."""
PERCENTAGES = 5
"""A column may mix so many relative errors."""
KNOTS = 65


@dataclass(frozen=True)
class ErrorLaw:
    """g², linear between these values and constant beyond them."""

    values: list[float]
    variances: list[float]

    @classmethod
    def fit(cls, values: np.ndarray, errors: np.ndarray) -> Self | None:
        """Fit a quadratic, which holds √N, a percentage, a constant, and their sums."""
        noisy = (errors > 0) & ~np.isnan(values)
        y, r = values[noisy], errors[noisy]
        if len(np.unique(y)) < 3:
            return None
        unit, origin = np.median(r), y[r.argmin()]

        def powers(at: np.ndarray) -> np.ndarray:
            return np.vander((at - origin) / np.ptp(y), 3)

        relative = powers(y) * (unit / r[:, None]) ** 2
        size = abs(relative).max(axis=0)
        terms = np.linalg.lstsq(relative / size, np.ones(len(y)))[0] / size
        knots = np.r_[
            np.quantile(y, np.linspace(0, 1, KNOTS)), np.linspace(y.min(), y.max(), KNOTS)
        ]
        knots = np.unique(knots)
        variances = (unit**2 * powers(knots) @ terms).clip(min=r.min() ** 2 / 4)
        if (zero := zero_count(values, errors)) is not None:
            knots, variances = np.r_[zero, knots], np.r_[0, variances]
        return cls(knots.tolist(), variances.tolist())

    def error(self, values: np.ndarray) -> np.ndarray:
        """Return g. At a count of 0, where it vanishes, return that of the next count."""
        return np.interp(values, self.values, self.variances).clip(min=self._least**2) ** 0.5

    def warp(self, values: np.ndarray) -> np.ndarray:
        start, u, g, slope = self._piece(np.searchsorted(self.values, values, "right"))
        step = values - start
        return u + 2 * step / (g + (g**2 + slope * np.nan_to_num(step)).clip(min=0) ** 0.5).clip(
            min=1e-300
        )

    def unwarp(self, warped: np.ndarray) -> np.ndarray:
        start, u, g, slope = self._piece(np.searchsorted(self._pieces[1, 1:], warped, "right"))
        return start + (warped - u) * (g + slope * np.nan_to_num(warped - u) / 4)

    def likelihood(self, values: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and width of each likelihood in u: 2√(N + ¼) ± 1 for a count."""
        inside = np.searchsorted(self.values, values, "right").clip(1, len(self.values) - 1)
        width = errors / self.error(values)
        return self.warp(values + width**2 * self._piece(inside)[3] / 4), width

    def _piece(self, at: np.ndarray) -> np.ndarray:
        return self._pieces[:, at]

    @cached_property
    def _least(self) -> float:
        return float(min(v for v in self.variances if v > 0) ** 0.5)

    @cached_property
    def _pieces(self) -> np.ndarray:
        """Where each piece starts, u and g there, and the slope of g². The first runs backwards."""
        y, g = np.array(self.values), np.sqrt(self.variances)
        u = np.r_[0, np.cumsum(2 * np.diff(y) / (g[1:] + g[:-1]))]
        slope = np.diff(self.variances) / np.diff(y)
        return np.array(
            [np.r_[y[0], y], np.r_[0, u], np.r_[g[0] or self._least, g], np.r_[0, slope, 0]]
        )


def follows_value(values: np.ndarray, errors: np.ndarray, steps: tuple[float, float]) -> bool:
    """Whether the errors vary, and as a function of the values. `steps` are their precisions."""
    noisy = np.flatnonzero((errors > 0) & ~np.isnan(values))
    y, r = (field[noisy[values[noisy].argsort()]] for field in (values, errors))
    if len(y) < FEWEST or len(np.unique(r)) < 4 or not (law := ErrorLaw.fit(y, r)):
        return False
    slack = SLACK + steps[1] / r + abs(np.log(law.error(y + steps[0]) / law.error(y)))
    jumps = np.diff(np.log(r / law.error(y)))
    if np.mean(abs(jumps) < slack[1:]) >= AGREEMENT and np.mean(jumps**2) < np.log(r).var() / 4:
        return True
    if not y.all() or (relative := np.log(r / abs(y))).var() >= np.log(r).var():
        return False
    shares, counts = np.unique(relative.round(2), return_counts=True)
    usual = shares[counts.argsort()[::-1][: min(PERCENTAGES, len(y) // FEWEST)]]
    return bool(np.mean(abs(relative[:, None] - usual).min(axis=1) < slack / 2) >= AGREEMENT)


def zero_count(values: np.ndarray, errors: np.ndarray) -> float | None:
    """Return the value whose error is 0 only because it is √0, if there is one."""
    zeros = np.unique(values[(errors == 0) & ~np.isnan(values)])
    y, r = values[noisy := (errors > 0) & ~np.isnan(values)], errors[noisy]
    if len(zeros) != 1 or not len(y) or y.min() <= zeros[0]:
        return None
    gains = r**2 / (y - zeros[0])
    return float(zeros[0]) if np.quantile(gains, 0.95) < 1.3 * np.quantile(gains, 0.05) else None
