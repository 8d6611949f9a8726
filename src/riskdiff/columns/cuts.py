"""A column on which the table was cut: a row is listed only if its value there was in a range."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from riskdiff.columns.limits import LOG_MARGIN
from riskdiff.columns.scale import Scale, count_decimals

ERRORS = 9
"""So many quantiles stand for the table's errors."""
BEYOND = 15.0
"""Samples may lie so many of the listed values' standard deviations past the cut."""
OPEN = 1e30

Range = tuple[float | None, float | None]


@dataclass(frozen=True)
class Window:
    """The range that passes, and the usual errors at its edge, all encoded."""

    low: float
    high: float
    errors: list[float]

    @classmethod
    def fit(cls, cut: Range, scale: Scale, values: np.ndarray, risks: np.ndarray) -> Self:
        """A rounded value passes from half a step before the first one that is listed."""
        low, high = (np.nan if end is None else end for end in cut)
        if (decimals := count_decimals(values)) is not None:
            step = 10.0**-decimals
            low = (np.ceil(low / step - 1e-6) - 0.5) * step
            high = (np.floor(high / step + 1e-6) + 0.5) * step
        ends = np.where(np.isnan([low, high]), [-OPEN, OPEN], scale.encode(np.array([low, high])))
        window = cls(*ends.tolist(), [])  # type: ignore[call-arg]
        errors = np.quantile(
            window.at_edge(scale, values, risks), (np.arange(ERRORS) + 0.5) / ERRORS
        )
        return replace(window, errors=errors.tolist())

    def at_edge(self, scale: Scale, values: np.ndarray, risks: np.ndarray) -> np.ndarray:
        """Return the error that each cell would have had at the nearer end."""
        z = scale.encode(values)
        edge = scale.invert(np.where(z - self.low < self.high - z, self.low, self.high))
        if scale.law:
            risks = risks * scale.law.error(edge) / scale.law.error(values)
        return scale.encode_risk(edge, risks)


def widened(scale: Scale, cut: Range) -> Scale:
    """Where a cut ends the values, nothing shows a bound or a sign, unless the scale is a log."""
    further = scale.round(scale.invert(np.array([-BEYOND, BEYOND])))
    low, high = (
        seen if end is None else far
        for seen, end, far in zip(scale.support, cut, further, strict=True)
    )
    if scale.pivot is not None and scale.low > 0:
        low = max(low, scale.step)
    return replace(scale, ends=(float(low), float(high)))


def log_pivot(cut: Range, values: np.ndarray, risks: np.ndarray) -> float | None:
    """Return a pivot far under the cut, if a log-normal law fits clearly better than a normal one.

    The scale decides how a model continues the column past its cut.
    """
    from scipy import optimize, stats  # slow to import, and reading a file has no use for it

    ends = np.array([cut[0] or 0, np.inf if cut[1] is None else cut[1]])
    if values.min() <= 0 or ends[0] < 0 or not np.ptp(values) or np.mean(risks > values / 2) > 0.1:
        return None

    def misfit(warped: np.ndarray, ends: np.ndarray) -> float:
        z, (low, high) = ((field - warped.mean()) / warped.std() for field in (warped, ends))

        def of(law: np.ndarray) -> float:
            mean, spread = law[0], np.exp(law[1])
            a, b = (low - mean) / spread, (high - mean) / spread
            return -stats.truncnorm.logpdf(z[:: len(z) // 5000 + 1], a, b, mean, spread).mean()

        best = optimize.minimize(of, [0, 0], bounds=[(-BEYOND, BEYOND), (-1, 2)])
        return float(best.fun + np.log(warped.std()))

    with np.errstate(divide="ignore"):
        logs = misfit(np.log(values), np.log(ends)) + np.log(values).mean()
    return float(values.min() / 100) if logs + LOG_MARGIN < misfit(values, ends) else None
