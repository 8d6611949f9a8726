"""Decimal commas and thousands separators, settled once for a whole file."""

import numpy as np
import pandas as pd

from riskdiff.columns import cells, spelling
from riskdiff.errors import InputError

GROUPERS = "'’\u00a0\u202f"
THOUSANDS = {".": f"[,{GROUPERS}]", ",": f"[.{GROUPERS}]"}
SPELLING = {
    mark: (
        rf"[-+−]?(?:[0-9]*|[1-9][0-9]{{0,2}}(?:{grouper}[0-9]{{3}})+)"
        rf"(?:[{mark}][0-9]+)?(?:[eE][-+]?[0-9]+)?"
    )
    for mark, grouper in THOUSANDS.items()
}
REMEDY = "Pass --decimal , or --decimal . (data.decimal in a config)."


def respell_numbers(
    frame: pd.DataFrame, decimal: str | None, semicolons: bool = False
) -> pd.DataFrame:
    """Write the numbers in a frame of text with a decimal point and no thousands separators.

    Semicolons between cells come from countries where a point may set off the thousands.
    """
    if decimal not in (None, *SPELLING):
        raise InputError(f"The decimal mark must be '.' or ',', not {decimal!r}.")
    marked = [name for name in frame if frame[name].str.contains(f"[0-9][,{GROUPERS}][0-9]").any()]
    has_marks = any(_numbers(frame[name]) is not None for name in marked)
    if not (has_marks or semicolons or decimal == ","):
        return frame
    numeric = {name: bare for name in frame if (bare := _numbers(frame[name])) is not None}
    decimal = decimal or _decimal_mark(frame, numeric, semicolons)
    respelt = frame.copy(deep=False)
    for name, bare in numeric.items():
        column = frame[name]
        if decimal == ",":
            problem = "is not a number with a decimal comma. Correct it, or check --decimal."
            cells.refuse(column, _proves(bare, "."), problem)
        elif name not in marked or _sign(column) in spelling.POINT_CURRENCIES:
            continue
        plain = column.str.replace(f"([0-9]){THOUSANDS[decimal]}", r"\1", regex=True)
        is_number = cells.matches(bare, SPELLING[decimal])
        respelt[name] = plain.str.replace(",", ".").where(is_number, column)
    return respelt


def _sign(column: pd.Series) -> str:
    return spelling.unit_sign(cells.text(column))


def _numbers(column: pd.Series) -> pd.Series | None:
    """Return the cells without their currency or percent sign, if most of them are numbers."""
    bare = spelling.without_sign(column, sign) if (sign := _sign(column)) else column
    filled = cells.text(bare).dropna()
    if 2 * cells.matches(filled, "|".join(SPELLING.values())).sum() <= len(filled):
        return None
    dotted = cells.matches(filled, r"0[0-9]+\.[0-9]+").any() or spelling.names_codes(column.name)
    return None if dotted and spelling.are_codes(column.name, filled.drop_duplicates()) else bare


def _proves(column: pd.Series, mark: str) -> np.ndarray:
    """Mark the cells that are numbers with this decimal mark alone, such as 0,5 but not 1,234."""
    other = "." if mark == "," else ","
    return cells.matches(column, SPELLING[mark]) & ~cells.matches(column, SPELLING[other])


def _decimal_mark(frame: pd.DataFrame, numeric: dict[str, pd.Series], semicolons: bool) -> str:
    proven = {mark for mark in SPELLING if any(_proves(c, mark).any() for c in numeric.values())}
    if len(proven) == 1:
        return proven.pop()
    unsettled = "and the rest of the file does not settle it."
    for name, bare in numeric.items():
        if _sign(frame[name]) not in spelling.POINT_CURRENCIES:
            problem = f"may have a decimal comma, {unsettled} {REMEDY}"
            cells.refuse(frame[name], cells.matches(bare, ".*,.*"), problem)
        if semicolons and not proven:
            problem = f"may have a point between its thousands, {unsettled} {REMEDY}"
            cells.refuse(frame[name], cells.matches(bare, r".*[0-9]\.[0-9]{3}"), problem)
    return "."
