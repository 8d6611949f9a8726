"""Publishers' files as DuckDB views, which stream."""

import glob
from pathlib import Path

import duckdb


def scan_csv(db: duckdb.DuckDBPyConnection, view: str, path: Path) -> list[str]:
    """Define a view of a plain or gzipped file, and return its columns in lower case."""
    # Types guessed from the first rows fail millions of rows later, so all is read as text.
    rows = db.read_csv(
        glob.escape(str(path)),
        header=True,
        sep=",",
        quotechar='"',
        escapechar='"',
        all_varchar=True,
    )
    rows.create_view(view)
    return [column.lower() for column in rows.columns]


def scan_parquet(db: duckdb.DuckDBPyConnection, view: str, paths: list[Path]) -> list[str]:
    rows = db.read_parquet([glob.escape(str(path)) for path in paths], union_by_name=True)
    rows.create_view(view)
    return rows.columns
