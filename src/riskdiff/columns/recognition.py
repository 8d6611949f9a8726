"""Work out what each column is. Where the cells leave room for doubt, stop and ask."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype

from riskdiff.columns import cells, dates, risks, spelling
from riskdiff.columns.scale import trusted
from riskdiff.columns.schema import NUMBERS, Column, Name, Schema, find, schema_line
from riskdiff.columns.sizes import check_size
from riskdiff.errors import InputError

BOOLEANS = ({"true", "false"}, {"yes", "no"})
FEW = 20
"""A column with no more distinct values than this is not an id, unless none of them repeats."""

ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid)$|^id[\W_]|^unnamed: \d+$|^index$)|[a-z](Id|ID)$|#$"
    r"|(?i:^(case|u?subj(ect)?|pat(ient)?|person|resp|hh|obj)id$)"
)
SERIAL_NAME = re.compile(r"(?i)(^|[\W_])(no|nr|number|key|code|serial|mrn|row)\.?$")
DRESSED_NUMBER = r"[^0-9A-Za-z]{0,3}[0-9]+(?:[.,][0-9]+|[ ,.][0-9]{3})*[^0-9]{0,6}"
"""A number with a currency, a unit, brackets or a bound: $12, 12.5 kg, (3), <0.1."""
CLOCK = r"[012]?[0-9][.:][0-5][0-9][.:][0-5][0-9]"
BAND = r"[0-9]+ ?(?:\+|[-–] ?[0-9]+|or .+|and .+)"
NOT_AN_ANSWER = r"#.+[!?]|[<>≤≥]=? ?[0-9]*\.[0-9]+|-?[0-9]+[,.][0-9]+"
"""A spreadsheet's error, a detection limit, or a fraction."""


class NothingToModel(InputError):
    """Every column is empty, an id or free text."""


def infer_schema(frame: pd.DataFrame, stated: Schema | None = None) -> Schema:
    """Complete what the user stated, if anything, from the table."""
    check_frame(frame)
    columns = {name: Column(name) for name in frame.columns}
    for column in stated.columns if stated else ():
        name = _in_table(column.name, frame)
        risk = column.risk and tuple(_in_table(source, frame) for source in column.risk)
        columns[name] = replace(column, name=name, risk=risk)
    data, paired = risks.assign(frame, columns)
    measured = risks.without_limits(frame, paired)
    schema = Schema(
        tuple(_complete(column, measured) for column in data), stated.rules if stated else ()
    )
    for column in schema.modelled:
        if column.period and column.kind not in NUMBERS:
            raise InputError(f"Column {column.name!r} is a {column.kind}: it can have no period.")
    if not schema.modelled:
        raise NothingToModel(
            "No column is left to model: each is empty, an id or free text. "
            "To keep one, state its kind in a --schema file."
        )
    return schema


def check_frame(frame: pd.DataFrame) -> None:
    check_size(*frame.shape)
    for name in frame.columns:
        if not isinstance(name, str | int):
            raise InputError(f"The column name {name!r} is not text or an integer. Rename it.")
    if (repeated := frame.columns.map(str).duplicated()).any():
        raise InputError(f"Two columns are named {frame.columns[repeated][0]!r}. Rename one.")


def _in_table(name: Name, frame: pd.DataFrame) -> Name:
    return find(name, frame.columns, f"The schema names {name!r}, which is not in the table.")


def _complete(column: Column, frame: pd.DataFrame) -> Column:
    series = frame[column.name]
    if column.kind is None:
        return _infer(column, frame)
    if column.kind == "date" and series.dtype.kind != "M":
        return dates.infer(column, series) or column
    return column


