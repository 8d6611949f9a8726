"""Decimal commas and thousands separators, settled once for a whole file."""

import numpy as np
import pandas as pd

from riskdiff.columns import cells, limits, notation, spelling
from riskdiff.errors import InputError

GROUPERS = f"'’ {cells.NO_BREAK}"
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
    signs = {name: _sign(frame[name]) for name in numeric}
    decimal = decimal or _decimal_mark(frame, numeric, signs, semicolons)
    respelt = frame.copy(deep=False)
    for name, bare in numeric.items():
        column = frame[name]
        if decimal == "," and not signs[name]:
            problem = "is not a number with a decimal comma. Correct it, or check --decimal."
            cells.refuse(column, _proves(bare, "."), problem)
        # Amounts that settle their own decimal mark stay as typed.
        if signs[name] and _proves(bare, ".").any():
            continue
        if decimal == "." and (name not in marked or signs[name] in spelling.POINT_CURRENCIES):
            continue
        plain = column.str.replace(
            rf"{THOUSANDS[decimal]}([0-9]{{3}}(?:\b|[eE]))", r"\1", regex=True
        )
        is_number = cells.matches(bare, SPELLING[decimal])
        respelt[name] = plain.str.replace(",", ".").where(is_number, column)
    return respelt


def _sign(column: pd.Series) -> str:
    return spelling.unit_sign(cells.text(column))


def _numbers(column: pd.Series) -> pd.Series | None:
    """Return the cells without their currency or percent sign, if most of them are numbers."""
    bare = spelling.without_sign(column, sign) if (sign := _sign(column)) else column
    bare = bare.str.replace(
        f"^(?:{limits.SIGN}|±){spelling.BLANK}|{spelling.BLANK}%$", "", regex=True
    )
    if bare.str.contains("[±+]").any():
        # Of a value and its error, take the first that has a mark.
        between = rf"{spelling.BLANK}(?:{notation.PLUS_MINUS}|\+){spelling.BLANK}"
        bare = bare.str.replace(f"^[-+−]?[0-9]+{between}([0-9][0-9.,]*).*", r"\1", regex=True)
        bare = bare.str.replace(f"([0-9]){between}[0-9].*", r"\1", regex=True)
    filled = cells.text(bare).dropna()
    if cells.matches(filled, "[0-9]{3}(?: [0-9]{3}){2,}").all():
        return None  # Telephone numbers and their like.
    if 2 * cells.matches(filled, "|".join(SPELLING.values())).sum() <= len(filled):
        return None
    dotted = cells.matches(filled, r"0[0-9]+\.[0-9]+").any() or spelling.names_codes(column.name)
    return None if dotted and spelling.are_codes(column.name, filled.drop_duplicates()) else bare


def _proves(column: pd.Series, mark: str) -> np.ndarray:
    """Mark the cells that are numbers with this decimal mark alone, such as 0,5 but not 1,234."""
    other = "." if mark == "," else ","
    return cells.matches(column, SPELLING[mark]) & ~cells.matches(column, SPELLING[other])


def _decimal_mark(
    frame: pd.DataFrame, numeric: dict[str, pd.Series], signs: dict[str, str], semicolons: bool
) -> str:
    """Return the mark that the plain numbers prove or, failing that, the amounts."""
    open_to_doubt = [name for name in numeric if signs[name] not in spelling.POINT_CURRENCIES]
    for names in ([name for name in numeric if not signs[name]], open_to_doubt):
        proven = {m for m in SPELLING if any(_proves(numeric[name], m).any() for name in names)}
        if len(proven) == 1:
            return proven.pop()
    unsettled = "and the rest of the file does not settle it."
    for name in open_to_doubt:
        problem = f"may have a decimal comma, {unsettled} {REMEDY}"
        cells.refuse(frame[name], cells.matches(numeric[name], ".*,.*"), problem)
        if semicolons and not proven:
            problem = f"may have a point between its thousands, {unsettled} {REMEDY}"
            cells.refuse(frame[name], cells.matches(numeric[name], r".*[0-9]\.[0-9]{3}"), problem)
    return "."
