"""Text whose cells are set apart by spaces, or lie in columns of fixed width."""

import csv
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import zip_longest
from statistics import median

from riskdiff.columns import cells
from riskdiff.errors import InputError
from riskdiff.tables.header import HINT, Record, find_header, names_all_but_rows, usual_width
from riskdiff.tables.source import Source

Split = Callable[[Iterable[str]], Iterator[Record]]
Span = tuple[int, int]

RULE = re.compile(r"(?=.*[-=*_]{3})[-=*_+#\s]+")
WORDY_DATE = re.compile(r"\d\d? [A-Za-z]{3,9} \d{4}|[A-Za-z]{3,9} \d\d?,? \d{4}")
CLOCK = re.compile(r"\d\d?:\d\d[\d:.+-]*")
PROSE = re.compile(r"(?i).*\b(the|of|and|is|are|for|from|with)\b|.*[.:]$")
TITLE_LINES = 50
NAMING_COMMENTS = 3
"""The names may be in one of so many comments above the rows."""


def find_layout(
    source: Source, preview: list[str], skipped: int, undelimited: bool
) -> tuple[Record, Split] | None:
    """Return the column names and what cuts the lines below, if this is such a table."""
    lines = {n: line for n, line in enumerate(preview[skipped:], skipped + 1) if _has_cells(line)}
    records = [Record(n, _words(line)) for n, line in lines.items()]
    if not _is_table(source, [record for record in records if not record.is_comment]):
        return None
    refusal, header = None, None
    try:
        header = _find_names(source, records, [n for n, s in enumerate(preview, 1) if s.isspace()])
    except InputError as error:
        refusal = error
    rows = [r for r in records if not r.is_comment and header and r.line > header.line]
    even = header and all(len(row.fields) == len(header.fields) for row in rows)
    fixed = _fixed_columns(source, lines, records)
    if header and even and not (fixed and _overrules(fixed[0], header, rows)):
        return header, partial(_records, _words, header.line)
    if fixed:
        return fixed[0], partial(_records, partial(_cut, fixed[1]), fixed[0].line)
    if refusal and undelimited:
        raise refusal
    return (header, partial(_records, _words, header.line)) if header and undelimited else None


def are_cut_wrongly(first: Record, are_names: bool) -> bool:
    """Whether a delimiter has left spaced numbers in one cell: it was a decimal comma, or a tab."""
    pattern = r"(?:[-+]?[\d.]+ +)+[-+]?[\d.]+" if are_names else r"(?=.*  )(?:[-+]?[\d.]+ +){3,}\S+"
    return any(re.fullmatch(pattern, field) for field in first.filled)


def _overrules(fixed: Record, spaced: Record, rows: list[Record]) -> bool:
    """Whether positions tell more than spaces, as when a cell is empty and another is two words."""
    has_times = all(any(map(CLOCK.fullmatch, row.fields[1:])) for row in rows)
    return fixed == spaced or (fixed.line == spaced.line and has_times)


def _has_cells(line: str) -> bool:
    return bool(line.strip()) and not RULE.fullmatch(line)


def _words(line: str) -> list[str]:
    if '"' not in line:
        return line.split()
    return next(csv.reader([line.replace("\t", " ").strip()], delimiter=" ", skipinitialspace=True))


def _records(
    cut: Callable[[str], list[str]], skipped: int, lines: Iterable[str]
) -> Iterator[Record]:
    for number, line in enumerate(lines, skipped + 1):
        if _has_cells(line) and not line.lstrip().startswith("#"):
            yield Record(number, cut(line))


def _is_table(source: Source, body: list[Record]) -> bool:
    """Tell it from one column of text that has spaces, and from a ragged file of another kind."""
    if usual_width(body) < 2 or WORDY_DATE.match(" ".join(body[-1].fields[:3])):
        return usual_width(body) > 5
    if median(any(word[-1:] in tuple(",;|") for word in row.fields) for row in body):
        return False
    numbers = median(len(row.numbers) for row in body)
    starts_with_names = len(body[0].fields) == usual_width(body)
    if source.suffix in (".csv", ".tsv"):
        if names_all_but_rows(body[0], body[1:]):
            return median(sum(map(cells.is_number, row.fields[1:])) for row in body[1:]) > 1
        return numbers > 1 and starts_with_names
    return numbers > 0 or (starts_with_names and usual_width(body) > 2)


