"""Workbooks, in which each cell has a type of its own."""

import warnings
from collections.abc import Iterable
from datetime import date, datetime, time
from itertools import compress, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from riskdiff.columns import cells
from riskdiff.columns.sizes import check_size
from riskdiff.errors import InputError
from riskdiff.tables.decimals import respell_numbers
from riskdiff.tables.footer import without_summaries
from riskdiff.tables.formats import formatting, typed
from riskdiff.tables.header import PREVIEW_LINES, Record, find_header, name_columns
from riskdiff.tables.source import Source

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
HEADER_ROWS = 6
MAX_ROWS = 1_048_576
MAX_TEXT = 32_767
DIGITS = 15
"""Excel rounds a longer number."""
FIRST_DAY = datetime(1900, 3, 1)


def read(source: Source) -> pd.DataFrame:
    grid, sheet, merged = _grid(source)
    # Titles and notes are merged across, and must stay as narrow as they look.
    grid = formatting.filled(grid, [(first, (last[0], first[1])) for first, last in merged])
    text = grid.map(_spelt).astype(cells.TEXT)
    header = _find_names(source, text, merged)
    text = _without_notes(text.loc[header.line + 1 :], grid)
    used = (text != "").any().to_numpy(bool) | np.array(header.fields, dtype=object).astype(bool)
    header = Record(header.line, list(compress(header.fields, used)))
    text, grid = (formatting.filled(part.loc[text.index, used], merged) for part in (text, grid))
    text = name_columns(source, header, text)
    values = grid.loc[text.index].set_axis(text.columns, axis=1)
    places = dict(zip(text.columns, grid.columns, strict=True))

    # Only what was typed as text can have a decimal comma.
    is_text = values.map(type).eq(str)
    text = text.mask(is_text, respell_numbers(text.where(is_text, ""), source.decimal))
    text = without_summaries(text)
    values, is_text = values.loc[text.index], is_text.loc[text.index]
    columns = {}
    for name, column in text.items():
        own = values[name].mask(is_text[name])
        if (dated := formatting.with_serials(own)) is not own:
            own, column = dated, column.mask(dated.notna(), dated.map(_spelt))
        own = own.infer_objects()
        one_type = own.notna().any() and cells.text(column[is_text[name]]).isna().all()
        columns[name] = typed.plain(own) if one_type and own.dtype != object else column
    return formatting.with_percent_signs(source, sheet, pd.DataFrame(columns), places)


