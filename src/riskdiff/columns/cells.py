"""What the cells of one column mean, whether they arrive as text or typed."""

import re
import unicodedata
from collections.abc import Collection
from numbers import Real

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import is_bool_dtype, is_complex_dtype, is_numeric_dtype

from riskdiff.columns.spelling import amounts
from riskdiff.errors import InputError

TEXT = pd.StringDtype("pyarrow")
NUMBER = r"[-+−]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|[-+−]?(?i:inf|infinity)"

NO_BREAK = "\u00a0\u2007\u2009\u202f"
"""Spaces from web pages and word processors, which look like any other."""
SPACES = " \u200b\u200e\u200f\u2060\ufeff\0"
"""Besides white space, marks that have no width are trimmed off a cell."""

ALWAYS_MISSING = ("", "?", "n/a", "#n/a", "nan", "null", "<na>", "\\n")
DASHES = ("-", "--", "---", "–", "—")
MISSING = (*ALWAYS_MISSING, *DASHES, "na", "n.a.", "none", "nil", "nat", "missing", ".", "...")
"""Spellings of a gap among numbers, dates and booleans. A category may bear the later ones."""


def refuse(column: pd.Series, bad: np.ndarray | pd.Series, problem: str) -> None:
    """Raise an error that names the first bad cell, if there is one."""
    positions = np.flatnonzero(bad)
    if len(positions):
        cell = column.iloc[positions[0]]
        # The reader names its index after the file, so that a place reads "table.csv, line 7".
        place = f"{column.index.name or 'row'} {column.index[positions[0]]}"
        raise InputError(f"{place}, column {column.name!r}: {str(cell)[:60]!r} {problem}")


def holds_numbers(column: pd.Series) -> bool:
    return is_numeric_dtype(column) and not (is_bool_dtype(column) or is_complex_dtype(column))


def is_number(cell: str) -> bool:
    return re.fullmatch(NUMBER, cell) is not None


def text(column: pd.Series, missing: Collection[str] = ()) -> pd.Series:
    """Return trimmed text, with every spelling of a gap as NA."""
    cells = column.astype(TEXT).str.replace(f"[{NO_BREAK}]", " ", regex=True)
    cells = cells.str.strip().str.strip(SPACES)
    return cells.mask(cells.str.lower().isin(MISSING) | cells.isin(missing))


def is_text(column: pd.Series) -> np.ndarray:
    """Tell which cells hold something other than a number."""
    if holds_numbers(column):
        return np.zeros(len(column), dtype=bool)
    cells = text(column)
    return cells.notna().to_numpy() & ~matches(cells, NUMBER)


def is_filled(column: pd.Series, missing: Collection[str] = ()) -> np.ndarray:
    """Tell which cells of a column of numbers or dates hold a value."""
    if holds_numbers(column):
        return ~np.isnan(numbers(column, missing))
    return text(column, missing).notna().to_numpy()


def matches(cells: pd.Series, pattern: str) -> np.ndarray:
    return cells.str.fullmatch(f"(?:{pattern})").to_numpy(dtype=bool, na_value=False)


def composed(name: object) -> str:
    """Return text in one Unicode form. macOS stores an accent apart from its letter."""
    return re.sub(f"[{NO_BREAK}]", " ", unicodedata.normalize("NFC", str(name)))


def label(value: object) -> str:
    """Return the text by which a level is known, so that 3, 3.0 and "3" are one level."""
    if isinstance(value, Real) and not isinstance(value, bool) and float(value).is_integer():
        return str(int(value))  # type: ignore[call-overload]
    return composed(value)


def labels(column: pd.Series, missing: Collection[str] = ()) -> pd.Series:
    """Return each cell's level as text, or NaN."""
    try:
        codes, levels = pd.factorize(column)
    except (TypeError, NotImplementedError):  # Cells that are lists or dicts.
        codes, levels = pd.factorize(column.map(str, na_action="ignore"))
    names = [label(level) for level in levels]
    kept = [np.nan if n.strip().lower() in ALWAYS_MISSING or n in missing else n for n in names]
    cells = np.array([*kept, np.nan], dtype=object)[codes]
    return pd.Series(cells, index=column.index, name=column.name, dtype=object)


def plain_numbers(column: pd.Series) -> np.ndarray | None:
    """Parse text in which every cell is a bare number or empty, which needs no slow pattern."""
    if not isinstance(column.dtype, pd.StringDtype):
        return None
    cells = pa.array(column)
    try:
        parsed = pc.if_else(pc.equal(cells, ""), None, cells).cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    return np.array(parsed.to_numpy(zero_copy_only=False))


def numbers(column: pd.Series, missing: Collection[str] = ()) -> np.ndarray:
    """Return finite float64 values, with NaN for a gap."""
    if holds_numbers(column):
        values = column.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
    elif (plain := plain_numbers(column)) is not None:
        values = plain
    else:
        cells = amounts(text(column, missing))
        refuse(column, cells.notna() & ~matches(cells, NUMBER), "is not a number. Correct it.")
        parsed = cells.str.replace("−", "-").astype("float64[pyarrow]")
        values = parsed.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
    sentinels = pd.to_numeric(list(missing), errors="coerce")
    values[np.isin(values, sentinels)] = np.nan
    refuse(column, np.isinf(values), "is infinite. Correct it, or leave the cell empty.")
    return values


def blank_rows(frame: pd.DataFrame) -> np.ndarray:
    blank = np.ones(len(frame), dtype=bool)
    for _, column in frame.items():
        rest = column[blank]
        blank[blank] = rest.isna() if holds_numbers(rest) else rest.astype(TEXT).fillna("") == ""
    return blank
