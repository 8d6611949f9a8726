"""Rows of totals, averages and the like below a table, which are no data."""

import re
import warnings
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from riskdiff.columns import cells, spelling

LAST_ROWS = 12
MOST_ROWS = 2**20
"""A longer table has not been through a spreadsheet."""
CHANCE = 1e-5
"""A row without a label counts as a summary if data would agree so well this seldom."""
TOTAL = r"(?i:(grand )?totals?|sum):?"
SURE = (
    r"(?i:(\w+ )?(averages?|avg|means?|median|(sub)?totals?|sum|variance)"
    r"|(st(an)?d?(ard)?[ ._]*)(dev(iation)?|err(or)?)|std)[.:]?"
)
LABEL = rf"{SURE}|(?i:s\.?[de]|sem|var|min(imum)?|max(imum)?|n|count|cv|range|all|overall)[.:]?"
"""The later ones may as well be a level or a name."""
Statistic = Callable[[np.ndarray], Any]
STATISTICS: list[Statistic] = [np.mean, np.sum, np.std, partial(np.std, ddof=1), np.median]
LABELLED: list[Statistic] = [np.min, np.max, np.ptp, len, np.var, partial(np.var, ddof=1)]
LABELLED += [lambda values: values.std(ddof=1) / len(values) ** 0.5]


def without_summaries(frame: pd.DataFrame) -> pd.DataFrame:
    """Leave out the last rows of a frame of text, if they are statistics of the rows above."""
    _refuse_totals(frame)
    if len(frame) > MOST_ROWS:
        return frame
    start = max(3, len(frame) - 3 * LAST_ROWS)
    last = (start + np.flatnonzero(~cells.blank_rows(frame.iloc[start:])))[-LAST_ROWS:]
    rows = dict(zip(last, frame.iloc[last].to_numpy(object), strict=True))
    numbers = cache(lambda i: _numbers(frame.iloc[:, i]))

    @cache
    def label(row: int, words: str) -> str | None:
        """A word that is also higher up in its column is a level."""
        found = (i for i, cell in enumerate(rows[row]) if re.fullmatch(words, cell))
        own = (i for i in found if not (frame.iloc[:row, i] == rows[row][i]).any())
        return next((rows[row][i] for i in own), None)

    def typed(row: int) -> dict[int, str]:
        bare = (cell.rstrip("% ").replace("−", "-") for cell in rows[row])
        return {i: cell for i, cell in enumerate(bare) if cells.is_number(cell)}

    def summarises(row: int, end: int, bound: float) -> bool:
        written, named = typed(row), label(row, LABEL)
        for statistic in STATISTICS + LABELLED * bool(named):
            chances = (_chance(cell, numbers(i)[:end], statistic) for i, cell in written.items())
            if named and 2 * sum(chance is not None for chance in chances) > len(written):
                return True
            if not named and written and _product(chances) < bound:
                return True
        return False

    for end in last:
        below = (row for row in last if row > end and typed(row) and not label(row, LABEL))
        if summarises(end, end, CHANCE) and all(summarises(row, end, 1) for row in below):
            said = (min(filter(None, rows[row]), key=cells.is_number) for row in last[last >= end])
            warnings.warn(
                f"{frame.index.name} {frame.index[end]} and all below it are skipped, as "
                f"statistics of the rows above: {', '.join(repr(cell[:20]) for cell in said)}.",
                stacklevel=1,
            )
            return frame.iloc[:end]
    if doubts := [(row, word) for row in last if typed(row) and (word := label(row, SURE))]:
        warnings.warn(
            f"{frame.index.name} {frame.index[doubts[0][0]]} ({doubts[0][1]!r}) is kept as data. "
            "If it is a summary of other rows, remove it.",
            stacklevel=1,
        )
    return frame


def _numbers(column: pd.Series) -> np.ndarray:
    """Return NaN for any cell that is no number."""
    if (plain := cells.plain_numbers(column)) is not None:
        return plain
    text = spelling.amounts(cells.text(column)).str.replace("−", "-")
    return text.where(cells.matches(text, cells.NUMBER)).astype(float).to_numpy()


def _chance(cell: str, above: np.ndarray, statistic: Statistic) -> float | None:
    """If a cell is this statistic to its own rounding, return how likely data is to be as near."""
    above, value = above[np.isfinite(above)], float(cell)
    if len(above) < 2 or not np.isfinite(value):
        return None
    step = max(10.0 ** int(Decimal(cell).as_tuple().exponent), 1e-9 * abs(value))
    if abs(statistic(above) - value) > 0.501 * step:
        return None
    return min(1.0, max(step / (above.std() or step), np.mean(np.abs(above - value) < step)))


def _product(chances: Iterable[float | None]) -> float:
    """Stop at the first cell that differs, so that the other columns need not be parsed."""
    product = 1.0
    for chance in chances:
        if chance is None:
            return 1.0
        product *= chance
    return product


def _refuse_totals(frame: pd.DataFrame) -> None:
    for _, column in frame.iloc[:, :2].items():
        totals = cells.matches(column, TOTAL)
        if totals.sum() == 1 and cells.blank_rows(frame.iloc[totals.argmax() + 1 :]).all():
            cells.refuse(column, totals, "seems to start a row of totals. Remove that row.")
