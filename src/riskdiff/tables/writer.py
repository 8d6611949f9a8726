"""Write a table a part at a time, and all of it or nothing."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from riskdiff.errors import InputError
from riskdiff.files import atomic
from riskdiff.tables.reader import PARQUET


def write_table(parts: Iterable[pd.DataFrame], path: Path) -> int:
    """Write Parquet or TSV if the name ends so, and otherwise CSV. Return the number of rows."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a file. Name one, such as rows.csv.")
    if path.suffix.lower() in (".xls", ".xlsx", ".json", ".zip"):
        raise InputError(f"Cannot write {path}. Name a .csv, .tsv or .parquet file.")
    write = _write_parquet if path.suffix.lower() in PARQUET else _write_text
    with atomic(path.resolve()) as written:
        return sum(len(part) for part in write(iter(parts), written))


def _write_text(parts: Iterator[pd.DataFrame], path: Path) -> Iterator[pd.DataFrame]:
    delimiter = "\t" if ".tsv" in map(str.lower, path.suffixes) else ","
    for number, part in enumerate(parts):
        part.to_csv(path, sep=delimiter, index=False, header=number == 0, mode="a")
        yield part


def _write_parquet(parts: Iterator[pd.DataFrame], path: Path) -> Iterator[pd.DataFrame]:
    first = next(parts)
    schema = pa.Schema.from_pandas(first, preserve_index=False)
    with pq.ParquetWriter(path, schema) as writer:
        for part in chain([first], parts):
            writer.write_table(pa.Table.from_pandas(part, preserve_index=False).cast(schema))
            yield part
