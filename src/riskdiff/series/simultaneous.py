"""Several readings of one signal at one time, as one reading."""

import numpy as np


def combined(
    group: np.ndarray, value: np.ndarray, risk: np.ndarray, *details: np.ndarray
) -> np.ndarray:
    """Return the same fields, with an entry for each group. `details` are `up`, `down`, `side`.

    Measurements are weighted by their inverse variances, so exact ones prevail. A limit then
    narrows the result. Of limits alone, the tightest stands.
    """
    up, down, side = details or (risk, risk, np.zeros_like(risk))
    fields = np.stack([value, risk, up, down, side])
    # A lopsided error counts as the Gaussian of its mean and variance.
    skew = (up - down) * (side == 0)
    centre = value + (2 / np.pi) ** 0.5 * skew
    variance = np.where(skew == 0, risk**2, (1 - 2 / np.pi) * skew**2 + up * down)
    mean, variance = _weighted(group, centre, np.where(side == 0, variance, np.inf))

    upper, lower = (_tightest(group, fields, sign) for sign in (1, -1))
    unmeasured = np.isinf(variance)
    for sign, (limit, _, error, _, _) in ((1, upper), (-1, lower)):
        at = ~np.isnan(limit) & ~unmeasured & (variance > 0)
        mean[at], variance[at] = _narrowed(mean[at], variance[at], limit[at], error[at], sign)
    between = unmeasured & ~np.isnan(upper[0] + lower[0])
    mean[between] = (upper[0] + lower[0])[between] / 2
    variance[between] = ((upper[0] - lower[0]) ** 2 / 12 + upper[2] * lower[2])[between]

    result = np.stack([mean, *[variance**0.5] * 3, np.zeros_like(mean)])
    result = np.where(unmeasured & ~between, np.where(np.isnan(upper), lower, upper), result)
    return result[: 2 + len(details)]


def _weighted(
    group: np.ndarray, values: np.ndarray, variances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A group whose variances are all infinite has no mean."""
    has_exact = np.bincount(group, variances == 0) > 0
    with np.errstate(divide="ignore", invalid="ignore"):
        weights = np.where(has_exact[group], variances == 0, 1 / variances)
        total = np.bincount(group, weights)
        return np.bincount(group, weights * values) / total, np.where(has_exact, 0, 1 / total)


def _tightest(group: np.ndarray, fields: np.ndarray, sign: int) -> np.ndarray:
    """Return each group's least upper limit, or its greatest lower one, or else NaN."""
    rows = np.flatnonzero(fields[-1] == sign)
    rows = rows[np.argsort(sign * fields[0, rows], kind="stable")]
    groups, first = np.unique(group[rows], return_index=True)
    found = np.full((len(fields), group.max() + 1), np.nan)
    found[:, groups] = fields[:, rows[first]]
    return found


def _narrowed(
    mean: np.ndarray, variance: np.ndarray, limit: np.ndarray, error: np.ndarray, sign: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the moments of N(x; mean, variance)·Φ(sign·(limit − x) / error)."""
    if not len(mean):
        return mean, variance
    from scipy.special import erfcx  # slow to import, and few files need it

    total = (variance + error**2) ** 0.5
    z, gain = sign * (limit - mean) / total, variance / total
    ratio = (2 / np.pi) ** 0.5 / erfcx(-z / 2**0.5)  # φ(z) / Φ(z), also far in the tail
    return mean - sign * gain * ratio, (variance - gain**2 * ratio * (z + ratio)).clip(min=0)
