"""The scale, precision and support of one measured quantity."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from riskdiff.columns.error_laws import ErrorLaw
from riskdiff.columns.sizes import SMALL_TABLE

ENOUGH_EXACT = 30
MAX_DECIMALS = 15
FAR = 50
"""Standard deviations. A value further out would swamp a loss on the linear scale."""
REACH = 0.5
"""Past an open end, samples may go this share of its distance from the centre again."""
SHOW_A_SIGN = 8
"""Fewer values may share their sign by chance."""
LARGEST = float(np.finfo(float).max)


def trusted(values: np.ndarray, risks: np.ndarray) -> np.ndarray:
    """Return the values that show precision and sign: the exact ones, if there are enough."""
    exact = values[risks == 0]
    # Where noise grows with the value only zeros are exact, and they say nothing of the rest.
    return exact if np.count_nonzero(exact) >= ENOUGH_EXACT else values


@dataclass(frozen=True)
class Scale:
    """z = (warp(value) − centre) / spread.

    The warp is the identity, asinh(value / pivot), or the `law`'s own. `low` and `high` are the
    range that was seen.
    """

    centre: float
    spread: float
    pivot: float | None
    low: float
    high: float
    decimals: int | None
    ends: tuple[float, float] | None = None
    """The support of samples, if it is not the range that was seen."""
    law: ErrorLaw | None = None
    """How the errors follow from the values, if they do."""
    stabilised: bool = False
    """Whether the warp is the law's, which makes the noise constant."""

    @classmethod
    def fit(
        cls,
        values: np.ndarray,
        risks: np.ndarray,
        decimals: int | None,
        pivot: float | None = None,
        law: ErrorLaw | None = None,
    ) -> Self:
        """Learn from observed values, which may all be noisy, with heavy tails."""
        pivot = pivot or _pivot(values, risks)
        warped = values if pivot is None else np.arcsinh(values / pivot)
        step = 0.0 if decimals is None else 10.0**-decimals
        spread = _spread(warped, risks == 0)
        if pivot is None:
            spread = max(spread, step / 2)  # A rare flag must not become an outlier.
        low, high = values.min(), values.max()
        # Even Cauchy noise takes under a tenth of the values four times its scale downwards.
        if (least := trusted(values, risks).min()) >= 0 and (values < -4 * risks).mean() < 0.1:
            low = max(low, min(least, step))
        if decimals is not None:
            low, high = rounded(np.array([low, high]), decimals)
        centre = float(np.median(warped))
        spread, low, high = spread or abs(centre) or 1.0, float(low), float(high)
        scale = cls(centre, spread, pivot, low, high, decimals)
        return scale.with_law(law, values) if law else scale

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        law, ends = state.get("law"), state.get("ends")
        return replace(cls(**state), law=law and ErrorLaw(**law), ends=ends and tuple(ends))

    def with_law(self, law: ErrorLaw, values: np.ndarray) -> Self:
        """Take errors that follow from the values, and their warp if it suits these."""
        if not _suits(law, values, self.pivot):
            return replace(self, law=law)
        warped = law.warp(values)
        centre, spread = float(np.median(warped)), _spread(warped, np.zeros(len(values), bool))
        return replace(self, centre=centre, spread=spread, pivot=None, law=law, stabilised=True)

    def opened(self, values: np.ndarray, risks: np.ndarray | None = None) -> Self:
        """Let samples pass each end of the range at which these values thin out.

        A column keeps its sign, and a share or a percentage its bound.
        """
        if risks is not None and len(values) <= SMALL_TABLE:  # Too few to show where they end.
            sure = len(values) >= SHOW_A_SIGN and (abs(values) >= 3 * risks).all()
            return self.unclipped(len(values), signed=bool(risks.any() and not sure))
        seen, z = np.array([self.low, self.high]), np.sort(self.encode(values))
        further = self.round(self.invert((1 + REACH) * self.encode(seen)))
        low, high = np.where([_thins_out(z), _thins_out(-z[::-1])], further, seen)
        if self.low >= 0:
            low = max(low, self.round(np.array(self.low / 2)), min(self.low, self.step))
            high = min([high, *(whole for whole in (1, 100) if self.high <= whole)])
        if self.high <= 0:
            high = min(high, self.round(np.array(self.high / 2)), max(self.high, -self.step))
        return replace(self, ends=(float(low), float(high)))

    def unclipped(self, rows: int, signed: bool) -> Self:
        """Open both ends as far as so many rows leave in doubt. Unless `signed`, a sign stays."""
        z = self.encode(np.array([self.low, self.high]))
        z = (1 + REACH + 20 / rows) * np.array([min(z[0], -1), max(z[1], 1)])
        (least, most), (low, high) = self.support, self.round(self.invert(z))
        if not (signed and self.linear):
            near = self.step or 1e-6 * min(abs(self.low), abs(self.high))
            low = max(low, min(least, near)) if least >= 0 else low
            high = min(high, max(most, -near)) if most <= 0 else high
            high = most if least >= 0 and most in (1, 100) else high
        return replace(self, ends=(float(min(low, least)), float(max(high, most))))

    @property
    def support(self) -> tuple[float, float]:
        low, high = self.ends or (self.low, self.high)
        return min(low, self.low), max(high, self.high)

    @property
    def linear(self) -> bool:
        return self.pivot is None and not self.stabilised

    @classmethod
    def of_signal(cls, values: np.ndarray) -> Self:
        """Learn from a signal's readings, a few of which may be stray or oddly rounded."""
        pivot, decimals = _skew_pivot(values), _usual_decimals(values)
        warped = values if pivot is None else np.arcsinh(values / pivot)
        low, high = np.round([values.min(), values.max()], decimals).tolist()
        spread = float(warped.std()) if np.ptp(values) else 1.0
        return cls(float(warped.mean()), spread, pivot, low, high, decimals)

    @property
    def step(self) -> float:
        return 0.0 if self.decimals is None else 10.0**-self.decimals

    def encode(self, values: np.ndarray) -> np.ndarray:
        warped = values if self.pivot is None else np.arcsinh(values / self.pivot)
        warped = self.law.warp(values) if self.law and self.stabilised else warped
        return (warped - self.centre) / self.spread

    def measure(self, values: np.ndarray, risks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the width of each cell's likelihood, encoded."""
        if self.law is None:
            return self.encode(values), self.encode_risk(values, risks)
        u, width = self.law.likelihood(values, risks)
        below, middle, above = (self.encode(self.law.unwarp(u + k * width)) for k in (-1, 0, 1))
        # A likelihood that is Gaussian in u is skewed on a scale that bends against u.
        mean = middle + 1.5 * (above + below - 2 * middle)
        return np.where(risks > 0, mean, self.encode(values)), (above - below) / 2

    def encode_risk(self, values: np.ndarray, risks: np.ndarray) -> np.ndarray:
        if self.linear:
            return risks / self.spread
        # Unlike the slope, the width of the error bar stays honest when the bar reaches zero.
        return (self.encode(values + risks) - self.encode(values - risks)) / 2

    def decode(self, z: np.ndarray) -> np.ndarray:
        """Return values of the data's precision, within its support."""
        values = self.invert(z.clip(*self.encode(np.array(self.support))))
        return self.round(values).clip(*self.support) + 0.0  # Adding 0 turns -0 into 0.

    def invert(self, z: np.ndarray) -> np.ndarray:
        """The inverse of `encode`, with no regard for precision or range."""
        with np.errstate(over="ignore"):
            warped = z * self.spread + self.centre
            values = warped if self.pivot is None else np.sinh(warped) * self.pivot
            values = self.law.unwarp(warped) if self.law and self.stabilised else values
        return values.clip(-LARGEST, LARGEST)

    def within(self, least: float | None, most: float | None) -> Self:
        """Keep samples inside a stated support."""
        low, high = np.clip([self.low, self.high], least, most).tolist()
        ends = self.ends and tuple(np.clip(self.ends, least, most).tolist())
        return replace(self, low=low, high=high, ends=ends)

    def round(self, values: np.ndarray) -> np.ndarray:
        return values if self.decimals is None else rounded(values, self.decimals)


def count_decimals(values: np.ndarray, tolerance: float = 1e-15) -> int | None:
    """Return the fewest decimals that write every value, or None if they use all their digits."""
    values = values[np.abs(values) < 2**53]  # Any larger is whole.
    for decimals in range(MAX_DECIMALS + 1):
        values = values[~np.isclose(values.round(decimals), values, rtol=tolerance, atol=0)]
        if not len(values):
            return decimals
    return None


def rounded(values: np.ndarray, decimals: int) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.where(np.abs(values) < 2**53, values.round(decimals), values)


def _spread(values: np.ndarray, exact: np.ndarray) -> float:
    """Return the standard deviation after pulling in what only wild noise can explain."""
    low, centre, high = np.quantile(values, [0.1, 0.5, 0.9])
    reach = 4 * (high - low) / 2.563  # The deciles of a Gaussian are 2.563 σ apart.
    limits = [centre - reach, centre + reach]
    if exact.any():
        limits.extend(np.quantile(values[exact], [0.005, 0.995]))
    winsorised = values.clip(min(limits), max(limits))
    return next((float(mean_and_deviation(v)[1]) for v in (winsorised, values) if np.ptp(v)), 0.0)


def mean_and_deviation(values: np.ndarray, ddof: int = 0) -> np.ndarray:
    """Reduce the first axis, also of values whose sums or squares no float can hold."""
    exponent = np.frexp(np.abs(values).max(axis=0))[1]
    small = np.ldexp(values, -exponent)
    return np.ldexp([small.mean(axis=0), small.std(axis=0, ddof=ddof)], exponent)


def _thins_out(ascending: np.ndarray) -> bool:
    """Whether the least values are a tail, and not crowded against a bound.

    The i-th gap between them is exponential: with one mean at a bound, and that over i in a tail.
    """
    gaps = np.diff(ascending[: min(50, len(ascending) // 4) + 1])
    if len(gaps) < 3 or not gaps.any():
        return False
    ranks = np.arange(1, len(gaps) + 1)
    return bool(np.log(np.average(ranks, weights=gaps)) < np.log(ranks).mean())


def _suits(law: ErrorLaw, values: np.ndarray, pivot: float | None) -> bool:
    """Whether the law's warp costs the values less of a normal shape than it gains their noise."""
    errors = law.error(values)
    own = np.log(law.warp(values).std() * errors).mean()
    if pivot is None:
        usual = np.log(values.std())
    else:
        usual = np.log(np.arcsinh(values / pivot).std() * np.hypot(values, pivot)).mean()
    skewness = 3 * abs(np.log(law.error(values + errors) / errors)).mean()
    return bool(own - usual < skewness)


def _pivot(values: np.ndarray, risks: np.ndarray) -> float | None:
    """Return where a log scale turns linear, or None for a column that is best left linear.

    Noise that is large beside the values is additive only on the linear scale, so such a column
    stays there however skewed it is.
    """
    nonzero = values != 0
    if not nonzero.any() or (risks > np.abs(values))[nonzero].mean() > 0.1:
        return None
    low, centre, high = np.quantile(values, [0.02, 0.5, 0.98])
    # Heavy-tailed noise makes long tails on both sides, and far values of both signs.
    one_sided = not 0.2 * (centre - low) <= high - centre <= 5 * (centre - low)
    sizes = np.abs(values[nonzero & (one_sided | (risks == 0))])
    if len(sizes) < ENOUGH_EXACT:
        return None
    least, typical, large, largest = np.quantile(sizes, [0.05, 0.5, 0.95, 0.99])
    spans_magnitudes = large > 5 * typical and largest > 25 * typical
    far = np.abs(values - centre) > FAR * _spread(values, risks == 0)
    has_outliers = (far & ((values.min() >= 0) | (risks == 0))).any()
    return float(least) if spans_magnitudes or has_outliers else None


def _usual_decimals(values: np.ndarray) -> int:
    """Return the precision of 99% of the readings, or more if the variation is in the rest."""
    for decimals in range(2 * MAX_DECIMALS):
        lost = values - values.round(decimals)
        fits = abs(lost) <= 1e-7 * abs(values)  # single-precision noise does not count
        if fits.all() or (fits.mean() >= 0.99 and lost.std() < 0.1 * values.std()):
            break
    return decimals


def _skew_pivot(values: np.ndarray) -> float | None:
    """Choose a log scale for values that are never negative, if it halves a skewness above 1."""
    if values.min() < 0 or len(np.unique(values)) < 10 or (skewness := _skew(values)) <= 1:
        return None
    pivot = float(np.quantile(values[values > 0], 0.01) / 2)
    return pivot if abs(_skew(np.arcsinh(values / pivot))) < skewness / 2 else None


def _skew(values: np.ndarray) -> float:
    return float(np.mean((values - values.mean()) ** 3) / values.std() ** 3)