def _grid(source: Source) -> tuple[pd.DataFrame, str, list[formatting.Block]]:
    """Return the chosen sheet's rows and columns that hold anything, its name and merged cells."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with CalamineWorkbook.from_object(source.seekable()) as book:
        about = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        merges = source.suffix != ".ods"
        sheets = [book.get_sheet_by_name(sheet.name, load_merged_cells=merges) for sheet in about]
    shapes = [
        (sheet.height, sheet.width) if facts.visible == SheetVisibleEnum.Visible else (0, 0)
        for sheet, facts in zip(sheets, about, strict=True)
    ]
    sheet = sheets[source.choose([sheet.name for sheet in sheets], shapes)]
    check_size(sheet.height, sheet.width, str(source))
    grid = pd.DataFrame(sheet.to_python(), dtype=object).map(_cell).astype(object)
    top, left = sheet.start or (0, 0)
    grid.index, grid.columns = grid.index + top + 1, grid.columns + left + 1
    grid = grid.loc[source.header_line or 1 :]
    grid = grid.loc[(grid != "").any(axis=1), (grid != "").any()]
    if grid.empty:
        raise InputError(f"{source}, sheet {sheet.name!r} is empty. Check --sheet.")
    merged = formatting.merged_blocks(source, sheet)
    return grid.rename_axis(f"{source}, sheet {sheet.name!r}, row"), sheet.name, merged


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return value.strip().strip(cells.SPACES)
    return datetime.combine(value, time()) if type(value) is date else value


def _spelt(value: Any) -> str:
    if isinstance(value, datetime):
        return str(value.date() if value.time() == time() else value)
    return cells.label(value)


def _find_names(source: Source, text: pd.DataFrame, merged: list[formatting.Block]) -> Record:
    top = text.head(PREVIEW_LINES)
    # Notes beside the table must not make its header look mostly empty.
    counts = (top != "").sum()
    dense = top.loc[:, counts > counts.max() / 10]
    records = [Record(line, list(row)) for line, *row in dense.itertuples() if any(row)]
    if source.no_header:
        return Record(0, [f"column{i + 1}" for i in range(text.shape[1])])
    line = top.index[0] if source.header_line else find_header(source, records).line
    # Details of an export, or names of groups, may fill most of a row. The names fill more.
    words = list(takewhile(lambda r: not r.numbers, (r for r in records if r.line >= line)))
    groups = {
        top for (top, left), (_, right) in merged if {left, right} <= set(dense) and left < right
    }
    words = [record for record in words if record.line not in groups] or words
    if 0 < len(words) <= HEADER_ROWS and not source.header_line:
        line = max(
            words, key=lambda r: len(set(map(str.lower, r.filled)) - set(cells.MISSING))
        ).line
    names = text.loc[line]
    if line - 1 in groups and line - 1 in text.index:
        above = formatting.filled(text.loc[[line - 1]], merged).iloc[0]
        names = names.mask(names.duplicated(keep=False) & (names != ""), above + " " + names)
    return Record(line, list(names))


def _without_notes(text: pd.DataFrame, grid: pd.DataFrame) -> pd.DataFrame:
    """Leave out the last rows, if they hold a few words each below a table of numbers."""
    is_typed = grid.loc[text.index].map(type).ne(str).any(axis=1)
    is_row = is_typed | (2 * (text != "").sum(axis=1) > text.shape[1])
    if not is_typed.any():
        return text
    last = is_row[is_row].index[-1]
    table, rest = text.loc[:last], text.loc[last + 1 :]
    if rest.empty or any(rest[i][rest[i] != ""].isin(table[i]).any() for i in text):
        return text
    start = " ".join(filter(None, rest.iloc[0]))[:60]
    place = f"{text.index.name} {rest.index[0]}"
    warnings.warn(f"{place} ({start!r}) and all below it are skipped, as notes.", stacklevel=1)
    return table


def write(parts: Iterable[pd.DataFrame], path: Path) -> None:
    """Write one sheet. Text is written as text, so that none of it becomes a formula or a link."""
    import xlsxwriter
    from xlsxwriter.exceptions import FileCreateError

    book = xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": path.parent})
    sheet = book.add_worksheet()
    day, moment = (book.add_format({"num_format": f"yyyy-mm-dd{t}"}) for t in ("", " hh:mm:ss"))
    number = 0
    try:
        for part in parts:
            if number + len(part) >= MAX_ROWS + bool(number):
                raise InputError(f"A sheet holds {MAX_ROWS - 1:,} rows. Name a .csv file.")
            rows = part.astype(object).where(part.notna(), None).to_numpy().tolist()
            sheet.set_column(0, part.shape[1], 18)  # Or Excel shows a time as ####.
            for row in rows if number else [list(map(str, part.columns)), *rows]:
                for i, value in enumerate(map(_cell_to_write, row)):
                    if isinstance(value, str):
                        sheet.write_string(number, i, value)
                    elif isinstance(value, datetime):
                        sheet.write(number, i, value, day if value.time() == time() else moment)
                    elif value is not None:
                        sheet.write(number, i, value)
                number += 1
    finally:
        try:
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None


def _cell_to_write(value: Any) -> Any:
    """Return as text what a spreadsheet has no type for, or would change."""
    value = datetime.combine(value, time()) if type(value) is date else value
    if isinstance(value, datetime):
        return value if value.tzinfo is None and value >= FIRST_DAY else value.isoformat()
    if isinstance(value, int):
        return value if abs(value) < 10**DIGITS else str(value)
    if value is None or (isinstance(value, float) and abs(value) < float("inf")):
        return value
    if len(text := str(value)) > MAX_TEXT:
        raise InputError(f"A sheet's cell holds {MAX_TEXT:,} characters. Name a .csv file.")
    return text or None
