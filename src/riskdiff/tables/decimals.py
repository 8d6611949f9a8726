"""Decimal commas and thousands separators, settled once for a whole file."""

import pandas as pd

from riskdiff.columns import cells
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


def respell_numbers(frame: pd.DataFrame, decimal: str | None) -> pd.DataFrame:
    """Write the numbers in a frame of text with a decimal point and no thousands separators."""
    if decimal not in (None, *SPELLING):
        raise InputError(f"The decimal mark must be '.' or ',', not {decimal!r}.")
    marked = [name for name in frame if frame[name].str.contains(f"[0-9][,{GROUPERS}][0-9]").any()]
    if decimal is None:
        decimal = _decimal_mark(frame) if any(_is_numeric(frame[name]) for name in marked) else "."
    respelt = frame.copy(deep=False)
    for name in frame if decimal == "," else marked:
        if _is_numeric(column := frame[name]):
            plain = column.str.replace(THOUSANDS[decimal], "", regex=True).str.replace(",", ".")
            if decimal == ",":
                problem = "is not a number with a decimal comma. Correct it, or check --decimal."
                stray = cells.matches(column, SPELLING["."]) & ~cells.matches(column, SPELLING[","])
                cells.refuse(column, stray, problem)
            respelt[name] = plain.where(cells.matches(column, SPELLING[decimal]), column)
    return respelt


def _is_numeric(column: pd.Series) -> bool:
    filled = cells.text(column).dropna()
    return 2 * cells.matches(filled, "|".join(SPELLING.values())).sum() > len(filled)


def _decimal_mark(frame: pd.DataFrame) -> str:
    """Return the mark that some cell proves, such as 0,5. A cell like 1,234 proves neither."""
    numeric = [column for _, column in frame.items() if _is_numeric(column)]
    proven = {
        mark
        for column in numeric
        for mark, other in (".,", ",.")
        if (cells.matches(column, SPELLING[mark]) & ~cells.matches(column, SPELLING[other])).any()
    }
    if len(proven) == 1:
        return proven.pop()
    for column in numeric:
        cells.refuse(
            column,
            cells.matches(column, ".*,.*"),
            "may have a decimal comma, and the rest of the file does not settle it. "
            "Pass --decimal , or --decimal . (data.decimal in a config).",
        )
    return "."