def _infer(column: Column, frame: pd.DataFrame) -> Column:
    series = frame[column.name]
    if series.isna().all():
        return replace(column, kind="ignore")
    if is_bool_dtype(series):
        return replace(column, kind="boolean")
    if series.dtype.kind == "M":
        return replace(column, kind="date")
    if isinstance(series.dtype, pd.CategoricalDtype):
        return replace(column, kind="category")
    in_digits = not ID_NAME.search(str(column.name)) and dates.in_digits(column, series)
    if (column.date_format or in_digits) and (dated := dates.infer(column, series)):
        return dated
    if cells.holds_numbers(series):
        long = series.dtype.kind in "iu" and np.abs(series.dropna().to_numpy(float)).max() >= 2**53
        if not (long and spelling.are_codes(column.name, cells.text(series).dropna())):
            return replace(column, kind=_number_kind(column, frame))

    text = cells.text(series, column.missing)
    distinct = text.dropna().drop_duplicates()
    if distinct.empty:
        return replace(column, kind="ignore")
    if len(distinct) <= FEW and any(set(distinct.str.lower()) <= words for words in BOOLEANS):
        return replace(column, kind="boolean")
    if not spelling.are_codes(column.name, distinct):
        if cells.matches(spelling.amounts(distinct), cells.NUMBER).all():
            return replace(column, kind=_number_kind(column, frame))
        if dated := dates.infer(column, series):
            return dated
        if not (_are_answers(text) or cells.matches(distinct, CLOCK).all()):
            _refuse_spoilt_numbers(series, text, distinct)
    return replace(column, kind="ignore" if _is_id_or_prose(text, distinct) else "category")


def _number_kind(column: Column, frame: pd.DataFrame) -> str:
    values = cells.numbers(frame[column.name], column.missing)
    risk = risks.stated(frame, replace(column, kind="real"), column.risk or ())
    known = ~np.isnan(values)
    if not known.any():
        return "ignore"
    values, risk = values[known], np.nan_to_num(risk[known])
    dates.warn_of_serials(column.name, values)
    if (trusted(values, risk) % 1).any():
        return "real"
    if not (risk.any() or column.period) and _is_numeric_id(str(column.name), values):
        return "ignore"
    return "integer" if np.abs(values).max() < 2**53 else "real"


def _is_numeric_id(name: str, values: np.ndarray) -> bool:
    distinct = np.unique(values)
    unique = len(distinct) == len(values)
    if ID_NAME.search(name) and (unique or len(distinct) > FEW):
        return True
    serial = np.ptp(distinct) == len(values) - 1 or SERIAL_NAME.search(name)
    counts_rows = unique and len(values) > FEW and serial
    # "kepid" is an id and "uric_acid" is not: the bare ending counts only with long numbers.
    catalogue = name.lower().endswith("id") and distinct[0] >= 10_000 and len(distinct) > FEW
    return bool(counts_rows or catalogue)


def _is_id_or_prose(text: pd.Series, distinct: pd.Series) -> bool:
    if len(distinct) <= FEW:
        return len(distinct) == text.count() > 2
    named_id = ID_NAME.search(str(text.name)) is not None
    prose = distinct.str.len().mean() > 60 or distinct.str.count(" ").mean() >= 4
    return named_id or prose or len(distinct) > text.count() / 2


def _are_answers(text: pd.Series) -> bool:
    """Tell a few repeated answers, such as 0, 1, 2 and 3+, from numbers with a stray cell."""
    counts = text.value_counts()
    answers = counts.index.to_series()
    worded = ~cells.matches(answers, cells.NUMBER)
    if len(counts) > FEW or counts.mean() < 3 or cells.matches(answers, NOT_AN_ANSWER).any():
        return False
    repeated = (counts > 1).to_numpy() | cells.matches(answers, BAND)
    return bool(repeated[worded].all() and cells.matches(answers[~worded], "-?[0-9]+").all())


def _refuse_spoilt_numbers(series: pd.Series, text: pd.Series, distinct: pd.Series) -> None:
    """Stop at a column of numbers that stray cells or units would turn into a category."""
    is_number = cells.matches(text, cells.NUMBER)
    mostly_numbers = (
        is_number.sum() >= text.count() / 2 or cells.matches(distinct, cells.NUMBER).mean() > 0.5
    )
    dressed = distinct[cells.matches(distinct, DRESSED_NUMBER)]
    measured = len(dressed) > FEW / 2 or dressed.str.contains("[0-9][.,][0-9]|[$€£%]").any()
    if mostly_numbers or (measured and len(dressed) >= 0.8 * len(distinct)):
        bad = (text.notna() & ~is_number).to_numpy(dtype=bool)
        gap = json.dumps(text[bad].iloc[0][:60], ensure_ascii=False)
        header = " If this line holds the column names, pass its number as --header-line."
        cells.refuse(
            series,
            bad,
            "is not a plain number, though the column seems to hold numbers. Correct it, or "
            f"{schema_line(series.name, 'kind: category')} (or `kind: ignore`, or "
            f"`missing: [{gap}]`).{header if bad[:5].any() else ''}",
        )