def _find_names(source: Source, records: list[Record], blank: list[int]) -> Record:
    """As for any table, but the names may be a comment, with more comments below them."""
    body = [record for record in records if not record.is_comment]
    comments = [
        Record(record.line, _words(" ".join(record.fields).lstrip("#")))
        for record in records
        if record.line < body[0].line
    ]
    if source.header_line and comments and not source.no_header:
        return comments[0]
    if not (source.header_line or source.no_header):
        width = len(body[0].fields)
        if body[0].numbers and (
            fitting := [c for c in comments[-NAMING_COMMENTS:] if _could_name(c, width)]
        ):
            if len(fitting) > 1:
                note = f"{source}, line {fitting[0].line} is taken for the column names."
                warnings.warn(f"{note} If it is not, {HINT}.", stacklevel=1)
            return fitting[0]
        if len(body) > 1 and body[1].numbers and names_all_but_rows(body[0], body[1:]):
            return Record(body[0].line, ["", *body[0].fields])
        # A title may have as many words as the table has columns, but a blank line follows it.
        width = usual_width(body)
        first_row = next((r.line for r in body if r.numbers and len(r.fields) == width), 0)
        last_words = max((r.line for r in body if r.line < first_row), default=0)
        start = max((line for line in blank if line < last_words), default=0)
        body = [record for record in body if record.line > start]
    header = find_header(source, body)
    return Record(header.line, [re.sub("^'(.+)'$", r"\1", name) for name in header.fields])


def _could_name(comment: Record, width: int) -> bool:
    fits = len(set(comment.fields)) == len(comment.fields) == width
    return fits and not (comment.numbers or PROSE.match(" ".join(comment.fields)))


def _fixed_columns(
    source: Source, lines: dict[int, str], records: list[Record]
) -> tuple[Record, list[Span]] | None:
    """Find the line of names below which the most columns line up."""
    body = {r.line: lines[r.line].rstrip() for r in records if not r.is_comment}
    if any("\t" in line or '"' in line for line in body.values()):
        return None
    if source.no_header:
        spans = _inked(body.values())
        names = [f"column{i + 1}" for i in range(len(spans))]
        return (Record(min(body) - 1, names), spans) if len(spans) > 1 else None
    layouts = []
    start = max(0, sum(record.line < min(body) for record in records) - NAMING_COMMENTS)
    for record in records[:1] if source.header_line else records[start : start + TITLE_LINES]:
        rows = [line for number, line in body.items() if number > record.line]
        is_remark = record.is_comment and PROSE.match(lines[record.line].strip())
        if rows and (source.header_line or not (record.numbers or is_remark)):
            names_line = re.sub(r"^(\s*)#", r"\1 ", lines[record.line].rstrip())
            spans = _joined(_inked([names_line, *rows]), names_line, rows)
            names = _cut(spans, names_line)
            if not any(map(partial(_is_two_columns, rows), names, spans)):
                layouts.append((Record(record.line, names), spans))
        elif not record.is_comment and layouts and all(layouts[-1][0].fields[1:]):
            break
    named = [(header, spans) for header, spans in layouts if all(header.fields[1:])]
    best = max(named, key=lambda layout: len(layout[1]), default=None)
    # Lines that are merely spaced leave few gaps that run through all of them.
    return best if best and len(best[1]) > max(1, usual_width(records) / 2) else None


def _is_two_columns(rows: list[str], name: str, span: Span) -> bool:
    """Whether names that do not line up with their columns have closed the gap between two."""
    words = [row[slice(*span)].split() for row in rows]
    has_numbers = all(len(cell) > 1 and any(map(cells.is_number, cell)) for cell in words)
    fractions = (sum("." in word and cells.is_number(word) for word in cell) for cell in words)
    return (has_numbers and " " in name) or max(fractions) > 1


def _inked(lines: Iterable[str]) -> list[Span]:
    """Return the runs of positions at which some line has a character."""
    ink = "".join(max(chars) for chars in zip_longest(*lines, fillvalue=" "))
    return [run.span() for run in re.finditer("[^ ]+", ink)]


def _joined(spans: list[Span], names: str, rows: list[str]) -> list[Span]:
    """Mend the columns that a space inside the name, or inside every cell, has cut in two."""

    def values(span: Span) -> list[str]:
        return [cell for row in rows if (cell := row[slice(*span)].strip())]

    def is_text(span: Span) -> bool:
        return not all(map(cells.is_number, values(span)))

    joined = spans[:1]
    for span, following in zip(spans[1:], [*spans[2:], (0, 0)], strict=False):
        last = joined[-1]
        unnamed = not (names[slice(*last)].strip() and names[slice(*span)].strip())
        starts_next_name = following[0] - span[1] == 1
        in_name = not values(last) or not (values(span) or starts_next_name)
        if span[0] - last[1] == 1 and (in_name or (unnamed and is_text(last) and is_text(span))):
            joined[-1] = last[0], span[1]
        else:
            joined.append(span)
    return joined


def _cut(spans: list[Span], line: str) -> list[str]:
    """Cut a line into columns or, where a long cell has pushed the rest aside, into words."""
    fields = [line[slice(*span)].strip() for span in spans]
    return fields if " ".join(fields).split() == line.split() else _words(line)
