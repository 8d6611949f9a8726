"""Parquet, whose columns keep their types."""

import re
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from riskdiff.columns import cells
from riskdiff.columns.sizes import check_size
from riskdiff.errors import InputError
from riskdiff.tables.formats import typed
from riskdiff.tables.source import Source

SUFFIXES = (".parquet", ".pq")
NO_KEY = "__HIVE_DEFAULT_PARTITION__"


def read(source: Source) -> pd.DataFrame:
    if source.path.is_dir():
        return typed.numbered(source, _read_folder(source))
    with pq.ParquetFile(source.seekable()) as file:
        check_size(file.metadata.num_rows, file.metadata.num_columns, str(source))
        return typed.numbered(source, _frame(file.read(use_pandas_metadata=True)))


def _frame(table: pa.Table) -> pd.DataFrame:
    frame = table.to_pandas()
    return frame.reset_index(drop=not any(frame.index.names))


def _read_folder(source: Source) -> pd.DataFrame:
    """Join the parts. Folders such as site=north add a column, whose text is read as a CSV's is.

    Arrow's own reader would take the columns of the first part for those of all, and 007 for 7.
    """
    parts = _parts(source)
    about = [pq.read_metadata(source.path / part) for part in parts]
    sizes = [each.num_rows for each in about]
    check_size(sum(sizes), max(each.num_columns for each in about), str(source))
    tables = [pq.read_table(source.path / part, partitioning=None) for part in parts]
    frame = _frame(pa.concat_tables(tables, promote_options="permissive"))
    keys = pd.DataFrame(
        [
            {
                unquote(k): unquote(v)
                for k, v in re.findall("([^/=]+)=([^/]*)", part.parent.as_posix())
            }
            for part in parts
        ],
        dtype=cells.TEXT,
    )
    for name in keys.columns.difference(frame.columns, sort=False):
        frame[name] = keys[name].replace(NO_KEY, "").fillna("").repeat(sizes).array
    return frame


def _parts(source: Source) -> list[Path]:
    """Return the files in the order of their numbers, less the marks that writers leave."""
    if (source.path / "_delta_log").is_dir() or any(source.path.glob("metadata/*.metadata.json")):
        raise InputError(
            f"{source} is a Delta or Iceberg table, whose files may hold deleted rows. Export it "
            "as Parquet."
        )
    found = (path.relative_to(source.path) for path in source.path.rglob("*") if path.is_file())
    parts = [
        part
        for part in found
        if not any(name.startswith((".", "_")) and "=" not in name for name in part.parts)
        if part.suffix.lower() in (*SUFFIXES, ".parq") or _is_parquet(source.path / part)
    ]
    if not parts:
        raise InputError(f"{source} is a folder without Parquet files. Name a file.")
    return sorted(parts, key=lambda part: re.sub(r"\d+", lambda n: n[0].zfill(20), str(part)))


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def write(parts: Iterable[pd.DataFrame], path: Path) -> None:
    first = next(parts := iter(parts))
    schema = pa.Schema.from_pandas(first, preserve_index=False)
    with pq.ParquetWriter(path, schema) as writer:
        for part in chain([first], parts):
            writer.write_table(pa.Table.from_pandas(part, preserve_index=False).cast(schema))
