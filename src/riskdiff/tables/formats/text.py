"""Text with a delimiter between its cells, or aligned by spaces."""

import csv
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice, takewhile

import numpy as np
import pandas as pd

from riskdiff.columns import cells
from riskdiff.columns.sizes import check_size
from riskdiff.errors import InputError
from riskdiff.tables.decimals import respell_numbers
from riskdiff.tables.footer import without_summaries
from riskdiff.tables.formats import aligned
from riskdiff.tables.header import (
    HINT,
    PREVIEW_LINES,
    Record,
    find_header,
    name_columns,
    usual_width,
)
from riskdiff.tables.source import Source

DELIMITERS = ("\t", ";", "|", ",")
"""A comma comes last because it also occurs inside numbers."""
CELLS_AT_ONCE = 200_000


def read(source: Source) -> pd.DataFrame:
    count, wanted = _survey(source)
    remarks = sum(1 for _ in takewhile(lambda line: line[0] in "#\r\n", _lines(source, wanted)))
    size = max(remarks, source.header_line or 0) + PREVIEW_LINES
    preview = list(islice(_lines(source, wanted), size))
    skipped = (source.header_line or 1) - 1
    if not any(line.strip() for line in preview[skipped:]):
        place = f" from line {skipped + 1} on. Check --header-line" if skipped else ""
        raise InputError(f"{source} is empty{place}.")
    delimiter, header, split = _layout(source, preview, skipped)
    width = len(header.fields)
    check_size(count - header.line, width, str(source))

    rows = _rows(source, header, split(islice(_lines(source, wanted), header.line, None)))
    parts = []
    while part := list(islice(rows, CELLS_AT_ONCE // width + 1)):
        places, fields = zip(*part, strict=True)
        columns = [pd.array(column, dtype=cells.TEXT) for column in zip(*fields, strict=True)]
        parts.append(pd.DataFrame(dict(enumerate(columns)), index=np.array(places)))
    if not parts:
        raise InputError(f"{source} has column names and no rows. Add the data.")
    frame = pd.concat(parts).rename_axis(f"{source}, line")
    frame = name_columns(
        source, header, frame.apply(lambda c: c.str.strip().str.strip(cells.SPACES))
    )
    return without_summaries(respell_numbers(frame, source.decimal, delimiter == ";"))


def _survey(source: Source) -> tuple[int, range]:
    """Count the lines, and find those to read: one export from VizieR may hold several tables."""
    starts, count = {}, 0
    with source.text() as file:
        for count, line in enumerate(file, 1):
            if line.startswith("#Table\t"):
                starts[count] = line.split("\t")[1].strip().rstrip(":")
    if len(starts) < 2:
        return count, range(count)
    tables = [range(*ends) for ends in zip(starts, [*starts, count][1:], strict=True)]
    wanted = tables[source.choose(list(starts.values()), [(len(lines), 2) for lines in tables])]
    return wanted.stop, wanted


def _lines(source: Source, wanted: range) -> Iterator[str]:
    """Yield the lines, with those of other tables empty, so that each keeps its number."""
    start = 0 if source.header_line else wanted.start
    with source.text() as file:
        yield from chain(["\n"] * start, islice(file, start, wanted.stop))


def _layout(source: Source, preview: list[str], skipped: int) -> tuple[str, Record, aligned.Split]:
    """Return the delimiter, the column names, and what cuts the lines below them into cells."""
    splits = {delimiter: _split(preview, delimiter, skipped) for delimiter in DELIMITERS}

    def agreement(delimiter: str) -> float:
        records = splits[delimiter]
        widths = [len(record.fields) for record in records if not record.is_comment]
        usual = len(records[0].fields) if source.header_line else usual_width(records)
        # One column is the reading of last resort.
        return widths.count(usual) if usual > 1 else len(widths) / 4

    delimiter = max(DELIMITERS, key=agreement)
    records = splits[delimiter]
    try:
        header = find_header(source, records)
        list(_rows(source, header, (r for r in records[:-1] if r.line > header.line)))
    except InputError:
        if layout := aligned.find_layout(source, preview, skipped, usual_width(records) == 1):
            return " ", *layout
        header = find_header(source, records)
    first = next((r for r in records if r.line >= header.line + source.no_header), header)
    undelimited = len(header.fields) == 1 or aligned.are_cut_wrongly(first, not source.no_header)
    if undelimited and (layout := aligned.find_layout(source, preview, skipped, True)):
        return " ", *layout
    return delimiter, header, partial(_records, source, delimiter, header.line)


def _split(lines: list[str], delimiter: str, skipped: int) -> list[Record]:
    reader = csv.reader(lines[skipped:], delimiter=delimiter, skipinitialspace=True)
    records = (Record(skipped + reader.line_num, fields) for fields in reader)
    return [record for record in records if record.filled] or [Record(skipped + 1, [""])]


def _records(
    source: Source, delimiter: str, skipped: int, lines: Iterable[str]
) -> Iterator[Record]:
    # Unless it is strict, an unclosed quote swallows the rest of the file as one cell.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for fields in reader:
            yield Record(line, fields)
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{source}, line {line}: {error}. Correct its quotes.") from None


def _rows(source: Source, header: Record, records: Iterable[Record]) -> Iterator[Record]:
    """Yield the records that are rows, each as wide as the header."""
    width = len(header.fields)
    for record in records:
        fields = record.fields
        if len(fields) == width and (width > 1 or not record.is_comment):
            yield record
        elif len(fields) > width and not "".join(fields[width:]).strip():
            yield Record(record.line, fields[:width])
        elif record.filled and not (record.is_comment or record.is_rule):
            raise InputError(
                f"{source}, line {record.line} has {len(fields)} cells, and the table has {width} "
                f"columns. Correct the line or its quotes, or {HINT}."
            )
