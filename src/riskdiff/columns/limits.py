"""Cells that give a limit in place of a value: `<0.5`, or a number with a flag."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from riskdiff.columns import cells
from riskdiff.columns.schema import Column, Name
from riskdiff.errors import InputError

SIGN = r"(?:[<>]=?|[≤≥])\s*"
LIMIT = f"{SIGN}(?:{cells.NUMBER})"
LOG_MARGIN = 0.02
"""In log-likelihood for each value."""


def spell_out(frame: pd.DataFrame, known: Iterable[Column] = ()) -> pd.DataFrame:
    """Return the frame with each written limit as a number, and a flag in `<column>_lim`."""
    columns = {str(column.name): column for column in known}
    for name, series in frame.items():
        column = columns.get(str(name), Column(name))
        if series.dtype.kind != "O" or column.kind not in (None, "real", "integer"):
            continue
        if column.kind is None and isinstance(series.dtype, pd.CategoricalDtype):
            continue
        if cells.plain_numbers(series) is not None:
            continue
        text = cells.text(series, column.missing)
        if not (limited := cells.matches(text, LIMIT)).any():
            continue
        plain = cells.matches(text, cells.NUMBER)
        if column.kind or (plain.any() and (plain | limited | text.isna()).all()):
            values, side = parse(text, column.missing)
            frame = frame.copy(deep=False)
            frame[name], frame[f"{name}_lim"] = values, _merged(frame, f"{name}_lim", side)
    return frame


def parse(text: pd.Series, missing: Iterable[str] = ()) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers, and 1 for an upper limit, −1 for a lower one and 0 for a value."""
    values = cells.numbers(text.str.replace(f"^{SIGN}", "", regex=True), tuple(missing))
    side = cells.matches(text, "[<≤].*").astype(float) - cells.matches(text, "[>≥].*")
    # A flag's limit includes its end, so a strict one moves in by a hair.
    strict = cells.matches(text, "[<>][^=].*")
    return values - strict * side * 1e-12 * np.maximum(np.abs(values), 1e-30), side


def stand_ins(
    values: np.ndarray, side: np.ndarray, signed: bool = False
) -> tuple[np.ndarray, bool]:
    """Put a likely value in place of each limit, from which to learn a column's scale and range.

    They follow a normal law or, if it fits clearly better, a log-normal one. Also return whether
    it did, since the scale decides how a model continues the column past its limits. Unless the
    column may be `signed`, they are negative only if some of its values are.
    """
    from scipy import stats  # slow to import, and reading a file has no use for it

    known = ~np.isnan(values)
    limited, measured = known & (side != 0), known & (side == 0)
    if not limited.any() or len(np.unique(values[measured])) < 2:
        return values, False
    rng, candidates = np.random.default_rng(0), []
    for logarithm in (False, True)[: 1 + (values[known] > 0).all()]:
        warped = np.log(values) if logarithm else values
        centre, spread = warped[measured].mean(), warped[known].std()
        z = (warped - centre) / spread
        above, below = z[known & (side < 0)], z[known & (side > 0)]
        law = stats.norm(*stats.norm.fit(stats.CensoredData(z[measured], left=below, right=above)))
        fit = law.logpdf(z[measured]).sum() + law.logcdf(below).sum() + law.logsf(above).sum()
        fit -= (np.log(spread) + logarithm * (warped[measured] + LOG_MARGIN)).sum()
        share = rng.uniform(0.001, 1, len(z))
        drawn = np.where(side > 0, law.ppf(share * law.cdf(z)), law.isf(share * law.sf(z)))
        drawn = centre + spread * np.where(np.isfinite(drawn), drawn, z)
        candidates.append((fit, logarithm, np.exp(drawn) if logarithm else drawn))
    _, logarithm, drawn = max(candidates, key=lambda candidate: candidate[0])
    drawn = drawn.clip(min=0) if not signed and (values[known] >= 0).all() else drawn
    return np.where(limited, drawn, values), logarithm


def _merged(frame: pd.DataFrame, flag: Name, side: np.ndarray) -> np.ndarray:
    if flag not in frame:
        return side
    flags = pd.to_numeric(frame[flag], errors="coerce")
    if not (flags.isin((-1, 0, 1)) | ~cells.is_filled(frame[flag])).all():
        raise InputError(f"The limits need the column name {flag!r}. Rename that column.")
    return np.where(side == 0, flags.fillna(0).to_numpy(float), side)
