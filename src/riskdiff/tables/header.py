"""Where the table lies among the lines of a text file or the rows of a sheet."""

import re
import warnings
from collections.abc import Sequence
from itertools import pairwise
from statistics import mode
from typing import NamedTuple

import numpy as np
import pandas as pd

from riskdiff.columns import cells
from riskdiff.errors import InputError
from riskdiff.tables.source import Source

PREVIEW_LINES = 1000
HINT = "pass the number of the line with the column names as --header-line"
RULE = r"[+:]?[-=_–—](?:[-=_–— ]|-\+-)*[+:]?"
RATIOS = ("1e-3", "1e-6", "1e-9")
"""Units that look like numbers, such as that of salinity."""


class Record(NamedTuple):
    line: int
    fields: list[str]

    @property
    def is_comment(self) -> bool:
        return self.fields[0].startswith("#")

    @property
    def filled(self) -> list[str]:
        return [field.strip() for field in self.fields if field.strip()]

    @property
    def is_rule(self) -> bool:
        is_long = any(len(field) > 2 for field in self.filled)
        return is_long and all(re.fullmatch(RULE, field) for field in self.filled)

    @property
    def numbers(self) -> list[str]:
        return [field for field in self.filled if cells.is_number(field.replace(",", "."))]


def usual_width(records: Sequence[Record]) -> int:
    return mode([len(record.fields) for record in records if not record.is_comment] or [1])


def find_header(source: Source, records: Sequence[Record]) -> Record:
    """Return the column names, with the line after which the rows start.

    Passes over comments and titles, which are narrower than the table or mostly empty.
    """
    if source.no_header:
        return _invented_header(source, records)
    if source.header_line:
        return records[0]
    records = [record for record in records if not record.is_rule] or records
    body = [record for record in records if not record.is_comment] or records
    width = mode(len(record.fields) for record in body)
    # Rows may end in a delimiter that the header lacks.
    slack = not any(record.fields[-1] for record in body if len(record.fields) == width)
    for above, record in zip([None, *records], records, strict=False):
        fills_row = 2 * len(record.filled) > width - slack or record.fields[1:] == record.filled
        if record.is_comment or not (width - slack <= len(record.fields) <= width and fills_row):
            continue
        numbers = record.numbers
        names_above = above and above.is_comment and len(above.fields) == width
        if above and names_above and (numbers or above.fields[0] == "#"):
            return above
        # Years and positions make column names, but they are whole and they rise.
        whole = all(number.isdecimal() for number in numbers)
        if whole and all(int(a) < int(b) for a, b in pairwise(numbers)):
            return record
        if above and names_all_but_rows(above, [r for r in body if r.line >= record.line]):
            return Record(above.line, ["", *above.fields])
        break
    raise InputError(
        f"{source}, line {record.line} does not look like column names. If the file has none, "
        f"pass --no-header. Otherwise {HINT}."
    )


def names_all_but_rows(names: Record, rows: Sequence[Record]) -> bool:
    """R writes a name for each row, and no column name above those."""
    fits = len(names.filled) > 1 and all(len(row.fields) == len(names.filled) + 1 for row in rows)
    distinct = len({row.fields[0] for row in rows}) == len(rows)
    return fits and distinct and not (names.numbers or names.is_comment)


def _invented_header(source: Source, records: Sequence[Record]) -> Record:
    width, line = usual_width(records), (source.header_line or 1) - 1
    for record in records:
        if len(record.fields) == width and not record.is_comment:
            break
        line = record.line
    return Record(line, [f"column{i + 1}" for i in range(width)])


def name_columns(source: Source, header: Record, frame: pd.DataFrame) -> pd.DataFrame:
    """Name the columns of trimmed text, and leave out the rows that belong to the header."""
    names = dict(
        zip(
            frame.columns, (name.strip().strip(cells.SPACES) for name in header.fields), strict=True
        )
    )
    kept = [i for i, name in names.items() if name or (frame[i] != "").any()]
    frame = frame[kept].set_axis([names[i] or f"Unnamed: {i}" for i in kept], axis=1)
    if frame.columns.has_duplicates:
        raise InputError(
            f"{source}, line {header.line}: two columns are named "
            f"{frame.columns[frame.columns.duplicated()][0]!r}. Give each a name of its own. If "
            f"the file has no names, pass --no-header; if they are on another line, {HINT}."
        )
    dashes, rules = _rows_of_dashes(frame)
    if len(frame) and not source.no_header:
        top = frame[~rules].head(PREVIEW_LINES)
        ruled = len(frame) > 2 and rules[1] and not rules[0]
        rules[np.argmin(rules)] |= _has_units(top, header, ruled)
    if (dashes & ~rules).any():
        frame = frame.mask(pd.Series(dashes, frame.index), "", axis=0)
    frame = frame[~rules] if rules.any() else frame
    if frame.empty:
        raise InputError(f"{source} has column names and no rows. Add the data.")
    # Names that are years or positions rise in equal steps.
    steps = [int(b) - int(a) for a, b in pairwise(filter(str.isdecimal, header.numbers))]
    if header.numbers and not source.header_line and (len(steps) < 3 or len(set(steps)) > 1):
        warnings.warn(
            f"{source}, line {header.line} is taken for the column names, though it holds numbers. "
            "If it is a row of data, pass --no-header.",
            stacklevel=1,
        )
    return frame


def _rows_of_dashes(frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Mark the rows that hold only dashes, and those of them that are rules and not gaps."""
    dashes, longest = np.ones(len(frame), dtype=bool), np.zeros(len(frame))
    for _, column in frame.items():
        dashes[dashes] = cells.matches(column[dashes], f"|{RULE}")
        longest[dashes] = np.maximum(longest[dashes], column[dashes].str.len().to_numpy(int))
    if frame.shape[1] == 1:  # A dash alone is a gap, or a level.
        dashes &= (longest > 3) | ((longest > 2) & (np.arange(len(frame)) < 2))
    return dashes & (longest > 0), dashes & (longest > 2)


def _has_units(top: pd.DataFrame, header: Record, ruled: bool) -> bool:
    """Whether the first row holds units. VizieR writes them above a rule, even if all are blank."""
    if len(top) < 2:
        return False
    if ruled and not any(top.iloc[0]):
        return True
    above_numbers = _units_above_numbers(top)
    if ruled and above_numbers:
        return True
    # Below a title, or below names of groups, the words are the column names.
    below_names = len(top) > 2 and top.index[0] == header.line + 1 and all(header.fields)
    if above_numbers is not None and (ruled or (below_names and above_numbers > 1)):
        units = ", ".join(filter(None, top.iloc[0]))
        place = f"{top.index.name} {top.index[0]}"
        warnings.warn(f"{place} is skipped, as a row of units: {units[:100]}.", stacklevel=1)
        return True
    return False


def _units_above_numbers(top: pd.DataFrame) -> int | None:
    """Count the words above columns of numbers, unless the first row looks like the others."""
    above_numbers = 0
    for _, column in top.items():
        first, rest = cells.text(column).iloc[0], cells.text(column).iloc[1:].dropna()
        if pd.isna(first):
            continue
        if first in RATIOS and not (rest == first).any():
            above_numbers += 1
            continue
        if cells.is_number(first.lstrip("<>=≤≥ ").replace(",", ".")) or (rest == first).any():
            return None
        numeric = len(rest) > 0 and cells.matches(rest.str.replace(",", "."), cells.NUMBER).all()
        if not numeric and any(map(str.isdigit, first[:-1])) and not first[-1].isalpha():
            return None  # A date or an id.
        above_numbers += int(numeric)
    return above_numbers
