"""Parquet, whose columns keep their types."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from riskdiff.columns.sizes import check_size
from riskdiff.tables.formats import typed
from riskdiff.tables.source import Source

SUFFIXES = (".parquet", ".pq")


def read(source: Source) -> pd.DataFrame:
    with pq.ParquetFile(source.seekable()) as file:
        check_size(file.metadata.num_rows, file.metadata.num_columns, str(source))
        frame = file.read(use_pandas_metadata=True).to_pandas()
    return typed.numbered(source, frame.reset_index(drop=not any(frame.index.names)))


def write(parts: Iterable[pd.DataFrame], path: Path) -> None:
    first = next(parts := iter(parts))
    schema = pa.Schema.from_pandas(first, preserve_index=False)
    with pq.ParquetWriter(path, schema) as writer:
        for part in chain([first], parts):
            writer.write_table(pa.Table.from_pandas(part, preserve_index=False).cast(schema))
