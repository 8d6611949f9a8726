"""Read a table from a file as people save it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypedDict

import pandas as pd

from riskdiff.errors import InputError
from riskdiff.tables.formats import astro, excel, parquet, stats, text
from riskdiff.tables.source import Source


class Reading(TypedDict, total=False):
    """The options that settle what a file does not show. Each is a flag and a config key."""

    decimal: str | None
    header_line: int | None
    no_header: bool
    encoding: str | None
    sheet: str | int | None


def reading_in(options: Mapping[str, Any]) -> Any:
    """Return the `Reading` that a config or a command's arguments set."""
    given = {key: options.get(key) for key in Reading.__annotations__}
    return {key: value for key, value in given.items() if value is not None and value is not False}


def read_table(
    path: str | Path,
    decimal: str | None = None,
    header_line: int | None = None,
    no_header: bool = False,
    encoding: str | None = None,
    sheet: str | int | None = None,
) -> pd.DataFrame:
    """Return a text file's trimmed cells as text, or another format's typed columns.

    Numbers in text are respelt with a decimal point. The index gives each row's place in the file.
    """
    if header_line is not None and not (isinstance(header_line, int) and header_line >= 0):
        raise InputError(f"--header-line must be a whole number from 1 up, not {header_line!r}.")
    source = Source(Path(path).expanduser(), decimal, header_line, no_header, encoding, sheet)
    try:
        return _read(source)
    except (InputError, MemoryError):
        raise
    except UnicodeError:
        raise InputError(
            f"{source} is not {encoding or 'UTF-8'} text. Pass its --encoding, such as cp1252 "
            "(Windows) or utf-16 (Excel's Unicode text), or give it the suffix of its format."
        ) from None
    except Exception as error:  # A damaged file can fail in any way in the library that reads it.
        cause = str(getattr(error, "strerror", None) or error).strip().partition("\n")[0]
        raise InputError(f"Cannot read {source}: {cause[:200].rstrip('.')}.") from error


def _read(source: Source) -> pd.DataFrame:
    if source.path.is_dir() or source.suffix in parquet.SUFFIXES:
        return parquet.read(source)
    if source.suffix in stats.SUFFIXES:
        return stats.read(source)
    # Many programs export text under the name .xls.
    if source.suffix in excel.SUFFIXES and source.head().startswith(excel.SIGNATURES):
        return excel.read(source)
    if form := astro.format_of(source):
        return astro.read(source, form)
    return text.read(source)
