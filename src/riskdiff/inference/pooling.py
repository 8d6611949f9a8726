"""Rubin's rules, for an analysis that was run on each complete copy from `denoise`."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from riskdiff.errors import InputError


def pool(
    estimates: ArrayLike, variances: ArrayLike, level: float = 0.95, df: float | None = None
) -> pd.Series | pd.DataFrame:
    """Combine the estimates from several copies of a table.

    Args:
        estimates: One for each copy, or a row for each copy and a column for each quantity.
        variances: Their squared standard errors, in the same shape.
        level: The interval's coverage.
        df: The degrees of freedom of one copy's analysis, such as rows less coefficients. It
            widens the interval for a small table (Barnard and Rubin, 1999).

    Returns:
        `estimate`, `standard_error`, the interval's `low` and `high`, its `df`, and the share of
        `missing_information`. For several quantities, a DataFrame with a row for each.
    """
    try:
        q, u = (pd.DataFrame(given).astype(float) for given in (estimates, variances))
    except (TypeError, ValueError):
        raise InputError("pool takes numbers: one for each copy, or a row for each.") from None
    if q.shape != u.shape or len(q) < 2:
        raise InputError(
            "pool needs estimates and variances of one shape, from at least two copies, "
            f"not {q.shape} and {u.shape}."
        )
    u = u[q.columns] if set(u.columns) == set(q.columns) else u.set_axis(q.columns, axis=1)
    if not (np.isfinite(q).all(axis=None) and (np.isfinite(u) & (u >= 0)).all(axis=None)):
        raise InputError("pool needs finite estimates, and finite variances that are not negative.")
    if not 0 < level < 1 or (df is not None and not df > 0):
        raise InputError("`level` must be between 0 and 1, and `df` must be positive.")

    between = (1 + 1 / len(q)) * q.var()
    total = u.mean() + between
    share = (between / total).fillna(0)
    freedom = (len(q) - 1) / share**2
    if df is not None and np.isfinite(df):
        freedom = 1 / (1 / freedom + (df + 3) / ((df + 1) * df * (1 - share).clip(lower=1e-6)))
    reach = stats.t.ppf((1 + level) / 2, freedom) * total**0.5
    pooled = pd.DataFrame(
        {
            "estimate": q.mean(),
            "standard_error": total**0.5,
            "low": q.mean() - reach,
            "high": q.mean() + reach,
            "df": freedom,
            "missing_information": share + 2 * (1 - share) / (freedom + 3),
        }
    )
    return pooled.iloc[0].rename(None) if np.ndim(estimates) == 1 else pooled
