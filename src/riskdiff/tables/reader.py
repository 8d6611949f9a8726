"""Read a CSV, TSV or Parquet file as people save them."""

import csv
import gzip
from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path
from statistics import mode
from typing import IO, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from riskdiff.columns import cells
from riskdiff.columns.sizes import check_size
from riskdiff.errors import InputError
from riskdiff.tables.decimals import respell_numbers

PARQUET = (".parquet", ".pq")
DELIMITERS = ("\t", ";", "|", ",")
"""A comma comes last because it also occurs inside numbers."""
PREVIEW_LINES = 1000
CELLS_AT_ONCE = 200_000
HEADER_HINT = "pass the number of the line with the column names as --header-line"


class Record(NamedTuple):
    line: int
    fields: list[str]

    @property
    def is_comment(self) -> bool:
        return self.fields[0].startswith("#")

    @property
    def filled(self) -> list[str]:
        return [field.strip() for field in self.fields if field.strip()]


def read_table(
    path: str | Path, decimal: str | None = None, header_line: int | None = None
) -> pd.DataFrame:
    """Return a Parquet file's typed columns, or a text file's trimmed cells as text.

    Numbers in text are respelt with a decimal point. The index gives each row's place in the file.
    """
    path = Path(path).expanduser()
    try:
        if path.suffix.lower() in PARQUET:
            return _read_parquet(path)
        frame = _read_text(path, header_line)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from None
    except (OSError, EOFError, csv.Error, pa.ArrowException) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', 0) or error}.") from None
    _refuse_totals(frame)
    return respell_numbers(frame, decimal)


def _read_parquet(path: Path) -> pd.DataFrame:
    with pq.ParquetFile(path) as file:
        check_size(file.metadata.num_rows, file.metadata.num_columns, str(path))
        frame = file.read(use_pandas_metadata=True).to_pandas()
    frame = frame.reset_index(drop=not any(frame.index.names))
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name=f"{path}, row"))


def _read_text(path: Path, header_line: int | None) -> pd.DataFrame:
    with _open(path) as file:
        preview = list(islice(file, PREVIEW_LINES + (header_line or 0)))
        lines = len(preview) + sum(1 for _ in file)
    delimiter, header = _find_header(path, preview, header_line)
    width = len(header.fields)
    check_size(lines - header.line, width, str(path))

    with _open(path) as file:
        rows = _rows(path, file, delimiter, header)
        parts = []
        while part := list(islice(rows, CELLS_AT_ONCE // width + 1)):
            places, fields = zip(*part, strict=True)
            columns = [pd.array(column, dtype=cells.TEXT) for column in zip(*fields, strict=True)]
            parts.append(pd.DataFrame(dict(enumerate(columns)), index=np.array(places)))
    if not parts:
        raise InputError(f"{path} has column names and no rows. Add the data.")
    frame = pd.concat(parts).rename_axis(f"{path}, line").apply(lambda column: column.str.strip())

    names = [name.strip() for name in header.fields]
    kept = [i for i, name in enumerate(names) if name or (frame[i] != "").any()]
    frame = frame[kept].set_axis([names[i] or f"Unnamed: {i}" for i in kept], axis=1)
    if frame.columns.has_duplicates:
        raise InputError(
            f"{path}, line {header.line}: two columns are named "
            f"{frame.columns[frame.columns.duplicated()][0]!r}. Give each a name of its own or, "
            f"if the names are on another line, {HEADER_HINT}."
        )
    return frame


def _open(path: Path) -> IO[str]:
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding="utf-8-sig", newline="")
    return path.open(encoding="utf-8-sig", newline="")


def _records(path: Path, file: IO[str], delimiter: str, skipped: int) -> Iterator[Record]:
    lines, line = islice(file, skipped, None), skipped + 1
    # Unless it is strict, an unclosed quote swallows the rest of the file as one cell.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for fields in reader:
            yield Record(line, fields)
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}. Correct its quotes.") from None


def _rows(path: Path, file: IO[str], delimiter: str, header: Record) -> Iterator[Record]:
    """Yield the records below the header, each as wide as it is."""
    width = len(header.fields)
    for record in _records(path, file, delimiter, header.line):
        fields = record.fields
        if len(fields) == width and (width > 1 or not record.is_comment):
            yield record
        elif len(fields) > width and not "".join(fields[width:]).strip():
            yield Record(record.line, fields[:width])
        elif record.filled and not record.is_comment:
            raise InputError(
                f"{path}, line {record.line} has {len(fields)} cells, and the column names on line "
                f"{header.line} are {width}. Correct the line or its quotes, or {HEADER_HINT}."
            )


def _find_header(path: Path, preview: list[str], header_line: int | None) -> tuple[str, Record]:
    """Return the delimiter that splits the most lines alike, and the column names."""
    skipped = (header_line or 1) - 1
    if not any(line.strip() for line in preview[skipped:]) or skipped < 0:
        place = f" from line {header_line} on. Check --header-line" if header_line else ""
        raise InputError(f"{path} is empty{place}.")
    splits = {delimiter: _split(preview, delimiter, skipped) for delimiter in DELIMITERS}

    def agreement(delimiter: str) -> float:
        widths = [len(record.fields) for record in splits[delimiter] if not record.is_comment]
        usual = len(splits[delimiter][0].fields) if header_line else mode(widths or [1])
        # One column is the reading of last resort.
        return widths.count(usual) if usual > 1 else len(widths) / 4

    delimiter = max(DELIMITERS, key=agreement)
    records = splits[delimiter]
    return delimiter, records[0] if header_line else _first_full_record(path, records)


def _split(lines: list[str], delimiter: str, skipped: int) -> list[Record]:
    reader = csv.reader(lines[skipped:], delimiter=delimiter, skipinitialspace=True)
    records = (Record(skipped + reader.line_num, fields) for fields in reader)
    return [record for record in records if record.filled] or [Record(skipped + 1, [""])]


def _first_full_record(path: Path, records: list[Record]) -> Record:
    """Pass over comments and titles, which are narrower than the table or mostly empty."""
    body = [record for record in records if not record.is_comment] or records
    width = mode(len(record.fields) for record in body)
    # Rows may end in a delimiter that the header lacks.
    slack = not any(record.fields[-1] for record in body if len(record.fields) == width)
    for above, record in zip([None, *records], records, strict=False):
        fills_row = 2 * len(record.filled) > width - slack or record.fields[1:] == record.filled
        if record.is_comment or not (width - slack <= len(record.fields) <= width and fills_row):
            continue
        numbers = [name for name in record.filled if cells.is_number(name.replace(",", "."))]
        names_above = above and above.is_comment and len(above.fields) == width
        if above and names_above and (numbers or above.fields[0] == "#"):
            return above
        # Years and positions make column names, but they are whole and they rise.
        whole = all(number.isdecimal() for number in numbers)
        if whole and all(int(a) < int(b) for a, b in pairwise(numbers)):
            return record
        break
    raise InputError(
        f"{path}, line {record.line} does not look like column names. Add a line of names above "
        f"the data, or {HEADER_HINT}."
    )


def _refuse_totals(frame: pd.DataFrame) -> None:
    for _, column in frame.iloc[:, :2].items():
        totals = cells.matches(column, "(?i:(grand )?totals?|sum):?")
        if totals.sum() == 1 and cells.blank_rows(frame.iloc[totals.argmax() + 1 :]).all():
            cells.refuse(column, totals, "seems to start a row of totals. Remove that row.")
