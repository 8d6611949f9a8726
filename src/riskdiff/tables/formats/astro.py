"""Astronomy's formats, through astropy: FITS, VOTable, ECSV, IPAC, CDS and SExtractor."""

import csv
import io
import re
import warnings
from collections.abc import Iterable
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from riskdiff.columns import cells
from riskdiff.columns.sizes import check_size
from riskdiff.errors import InputError
from riskdiff.tables import compression
from riskdiff.tables.formats import typed
from riskdiff.tables.source import Source

SUFFIXES = {".fits": "fits", ".fit": "fits", ".fts": "fits"}
SIGNATURES = {
    "fits": rb"SIMPLE  = ",
    "votable": rb"(?s)\W*<.*?VOTABLE",
    # With commas, it is also a CSV file with comments, and needs no astropy.
    "ecsv": rb"\W*%ECSV(?!(?:.*\n#)*? delimiter: ',')",
    "cds": rb"(?:.*\n)*?Byte-by-byte Description of file",
    "ipac": rb"(?:\\.*\n|[ \r]*\n)*(?:\|.*\n){1,4}[^|\n]+\n",
    "daophot": rb"#K \w+ += ",
    "sextractor": rb"# +1 \w.*\n(?:# +\d+ \w.*\n)+[^#,;|\t\n]+\n",
}
MAX_VECTOR = 32
"""A column of short vectors, such as a magnitude in each band, becomes that many columns."""


def format_of(source: Source) -> str | None:
    head = re.sub(rb"\r(?!\n)", b"\n", source.head())
    found = (name for name, signature in SIGNATURES.items() if re.match(signature, head))
    return next(found, "cds" if _read_me(source) else SUFFIXES.get(source.suffix))


def _read_me(source: Source) -> Path | None:
    """Return the ReadMe that describes this file's columns, as the CDS publishes catalogues."""
    path = source.path.with_name("ReadMe")
    lines = path.read_text("latin-1") if source.suffix == ".dat" and path.is_file() else ""
    described = " ".join(re.findall("(?i)Byte-by-byte Description of file: (.+)", lines))
    name = source.path.name.removesuffix(".gz")
    return path if any(fnmatch(name, one) for one in re.split("[, ]+", described)) else None


def read(source: Source, form: str) -> pd.DataFrame:
    source.library("astropy", "astro")
    with warnings.catch_warnings(action="ignore"):  # astropy remarks on every odd unit or keyword.
        tables = {"fits": _fits, "votable": _votable}.get(form, _ascii)(source, form)
    shapes = [shape for _, shape, _ in tables]
    _, shape, load = tables[source.choose([name for name, _, _ in tables], shapes)]
    check_size(*shape, str(source))
    columns: dict[str, pd.Series] = {}
    left_out = []
    with warnings.catch_warnings(action="ignore"):
        for name, column in load().columns.items():
            parts = _scalars(name, column)
            columns |= parts
            left_out += [] if parts else [repr(name)]
    if left_out:
        warnings.warn(f"Not read, as columns of arrays: {', '.join(left_out)}.", stacklevel=1)
    return typed.table(source, pd.DataFrame(columns))


Tables = list[tuple[str, tuple[int, int], Any]]
"""Each table's name and shape, and a function that loads it."""


def _fits(source: Source, _: str) -> Tables:
    from astropy.io import fits
    from astropy.table import Table

    def load(number: int) -> Any:
        with fits.open(source.seekable(), memmap=False) as units:
            if isinstance(unit := units[number], fits.BinTableHDU):
                return _binary_table(unit)
            # In a table of ASCII, astropy reads a blank as 0 and fails at a column's null.
            typed_as, columns = np.asarray(unit.data), {}
            for column in unit.columns:
                gaps = [b"", str(column.null or "").strip().encode()]
                mask = np.isin(np.char.strip(typed_as[column.name]), gaps)
                columns[column.name] = np.ma.array(unit.data[column.name], mask=mask)
            return Table(columns)

    with fits.open(source.seekable()) as units:
        return [
            (unit.name, (unit.header["NAXIS2"], len(unit.columns)), partial(load, number))
            for number, unit in enumerate(units)
            if isinstance(unit, fits.TableHDU | fits.BinTableHDU)
        ]


def _binary_table(unit: Any) -> Any:
    """Find the nulls among the stored values, as the standard has it.

    astropy looks for TNULL after it has scaled a column, and reads a logical null as false.
    """
    from astropy.table import Column, MaskedColumn, Table

    nulls = {}
    for about in unit.data.columns:
        if about.format.format == "L":
            nulls[about.name] = 0
        elif about.null is not None:
            nulls[about.name], about.null = about.null, None
    stored, table = np.asarray(unit.data), Table.read(unit)
    for name, null in nulls.items():
        column = table.columns.get(name)
        if not isinstance(column, Column) or stored[name].size != column.size:
            continue
        values = np.asarray(column)
        gaps = (stored[name] == null).reshape(column.shape)
        # For unsigned numbers, astropy also writes a TNULL that holds after the scaling.
        if values.dtype.kind == "u" and (values == null).sum() > gaps.sum():
            gaps = values == null
        table[name] = MaskedColumn(values, mask=gaps | np.ma.getmaskarray(column))
    return table


