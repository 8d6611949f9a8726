"""What a sheet says through its formatting: merged cells, dates and percentages."""

import io
import re
import warnings
import zipfile
from datetime import datetime
from pathlib import Path
from typing import Any

import pandas as pd

from riskdiff.columns import cells, dates, pairing
from riskdiff.columns.schema import Column
from riskdiff.tables.header import PREVIEW_LINES
from riskdiff.tables.source import Source

Block = tuple[tuple[int, int], tuple[int, int]]
"""Its first and its last cell, as (row, column) from 1."""
NEAR = pd.Timedelta(days=50 * 365)


def merged_blocks(source: Source, sheet: Any) -> list[Block]:
    """calamine knows those of all but OpenDocument."""
    if source.suffix != ".ods":
        return [((a + 1, b + 1), (c + 1, d + 1)) for (a, b), (c, d) in sheet.merged_cell_ranges]
    with zipfile.ZipFile(source.seekable()) as archive:
        if re.search(rb'number-rows-spanned="(?!1")', archive.read("content.xml")):
            warnings.warn(
                f"{source} has cells that are merged over rows. All but the first are read as "
                "gaps. To fill them, save it as .xlsx.",
                stacklevel=1,
            )
    return []


def filled(grid: pd.DataFrame, merged: list[Block]) -> pd.DataFrame:
    """Give each cell of these blocks the value of its first."""
    if not merged:
        return grid
    content = grid.to_numpy(object, copy=True)
    for (top, left), (bottom, right) in merged:
        if top in grid.index and left in grid.columns:
            block = content[
                grid.index.slice_indexer(top, bottom), grid.columns.slice_indexer(left, right)
            ]
            block[:] = block[0, 0]
    return pd.DataFrame(content, grid.index, grid.columns, dtype=grid.dtypes.iloc[0])


def with_serials(column: pd.Series) -> pd.Series:
    """Among dates, a number near them is a date that has lost its format."""
    kinds = column.dropna().map(type)
    days, serials = kinds.index[kinds == datetime], kinds.index[kinds.isin((int, float))]
    if days.empty or serials.empty or column[serials].abs().max() > 100_000:
        return column
    found = dates.from_serials(column[serials].astype(float))
    if (found - pd.to_datetime(column[days]).median()).abs().max() > NEAR:
        return column
    return column.mask(column.index.isin(serials), found.astype(object))


def with_percent_signs(
    source: Source, sheet: str, frame: pd.DataFrame, places: dict[Any, int]
) -> pd.DataFrame:
    """A sheet stores an error of 10% as 0.1, and only the format says that it is relative."""
    if source.suffix not in (".xlsx", ".xlsm"):
        return frame
    paired = pairing.pair(frame, {name: Column(name) for name in frame}, frame.columns, lone=True)
    if not any(paired.risks.values()):
        return frame
    shown = _shown_in_percent(source, sheet, min(frame.index[-1], frame.index[0] + PREVIEW_LINES))
    columns = {column for row, column in shown if row in frame.index}
    # Where both are shares, the error is in points.
    errors = (names for owner, names in paired.risks.items() if places[owner] not in columns)
    relative = [name for names in errors for name in names if places[name] in columns]
    if relative and frame.index[-1] > frame.index[0] + PREVIEW_LINES:
        shown = _shown_in_percent(source, sheet, frame.index[-1])
    for name in relative:
        text = frame[name].astype(cells.TEXT).fillna("")
        marked = cells.matches(text, cells.NUMBER) & [
            (r, places[name]) in shown for r in text.index
        ]
        shares = text.where(marked, "0").astype(float)
        frame[name] = text.mask(marked, (100 * shares).map("{:.12g}%".format))
    return frame


def _shown_in_percent(source: Source, sheet: str, last_row: int) -> set[tuple[int, int]]:
    import openpyxl  # It is far slower than calamine, which reads no formats.

    content = source.seekable()
    file = io.BytesIO(Path(content).read_bytes()) if isinstance(content, str) else content
    with warnings.catch_warnings(action="ignore"):  # It remarks on every feature that it lacks.
        page = openpyxl.load_workbook(file, read_only=True)[sheet]
        page.reset_dimensions()  # Some programs state wrong ones.
        filled_cells = (c for row in page.iter_rows(max_row=last_row) for c in row if c.value)
        # A sign in quotes, or after a backslash, is shown without multiplying by 100.
        return {
            (cell.row, cell.column)
            for cell in filled_cells
            if "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format)
        }
