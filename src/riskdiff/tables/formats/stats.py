"""Stata, SPSS and SAS, whose values may have labels, and whose missing codes are gaps."""

import warnings
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pandas as pd
from pandas.io.stata import StataReader

from riskdiff.columns import cells
from riskdiff.columns.sizes import check_size
from riskdiff.tables.formats import typed
from riskdiff.tables.source import Source

READERS = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
SUFFIXES = (".dta", *READERS)

Labels = Mapping[str, Mapping[Any, str]]


def read(source: Source) -> pd.DataFrame:
    frame, labels = _read_stata(source) if source.suffix == ".dta" else _read_other(source)
    doubts = []
    for name, names in labels.items():
        values = frame[name].dropna().drop_duplicates().sort_values()
        values = values[values != ""]
        named = values[values.isin(list(names))]
        if 2 * len(named) > len(values):
            frame[name] = _levels(frame[name], values, names)
        else:
            doubts += [f"{cells.label(code)} ({names[code]}) in {name!r}" for code in named[:5]]
    if doubts:
        warnings.warn(
            f"Kept as values, since most others have no label: {', '.join(doubts[:20])}. "
            "If one marks a gap, list it under `missing` in the schema.",
            stacklevel=1,
        )
    return typed.table(source, frame)


def _levels(column: pd.Series, codes: pd.Series, names: Mapping[Any, str]) -> pd.Categorical:
    levels = [str(names.get(code, "")).strip() or cells.label(code) for code in codes]
    uses = Counter(levels)
    distinct = [
        level if uses[level] == 1 else f"{level} ({cells.label(code)})"
        for code, level in zip(codes, levels, strict=True)
    ]
    return pd.Categorical.from_codes(pd.Index(codes).get_indexer(column), distinct)


class _StataFile(StataReader):
    """Before Stata 14, text was in its machine's code page. pandas takes that for Latin-1."""

    code_page: str | None = None
    guessed = ""
    """Some text that was read as Latin-1, for want of a `code_page`."""

    def _set_encoding(self) -> None:
        self._encoding = "utf-8" if self._format_version >= 118 else self.code_page or "latin-1"

    def _decode(self, s: bytes) -> str:
        s = s.partition(b"\0")[0]
        # An old file that a new Stata has saved again keeps its old bytes.
        with suppress(UnicodeDecodeError):
            return s.decode("utf-8" if self._format_version >= 118 else "ascii")
        if self.code_page:
            return s.decode(self.code_page)
        self.guessed = s.decode("latin-1")
        return self.guessed


def _read_stata(source: Source) -> tuple[pd.DataFrame, Labels]:
    with warnings.catch_warnings(action="ignore"), _StataFile(source.seekable()) as file:
        file.code_page = source.encoding
        names = list(file.variable_labels())
        # pandas has no public way to these two, short of reading the rows and applying all labels.
        uses = dict(zip(names, file._lbllist, strict=True))
        check_size(file._nobs, len(names), str(source))
        frame = file.read(convert_categoricals=False)
        sets = file.value_labels()
    if file.guessed:
        warnings.warn(
            f"{source} does not state its encoding, and is read as Latin-1. If "
            f"{file.guessed[:60]!r} looks wrong, pass --encoding, such as cp1251 or utf-8.",
            stacklevel=1,
        )
    return frame, {name: sets[used] for name, used in uses.items() if used in sets}


def _read_other(source: Source) -> tuple[pd.DataFrame, Labels]:
    pyreadstat = source.library("pyreadstat", "stats")
    reader = getattr(pyreadstat, READERS[source.suffix])
    options = {"encoding": source.encoding} if source.encoding else {}
    _, about = reader(source.seekable(), metadataonly=True, **options)
    check_size(about.number_rows or 0, about.number_columns, str(source))
    frame, about = reader(source.seekable(), **options)
    labels = about.variable_value_labels
    # SAS keeps the labels in a catalogue beside the data.
    for stem in ("formats", source.path.stem) if source.suffix == ".sas7bdat" else ():
        if (catalogue := source.path.with_name(f"{stem}.sas7bcat")).is_file():
            sets = pyreadstat.read_sas7bcat(str(catalogue), **options)[1].value_labels
            uses = about.variable_to_label.items()
            labels |= {name: sets[used] for name, used in uses if used in sets}
    return frame, labels