def _votable(source: Source, _: str) -> Tables:
    from astropy.io.votable import parse

    with compression.open_bytes(source.path, "rb") as file:
        content = file.read()
    # astropy would fetch whatever address or file it names.
    if re.search(rb"STREAM\b[^>]*\bhref|<!ENTITY|<!ATTLIST", content.replace(b"\0", b"")):
        raise InputError(f"{source} links to its rows. Save it with the rows inside.")
    tables = parse(io.BytesIO(content), verify="ignore", invalid="mask").iter_tables()
    return [
        (t.name or "", (len(t.array), len(t.fields)), partial(t.to_table, use_names_over_ids=True))
        for t in tables
    ]


def _ascii(source: Source, form: str) -> Tables:
    from astropy.io import ascii

    with source.text() as file:
        lines = file.read().splitlines()
    if form == "cds":
        read_me = _read_me(source)
        reader = ascii.Cds(readme=read_me and str(read_me))
        reader.data.table_name = source.path.name.removesuffix(".gz")
        table = ascii.BaseReader.read(reader, [line for line in lines if line.strip()])
        for about in reader.header.cols:
            table[about.name] = _with_stated_null(table[about.name], about)
    else:
        table = ascii.read(lines, format=form, guess=False)
    return [("", (len(table), len(table.columns)), lambda: table)]


def _with_stated_null(column: Any, about: Any) -> Any:
    """astropy misses `?=-9.9` where the cells say -9.90, or after the asterisk of a note."""
    noted = re.match(r"\*(?:[\[\]]\S*[\[\]])?\?=(\S+)", about.description)
    null = noted[1] if noted else getattr(about, "null", "")
    if column.dtype.kind not in "if" or not cells.is_number(null):
        return column
    values = np.asarray(column)
    return np.ma.array(values, mask=np.ma.getmaskarray(column) | (values == float(null)))


def _scalars(name: str, column: Any) -> dict[str, pd.Series]:
    """Return an astropy column as columns of single values: none, if it holds long arrays."""
    from astropy.coordinates import SkyCoord
    from astropy.time import Time

    if isinstance(column, SkyCoord):
        axes = column.representation_component_names
        parts = {f"{name}.{axis}": getattr(column, axis) for axis in axes}
        return {key: _series(part) for key, part in parts.items() if part.unit != ""}
    if isinstance(column, Time):
        is_number = np.asarray(column.value).dtype.kind == "f"
        column = column.value if is_number else column.datetime64
    if column.ndim == 1:
        has_arrays = column.dtype == object and any(np.ndim(cell) for cell in column[:1000])
        return {} if has_arrays else {name: _series(column)}
    size = int(np.prod(column.shape[1:]))
    vectors = column.reshape(len(column), size) if size <= MAX_VECTOR else np.empty((0, 0))
    names = [name] if size == 1 else [f"{name}_{i + 1}" for i in range(vectors.shape[1])]
    return {key: _series(vectors[:, i]) for i, key in enumerate(names)}


def _series(column: Any) -> pd.Series:
    gaps = np.broadcast_to(getattr(column, "mask", False), column.shape)
    values = np.asarray(getattr(column, "unmasked", column))
    if values.dtype.kind == "S":
        values = np.char.decode(values, "utf-8", "replace")
    series = pd.Series(values.astype(values.dtype.newbyteorder("=")))
    if gaps.any() and values.dtype.kind in "iub":
        series = series.convert_dtypes()
    return series.mask(gaps)


def write_ecsv(parts: Iterable[pd.DataFrame], path: Path) -> None:
    """Write CSV below a YAML header of types. astropy's writer needs the whole table at once."""
    with path.open("w", encoding="utf-8", newline="") as file:
        for number, part in enumerate(parts):
            if number == 0:
                types = [{"name": str(n), "datatype": _datatype(c)} for n, c in part.items()]
                header = yaml.safe_dump({"delimiter": ",", "datatype": types}, sort_keys=False)
                file.writelines(
                    f"# {line}\n" for line in ["%ECSV 1.0", "---", *header.splitlines()]
                )
            # Without quotes, a row that starts with # would be a comment.
            part.rename(columns=str).to_csv(
                file, index=False, header=number == 0, quoting=csv.QUOTE_NONNUMERIC
            )


def _datatype(column: pd.Series) -> str:
    if column.dtype.kind == "b" or cells.holds_numbers(column):
        return {"b": "bool", "i": "int64", "u": "uint64"}.get(column.dtype.kind, "float64")
    return "string"
